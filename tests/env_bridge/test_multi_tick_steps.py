"""Steps of several ticks, on backends with and without deferred rendering."""

from dataclasses import asdict

import numpy as np
import pytest

from env_bridge.backend import NO_ACTION, RESET
from env_bridge.mission import load_mission
from env_bridge.sim import SimBackend
from env_bridge.task import Task, open_task
from env_bridge.ticks import ObservationSpec, Status
from env_bridge.utils.errors import InputError
from tests.env_bridge.mission.samples import (
    APPLE,
    FORWARD,
    GOLD,
    WIN_AT_GOLD,
    make_item_rewards,
    make_room_mission,
)
from tests.env_bridge.sim.arena import DISCRETE, make_arena

STATE_FIELDS = ("frames", "pose", "inventory", "met", "met_clock", "clock", "status")


class StepOnlyBackend:
    """A third-party backend: the simulator behind `step` alone, which rejects NO_ACTION."""

    view, realtime = SimBackend.view, False

    def __init__(self, mission, size):
        self.size, self.step = size, SimBackend(mission, size, lag=0).step


def make_corridor():
    handlers = WIN_AT_GOLD + make_item_rewards(apple=1)
    return make_room_mission(GOLD + APPLE, handlers, "max_ticks = 61\ntick_cost = 0.01")


def sample_actions(rng, task, tick_count):
    """Mostly forward, so that episodes reach subgoals, with some of each special action."""
    shape = task.size, tick_count
    actions = np.where(rng.random(shape) < 0.85, FORWARD, rng.integers(len(task.spec.actions), size=shape))
    actions[rng.random(shape) < 0.1] = NO_ACTION
    actions[rng.random(task.size) < 0.02, 0] = RESET
    return actions


def step_tick_by_tick(task, actions):
    batches = [task.step(actions[:, 0])]
    is_playing = actions[:, 0] >= 0
    for column in actions.T[1:]:
        is_playing &= (batches[-1].status == Status.RUNNING) & (column >= 0)
        batches.append(task.step(np.where(is_playing, column, NO_ACTION)))
    return batches


def assert_same_state(actual, expected, rows=slice(None)):
    for name in STATE_FIELDS:
        np.testing.assert_array_equal(getattr(actual, name)[rows], getattr(expected, name)[rows], name)


@pytest.mark.parametrize(
    ("make_mission", "backend"),
    [
        (make_corridor, "sim"),
        (make_corridor, "grid"),
        (lambda: load_mission("two-room-random"), "sim"),
        (lambda: load_mission("four-rooms"), "grid"),
    ],
    ids=["corridor", "grid corridor", "random starts", "room world"],
)
def test_a_step_equals_its_ticks_played_one_by_one(make_mission, backend):
    task, reference = (open_task(make_mission(), backend, size=5, seed=3) for _ in range(2))
    rng, event_count = np.random.default_rng(0), 0
    for _ in range(150):
        actions = sample_actions(rng, task, rng.integers(1, 7))
        batch, ticks = task.step(actions), step_tick_by_tick(reference, actions)
        assert_same_state(batch, ticks[-1])
        assert np.array_equal(batch.tick_rewards, np.stack([tick.reward for tick in ticks], axis=1))
        assert np.array_equal(batch.tick_poses, np.stack([tick.pose for tick in ticks], axis=1))
        assert batch.reward == pytest.approx(batch.tick_rewards.sum(axis=1), abs=1e-5)
        event_count += batch.met.sum() + batch.done.sum()
    assert event_count > 0


@pytest.mark.parametrize("backend", ["sim", "grid"])
def test_no_action_does_not_advance_a_row_with_queued_commands(backend):
    mission = make_arena(commands=DISCRETE)
    task, reference = (open_task(mission, backend, size=2) for _ in range(2))
    move = mission.actions.index("move 1")
    for _ in range(6):
        batch = task.step([move, move])
        assert_same_state(batch, reference.step([move, move]), 0)
        repeated = task.step([[NO_ACTION, move], [0, 0]])
        assert_same_state(repeated, batch, 0)
        assert not repeated.tick_rewards[0].any()
    assert batch.pose[0, 2] > 2


