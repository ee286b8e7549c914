"""Eight missions that each need another skill, beside Stable-Baselines3's PPO. Prints Markdown tables.

python -m benchmarks.suite [--missions NAME ...] [--seeds 0 1 2] [--parts cairn peer throughput]
"""

import json
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Literal

import tyro

from agent_server import evaluate
from agent_server.runs.folder import SUMMARY, read_metrics
from benchmarks.fleet import CAIRN_COMMAND
from benchmarks.sb3_ppo import RolloutTimer, create_model
from env_bridge.mission import load_mission

SUITE_DIRECTORY = Path(__file__).parent / "worlds" / "suite"
SUCCESS, RETURN = "success_rate", "mean_return"
REQUIRED_SCORES = {
    "lever-door": (SUCCESS, 0.9),
    "two-storey": (SUCCESS, 0.9),
    "parkour": (SUCCESS, 0.9),
    "floor-ore": (SUCCESS, 0.9),
    "penalty-floor": (RETURN, 90),
    "discrete-dig": (RETURN, 65),
    "forage": (RETURN, 11),
    "collect4": (RETURN, 4.5),
}
WINDOW_EPISODES = 20
THROUGHPUT_SECONDS = 20.0

Part = Literal["cairn", "peer", "throughput"]


def reaches_required_score(name: str, successes: Sequence[bool], returns: Sequence[float]) -> bool:
    """Over the last WINDOW_EPISODES."""
    measure, required = REQUIRED_SCORES[name]
    values = (successes if measure == SUCCESS else returns)[-WINDOW_EPISODES:]
    return len(values) == WINDOW_EPISODES and fmean(values) >= required


def run_training(mission: str, run_directory: Path, timeout_seconds: float, *flags: str) -> None:
    command = [*CAIRN_COMMAND, "train", mission, "--out", str(run_directory), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            process.terminate()


def find_seconds_to_score(name: str, run_directory: Path) -> str:
    """When the greedy episodes of training first reached the required score."""
    successes, returns, seconds = [], [], 0.0
    for record in read_metrics(run_directory):
        if record["type"] == "learner":
            seconds = record["seconds"]
        elif record["scored"] and record["notes"].get("greedy"):
            successes.append(bool(record["success"]))
            returns.append(record["return"])
            if reaches_required_score(name, successes, returns):
                return f"{seconds:.0f}"
    return "never"


def measure_cairn(name: str, seed: int, timeout_seconds: float, flags: str) -> list[str]:
    with TemporaryDirectory() as directory:
        run_directory, mission = Path(directory, "run"), str(SUITE_DIRECTORY / f"{name}.xml")
        run_training(mission, run_directory, timeout_seconds, "--seed", str(seed), *shlex.split(flags))
        summary = json.loads((run_directory / SUMMARY).read_text())
        score = evaluate(run_directory)[REQUIRED_SCORES[name][0]]
        return [
            f"{score:.4g}",
            find_seconds_to_score(name, run_directory),
            f"{summary['seconds']:.0f}",
            f"{summary['ticks']:,}",
        ]


def measure_peer(name: str, seed: int, timeout_seconds: float) -> list[str]:
    timer = RolloutTimer(timeout_seconds, lambda *results: reaches_required_score(name, *results))
    create_model(load_mission(SUITE_DIRECTORY / f"{name}.xml"), seed, is_matched=True).learn(10**9, timer)
    has_reached = reaches_required_score(name, timer.successes, timer.returns)
    return [f"{timer.seconds:.0f}" if has_reached else "never"]


def print_throughput() -> None:
    """Ticks per second while learning `two-room`, without the startup."""
    print_row("PPO", "Ticks per second")
    print_row("---", "---")
    with TemporaryDirectory() as directory:
        run_directory = Path(directory, "run")
        run_training("two-room", run_directory, THROUGHPUT_SECONDS + 10, "--agent", "ppo", "--no-early-stop")
        first, *_, last = (record for record in read_metrics(run_directory) if record.get("metrics"))
    print_row("Cairn", f"{(last['ticks'] - first['ticks']) / (last['seconds'] - first['seconds']):,.0f}")
    for label, is_matched in (("Cairn's network, batch and macro-actions", True), ("Atari settings", False)):
        timer = RolloutTimer(THROUGHPUT_SECONDS, lambda *_: False)
        create_model(load_mission("two-room"), 0, is_matched).learn(10**9, timer)
        print_row(f"Stable-Baselines3, {label}", f"{timer.ticks / timer.seconds:,.0f}")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(
    missions: tuple[str, ...] = tuple(REQUIRED_SCORES),
    seeds: tuple[int, ...] = (0, 1, 2),
    parts: tuple[Part, ...] = ("cairn", "peer", "throughput"),
    timeout_seconds: float = 300,
    flags: str = "",
) -> None:
    """`flags` are for `cairn train`, as in --flags="--agent ppo"."""
    columns = ["Score", "Seconds to the required score", "Seconds", "Ticks"] * ("cairn" in parts)
    columns += ["Stable-Baselines3's seconds to it"] * ("peer" in parts)
    if columns:
        print_row("Mission", "Required", *columns)
        print_row(*["---"] * (2 + len(columns)))
    for name in missions if columns else ():
        rows = [
            (measure_cairn(name, seed, timeout_seconds, flags) if "cairn" in parts else [])
            + (measure_peer(name, seed, timeout_seconds) if "peer" in parts else [])
            for seed in seeds
        ]
        measure, required = REQUIRED_SCORES[name]
        requirement = f"{'Success' if measure == SUCCESS else 'Return'} {required}"
        print_row(f"`{name}`", requirement, *("; ".join(cells) for cells in zip(*rows, strict=True)))
    if "throughput" in parts:
        print()
        print_throughput()


if __name__ == "__main__":
    tyro.cli(main)
