"""Finds run directories, and reads them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_server.core.flat_settings import FlatSettings, flatten_settings
from agent_server.report.history import History
from agent_server.runs.folder import METRICS, is_run_directory, read_summary, stream_metrics
from agent_server.runs.headers import RunSpec
from agent_server.runs.launch_config import read_launch_config
from agent_server.runs.sweep_records import Evaluation, read_evaluation, read_manifest
from env_bridge.utils.errors import InputError


@dataclass(frozen=True)
class Run:
    path: Path
    label: str  # from its sweep, or empty
    subject: RunSpec
    settings: FlatSettings
    summary: dict[str, Any]  # only "ticks" until the first checkpoint
    evaluation: Evaluation | None
    history: History

    @property
    def ticks(self) -> int:
        return max(self.history.ticks, self.summary["ticks"])

    @property
    def is_finished(self) -> bool:
        return self.summary.get("state") == "finished" and self.summary["ticks"] == self.ticks

    @property
    def is_solved(self) -> bool:
        return self.is_finished and bool(self.summary["solved"])


def find_runs(directories: Iterable[Path]) -> list[Path]:
    """Every run in or under `directories`, once. Those of a sweep come in its own order."""
    runs_by_real_path: dict[Path, Path] = {}
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"{directory} is not a directory; give a run, a sweep or a directory of runs")
        if not (runs := _find_runs_under(directory, set())):
            raise InputError(f"there is no run in or under {directory}")
        for run in runs:
            runs_by_real_path.setdefault(run.resolve(), run)
    return list(runs_by_real_path.values())


def _find_runs_under(directory: Path, visited: set[Path]) -> list[Path]:
    if directory.resolve() in visited or not os.access(directory, os.R_OK | os.X_OK):
        return []
    visited.add(directory.resolve())
    if is_run_directory(directory):
        return [directory]
    order = {name: index for index, name in enumerate(read_manifest(directory).labels)}
    subdirectories = [path for path in directory.iterdir() if path.is_dir() and not path.name.startswith(".")]
    subdirectories.sort(key=lambda path: (order.get(path.name, len(order)), path.name))
    return [run for path in subdirectories for run in _find_runs_under(path, visited)]


def read_run(path: Path) -> Run:
    launch_config, resolved_path = read_launch_config(path), path.resolve()
    summary = read_summary(path) or {"ticks": 0}
    evaluation = read_evaluation(path, summary["ticks"])
    history = History(launch_config.subject.spec.subgoals, stream_metrics(path), str(path / METRICS))
    label = read_manifest(resolved_path.parent).labels.get(resolved_path.name, "")
    return Run(
        path,
        label,
        launch_config.subject,
        flatten_settings(launch_config.settings),
        summary,
        evaluation,
        history,
    )


def read_runs(directories: Iterable[Path]) -> tuple[list[Run], list[str]]:
    """The runs that can be read, and the error message of each other one."""
    runs, errors = [], []
    for path in find_runs(directories):
        try:
            runs.append(read_run(path))
        except (InputError, OSError) as error:
            errors.append(str(error))
    if not runs:
        raise InputError("\n".join(errors))
    return runs, errors
