"""Formats a server's statistics as text."""

from typing import Any


def format_percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"


def format_score(score: dict[str, Any]) -> str:
    if not score["episodes"]:
        return "none yet"
    if score["success_rate"] is None:
        return f"return {score['mean_return']:.2f} over {score['episodes']}"
    return (
        f"{format_percent(score['success_rate'])} of {score['episodes']}, return {score['mean_return']:.2f}"
    )


def format_subgoal_rates(rates: dict[str, float | None]) -> str:
    return ", ".join(f"{name} {format_percent(rate)}" for name, rate in rates.items()) or "none"


def format_active_policy(active_policy: dict[str, Any]) -> str:
    if active_policy["mode"] == "follow":
        return f"the learner, trained on from version {active_policy['version']}"
    return f"version {active_policy['version']} ({active_policy['mode']})"


def format_table(header: list[str], rows: list[list[object]]) -> str:
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)
