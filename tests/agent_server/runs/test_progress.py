"""The rules that end a run, begin its wide stage, and select its best version."""

import numpy as np
import pytest

from agent_server.core.episode_result import EpisodeResult
from agent_server.runs.headers import Score, Version
from agent_server.runs.progress import MAX_STREAK, Progress

SOLVED_AFTER = 10


def make_result(won=True, gain=100.0, cost=0.0, time_cost=0.0):
    return EpisodeResult(won, gain - cost - time_cost, (won,), 100, gain, cost)


def count_episodes_to_convergence(results, can_succeed=True, start_ticks=0, progress=None):
    progress, greedy = progress or Progress(), []
    for count, result in enumerate(results, 1):
        ticks, greedy = start_ticks + 100 * count, [*greedy, result][-MAX_STREAK:]
        progress.add_episode(result, ticks)
        progress.add_greedy_episode(greedy, SOLVED_AFTER, ticks)
        if progress.has_converged(greedy, SOLVED_AFTER, ticks, can_succeed):
            return count
    return None


def test_a_streak_with_every_reward_and_no_cost_converges_at_once():
    assert count_episodes_to_convergence([make_result(time_cost=30)] * 50) == SOLVED_AFTER


@pytest.mark.parametrize(
    "result", [make_result(cost=121), make_result(gain=60)], ids=["costs", "missed-rewards"]
)
def test_a_streak_with_a_shortfall_converges_only_on_a_plateau(result):
    assert count_episodes_to_convergence([make_result(False), *[result] * 500]) > 10 * SOLVED_AFTER


def test_a_rising_return_postpones_convergence():
    rising = [make_result(cost=cost) for cost in np.linspace(120, 10, 400)]
    assert count_episodes_to_convergence(rising + [rising[-1]] * 1000) > 500
    faster = [make_result(time_cost=cost) for cost in np.linspace(300, 0, 30)]
    assert count_episodes_to_convergence(faster + [faster[-1]] * 50) > 30


def test_a_long_run_needs_a_longer_streak():
    lucky = ([make_result(False)] + [make_result()] * SOLVED_AFTER) * 50
    assert count_episodes_to_convergence(lucky, start_ticks=10**6) is None
    assert count_episodes_to_convergence([make_result()] * 200, start_ticks=10**6) == MAX_STREAK


def test_a_mission_without_success_converges_on_a_plateau_of_some_reward():
    assert count_episodes_to_convergence([make_result(False, gain=0)] * 500, can_succeed=False) is None
    assert count_episodes_to_convergence([make_result(False, gain=7)] * 500, can_succeed=False) == 120


def test_a_stall_is_reported_with_the_best_episode_until_there_is_progress():
    progress = Progress()
    count_episodes_to_convergence([make_result(False, gain=2)] * 500, progress=progress)
    assert progress.describe_stall(50_000) == {"ticks": 48_000, "gain": 2, "subgoals": 0}
    progress.add_episode(make_result(gain=3), 50_100)
    assert progress.describe_stall(50_100) is None


@pytest.mark.parametrize(("second_rate", "expected_number"), [(1.0, 2), (0.98, 2), (0.8, 1)])
def test_the_return_decides_between_versions_of_similar_success(second_rate, expected_number):
    scores = [(1.0, -21), (second_rate, 90), (1.0, -30)]
    versions = [
        Version(
            number=number,
            ticks=number,
            origin="learner",
            score=Score(episodes=50, success_rate=rate, mean_return=value),
        )
        for number, (rate, value) in enumerate(scores, 1)
    ]
    assert Version.select_best(versions).number == expected_number
