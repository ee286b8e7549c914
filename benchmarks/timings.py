"""Wall-clock time of whole commands with warm caches. Prints one JSON line per result.

python -m benchmarks.timings [--seeds 0 1 2 3 4] [--out DIR]
"""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from agent_server.runs.folder import SUMMARY
from benchmarks.fleet import CAIRN_COMMAND


def time_command(*arguments: object) -> tuple[float, str]:
    """Run `cairn` with `arguments`, and return its duration in seconds and its standard output."""
    start_time = time.perf_counter()
    command = [*CAIRN_COMMAND, *map(str, arguments)]
    stdout = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return round(time.perf_counter() - start_time, 1), stdout


def train_and_evaluate(run_directory: Path, *flags: object) -> dict[str, float]:
    train_seconds, _ = time_command("train", "two-room", "--out", run_directory, *flags)
    summary = json.loads((run_directory / SUMMARY).read_text(encoding="utf-8"))
    eval_seconds, stdout = time_command("eval", run_directory, "--json")
    score = json.loads(stdout)
    return {
        **{name: summary[name] for name in ("ticks", "resets", "expert_labels")},
        **{name: score[name] for name in ("success_rate", "all_subgoals_rate", "mean_win_ticks")},
        "train_seconds": train_seconds,
        "eval_seconds": eval_seconds,
    }


def main(seeds: tuple[int, ...] = (0, 1, 2, 3, 4), out: Path | None = None) -> None:
    """Train `two-room` with each seed, then time the other commands on the first run."""
    with TemporaryDirectory() as temporary_directory:
        output_directory = out or Path(temporary_directory)
        time_command("train", "two-room", "--ticks", 2000, "--out", output_directory / "compiling")
        cases = {f"seed-{seed}": ("--seed", seed) for seed in seeds}
        cases |= {"grid": ("--backend", "grid"), "envs-8": ("--envs", 8), "envs-64": ("--envs", 64)}
        for name, flags in cases.items():
            result = train_and_evaluate(output_directory / name, *flags)
            print(json.dumps({"case": name, **result}), flush=True)
        for command in ("resume", "report"):
            seconds, _ = time_command(command, output_directory / f"seed-{seeds[0]}")
            print(json.dumps({"case": command, "seconds": seconds}))


if __name__ == "__main__":
    tyro.cli(main)
