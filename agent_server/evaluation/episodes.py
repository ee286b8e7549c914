"""Plays greedy episodes on a task, without a server."""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from agent_server.core.episode_result import EpisodeResult
from agent_server.core.masked_step import step_masked
from agent_server.core.policy import Policy, select_observations
from env_bridge.backend import NO_ACTION, RESET
from env_bridge.task import Task
from env_bridge.ticks import Status, StepBatch
from env_bridge.utils.command import OperationalError

MAX_CONSECUTIVE_ABORTS = 5


class EpisodeQuota:
    """The count of episodes still to start. Every started one completes, so short ones are not favored."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._lock = threading.Lock()

    def acquire_episodes(self, count: int) -> int:
        """Returns how many were available, at most `count`."""
        with self._lock:
            count = min(count, self._count)
            self._count -= count
            return count

    def release_episodes(self, count: int) -> None:
        with self._lock:
            self._count += count


def play_episodes(
    task: Task,
    policy: Policy,
    quota: EpisodeQuota,
    on_step: Callable[[StepBatch], None] | None = None,
    per_tick: bool = False,
) -> Iterator[EpisodeResult]:
    """An aborted episode is played again. `per_tick`, for one environment, steps and renders every tick."""
    has_episode = np.arange(task.size) < quota.acquire_episodes(task.size)
    needs_reset = has_episode
    state, returns = policy.initial_state(task.size), np.zeros(task.size)
    actions = np.full((task.size, 1), NO_ACTION)
    abort_count = 0
    try:
        while has_episode.any():
            actions[needs_reset, 0] = RESET
            for step_actions in actions.T if per_tick else [actions]:
                batch = task.step(step_actions)
                is_aborted = has_episode & (batch.status == Status.ABORTED)
                returns = np.where(batch.is_first, 0.0, returns) + batch.reward
                if on_step and not is_aborted.all():
                    on_step(batch)
                if (batch.status != Status.RUNNING).all():
                    break
            abort_count += int(is_aborted.sum())
            if abort_count >= MAX_CONSECUTIVE_ABORTS:
                raise OperationalError(f"{abort_count} episodes in a row were aborted")
            for env_index in np.flatnonzero(has_episode & batch.done & ~is_aborted):
                abort_count, has_episode[env_index] = 0, False
                yield EpisodeResult(
                    bool(batch.status[env_index] == Status.SUCCESS),
                    float(returns[env_index]),
                    tuple(batch.met[env_index].tolist()),
                    int(batch.clock[env_index]),
                )
                has_episode[env_index] = quota.acquire_episodes(1)
            needs_reset = has_episode & batch.done
            observations = select_observations(policy, task.spec, batch)
            actions, state = step_masked(policy, observations, state, has_episode & ~batch.done)
    finally:
        quota.release_episodes(int(has_episode.sum()))
