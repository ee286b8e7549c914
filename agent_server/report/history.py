"""Converts the records of metrics.jsonl to time series of measurements."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_server.runs.folder import METRICS
from env_bridge.utils.errors import InputError

MIN_KEPT_PATHS = 256


@dataclass
class Series:
    ticks: list[int] = field(default_factory=list)  # the run's total at each measurement
    values: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class EpisodePath:
    episode: int
    ticks: int
    succeeded: bool
    points: list[list[float]]  # x and z


@dataclass(frozen=True)
class Split:
    """The point at which a hierarchical agent split a stalled subgoal."""

    ticks: int
    subgoal: str
    at: str
    position: list[float]  # x, y and z


class History:
    """`series[measure, subgoal]`, in which the subgoal is "" for a measure of the whole episode.

    Per episode: success, greedy_success, return, and labels (the run's total so far).
    Per subgoal selection that the expert checked: accuracy.
    Per attempt at a subgoal: attempt_success, actions, and success_ticks if it succeeded.
    """

    def __init__(
        self, subgoals: Sequence[str], records: Iterable[dict[str, Any]] = (), source: str = METRICS
    ) -> None:
        self.subgoals = tuple(subgoals)
        self.series: dict[tuple[str, str], Series] = defaultdict(Series)
        self.paths: list[EpisodePath] = []  # sampled evenly from the episodes
        self.splits: list[Split] = []
        self.ticks = 0
        self._path_count, self._path_stride = 0, 1
        self.add_records(records, source)

    def add_records(self, records: Iterable[dict[str, Any]], source: str) -> None:
        """Raises InputError, which names `source`, if a record is malformed."""
        try:
            for record in records:
                self._add_record(record)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{source} is damaged: {error!r}") from None

    def _add_record(self, record: dict[str, Any]) -> None:
        self.ticks = int(record["ticks"])
        if record["type"] != "episode":
            return
        notes = record["notes"]
        self.splits += [
            Split(self.ticks, entry["subgoal"], entry["at"], entry["position"])
            for entry in notes.get("splits", ())
        ]
        if not record["scored"]:
            return
        self._add_measurement("success", record["success"])
        self._add_measurement("labels", record["expert"]["labels"])
        if notes.get("greedy"):
            self._add_measurement("greedy_success", record["success"])
        if record["status"] != "abandoned":  # early truncation would inflate the return
            self._add_measurement("return", record["return"])
        for attempt in notes.get("attempts", ()):
            self._add_measurement("accuracy", attempt["right"])
        for subgoal, succeeded, ticks in self._iterate_attempts(record):
            self._add_measurement("attempt_success", succeeded, subgoal)
            self._add_measurement("actions", ticks, subgoal)
            if succeeded:
                self._add_measurement("success_ticks", ticks, subgoal)
        if any(point != record["path"][0] for point in record["path"]):
            self._add_path(record)

    def _add_measurement(self, measure: str, value: float | None, subgoal: str = "") -> None:
        if value is not None:
            series = self.series[measure, subgoal]
            series.ticks.append(self.ticks)
            series.values.append(float(value))

    def _iterate_attempts(self, record: dict[str, Any]) -> Iterator[tuple[str, bool, int]]:
        """An agent that does not select among the mission's subgoals is assumed to attempt them in order."""
        attempts = record["notes"].get("attempts")
        if attempts and all(attempt["subgoal"] in self.subgoals for attempt in attempts):
            # A selection that the expert rejected has no ticks.
            yield from (
                (entry["subgoal"], entry["won"], entry["ticks"]) for entry in attempts if entry["ticks"]
            )
            return
        start_tick = 0
        for subgoal in self.subgoals:
            if (achieved_tick := record["subgoals"][subgoal]) is None:
                yield subgoal, False, record["length"] - start_tick
                return
            yield subgoal, True, max(achieved_tick - start_tick, 0)
            start_tick = max(achieved_tick, start_tick)

    def _add_path(self, record: dict[str, Any]) -> None:
        if self._path_count % self._path_stride == 0:
            self.paths.append(
                EpisodePath(record["episode"], self.ticks, bool(record["success"]), record["path"])
            )
            if len(self.paths) == 2 * MIN_KEPT_PATHS:
                self.paths, self._path_stride = self.paths[::2], 2 * self._path_stride
        self._path_count += 1
