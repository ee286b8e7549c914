"""Computes rewards, subgoals and episode status from a backend's reports, for a batch of environments."""

import numpy as np

from env_bridge.backend import NO_ACTION, Reports, allocate_reports
from env_bridge.episode_kernel import schedule_actions, update_episodes
from env_bridge.episode_tables import compile_conditions, compile_rules
from env_bridge.mission import Mission
from env_bridge.ticks import Status, StepBatch


class EpisodeTracker:
    """The episode state of each environment. The public arrays describe the latest tick, as in `StepBatch`.

    A step is `start_step`, then `apply_reports` for each played row of `schedule`, then `build_batch`.
    """

    def __init__(self, mission: Mission, env_count: int) -> None:
        self._action_count = len(mission.actions)
        self._rules = compile_rules(mission)
        self._conditions, self._members = compile_conditions(mission)
        self._rewarded_conditions = np.array(mission.rewarded_conditions, np.int64)
        self._no_fired_conditions = np.zeros((0, 0), bool)
        self._progress = np.zeros((env_count, len(self._conditions)))
        self.status = np.full(env_count, Status.ABORTED, np.uint8)  # done, so that the first action resets
        self.clock = np.zeros(env_count, np.int32)
        self.pose = np.zeros((env_count, 5), np.float32)
        self.inventory = np.zeros((env_count, len(mission.items)), np.int16)
        self.met = np.zeros((env_count, len(mission.subgoals)), bool)
        self.met_clock = np.full(self.met.shape, -1, np.int32)
        self.reward_counts = np.zeros(env_count, np.int32)  # the episode's ticks with a positive XML reward
        self.reward = np.zeros(env_count, np.float32)  # of the latest step
        self._allocate_step_buffers(env_count, 1)
        # Load the kernels now, so that a real-time backend misses no tick on its first step.
        self.start_step(np.full((env_count, 1), NO_ACTION))
        self.apply_reports(allocate_reports(mission, env_count, ()), 0)

    def start_step(self, actions: np.ndarray) -> int:
        """Set `schedule`, the backend's actions as (k, n), from int64 (n, k) `actions`.

        Returns the number of rows that play the first tick, or INVALID_ACTIONS.
        """
        if actions.shape != self._tick_rewards.shape:
            self._allocate_step_buffers(*actions.shape)
        return schedule_actions(
            actions,
            self._action_count,
            self.status,
            self.pose,
            self.schedule,
            self.reward,
            self._tick_rewards,
            self._tick_poses,
        )

    def apply_reports(self, reports: Reports, tick: int) -> int:
        """Apply the reports for `schedule[tick]`. Returns the number of rows that play the next tick."""
        fired_conditions = reports.fired_conditions
        return update_episodes(
            self._rules,
            self._conditions,
            self._members,
            self._rewarded_conditions,
            self.schedule,
            tick,
            reports.reward,
            reports.pose,
            reports.inventory,
            reports.touching,
            reports.clock,
            reports.ending,
            self._no_fired_conditions if fired_conditions is None else fired_conditions,
            self._progress,
            self.reward_counts,
            self.status,
            self.clock,
            self.pose,
            self.inventory,
            self.met,
            self.met_clock,
            self.reward,
            self._tick_rewards,
            self._tick_poses,
        )

    def build_batch(self, frames: np.ndarray) -> StepBatch:
        return StepBatch(
            frames,
            self.reward.copy(),
            self.pose.copy(),
            self.inventory.copy(),
            self.met.copy(),
            self.clock.copy(),
            self.status.copy(),
            self._tick_rewards.copy(),
            self._tick_poses.copy(),
            self.met_clock.copy(),
        )

    def record_tick(self, reports: Reports) -> None:
        """Apply a tick that was played without `Task`. In a new or done row, it starts an episode."""
        self.start_step(np.zeros((len(self.status), 1), np.int64))
        self.apply_reports(reports, 0)

    def _allocate_step_buffers(self, env_count: int, tick_count: int) -> None:
        self.schedule = np.empty((tick_count, env_count), np.int64)
        self._tick_rewards = np.empty((env_count, tick_count), np.float32)
        self._tick_poses = np.empty((env_count, tick_count, 5), np.float32)
