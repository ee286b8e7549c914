"""Runs the benchmarks sequentially, and writes the standard output of each to `out`/NAME.txt.

python -m benchmarks [NAME ...] [--out DIR]
"""

import shlex
import subprocess
import sys
from pathlib import Path

import tyro

CLI_MODULE = "agent_server.cli"
SOLVED_RUN = "{out}/timings/seed-0"  # written by the `timings` benchmark

BENCHMARKS = {
    "timings": "benchmarks.timings --out {out}/timings",
    "suite": "benchmarks.suite",
    "simulator": "benchmarks.simulator",
    **{name: f"benchmarks.peers {name}" for name in ("throughput", "learning")},
    "blind": f"benchmarks.peers blind {SOLVED_RUN}",
    "head-start": f"benchmarks.head_start {SOLVED_RUN}",
    "serving": "benchmarks.service throughput",
    **{
        name: f"benchmarks.service {name}"
        for name in ("latency", "swaps", "wide", "kills", "soak", "overhead")
    },
    "watched": "benchmarks.service latency --watched",
    "human": "benchmarks.human",
    "silent": "benchmarks.human --silent",
    "malmo": "benchmarks.malmo",
    **{
        name: f"benchmarks.discovery {name}"
        for name in ("four-rooms", "f-rooms", "two-room", "gold-only", "vault")
    },
    **{
        name: f"{CLI_MODULE} sweep benchmarks/{name}.toml --out {{out}}/{name}"
        for name in ("missions", "pixels", "agents", "ablation", "splitting", "paper")
    },
}


def main(names: tuple[str, ...] = (), /, out: Path = Path("runs/benchmarks")) -> None:
    """Run the benchmarks in `names`, or all if it is empty."""
    if unknown_names := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"There is no benchmark {unknown_names[0]}. Choose from: {', '.join(BENCHMARKS)}.")
    out.mkdir(parents=True, exist_ok=True)
    failed_names = []
    for name in names or BENCHMARKS:
        arguments = shlex.split(BENCHMARKS[name].format(out=shlex.quote(str(out))))
        print(f"{name}: python -m {shlex.join(arguments)}", file=sys.stderr)
        with (out / f"{name}.txt").open("wb") as output_file:
            if subprocess.run([sys.executable, "-m", *arguments], stdout=output_file).returncode:
                failed_names.append(name)
    if failed_names:
        sys.exit(f"These benchmarks failed: {', '.join(failed_names)}.")


if __name__ == "__main__":
    tyro.cli(main)
