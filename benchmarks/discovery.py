"""Every figure of docs/discovery.md, as one Markdown row per seed.

python -m benchmarks.discovery {four-rooms,f-rooms,two-room,gold-only,vault} [--seeds 0 1] [--preset paper]
"""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import tyro

from agent_server import evaluate, train
from agent_server.agents.discovery.state import Stage
from agent_server.runs.discovered_subgoals import read_discovered_subgoals
from agent_server.runs.folder import stream_metrics
from agent_server.settings import resolve_settings
from env_bridge.mission import Mission, load_mission, parse_mission

Row = dict[str, Any]

SEED_COUNTS = {"four-rooms": 10, "f-rooms": 20}
TICK_LIMITS = {"two-room": 100_000, "gold-only": 100_000, "vault": 400_000}
TRAINING_EPISODES = (
    120  # reserved from the tick budget of plain UHRL; the remaining ticks are its random walk
)


def get_cpu_seconds() -> float:
    return sum(os.times()[:4])  # the bridge's too


def train_and_evaluate(
    mission: str | Mission, out: Path, episodes: int = 100, **settings: Any
) -> tuple[Row, Stage]:
    """The summary with the policy's score, and the last stage."""
    start_seconds = get_cpu_seconds()
    summary = train(mission, resolve_settings(settings), out=out)
    summary["cpu"] = get_cpu_seconds() - start_seconds
    state = read_discovered_subgoals(out)[1]
    return summary | {"score": evaluate(out, episodes=episodes)}, state.stage if state else Stage()


def format_row(summary: Row, plan: list[Any]) -> Row:
    return {
        "stages": summary["stages"],
        "anomalies": summary["anomalies"],
        "plan": " ".join(map(str, plan)),
        "ticks": f"{summary['ticks']:,}",
        "resets": summary["resets"],
        "seconds": f"{summary['seconds']:.0f}",
        "CPU seconds": f"{summary['cpu']:.0f}",
        "success": f"{summary['score']['success_rate']:.0%}",
    }


def measure_four_rooms(out: Path, **settings: Any) -> Row:
    summary, stage = train_and_evaluate("four-rooms", out, agent="uhrl", ticks=200_000, **settings)
    rooms = len({(x > 8, z > 8) for x, z in stage.centroids})
    return (
        {"rooms": rooms} | format_row(summary, list(stage.plan)) | {"return": summary["score"]["mean_return"]}
    )


def measure_f_rooms(out: Path, baselines: bool, **settings: Any) -> Row:
    """The start is fixed and the world deterministic, so one greedy episode is the score."""
    summary, stage = train_and_evaluate("f-rooms", out / "stepwise", 1, agent="stepwise-uhrl", **settings)
    row = format_row(summary, list(stage.plan)) | {"return": summary["score"]["mean_return"]}
    if not baselines:
        return row
    settings["ticks"] = summary["ticks"]
    walk = {"walk_episodes": max(1, summary["ticks"] // 200 - TRAINING_EPISODES)}
    uhrl, _ = train_and_evaluate("f-rooms", out / "plain", 1, agent="uhrl", rooms=walk, **settings)
    flat, _ = train_and_evaluate("f-rooms", out / "flat", 1, agent="tabular-q", **settings)
    success_count = sum(record.get("status") == "success" for record in stream_metrics(out / "plain"))
    return row | {
        "UHRL anomalies": uhrl["anomalies"],
        "UHRL return": uhrl["score"]["mean_return"],
        "UHRL's successes in training": success_count,
        "flat return": flat["score"]["mean_return"],
    }


def measure_malmo_mission(name: str, out: Path, **settings: Any) -> Row:
    mission = load_mission("two-room" if name == "gold-only" else name)
    if name == "gold-only":
        unrewarded_xml = re.sub(
            r"(?s)<RewardForCollectingItem>.*</RewardForCollectingItem>", "", mission.xml_text
        )
        mission = parse_mission(unrewarded_xml, f"tick_cost = {mission.tick_cost}", name)
    summary, stage = train_and_evaluate(
        mission, out, agent="stepwise-uhrl", ticks=TICK_LIMITS[name], **settings
    )
    row = format_row(summary, [stage.names[subgoal] for subgoal in stage.plan])
    return row | {"all found by": f"{stage.ticks:,}", "labels": summary["expert_labels"]}


def main(
    figure: Literal["four-rooms", "f-rooms", "two-room", "gold-only", "vault"],
    /,
    seeds: tuple[int, ...] = (),
    preset: str = "fast",
    baselines: bool = True,
    keep: Path | None = None,
) -> None:
    """Train and score each seed in turn.

    Args:
        figure: The mission; gold-only is two-room's XML without its rewards for items.
        seeds: By default those that the page lists.
        preset: Of every run.
        baselines: On f-rooms, also give plain UHRL and flat Q-learning the same ticks.
        keep: A directory in which to keep the runs.
    """
    with TemporaryDirectory() as temporary_directory:
        for index, seed in enumerate(seeds or range(SEED_COUNTS.get(figure, 5))):
            out = (keep or Path(temporary_directory)) / f"{figure}-{preset}-{seed}"
            if figure in TICK_LIMITS:
                row = measure_malmo_mission(figure, out, seed=seed, preset=preset)
            elif figure == "f-rooms":
                row = measure_f_rooms(out, baselines, seed=seed, preset=preset)
            else:
                row = measure_four_rooms(out, seed=seed, preset=preset)
            if not index:
                print("| seed |", " | ".join(row), "|\n" + "|---" * (len(row) + 1) + "|")
            print(f"| {seed} |", " | ".join(map(str, row.values())), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
