"""The real marlo against the stand-in, compared with the simulator."""

from contextlib import closing
from unittest import mock

import numpy as np
import pytest

from env_bridge.backend import NO_ACTION, RESET, Ending
from env_bridge.mission import load_mission, parse_mission
from env_bridge.sim import Game, SimBackend
from env_bridge.task import Task
from env_bridge.ticks import Status
from tests.env_bridge.malmo.support import make_short_mission, open_backend, play_episode, step_backend
from tests.routes import RIGHT, STOP, TWO_ROOM, play_route
from tests.support import wait_until

COMMAND_COST = ("<MissionQuitCommands", '<RewardForSendingCommand reward="-0.5"/><MissionQuitCommands')


def test_two_successful_episodes_through_marlo_equal_the_simulators():
    mission = make_short_mission(tick_count=2000)
    with open_backend(mission, lockstep=True, seed=3) as (backend, _):
        task, simulator = Task(mission, backend), Task(mission, SimBackend(mission, seed=3))
        for _ in range(2):
            actual, expected = list(play_route(task, TWO_ROOM)), list(play_route(simulator, TWO_ROOM))
            assert actual[-1].status[0] == Status.SUCCESS and actual[-1].met.all()
            assert [step.reward[0] for step in actual] == [step.reward[0] for step in expected]
            assert [step.met.tolist() for step in actual] == [step.met.tolist() for step in expected]
            assert sum(step.reward[0] for step in actual) == pytest.approx(
                3 - 0.01 * len(actual[1:]), abs=1e-3
            )


@pytest.mark.parametrize(("seed", "base_name"), [(0, "two-room"), (1, "two-room-random")])
def test_random_actions_in_lockstep_give_the_simulators_reports(seed, base_name):
    mission = make_short_mission(tick_count=60, edits=[COMMAND_COST], base_name=base_name)
    rng = np.random.default_rng(seed)
    with (
        open_backend(mission, lockstep=True, seed=seed) as (backend, _),
        closing(SimBackend(mission, seed=seed)) as simulator,
    ):
        backend.seed(seed)
        action = RESET
        for _ in range(130):
            actual, expected = step_backend(backend, action), step_backend(simulator, action)
            for name in ("reward", "clock", "ending", "inventory", "touching"):
                assert np.array_equal(getattr(actual, name), getattr(expected, name)), name
            if actual.ending[0] == Ending.NONE:  # Malmo reports no pose for the last tick
                assert np.allclose(actual.pose, expected.pose, atol=1e-3)
            action = RESET if actual.ending[0] else int(rng.integers(7))
        assert backend.health.missed_tick_count == backend.health.bad_frame_count == 0


def test_each_frame_matches_the_simulators_frame_of_the_same_tick():
    mission = load_mission("two-room")
    with open_backend(mission, lockstep=True, late=0) as (backend, _):
        actual, expected = (
            np.array([task.step([RIGHT]).frames[0] for _ in range(40)], float)
            for task in (Task(mission, backend), Task(mission, SimBackend(mission, lag=1)))
        )
    errors = np.abs(actual[1:, None] - expected[1:]).mean(axis=(2, 3))
    assert errors.argmin(axis=1).tolist() == list(range(39))
    assert errors.diagonal().mean() < 8 and abs((actual - expected).mean()) < 1


def test_a_start_outside_the_drawing_matches_the_simulator():
    short = make_short_mission(tick_count=2)
    mission = parse_mission(short.xml_text, "[start]\nx = [20, 60]\nz = [20, 60]\n")
    with open_backend(mission, lockstep=True) as (backend, _):
        simulator = SimBackend(mission)
        for _ in range(4):
            assert np.array_equal(step_backend(backend, RESET).pose, step_backend(simulator, RESET).pose)
            assert np.array_equal(backend.picture(0, 128, 96), simulator.picture(0, 128, 96))


