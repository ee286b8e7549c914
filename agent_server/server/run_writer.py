"""Writes a run's metrics, versions and checkpoints. The acting thread copies, and a worker writes."""

import copy
import importlib.metadata
import math
import time
from typing import Any

from agent_server.agents.interface import BatchedAgent
from agent_server.core.episode_result import EpisodeResult
from agent_server.core.policy import Policy
from agent_server.runs.checkpoint import CheckpointStore
from agent_server.runs.events import EventWriter
from agent_server.runs.headers import PolicyHeader, RunSpec, Version, get_version_path
from agent_server.runs.progress import MAX_STREAK, RETURN_WINDOWS
from agent_server.runs.run_directory import RunDirectory
from agent_server.runs.stats import RECENT_EPISODES, RunStats, compute_score, compute_subgoal_rates
from agent_server.runs.versions import VersionStore
from agent_server.server.worker import Worker
from agent_server.settings import Settings

# The checkpoint interval is the last write's duration over CHECKPOINT_TIME_FRACTION, within these bounds.
MIN_CHECKPOINT_SECONDS, MAX_CHECKPOINT_SECONDS, CHECKPOINT_TIME_FRACTION = 5.0, 30.0, 0.02
OVERDUE_SECONDS = 45.0
VERSION_TICKS, VERSION_GROWTH = 1000, 0.05
CAIRN_VERSION = importlib.metadata.version("cairn-rl")


