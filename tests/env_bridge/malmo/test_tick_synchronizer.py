"""Ticks with delayed, missing or invalid data, through the backend."""

import threading
import time
from itertools import pairwise

import numpy as np
import pytest

from env_bridge.backend import RESET, Ending
from env_bridge.malmo.client.connection import MissionConnection
from env_bridge.malmo.standin import Faults
from tests.env_bridge.malmo.support import make_short_mission, open_backend, play_episode, step_backend
from tests.routes import RIGHT, STOP


@pytest.mark.parametrize(
    "faults", [Faults(busy=1, outage=0.3), Faults(slow_reset=0.3), Faults(late_reward=1)]
)
def test_delays_do_not_change_the_rewards(faults):
    with open_backend(make_short_mission(tick_count=5), lockstep=True, faults=faults) as (backend, _):
        for _ in range(2):
            assert [report.reward[0] for report in play_episode(backend)] == [0, 0, 0, 0, 0, -1]


def test_a_reward_that_arrives_while_the_receiver_stalls_past_its_timeout_is_kept(monkeypatch):
    is_complete = MissionConnection._is_complete

    def stall_after_mission_end(connection):
        if connection._end_time is not None:
            connection._selector.select(60)  # until the reward is in the socket's buffer
            time.sleep(0.02)
        return is_complete(connection)

    monkeypatch.setattr(MissionConnection, "_is_complete", stall_after_mission_end)
    mission, faults = make_short_mission(tick_count=5), Faults(late_reward=1)
    with open_backend(mission, {"last_reward": 0.01}, lockstep=True, faults=faults) as (backend, _):
        assert [report.reward[0] for report in play_episode(backend)] == [0, 0, 0, 0, 0, -1]


@pytest.mark.parametrize("fault", ["drop_frames", "repeat_frames", "black_frames"])
def test_a_bad_frame_is_counted_and_never_reported(fault):
    mission = make_short_mission(tick_count=60)
    with open_backend(mission, faults=Faults(**{fault: 0.4})) as (backend, _):
        reports = []
        while len(reports) < 30 or not backend.health.bad_frame_count:
            episode = play_episode(backend)[:-1]
            for before, after in pairwise(episode):
                assert np.array_equal(before.pose, after.pose) or (before.frames != after.frames).any()
            reports += episode
    assert all(report.frames.any() for report in reports)


@pytest.mark.parametrize(("fault", "expected_text"), [("repeat_frames", "frozen"), ("black_frames", "black")])
def test_persistently_bad_video_aborts_the_episode(fault, expected_text):
    with open_backend(make_short_mission(tick_count=20_000), {"tick": 1}) as (backend, standin):
        step_backend(backend, RESET)
        standin.faults = Faults(**{fault: 1})
        assert play_episode(backend)[-1].ending[0] == Ending.ABORTED
        assert expected_text in backend.health.last_error


def test_repeated_frames_of_a_stationary_player_are_valid():
    with open_backend(make_short_mission(tick_count=20), faults=Faults(repeat_frames=1)) as (backend, _):
        assert play_episode(backend, STOP)[-1].ending[0] == Ending.TIME
        assert backend.health.bad_frame_count == 0


def test_missed_ticks_advance_the_clock_and_are_logged(caplog):
    with open_backend(make_short_mission(tick_count=100, ms_per_tick=2), faults=Faults(lag=0.2)) as (
        backend,
        _,
    ):
        reports = [step_backend(backend, RESET)]
        while reports[-1].ending[0] == Ending.NONE:
            threading.Event().wait(0.02)
            reports.append(step_backend(backend, RIGHT))
    clocks = [int(report.clock[0]) for report in reports]
    assert clocks == sorted(set(clocks)) and clocks[-1] <= 100
    assert backend.health.missed_tick_count == clocks[-1] - (len(clocks) - 1) > 0
    assert sum(report.reward[0] for report in reports) == -1
    assert f"Missed {backend.health.missed_tick_count} of an episode's {clocks[-1]} ticks" in caplog.text


def test_delayed_observations_skip_no_frame():
    with open_backend(
        make_short_mission(tick_count=20_000), {"tick": 5}, faults=Faults(observation_delay=15)
    ) as (backend, _):
        step_backend(backend, RESET)
        for action in [RIGHT] * 15 + [STOP] * 35:
            assert step_backend(backend, action).ending[0] == Ending.NONE
        assert backend.health.bad_frame_count == 0


def test_frozen_video_aborts_the_episode_despite_delayed_observations():
    with open_backend(make_short_mission(tick_count=20_000), {"tick": 1}) as (backend, standin):
        step_backend(backend, RESET)
        standin.faults = Faults(observation_delay=5, repeat_frames=1)
        assert play_episode(backend)[-1].ending[0] == Ending.ABORTED
        assert "frozen" in backend.health.last_error