@pytest.mark.parametrize(("late", "min_lag"), [(0, 1), (1, 2)])
def test_real_time_command_lag_is_at_least_the_simulators(late, min_lag):
    with open_backend(make_short_mission(tick_count=20_000), late=late) as (backend, _):
        report, lags = step_backend(backend, RESET), []
        for _ in range(5):
            send_clock, yaw = report.clock[0], report.pose[0, 3]
            while report.pose[0, 3] == yaw:
                report = step_backend(backend, RIGHT)
            lags.append(report.clock[0] - send_clock - 1)
            yaw = None
            while report.pose[0, 3] != yaw:
                yaw, report = report.pose[0, 3], step_backend(backend, STOP)
    assert min(lags) >= min_lag


def test_a_reset_during_an_episode_returns_the_next_episodes_first_frame():
    mission = make_short_mission(tick_count=20_000)
    game = Game(mission)
    game.reset()
    with open_backend(mission) as (backend, standin):
        for _ in range(3):
            report = step_backend(backend, RESET)
            assert report.clock[0] == 0 and np.array_equal(
                report.frames[0], game.render_rgb(*mission.video_size)
            )
            wait_until(lambda: step_backend(backend, RIGHT).pose[0, 3] != 0)
        assert (standin.started_mission_count, backend.health.abort_count) == (3, 0)


@pytest.mark.parametrize("version", ["0.36.0", "0.37.0"])
def test_both_malmo_versions_are_negotiated(version):
    with open_backend(make_short_mission(tick_count=5), version=version, lockstep=True) as (backend, _):
        assert play_episode(backend)[-1].ending[0] == Ending.TIME


@pytest.mark.parametrize(("seed", "action_repeat"), [(0, 4), (1, 7)])
def test_a_decision_per_step_through_marlo_equals_the_simulators(seed, action_repeat):
    mission = make_short_mission(tick_count=30, edits=[COMMAND_COST], base_name="two-room-random")
    rng = np.random.default_rng(seed)
    statuses = []
    with open_backend(mission, lockstep=True, seed=seed) as (backend, _):
        backend.seed(seed)
        tasks = Task(mission, backend), Task(mission, SimBackend(mission, seed=seed))
        for _ in range(40):
            actions = rng.integers(len(mission.actions), size=(1, action_repeat))
            if rng.random() < 0.3:
                actions[0, rng.integers(action_repeat) :] = NO_ACTION
            actual, expected = (task.step(actions) for task in tasks)
            for name in ("reward", "tick_rewards", "clock", "status", "inventory", "met", "met_clock"):
                assert np.array_equal(getattr(actual, name), getattr(expected, name)), name
            if not expected.done[0]:  # Malmo reports no pose or frame for the last tick
                assert np.allclose(actual.tick_poses, expected.tick_poses, atol=1e-3)
                assert np.array_equal(*(task.backend.picture(0, *mission.video_size) for task in tasks))
            statuses.append(actual.status[0])
        assert backend.health.missed_tick_count == 0
    assert statuses.count(Status.TIMEOUT) >= 2


def test_a_successful_route_in_decisions_has_the_simulators_subgoal_clocks():
    mission = make_short_mission(tick_count=2000)
    simulator = Task(mission, SimBackend(mission, seed=3))
    with mock.patch.object(simulator, "step", wraps=simulator.step) as step_spy:
        _, *expected_steps = play_route(simulator, TWO_ROOM)
    _, *actions = (call.args[0][0] for call in step_spy.call_args_list)
    steps = []
    with open_backend(mission, lockstep=True, seed=3) as (backend, _):
        task = Task(mission, backend)
        task.step([RESET])
        for start in range(0, len(actions), 4):  # the last decision is padded, and stops at the success
            steps.append(task.step([[*actions, STOP, STOP, STOP][start : start + 4]]))
    assert (steps[-1].status[0], steps[-1].clock[0]) == (Status.SUCCESS, len(actions))
    assert np.array_equal(steps[-1].met_clock, expected_steps[-1].met_clock)
    tick_rewards = np.concatenate([step.tick_rewards[0] for step in steps]).tolist()
    assert tick_rewards == [step.reward[0] for step in expected_steps] + [0] * (-len(actions) % 4)