def test_a_row_stops_when_its_episode_ends_and_reports_when_each_subgoal_was_met():
    task, reference = (open_task(make_corridor()) for _ in range(2))
    assert task.step([[FORWARD] * 60]).clock[0] == reference.step([FORWARD]).clock[0] == 0
    ticks = step_tick_by_tick(reference, np.full((1, 60), FORWARD))
    batch = task.step([[FORWARD] * 60])
    met_clock = (np.concatenate([tick.met for tick in ticks]).argmax(axis=0) + 1).tolist()
    assert (batch.status[0], batch.met_clock[0].tolist()) == (Status.SUCCESS, met_clock)
    assert 0 < met_clock[0] < met_clock[1] == batch.clock[0] < 60
    assert np.flatnonzero(batch.tick_rewards[0] > 0).tolist() == [clock - 1 for clock in met_clock]
    assert not batch.tick_rewards[0, batch.clock[0] :].any()
    assert_same_state(task.step([NO_ACTION]), batch)
    assert task.step([FORWARD]).met_clock.tolist() == [[-1, -1]]


def test_only_the_last_tick_of_active_rows_is_rendered(monkeypatch):
    task, frame_counts = open_task(load_mission("two-room"), size=6), []
    task.step([RESET] * 6)
    monkeypatch.setattr(task.backend, "_render_games", lambda games, frames: frame_counts.append(len(frames)))
    task.step([[action] * 4 for action in (1, NO_ACTION, RESET, 1, NO_ACTION, NO_ACTION)])
    assert sum(frame_counts) == 3


def test_a_backend_with_only_step_gives_the_same_batches():
    mission, rng = make_corridor(), np.random.default_rng(0)
    task, reference = Task(mission, StepOnlyBackend(mission, 4)), Task(mission, SimBackend(mission, 4, lag=0))
    statuses = set()
    for _ in range(60):
        actions = sample_actions(rng, task, 4)
        actions[actions == NO_ACTION] = FORWARD
        batch = task.step(actions)
        np.testing.assert_equal(asdict(batch), asdict(reference.step(actions)))
        statuses.update(batch.status.tolist())
    assert {Status.SUCCESS, Status.CUT} <= statuses


def test_a_backend_with_only_step_plays_the_no_op_in_a_row_that_it_cannot_pause():
    mission = make_corridor()
    task = Task(mission, StepOnlyBackend(mission, 2))
    task.step([RESET] * 2)
    assert task.step([NO_ACTION] * 2).clock.tolist() == [0, 0]
    assert task.step([[0, NO_ACTION, 0], [0, 0, 0]]).clock.tolist() == [3, 3]


@pytest.mark.parametrize("actions", [[[0, 7]], [[0, -3]], [[]], [[[0]]], [[0], [0, 0]], ["move 1"], 0])
def test_an_invalid_action_matrix_plays_no_tick(actions):
    task = open_task(load_mission("two-room"))
    task.step([RESET])
    with pytest.raises(InputError, match="from 0 to 6"):
        task.step(actions)
    assert task.step([0]).clock[0] == 1


@pytest.mark.parametrize(
    ("name", "backend"), [("two-room", "sim"), ("two-room", "grid"), ("f-rooms", "grid")]
)
def test_frames_follow_the_observation_spec(name, backend):
    observation = ObservationSpec((48, 64))
    task = open_task(load_mission(name), backend, size=2, observation=observation)
    frames = task.step([RESET] * 2).frames
    assert (task.spec.observation, frames.shape) == (observation, (2, 48, 64))
    assert frames.std() > 5 and not frames[:, -6:, :24].any()


def test_an_unsupported_observation_spec_is_rejected():
    with pytest.raises(InputError, match="float32"):
        open_task(load_mission("two-room"), observation=ObservationSpec(dtype="float32"))
