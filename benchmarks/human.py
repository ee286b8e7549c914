"""`two-room` with a script as the human expert, which labels through the dashboard as the page does.

python -m benchmarks.human [--seeds 0 1 2] [--think 3] [--flags="--preset pixels"]
"""

import json
import shlex
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import tyro

from agent_server.evaluation.score import evaluate
from agent_server.runs.folder import SUMMARY
from benchmarks.fleet import CAIRN_COMMAND

POLL_SECONDS = 0.5  # the page's polling interval


def call_dashboard(address: str, name: str, method: str = "GET", **query: object) -> Any:
    """One request of the dashboard's page."""
    origin, _, token = address.partition("#token=")
    headers = {"Authorization": f"Bearer {token}"}
    request = Request(f"{origin}api/{name}?{urlencode(query)}", None, headers, method=method)
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return json.load(response)


def select_subgoal(query: dict[str, Any]) -> str:
    """The next subgoal, from the inventory that the page shows."""
    inventory = query["inventory"]
    return "goal" if inventory["log"] else "log" if inventory["diamond_axe"] else "axe"


def label_queries(address: str, think_seconds: float) -> None:
    with suppress(OSError):  # the dashboard ends with the run
        run = call_dashboard(address, "first")
        while True:
            with suppress(HTTPError):  # a busy server answered too late, and the page would ask again too
                while query := call_dashboard(address, "questions", run=run)["question"]:
                    time.sleep(think_seconds)
                    call_dashboard(
                        address, "label", "POST", run=run, id=query["id"], subgoal=select_subgoal(query)
                    )
            time.sleep(POLL_SECONDS)


def train_with_expert(
    mission: str, run_directory: Path, flags: list[str], think_seconds: float | None
) -> dict[str, Any]:
    command = [
        *CAIRN_COMMAND,
        "train",
        mission,
        "--expert",
        "human",
        "--out",
        str(run_directory),
    ]
    output_lines = []
    with subprocess.Popen(
        [*command, *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            output_lines.append(line)
            if line.startswith("Dashboard: ") and think_seconds is not None:
                threading.Thread(
                    target=label_queries, args=(line.split()[1], think_seconds), daemon=True
                ).start()
    if process.returncode:
        raise RuntimeError("".join(output_lines))
    return json.loads((run_directory / SUMMARY).read_bytes())


def main(
    mission: str = "two-room",
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    think: float = 3.0,
    silent: bool = False,
    flags: str = "",
) -> None:
    """Train and score a run for each seed, and print a line of JSON for it.

    Args:
        mission: two-room, or a mission with its subgoals and items.
        seeds: Of the runs.
        think: Seconds that the expert takes for each label.
        silent: Never answer.
        flags: More flags for `cairn train`.
    """
    for seed in seeds:
        with TemporaryDirectory() as directory:
            run_directory = Path(directory) / "run"
            summary = train_with_expert(
                mission, run_directory, ["--seed", str(seed), *shlex.split(flags)], None if silent else think
            )
            results = {
                name: summary[name] for name in ("seed", "expert_labels", "expert_checks", "ticks", "seconds")
            }
            print(json.dumps(results | {"success_rate": evaluate(run_directory)["success_rate"]}), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
