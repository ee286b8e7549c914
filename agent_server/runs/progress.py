"""Whether a run has converged or stalled, judged from its completed episodes."""

import itertools
from dataclasses import dataclass
from statistics import fmean, median

from agent_server.core.episode_result import EpisodeResult

MAX_STREAK = 100  # greedy episodes
TICKS_PER_STREAK_EPISODE = 2500  # a short streak occurs by chance in a long run, so the required one grows
TOLERANCE = 0.02  # of the best gain: a smaller difference in return does not count
RISE_TOLERANCE = 0.25  # likewise, within one streak, whose few returns vary with their length
PLATEAU_WINDOWS = 10  # the minimum length of a plateau, in units of `solved_after` greedy episodes
PLATEAU_TICK_FRACTION = 1 / 3  # likewise, of the run's ticks
MIN_PLATEAU_SUCCESS_RATE = 0.95  # on a plateau, this replaces the long streak
RETURN_WINDOWS = 2  # the mean return is of this many units
MIN_STALL_EPISODES = 5
MIN_REPORTED_STALL_TICKS = 20_000


@dataclass
class Progress:
    """The best results so far, and when they were reached. The field names are checkpoint keys."""

    best_gain: float = 0.0  # of any episode
    best_subgoal_count: int = 0
    best_streak: int = 0
    best_mean_return: float | None = None  # of the recent greedy episodes
    progress_ticks: int = 0  # when any of the above last rose
    episodes_since_progress: int = 0
    plateau_ticks: int = 0  # when `best_mean_return` last rose
    plateau_episodes: int = 0  # greedy episodes since then

    def add_episode(self, result: EpisodeResult, ticks: int) -> None:
        self.episodes_since_progress += 1
        if result.gain > self.best_gain * (1 + TOLERANCE) or sum(result.met) > self.best_subgoal_count:
            self._mark_progress(ticks)
        self.best_gain = max(self.best_gain, result.gain)
        self.best_subgoal_count = max(self.best_subgoal_count, sum(result.met))

    def add_greedy_episode(self, greedy: list[EpisodeResult], solved_after: int, ticks: int) -> None:
        """`greedy` ends with the new episode."""
        streak = get_streak(greedy)[-solved_after:]
        if len(streak) > self.best_streak or (len(streak) == solved_after and self._is_optimal(streak)):
            self.best_streak = len(streak)
            self._mark_progress(ticks)
        self.plateau_episodes += 1
        if len(window := greedy[-RETURN_WINDOWS * solved_after :]) == RETURN_WINDOWS * solved_after:
            mean_return, best = fmean(result.reward for result in window), self.best_mean_return
            if best is None or mean_return > best + TOLERANCE * (self.best_gain or abs(best)):
                self.best_mean_return, self.plateau_ticks, self.plateau_episodes = mean_return, ticks, 0
                self._mark_progress(ticks)

    def _mark_progress(self, ticks: int) -> None:
        self.progress_ticks, self.episodes_since_progress = ticks, 0

    def restart_plateau(self, ticks: int) -> None:
        """Call when the agent changes in a way that makes the earlier returns irrelevant."""
        self.best_mean_return, self.best_streak, self.plateau_episodes = None, 0, 0
        self.plateau_ticks = ticks
        self._mark_progress(ticks)

    def is_stalled(self, ticks: int, stall_ticks: float) -> bool:
        return (
            ticks - self.progress_ticks >= stall_ticks and self.episodes_since_progress >= MIN_STALL_EPISODES
        )

    def describe_stall(self, ticks: int) -> dict[str, float] | None:
        """What the run has reached, if most of it has passed since its last progress."""
        if not self.is_stalled(ticks, max(MIN_REPORTED_STALL_TICKS, ticks // 2)):
            return None
        return {
            "ticks": ticks - self.progress_ticks,
            "gain": self.best_gain,
            "subgoals": self.best_subgoal_count,
        }

    def has_converged(
        self, greedy: list[EpisodeResult], solved_after: int, ticks: int, can_succeed: bool
    ) -> bool:
        """Whether success is established, if the mission has one, and the return has stopped improving."""
        has_plateau = (
            self.plateau_episodes >= PLATEAU_WINDOWS * solved_after
            and ticks - self.plateau_ticks >= PLATEAU_TICK_FRACTION * ticks
        )
        if not can_succeed:
            return has_plateau and any(result.gain > 0 for result in greedy)
        streak = get_streak(greedy)
        # A run of format 1 has no recorded progress, and stays solved by `solved_after` alone.
        long_streak = min(MAX_STREAK, ticks // TICKS_PER_STREAK_EPISODE) if self.progress_ticks else 0
        is_established = len(streak) >= solved_after and (
            len(streak) >= long_streak
            or (has_plateau and fmean(result.won for result in greedy) >= MIN_PLATEAU_SUCCESS_RATE)
        )
        recent = streak[-solved_after:]
        return is_established and (has_plateau or (self._is_optimal(recent) and not self._is_rising(recent)))

    def has_shortfall(self, greedy: list[EpisodeResult], solved_after: int) -> bool:
        """Whether the policy succeeds reliably, but pays costs or misses rewards."""
        streak = get_streak(greedy)[-solved_after:]
        return len(streak) == solved_after and not self._is_optimal(streak)

    def _is_rising(self, results: list[EpisodeResult]) -> bool:
        """Whether the later half has a much higher return than the earlier. Format 1 stored no gains."""
        returns, half = [result.reward for result in results], len(results) // 2
        if not (half and self.best_gain):
            return False
        return median(returns[half:]) - median(returns[:half]) > RISE_TOLERANCE * self.best_gain

    def _is_optimal(self, results: list[EpisodeResult]) -> bool:
        """Apart from speed, there is nothing to improve: no cost was paid, and no known reward was missed."""
        shortfall = fmean(self.best_gain - result.gain + result.cost for result in results)
        return shortfall <= TOLERANCE * self.best_gain


def get_streak(results: list[EpisodeResult]) -> list[EpisodeResult]:
    """The successes since the last failure."""
    return list(itertools.takewhile(lambda result: result.won, reversed(results)))[::-1]
