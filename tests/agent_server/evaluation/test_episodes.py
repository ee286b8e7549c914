from contextlib import closing

import numpy as np
import pytest

from agent_server.evaluation.episodes import EpisodeQuota, play_episodes
from env_bridge.task import open_task
from env_bridge.ticks import Status
from env_bridge.utils.command import OperationalError
from tests.agent_server.server.counting_agent import CountingPolicy
from tests.agent_server.server.harness import SHORT_MISSION, SPEC


def play(env_count, quota, **options):
    with closing(open_task(SHORT_MISSION, "grid", env_count)) as task:
        return list(play_episodes(task, CountingPolicy(SPEC), quota, **options))


@pytest.mark.parametrize(("env_count", "episode_count"), [(3, 7), (4, 2)])
def test_exactly_the_quota_is_played(env_count, episode_count):
    results = play(env_count, EpisodeQuota(episode_count))
    assert [result.ticks for result in results] == [SHORT_MISSION.max_ticks] * episode_count


def test_per_tick_steps_give_the_same_result_and_show_every_tick():
    clocks = []
    (result,) = play(1, EpisodeQuota(1), on_step=lambda batch: clocks.append(batch.clock[0]), per_tick=True)
    (expected,) = play(1, EpisodeQuota(1))
    assert clocks == list(range(expected.ticks + 1))
    assert (result.won, result.met, result.reward) == (
        expected.won,
        expected.met,
        pytest.approx(expected.reward),
    )


@pytest.mark.parametrize("abort_count", [4, 5])
def test_an_aborted_episode_is_played_again_up_to_a_limit(monkeypatch, abort_count):
    quota, remaining_aborts = EpisodeQuota(1), iter(range(abort_count))
    with closing(open_task(SHORT_MISSION, "grid")) as task:
        step = task.step

        def step_with_aborts(actions):
            batch = step(actions)
            if batch.clock[0] and next(remaining_aborts, None) is not None:
                batch.status, batch.reward = np.array([Status.ABORTED]), np.array([np.nan])
            return batch

        monkeypatch.setattr(task, "step", step_with_aborts)
        results = play_episodes(task, CountingPolicy(SPEC), quota)
        if abort_count == 4:
            assert [np.isfinite(result.reward) for result in results] == [True]
        else:
            with pytest.raises(OperationalError, match="5 episodes in a row"):
                list(results)
            assert quota.acquire_episodes(2) == 1  # returned, for another client
