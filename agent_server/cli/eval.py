"""`cairn eval`."""

from json import dumps
from pathlib import Path
from typing import Any, Literal

from agent_server.cli.formatting import format_percent, format_subgoal_rates


def run(
    policy: Path,
    /,
    mission: str | None = None,
    backend: Literal["sim", "grid", "malmo"] | None = None,
    minecraft: tuple[str, ...] = (),
    episodes: int = 100,
    seed: int = 0,
    video: Path | None = None,
    json: bool = False,
    agent: str | None = None,
) -> None:
    """Evaluate a policy over greedy episodes, on seeds that training never uses.

    Args:
        policy: A run directory or a policy file.
        mission: Replaces the policy's mission. It must have the same actions and items.
        backend: By default the one that the policy was trained on, or Minecraft if --minecraft is given.
        minecraft: The HOST:PORT of each Minecraft client.
        episodes: Number of episodes.
        seed: Selects the episode seeds.
        video: Also record a successful episode, to an .mp4 or .gif file.
        json: Print one JSON object.
        agent: Allow a policy whose agent is this module:Class to import it.
    """
    from agent_server.evaluation.score import evaluate

    report = evaluate(
        policy,
        mission=mission,
        backend=backend,
        minecraft=minecraft,
        episodes=episodes,
        seed=seed,
        video=video,
        agent=agent,
    )
    print(dumps(report) if json else _format_report(report))


def _format_report(report: dict[str, Any]) -> str:
    lines = ["Version {version} played {episodes} episodes of {mission} ({backend}).".format(**report)]
    if report["success_rate"] is not None:
        success_rate, all_subgoals_rate = (
            format_percent(report["success_rate"]),
            format_percent(report["all_subgoals_rate"]),
        )
        lines.append(f"Success rate: {success_rate} (with every subgoal: {all_subgoals_rate})")
    success_ticks = (
        "" if report["mean_win_ticks"] is None else f" (of successes: {report['mean_win_ticks']:.0f})"
    )
    lines += [
        f"Subgoals:     {format_subgoal_rates(report['subgoals'])}",
        f"Mean ticks:   {report['mean_ticks']:.0f}{success_ticks}",
        f"Mean return:  {report['mean_return']:.2f}",
    ]
    if "video" in report:
        lines.append(
            f"Video:        {report['video']} ({'a success' if report['video_won'] else 'no success'})"
        )
    return "\n".join(lines)