class RunWriter:
    def __init__(
        self,
        directory: RunDirectory,
        run_spec: RunSpec,
        settings: Settings,
        agent: BatchedAgent | None,
        worker: Worker,
        start_time: float,
    ) -> None:
        self.directory = directory
        self.run_spec = run_spec
        self.settings = settings
        self.versions = VersionStore(directory.path)
        self._agent = agent
        self._worker = worker
        self._checkpoints = CheckpointStore(directory.path, run_spec.agent)
        self.stats, metrics_bytes = self._checkpoints.restore_checkpoint(agent)
        directory.truncate_metrics(metrics_bytes)
        self._event_writer = EventWriter(directory.path, self.stats.ticks)
        self.counters = {"updates": 0, "expert_labels": 0} | (agent.counters() if agent else {})
        self._newest_version = next(reversed(self.versions.get_learner_versions()), None)
        self._version_results: list[EpisodeResult] = []  # greedy episodes since the newest version
        self._unwritten_records: list[dict[str, Any]] = []
        self._time_origin = start_time - self.stats.seconds
        self._checkpoint_time, self._checkpoint_ticks = time.monotonic(), self.stats.ticks
        self._checkpoint_interval = MIN_CHECKPOINT_SECONDS

    @property
    def elapsed_seconds(self) -> float:
        return round(time.monotonic() - self._time_origin, 3)

    @property
    def has_converged(self) -> bool:
        return self.stats.has_converged(self.settings.solved_after, self.run_spec.spec.can_succeed)

    def add_greedy_result(self, result: EpisodeResult) -> None:
        window_length = max(MAX_STREAK, RETURN_WINDOWS * self.settings.solved_after)
        for window in (self.stats.greedy, self._version_results):
            window.append(result)
            del window[:-window_length]
        self.stats.progress.add_greedy_episode(
            self.stats.greedy, self.settings.solved_after, self.stats.ticks
        )

    def clear_greedy_results(self) -> None:
        """Call when the learner's weights may change without playing greedy episodes."""
        self.stats.greedy.clear()
        self._version_results.clear()
        self.stats.progress.restart_plateau(self.stats.ticks)

    def add_record(self, record_type: str, fields: dict[str, Any]) -> None:
        self._unwritten_records.append({"type": record_type, "ticks": self.stats.ticks, **fields})

    def add_learner_record(self, metrics: dict[str, float]) -> None:
        metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self.add_record(
            "learner", {"seconds": self.elapsed_seconds, "counters": self.counters, "metrics": metrics}
        )

    def flush_records(self) -> None:
        records, self._unwritten_records = self._unwritten_records, []
        if records:
            self._worker.submit(lambda: self._write_records(records))

    def _write_records(self, records: list[dict[str, Any]]) -> None:
        self.directory.append_metrics(records)
        self._event_writer.append_records(records)

    def get_expert_counters(self) -> dict[str, int]:
        counters = self._agent.counters() if self._agent else {}
        return {name: counters.get(f"expert_{name}", 0) for name in ("inspections", "checks", "labels")}

    @property
    def is_version_due(self) -> bool:
        version_ticks = self._newest_version.ticks if self._newest_version else 0
        return self.stats.ticks - version_ticks >= max(VERSION_TICKS, VERSION_GROWTH * version_ticks)

    def save_version(self, policy: Policy, is_solved: bool = False) -> int:
        """Returns the version's number. The newest version is reused if no tick has been played since."""
        newest = self._newest_version
        current = newest if newest and newest.ticks == self.stats.ticks else None
        # The successes of earlier weights solve nothing, unless these weights have played too.
        is_solved = is_solved and bool(self._version_results or (current and current.score.episodes))
        if current and (current.solved or not is_solved):
            return current.number
        streak = self.stats.greedy[-self.settings.solved_after :] if is_solved else []
        results = max(self._version_results, streak, key=len)
        version = self._newest_version = Version(
            number=self.versions.reserve_number(),
            ticks=self.stats.ticks,
            origin="learner",
            score=compute_score(results[-MAX_STREAK:], self.run_spec.spec),
            solved=is_solved,
            is_wide=self.stats.is_wide,
        )
        self._version_results = []

        def write_version() -> None:
            metadata, arrays = policy.export()
            self.versions.add_version(
                PolicyHeader(subject=self.run_spec, version=version, player=metadata), arrays
            )

        self._worker.submit(write_version)
        return version.number

    def _is_checkpoint_older_than(self, seconds: float) -> bool:
        return (
            self.stats.ticks != self._checkpoint_ticks and time.monotonic() - self._checkpoint_time > seconds
        )

    @property
    def is_checkpoint_due(self) -> bool:
        return self._is_checkpoint_older_than(self._checkpoint_interval)

    @property
    def is_checkpoint_overdue(self) -> bool:
        return self._is_checkpoint_older_than(OVERDUE_SECONDS)

    def save_checkpoint(self, state: str = "running") -> None:
        self.flush_records()
        self.stats.seconds = self.elapsed_seconds
        stats = RunStats(**{name: copy.copy(value) for name, value in vars(self.stats).items()})
        summary = self.build_summary(state)
        self._checkpoint_time, self._checkpoint_ticks = time.monotonic(), stats.ticks

        def write_checkpoint() -> None:
            start_time = time.monotonic()
            self._checkpoints.save_checkpoint(
                self._agent, stats, self.directory.append_metrics([], sync=True)
            )
            self._write_summary(summary)
            interval = (time.monotonic() - start_time) / CHECKPOINT_TIME_FRACTION
            self._checkpoint_interval = min(max(interval, MIN_CHECKPOINT_SECONDS), MAX_CHECKPOINT_SECONDS)

        self._worker.submit(write_checkpoint)

    def build_summary(self, state: str) -> dict[str, Any]:
        stats, spec = self.stats, self.run_spec.spec
        return self.counters | {
            "cairn_version": CAIRN_VERSION,
            "mission": spec.mission,
            "mission_hash": spec.mission_hash,
            "backend": self.run_spec.backend,
            "agent": self.settings.agent,
            "preset": self.settings.preset,
            "seed": self.settings.seed,
            "state": state,
            "solved": self.has_converged if self._agent and spec.can_succeed else None,
            "ticks": stats.ticks,
            "resets": stats.resets,
            "episodes": stats.episodes,
            "seconds": self.elapsed_seconds,
            "greedy": compute_score(stats.greedy[-RECENT_EPISODES:], spec).model_dump(),
            "subgoals": compute_subgoal_rates(stats.recent, spec),
        }

    def _write_summary(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Adds the path of the best version, and returns what it wrote."""
        path = get_version_path(self.directory.path, Version.select_best(self.versions.get_all()).number)
        summary = summary | {"policy": path.relative_to(self.directory.path).as_posix()}
        self.directory.write_summary(summary)
        return summary

    def close(self, state: str) -> dict[str, Any]:
        """Wait for the last writes, and return the summary."""
        self.flush_records()
        self._worker.wait_until_idle()
        return self._write_summary(self.build_summary(state))
