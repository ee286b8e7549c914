import numpy as np
import pytest

from env_bridge.backend import RESET
from env_bridge.mission import load_mission
from env_bridge.task import open_task
from env_bridge.ticks import Status
from tests.env_bridge.sim.arena import DISCRETE, draw_block, make_arena
from tests.routes import BACK, FORWARD, LEFT, RIGHT, ROUTES, STOP, play_route


def play_decisions(task, *actions):
    return [task.step([action]) for action in actions for _ in range(4)][-1]


def downsample_frame(frame):
    return frame.reshape(42, 2, 42, 2).mean(axis=(1, 3))


@pytest.mark.parametrize("name", ROUTES)
def test_the_built_in_missions_succeed_with_the_simulators_actions_and_subgoals(name):
    mission = load_mission(name)
    task = open_task(mission, "grid")
    batches = list(play_route(task))
    assert batches[-1].status[0] == Status.SUCCESS and batches[-1].met.all()
    assert sum(batch.reward[0] for batch in batches) == pytest.approx(
        len(mission.subgoals) - batches[-1].clock[0] / 100, abs=1e-3
    )
    assert (task.spec.view, task.spec.actions, batches[0].frames.shape) == (
        "top-down",
        mission.actions,
        (1, 84, 84),
    )
    assert all(
        batch.pose[0, 0] % 1 == batch.pose[0, 2] % 1 == 0.5 and batch.pose[0, 3] % 90 == 0
        for batch in batches
    )


@pytest.mark.parametrize(
    ("actions", "x", "z", "yaw"),
    [
        ([FORWARD, FORWARD, STOP, STOP], 3.5, 2.5, 0),
        ([FORWARD, FORWARD, BACK], 3.5, 1.5, 0),
        ([RIGHT, STOP, FORWARD], 2.5, 0.5, 90),
        ([LEFT, LEFT], 3.5, 0.5, 180),
        ([FORWARD] * 9, 3.5, 5.5, 0),
    ],
)
def test_a_decision_of_four_ticks_is_one_cell_or_a_quarter_turn(actions, x, z, yaw):
    task = open_task(load_mission("two-room"), "grid")
    task.step([RESET])
    assert play_decisions(task, *actions).pose[0].tolist() == [x, 4, z, yaw, 0]


def test_every_position_and_heading_has_a_distinct_frame_at_half_resolution():
    task = open_task(load_mission("two-room-random"), "grid", size=50)
    batches = [task.step([RESET] * 50) for _ in range(20)]
    frames = {
        tuple(pose): downsample_frame(frame)
        for batch in batches
        for pose, frame in zip(batch.pose.tolist(), batch.frames, strict=True)
    }
    flat = np.array(list(frames.values())).reshape(len(frames), -1)
    assert len(flat) > 150 and all((np.abs(flat - frame).max(axis=1) < 100).sum() == 1 for frame in flat)


def test_the_removed_log_and_the_open_door_are_visible():
    task = open_task(load_mission("two-room"), "grid")
    route = ROUTES["two-room"]
    before, after = (
        list(play_route(task, [*segments, ("go", 3.5, 4.5), ("go", 3.5, 2.5)]))[-1]
        for segments in (route[:6], route[:7])
    )
    rows, _ = np.nonzero(
        np.abs(downsample_frame(before.frames[0]) - downsample_frame(after.frames[0]))[:38] > 50
    )
    assert len(set(rows)) >= 3 and rows.max() - rows.min() >= 4  # two cells apart


def test_the_view_follows_a_player_who_leaves_the_drawing():
    task = open_task(make_arena(draw_block("stone", 3, 4, 3)), "grid")
    task.step([RESET])
    batch = play_decisions(task, *[task.spec.actions.index("move 1")] * 40)
    assert batch.pose[0, 2] == 40.5 and (batch.frames[0, 20:60, 10:60] == 255).any()
    assert task.backend.picture(0, 200, 100).shape == (100, 200, 3)


@pytest.mark.parametrize("backend", ["sim", "grid"])
@pytest.mark.parametrize(("start_x", "expected_z"), [(0.5, 4.5), (0.0, 0.5)])
def test_discrete_moves_from_an_off_center_start_are_reverted(backend, start_x, expected_z):
    task = open_task(make_arena(commands=DISCRETE, start=(start_x, 4, 0.5, 0, 0)), backend)
    task.step([RESET])
    pose = play_decisions(task, task.spec.actions.index("move 1"), STOP).pose[0]
    assert (pose[0], pose[2]) == (start_x, expected_z)


def test_a_start_is_centered_for_continuous_moves():
    task = open_task(make_arena(start=(0, 4, 0, 0, 0)), "grid")
    task.step([RESET])
    assert play_decisions(task, task.spec.actions.index("move 1")).pose[0, :3].tolist() == [0.5, 4, 1.5]
