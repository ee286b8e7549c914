"""The statistics of a bridge's running episodes, as arrays, and the record that each one becomes."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from agent_server.agents.interface import Actor
from agent_server.agents.slot_adapter import SlotActor
from agent_server.core.episode_result import EpisodeResult
from env_bridge.ticks import StepBatch, TaskSpec

PATH_STRIDE_TICKS, MAX_PATH_POINTS = 4, 256
POSITION_XZ = slice(0, 3, 2)  # of a pose


@dataclass(eq=False, slots=True)
class EpisodeRecord:
    """The part of an episode that is written only when it begins and ends."""

    env_index: int
    actor: Actor | None
    first_policy_index: int  # into `EpisodeStats.policy_log`
    is_done: bool = False
    greedy_result: EpisodeResult | None = None  # set if it completed without exploration

    @property
    def is_pending(self) -> bool:
        """Whether it is running, and may complete as a greedy episode."""
        if self.is_done or self.actor is None:
            return False
        is_undecided = isinstance(self.actor, SlotActor) and self.actor.may_become_greedy(self.env_index)
        return is_undecided or bool(self.actor.is_greedy[self.env_index])


class EpisodeStats:
    """Every array has a row per environment, which is meaningful where `is_running`."""

    def __init__(self, spec: TaskSpec, env_count: int) -> None:
        self._spec = spec
        self.records: dict[int, EpisodeRecord] = {}
        self.is_running = np.zeros(env_count, bool)
        self.is_pushed = np.zeros(env_count, bool)  # a pushed policy has acted, so the actor is excluded
        self.has_actor = np.zeros(env_count, bool)  # `Actor.act` has seen it
        self.lengths = np.zeros(env_count, np.int64)  # includes the first tick of a decision in flight
        self.returns = np.zeros(env_count)
        self._gains = np.zeros(env_count)
        self._highest_costs = np.zeros(env_count)  # the highest reward of a tick, among those up to 0
        self.met_clock = np.zeros((env_count, len(spec.subgoals)), np.int32)
        self.policy_log: list[tuple[int, str]] = []  # each change of the acting policy's version and mode
        self._last_policy_index = np.zeros(env_count, np.int64)
        self._clock = np.zeros(env_count, np.int64)
        self._position_xz = np.zeros((env_count, 2), np.float32)
        self._paths = np.zeros((env_count, MAX_PATH_POINTS, 2), np.float32)
        self._path_lengths = np.zeros(env_count, np.int64)

    def log_policy(self, version: int, mode: str) -> None:
        if self.policy_log[-1:] != [(version, mode)]:
            self.policy_log.append((version, mode))

    def begin_episode(self, env_index: int, actor: Actor | None) -> EpisodeRecord:
        self.is_running[env_index], self.is_pushed[env_index], self.has_actor[env_index] = True, False, False
        for array in (self.lengths, self.returns, self._gains, self._clock, self._path_lengths):
            array[env_index] = 0
        self._highest_costs[env_index] = -np.inf
        record = self.records[env_index] = EpisodeRecord(env_index, actor, len(self.policy_log) - 1)
        return record

    def add_step(self, batch: StepBatch, env_mask: np.ndarray, acting_mask: np.ndarray) -> np.ndarray:
        """Returns the ticks that each row has played and `lengths` does not yet include.

        The newest entry of `policy_log` selects the next decision of the rows in `acting_mask`.
        """
        clock = np.minimum(batch.clock, self._spec.max_ticks)
        np.add(self.returns, batch.reward, out=self.returns, where=env_mask)
        self._add_tick_rewards(batch.tick_rewards, env_mask * (clock - self._clock))
        np.copyto(self.met_clock, batch.met_clock, where=env_mask[:, None])
        np.copyto(self._position_xz, batch.pose[:, POSITION_XZ], where=env_mask[:, None])
        for _ in range(0, batch.tick_poses.shape[1], PATH_STRIDE_TICKS):
            self._extend_paths(batch.tick_poses, clock, env_mask)
        np.copyto(self._clock, clock, where=env_mask)
        self._last_policy_index[acting_mask] = len(self.policy_log) - 1
        if self.policy_log[-1][1] == "pushed":
            self.is_pushed |= acting_mask
        return np.maximum(clock - self.lengths, 0) * env_mask

    def _add_tick_rewards(self, rewards: np.ndarray, tick_counts: np.ndarray) -> None:
        is_played, is_positive = np.arange(rewards.shape[1]) < tick_counts[:, None], rewards > 0
        self._gains += rewards.sum(1, where=is_played & is_positive)
        highest_costs = rewards.max(1, where=is_played & ~is_positive, initial=-np.inf)
        np.maximum(self._highest_costs, highest_costs, out=self._highest_costs)

    def split_return(self, env_index: int) -> tuple[float, float]:
        """The episode's `gain` and `cost`. What even its cheapest tick cost is the constant cost per tick."""
        gain, tick_reward = float(self._gains[env_index]), float(self._highest_costs[env_index])
        time_reward = tick_reward * int(self._clock[env_index]) if tick_reward > -np.inf else 0.0
        return gain, max(0.0, gain + time_reward - float(self.returns[env_index]))

    def _extend_paths(self, tick_poses: np.ndarray, clock: np.ndarray, env_mask: np.ndarray) -> None:
        next_clock = self._path_lengths * PATH_STRIDE_TICKS
        (rows,) = (env_mask & (clock >= next_clock)).nonzero()
        if not len(rows):
            return
        point_indices = self._path_lengths[rows]
        if point_indices.max() == self._paths.shape[1]:
            self._paths = np.concatenate([self._paths, np.zeros_like(self._paths)], axis=1)
        tick_indices = np.minimum(np.maximum(next_clock - self._clock - 1, 0), tick_poses.shape[1] - 1)
        self._paths[rows, point_indices] = tick_poses[rows, tick_indices[rows], POSITION_XZ]
        self._path_lengths[rows] = point_indices + 1

    def build_path(self, env_index: int) -> list[list[float]]:
        """At most MAX_PATH_POINTS evenly spaced points and the last position, without repeats."""
        length = self._path_lengths[env_index]
        points = self._paths[env_index, : length : length // MAX_PATH_POINTS + 1]
        points = np.concatenate([points, self._position_xz[env_index, None]], dtype=float)
        return [point for point, _ in groupby(points.round(2).tolist())]

    def end_episode(self, env_index: int) -> tuple[EpisodeRecord, dict[str, Any]]:
        """Returns the record, and its fields for metrics.jsonl."""
        record = self.records.pop(env_index)
        record.is_done, self.is_running[env_index] = True, False
        policies = self.policy_log[record.first_policy_index : self._last_policy_index[env_index] + 1]
        met_clock = [clock if clock >= 0 else None for clock in self.met_clock[env_index].tolist()]
        return record, {
            "length": int(self.lengths[env_index]),
            "return": round(float(self.returns[env_index]), 4),
            "subgoals": dict(zip(self._spec.subgoals, met_clock, strict=True)),
            "versions": list(dict.fromkeys(version for version, _ in policies)),
            "modes": list(dict.fromkeys(mode for _, mode in policies)),
            "notes": record.actor.end_episode(env_index)
            if record.actor and self.has_actor[env_index]
            else {},
            "path": self.build_path(env_index),
        }
