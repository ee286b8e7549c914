import numpy as np
import pytest

from env_bridge.backend import RESET
from env_bridge.mission import load_mission, parse_mission
from env_bridge.task import build_task_spec, open_task
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError

ACTIONS = {"n": 1, "s": 2, "e": 3, "w": 4}
SHORTEST_ROUTE = "sssss" + "nnn" + "e" * 13 + "sss" + "ww" + "s" * 7 + "w" * 10


def play_moves(mission, route):
    task = open_task(mission)
    return [task.step([action]) for action in (RESET, *map(ACTIONS.get, route))]


def list_rewards(history):
    return [round(float(batch.reward[0]), 1) for batch in history if batch.reward[0]]


def test_the_shortest_route_through_f_rooms_has_43_steps_and_return_80():
    history = play_moves(load_mission("f-rooms"), SHORTEST_ROUTE)
    last = history[-1]
    assert (last.status[0], last.clock[0], list_rewards(history)) == (
        Status.SUCCESS,
        43,
        [10, 10, 10, 10, 40],
    )
    assert last.met.all() and last.inventory.tolist() == [[1, 1]]
    assert last.pose[0, :3].tolist() == [2.5, 0, 13.5]
    assert len({batch.frames.tobytes() for batch in history}) == len(history)  # each state has its own frame


def test_walls_and_locked_doors_block_at_a_cost_and_a_door_rewards_once():
    locked = play_moves(load_mission("f-rooms"), "n" + "ss" + "e" * 7)
    assert list_rewards(locked) == [-0.2, -0.2] and locked[-1].pose[0, 0] == 7.5
    assert list_rewards(play_moves(load_mission("f-rooms"), SHORTEST_ROUTE[:15] + "wewe")) == [10, 10]


def test_the_box_does_nothing_without_the_key():
    toml = load_mission("four-rooms").toml_text.replace("..X.", ".SX.")
    history = play_moves(parse_mission("", toml), "ee")
    assert list_rewards(history) == [] and history[-1].status[0] == Status.RUNNING


def test_an_episode_is_truncated_at_200_steps_and_the_next_is_reset():
    history = play_moves(load_mission("f-rooms"), "s" * 201)
    assert [batch.status[0] for batch in history[-2:]] == [Status.CUT, Status.FIRST]
    assert np.array_equal(history[-1].frames, history[0].frames) and not history[-1].inventory.any()


def test_a_seed_repeats_the_starts_which_fall_in_every_room():
    def sample_starts(seed):
        return open_task(load_mission("four-rooms"), size=64, seed=seed).step([RESET] * 64).pose[:, :3:2]

    assert np.array_equal(sample_starts(1), sample_starts(1)) and not np.array_equal(
        sample_starts(1), sample_starts(2)
    )
    assert len(np.unique(sample_starts(1) > 8, axis=0)) == 4


@pytest.mark.parametrize("function", [open_task, build_task_spec])
@pytest.mark.parametrize("backend", ["sim", "malmo"])
def test_other_backends_reject_a_room_world(function, backend):
    with pytest.raises(InputError, match=f"only the grid backend plays it, not {backend}"):
        function(load_mission("four-rooms"), backend)
