"""Runs with the same settings form a group, and groups with the same mission and backend are compared."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from agent_server.core.flat_settings import FlatSettings, flatten_settings, format_settings
from agent_server.report.curves import ConfidenceBand, Reducer, aggregate_seeds, compute_curve_ticks
from agent_server.report.runs import Run
from agent_server.runs.headers import RunSpec
from agent_server.settings import resolve_settings

log = logging.getLogger(__name__)

SETTINGS_IGNORED_IN_GROUPING = ("seed", "ticks", "threads", "device")


@dataclass(frozen=True)
class Group:
    index: int  # in the comparison; selects the color
    label: str
    runs: list[Run]  # sorted by seed

    @property
    def ticks(self) -> np.ndarray:
        return compute_curve_ticks(max(run.ticks for run in self.runs))

    def has_measurements(self, measure: str, subgoal: str = "") -> bool:
        return any(run.history.series[measure, subgoal].ticks for run in self.runs)

    def compute_curve(
        self, measure: str, subgoal: str, reduce: Reducer, limits: tuple[float, float]
    ) -> ConfidenceBand:
        """A solved run keeps its last value, or only the slowest seeds would determine the curve's end."""
        query_ticks, rows = self.ticks, []
        for run in self.runs:
            values = reduce(run.history.series[measure, subgoal], query_ticks)
            end = min(int(np.searchsorted(query_ticks, run.ticks)), len(query_ticks) - 1)
            values[end + 1 :] = values[end] if run.is_solved else np.nan
            rows.append(values)
        return aggregate_seeds(rows, limits)


@dataclass(frozen=True, eq=False)
class Comparison:
    title: str
    subject: RunSpec  # of its first run; they all have this mission and backend
    groups: list[Group]


def build_comparisons(runs: list[Run]) -> list[Comparison]:
    runs_by_task = defaultdict(list)
    for run in runs:
        runs_by_task[run.subject.spec.mission_hash, run.subject.backend].append(run)
    titles = [
        f"{member_runs[0].subject.spec.mission} ({backend})"
        for (_, backend), member_runs in runs_by_task.items()
    ]
    return [
        Comparison(
            title + f" {digest[:8]}" * (titles.count(title) > 1),
            member_runs[0].subject,
            _build_groups(member_runs),
        )
        for title, ((digest, _), member_runs) in zip(titles, runs_by_task.items(), strict=True)
    ]


def _build_groups(runs: list[Run]) -> list[Group]:
    runs_by_settings = defaultdict(list)
    for run in runs:
        runs_by_settings[run.label, repr(sorted(_get_grouping_settings(run).items()))].append(run)
    members = [
        sorted(member_runs, key=lambda run: run.settings["seed"]) for member_runs in runs_by_settings.values()
    ]
    labels = _format_labels([member_runs[0] for member_runs in members])
    for label, member_runs in zip(labels, members, strict=True):
        if len({run.settings["seed"] for run in member_runs}) < len(member_runs):
            log.warning("Runs of %s share a seed, so its intervals are too narrow.", label)
    return [Group(index, *pair) for index, pair in enumerate(zip(labels, members, strict=True))]


def _get_grouping_settings(run: Run) -> FlatSettings:
    return {name: value for name, value in run.settings.items() if name not in SETTINGS_IGNORED_IN_GROUPING}


def _format_labels(runs: list[Run]) -> list[str]:
    """A sweep's label or else the agent, and the settings that distinguish runs of the same name."""
    names = [run.label or run.subject.agent for run in runs]
    labels = []
    for run, name in zip(runs, names, strict=True):
        compared_runs = [
            other
            for other, other_name in zip(runs, names, strict=True)
            if not run.label or other_name == name
        ]
        distinguishing = {
            key: value
            for key, value in _get_overridden_settings(run).items()
            if any(other.settings.get(key) != value for other in compared_runs)
        }
        if not run.label:
            distinguishing.pop("agent", None)
        labels.append(", ".join(filter(None, (name, format_settings(distinguishing)))))
    return _deduplicate_labels(labels)


def _get_overridden_settings(run: Run) -> FlatSettings:
    """The agent, the preset, and the settings that differ from the preset."""
    base_settings = {name: run.settings[name] for name in ("agent", "preset")}
    preset = flatten_settings(resolve_settings(base_settings).model_dump())
    return base_settings | {
        name: value for name, value in _get_grouping_settings(run).items() if preset.get(name) != value
    }


def _deduplicate_labels(labels: list[str]) -> list[str]:
    """Runs from different releases can differ in a setting that only one of them has."""
    counts: Counter[str] = Counter()
    unique = []
    for label in labels:
        counts[label] += 1
        unique.append(label if counts[label] == 1 else f"{label} ({counts[label]})")
    return unique
