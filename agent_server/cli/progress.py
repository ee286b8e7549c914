"""Prints a run's progress to standard error, and its outcome to standard output."""

import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agent_server.cli.formatting import format_percent, format_score, format_subgoal_rates
from env_bridge.utils.command import stop_on_signals

RunStatus = dict[str, Any]
UNLIMITED_TICKS = 10**15
MIN_LOG_INTERVAL_SECONDS, MAX_LOG_INTERVAL_SECONDS = 2.0, 60.0
BAR_WIDTH = 30


def run_with_progress(start_run: Callable[..., RunStatus]) -> None:
    """Call `start_run(stop=, watch=)` with a progress display and signal handlers, and print the outcome."""
    with stop_on_signals() as stop:
        with _open_progress_bars() if sys.stderr.isatty() else _open_progress_log() as show_status:
            summary = start_run(stop=stop, watch=show_status)
        print(_format_outcome(summary))


def _format_throughput(status: RunStatus) -> str:
    limit = "" if status["max_ticks"] >= UNLIMITED_TICKS else f" of at most {status['max_ticks']:,}"
    return f"{status['ticks']:,} ticks{limit}, {status['ticks_per_second']:,.0f} a second"


def _format_stall(status: RunStatus) -> str:
    if not (stall := status["stalled"]):
        return ""
    return (
        f"; no progress for {stall['ticks']:,} ticks: at best, an episode has met {stall['subgoals']} of "
        f"{len(status['subgoals'])} subgoals and earned {stall['gain']:.2f} in rewards"
    )


@contextmanager
def _open_progress_log() -> Iterator[Callable[[RunStatus], None]]:
    """For log files: prints a line at an interval that grows with the elapsed time."""
    start_time = last_print_time = time.monotonic()
    last_tick_count = 0

    def show_status(status: RunStatus) -> None:
        nonlocal last_print_time, last_tick_count
        now = time.monotonic()
        interval_seconds = min(MIN_LOG_INTERVAL_SECONDS + (now - start_time) / 20, MAX_LOG_INTERVAL_SECONDS)
        if now - last_print_time >= interval_seconds and status["ticks"] != last_tick_count:
            last_print_time, last_tick_count = now, status["ticks"]
            subgoals, greedy = format_subgoal_rates(status["subgoals"]), format_score(status["greedy"])
            line = f"{_format_throughput(status)}; subgoals: {subgoals}; greedy episodes: {greedy}"
            print(line + _format_stall(status), file=sys.stderr)

    yield show_status


@contextmanager
def _open_progress_bars() -> Iterator[Callable[[RunStatus], None]]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def show_status(status: RunStatus) -> None:
        rows = [(name, rate, format_percent(rate)) for name, rate in status["subgoals"].items()]
        rows.append(("greedy episodes", status["greedy"]["success_rate"], format_score(status["greedy"])))
        grid = Table.grid(padding=(0, 2))
        for name, rate, text in rows:
            grid.add_row(Text(name), ProgressBar(1, rate or 0, BAR_WIDTH, complete_style="green"), text)
        waiting = "" if status["bridges"] else "; waiting for a bridge"
        display.update(
            Group(
                Text(f"{status['mission']}: {_format_throughput(status)}{waiting}{_format_stall(status)}"),
                grid,
            ),
            refresh=True,
        )

    with Live(
        Text("Starting..."), console=Console(stderr=True), auto_refresh=False, transient=True
    ) as display:
        yield show_status


def _format_outcome(summary: RunStatus) -> str:
    run_directory = shlex.quote(summary["run"])
    cost = f"{summary['ticks']:,} ticks and {summary['seconds']:.0f} s"
    if summary["state"] == "stopped":
        outcome, resume_command = f"Stopped after {cost}", f"cairn resume {run_directory}"
    elif summary["solved"] is None:
        outcome, resume_command = f"Finished after {cost}", None
    elif summary["solved"]:
        outcome, resume_command = f"Solved {summary['mission']} in {cost}", None
    else:
        outcome, resume_command = (
            f"Not solved in {cost}",
            f"cairn resume {run_directory} --ticks {2 * summary['ticks']}",
        )
    subgoals, greedy = format_subgoal_rates(summary["subgoals"]), format_score(summary["greedy"])
    agent_flag = f" --agent {shlex.quote(summary['agent'])}" if ":" in summary["agent"] else ""
    lines = [
        f"{outcome}. Subgoals: {subgoals}. Greedy episodes: {greedy}.",
        f"Evaluate: cairn eval {run_directory}{agent_flag}",
    ]
    return "\n".join([*lines, f"Resume:   {resume_command}"] if resume_command else lines)
