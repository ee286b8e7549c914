"""Epsilon-greedy exploration, step limits, and the schedule of greedy episodes."""

import statistics
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agent_server.policies.model_spec import ModelSpec

RECENT_SUCCESS_COUNT = 10
MIN_GREEDY_STEP_LIMIT = 60  # decisions
MAX_WIDE_REPEATS = 8
STEP_LIMIT_GROWTH = 0.25  # of `explore.patience`, per abandoned attempt


class SuccessStats(NamedTuple):
    """Of one context id."""

    success_count: int = 0
    recent_lengths: tuple[int, ...] = ()  # of the latest successful segments, in decisions
    abandon_count: int = 0  # since the last success


_NO_SUCCESSES = SuccessStats()


class EpsilonGreedy:
    """Array arguments have a row per environment. Loops run over their distinct context ids."""

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator, action_mask: np.ndarray) -> None:
        self._rng, self._allowed_actions = rng, np.flatnonzero(action_mask)
        self._settings = model_spec.settings.explore
        self._action_count, self._max_repeats = len(action_mask), self._settings.longest_repeat
        self.decision_counts = np.zeros(model_spec.controller_count, np.int64)
        self.warmups = np.full(model_spec.controller_count, model_spec.settings.learning.warmup)
        self.success_stats: dict[int, SuccessStats] = {}

    def compute_epsilons(self, controllers: np.ndarray, context_ids: np.ndarray) -> np.ndarray:
        settings = self._settings
        start, end = settings.epsilon_start, settings.epsilon_end
        if not settings.epsilon_wins:
            step_counts = (self.decision_counts - self.warmups)[controllers]
            return np.interp(step_counts, (0, settings.epsilon_steps), (start, end), left=1.0)
        epsilons = np.empty(len(context_ids))
        for context_id in set(context_ids.tolist()):
            success_count = self._get_stats(context_id).success_count
            epsilon = start / (1 + success_count / settings.epsilon_wins)
            epsilons[context_ids == context_id] = max(end, epsilon)
        return epsilons

    def allow_all_actions(self) -> None:
        """Once the planner has stepped aside, its limits on random actions no longer apply."""
        self._allowed_actions, self._max_repeats = np.arange(self._action_count), MAX_WIDE_REPEATS

    def sample_actions(self, count: int) -> np.ndarray:
        return self._allowed_actions[self._rng.integers(len(self._allowed_actions), size=count)]

    def sample_repeat_counts(self, count: int) -> np.ndarray:
        return np.minimum(self._rng.zipf(2, count), self._max_repeats)

    def load_warmups(self, stored_warmups: list[int]) -> None:
        """A changed `learning.warmup` applies only to controllers that are still warming up."""
        counts = self.decision_counts
        self.warmups = np.where(counts > stored_warmups, stored_warmups, np.maximum(self.warmups, counts))

    def record_success(self, context_id: int, step_count: int) -> None:
        stats = self._get_stats(context_id)
        recent_lengths = (*stats.recent_lengths, step_count)[-RECENT_SUCCESS_COUNT:]
        self.success_stats[context_id] = SuccessStats(stats.success_count + 1, recent_lengths)

    def apply_step_limits(
        self, context_ids: np.ndarray, step_counts: np.ndarray, is_greedy: np.ndarray
    ) -> np.ndarray:
        """Which rows to abandon. Each exploring one raises its limit, so a slow subgoal stays reachable."""
        settings, is_abandoned = self._settings, np.zeros(len(context_ids), bool)
        for context_id in set(context_ids.tolist()):
            stats, in_context = self._get_stats(context_id), context_ids == context_id
            limit = greedy_limit = (settings.patience or np.inf) * (
                1 + STEP_LIMIT_GROWTH * stats.abandon_count
            )
            if settings.impatience and stats.recent_lengths:
                scaled_length = settings.impatience * statistics.median_high(stats.recent_lengths)
                greedy_limit = min(limit, max(MIN_GREEDY_STEP_LIMIT, scaled_length))
            is_abandoned |= in_context & is_greedy & (step_counts >= greedy_limit)
            if (exceeds_limit := in_context & ~is_greedy & (step_counts >= limit)).any():
                is_abandoned[exceeds_limit.argmax()] = True  # the raised limit applies to the others
                self.success_stats[context_id] = stats._replace(abandon_count=stats.abandon_count + 1)
        return is_abandoned

    def _get_stats(self, context_id: int) -> SuccessStats:
        return self.success_stats.get(context_id, _NO_SUCCESSES)


@dataclass
class GreedySchedule:
    """Makes the fraction `share` of the episodes greedy, once one has passed."""

    share: float
    is_enabled: bool = False
    credit: float = 0.0  # the next episode is greedy when this reaches 1

    def begin_episode(self) -> bool:
        """Whether the new episode is greedy."""
        self.credit += self.share * self.is_enabled
        is_greedy = self.credit >= 1
        self.credit -= is_greedy
        return is_greedy

    def end_episode(self, passed: bool, is_greedy_success: bool) -> None:
        self.is_enabled |= passed
        if is_greedy_success:
            self.credit = 1.0  # early stopping needs consecutive greedy successes
