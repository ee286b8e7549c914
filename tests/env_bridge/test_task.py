"""The layer above the backends: with scripted reports, then with the simulator."""

import subprocess
import sys
from itertools import product

import cv2
import numpy as np
import pytest

from env_bridge.backend import RESET, Ending, allocate_reports
from env_bridge.mission import limits, load_mission
from env_bridge.preprocess import draw_inventory, preprocess_images
from env_bridge.task import Task, build_task_spec, open_task
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.env_bridge.mission.samples import (
    APPLE,
    FORWARD,
    GOLD,
    WIN_AT_GOLD,
    make_item_quits,
    make_item_rewards,
    make_marker_quit,
    make_marker_reward,
    make_room_mission,
    make_subgoals_toml,
    make_touch_quits,
    make_touch_rewards,
)


class ScriptedBackend:
    """A backend that returns the reports that a test sets, in arrays that it reuses."""

    size, view, realtime = 1, "first-person", True

    def __init__(self, mission):
        self.actions = []
        self.reports = allocate_reports(mission, 1, (240, 320, 3))
        self.reports.frames[:] = 100

    def step(self, actions):
        self.actions += actions.tolist()
        return self.reports


def make_scripted_task(mission):
    task = Task(mission, ScriptedBackend(mission))

    def step_with_report(clock, action=0, **fields):
        for name, value in ({"clock": clock, "reward": 0, "ending": Ending.NONE} | fields).items():
            getattr(task.backend.reports, name)[0] = value
        return task.step(np.array([action]))

    assert step_with_report(0).status[0] == Status.FIRST
    return task, step_with_report


def test_the_tick_cost_follows_the_game_clock_when_ticks_are_missed():
    _, step_with_report = make_scripted_task(load_mission("two-room"))
    rewards = [
        step_with_report(1).reward[0],
        step_with_report(6, reward=1).reward[0],
        step_with_report(6).reward[0],
        step_with_report(0, RESET).reward[0],
    ]
    assert rewards == pytest.approx([-0.01, 0.95, 0, 0])


@pytest.mark.parametrize(
    ("ending", "reward", "status"),
    [
        (Ending.QUIT, 0.005, Status.SUCCESS),
        (Ending.QUIT, 0, Status.FAILURE),
        (Ending.QUIT, -1, Status.FAILURE),
        (Ending.DEATH, 1, Status.FAILURE),
        (Ending.TIME, 1, Status.TIMEOUT),
        (Ending.ABORTED, 1, Status.ABORTED),
    ],
)
def test_the_success_rule_and_the_reset_after_it(ending, reward, status):
    task, step_with_report = make_scripted_task(load_mission("two-room"))
    last = step_with_report(1, ending=ending, reward=reward)
    assert (last.status[0], last.met[0].tolist()) == (status, [False, False, status == Status.SUCCESS])
    first = step_with_report(0, FORWARD)
    assert (first.status[0], first.met.any()) == (Status.FIRST, False)
    assert task.backend.actions == [RESET, 0, RESET]


@pytest.mark.parametrize(("reward", "status"), [(0.1, Status.FAILURE), (1.1, Status.SUCCESS)])
def test_a_time_reward_is_no_success_on_a_backend_that_reports_no_quit_conditions(reward, status):
    time_reward = '<RewardForTimeTaken initialReward="0" delta="0.1" density="PER_TICK"/>'
    _, step_with_report = make_scripted_task(
        make_room_mission(
            GOLD, make_touch_rewards(gold_block=1) + make_touch_quits("gold_block lava") + time_reward
        )
    )
    assert step_with_report(1, ending=Ending.QUIT, reward=reward).status[0] == status


@pytest.mark.parametrize("rule", ["reward", "last-subgoal"])
def test_death_on_the_tick_of_the_goal_is_a_failure(rule):
    toml = f'success = "{rule}"\n' + make_subgoals_toml(gold='touch = "gold_block"')
    task, step_with_report = make_scripted_task(make_room_mission(GOLD, WIN_AT_GOLD, toml))
    task.backend.reports.fired_conditions = np.ones((1, 1), bool)
    assert step_with_report(1, ending=Ending.DEATH, reward=1, touching=True).status[0] == Status.FAILURE


def test_survival_is_no_success_if_the_backend_misses_the_truncation_tick():
    _, step_with_report = make_scripted_task(make_room_mission(toml='success = "survival"\nmax_ticks = 99'))
    assert step_with_report(100, ending=Ending.TIME).status[0] == Status.TIMEOUT


def test_subgoals_stay_achieved_and_earlier_batches_are_not_modified():
    _, step_with_report = make_scripted_task(load_mission("two-room"))
    before, holding, after = (
        step_with_report(1),
        step_with_report(2, inventory=[0, 1]),
        step_with_report(3, inventory=[0, 0]),
    )
    assert [batch.met[0].tolist() for batch in (before, holding, after)] == [
        [False, False, False],
        [False, True, False],
        [False, True, False],
    ]
    assert (holding.inventory.tolist(), holding.clock[0]) == ([[0, 1]], 2)
    assert [batch.frames[0, -1, [0, 12, 30]].tolist() for batch in (before, holding)] == [
        [0, 0, 100],
        [0, 255, 100],
    ]


def test_order_free_subgoals_count_rewards_in_either_order():
    mission = make_room_mission(APPLE + APPLE.replace("apple", "bread"), make_item_rewards(apple=1, bread=1))
    for first in ([1, 0], [0, 1]):
        _, step_with_report = make_scripted_task(mission)
        assert step_with_report(1, inventory=first).met[0].tolist() == [True, False]
        assert step_with_report(2, inventory=first[::-1]).met[0].tolist() == [True, True]


def test_reward_subgoals_count_rewards_despite_the_cost_of_commands():
    toml = make_subgoals_toml(once="reward = 0.7", twice="reward = 0.7\ncount = 2")
    _, step_with_report = make_scripted_task(
        make_room_mission(handlers='<RewardForSendingCommand reward="-0.1"/>', toml=toml)
    )
    met = [
        step_with_report(clock, reward=reward).met[0].sum()
        for clock, reward in enumerate([0.3, 0.5, -0.1, 0.6], 1)
    ]
    assert met == [0, 1, 1, 2]


@pytest.mark.parametrize("actions", [[7], [-3], [0, 0], [0.5]])
def test_an_action_that_the_mission_lacks_never_reaches_the_backend(actions):
    task, _ = make_scripted_task(load_mission("two-room"))
    with pytest.raises(InputError, match="from 0 to 6"):
        task.step(np.array(actions))
    assert task.backend.actions == [RESET]


def test_rgb_is_converted_to_grayscale_by_luminance():
    images = np.zeros((3, 240, 320, 3), np.uint8)
    for channel in range(3):
        images[channel, ..., channel] = 255
    assert preprocess_images(images)[:, 40, 40].tolist() == [76, 150, 29]


@pytest.mark.parametrize("items", [1, 2, 7, 8, limits.MAX_ITEMS])
def test_inventories_stay_distinct_at_half_size(items):
    inventories = {(0,) * items} | {
        tuple(count * (index == held) for index in range(items))
        for held, count in product(range(items), (1, 2))
    }
    frames = np.zeros((len(inventories), 84, 84), np.uint8)
    draw_inventory(frames, np.array(list(inventories), np.int16))
    halves = [cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for frame in frames]
    assert len({half.tobytes() for half in halves}) == len(inventories)
    assert set(np.unique(halves)) == {0, 255}


def test_build_task_spec_imports_no_slow_library():
    code = (
        "import sys, env_bridge, env_bridge.task as task; "
        "task.build_task_spec(env_bridge.load_mission('vault'), 'sim');"
        "print(sorted({'numba', 'cv2', 'torch', 'gymnasium'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("backend", ["sim", "grid"])
def test_the_spec_is_known_before_a_backend_is_opened(backend):
    mission = load_mission("two-room")
    assert open_task(mission, backend).spec == build_task_spec(mission, backend)


def walk_forward(mission):
    """Walk forward until the episode ends. Returns the last step, and the tick of each subgoal."""
    task = open_task(mission)
    history = [task.step([RESET])]
    while history[-1].status[0] <= Status.RUNNING:
        history.append(task.step([FORWARD]))
    met = np.concatenate([batch.met for batch in history])
    return history[-1], [int(column.argmax()) if column.any() else None for column in met.T]


def test_every_kind_of_subgoal_is_achieved_along_a_corridor():
    toml = make_subgoals_toml(
        region="region = {x = [0, 4], z = 1}",
        near="near = [2.5, 4, 2.5, 0.3]",
        hold='hold = "apple"',
        reward="reward = 2",
        touch='touch = "gold_block"',
    )
    last, met_at = walk_forward(
        make_room_mission(
            GOLD + APPLE,
            WIN_AT_GOLD + make_item_rewards(apple=1) + make_marker_reward(7, reward=2),
            toml,
        )
    )
    assert last.status[0] == Status.SUCCESS
    assert met_at == sorted(set(met_at))
    assert met_at[-1] == last.clock[0]


@pytest.mark.parametrize(
    ("handlers", "toml", "status"),
    [
        (WIN_AT_GOLD, None, Status.SUCCESS),
        (make_item_rewards(apple=1) + make_item_quits("apple"), None, Status.SUCCESS),
        (make_marker_reward(6) + make_marker_quit(6), None, Status.SUCCESS),
        (make_marker_reward(6, tolerance=2) + make_marker_quit(6, tolerance=0.5), None, Status.SUCCESS),
        (make_marker_reward(7.5) + make_touch_quits("gold_block"), None, Status.SUCCESS),
        (make_touch_rewards(gold_block=-1) + make_touch_quits("gold_block"), None, Status.FAILURE),
        ("", None, Status.TIMEOUT),
        ("", "max_ticks = 10", Status.CUT),
        ("", 'success = "survival"', Status.SUCCESS),
        ("", 'success = "last-subgoal"\n' + make_subgoals_toml(snack='hold = "apple"'), Status.SUCCESS),
    ],
    ids=range(10),
)
def test_the_final_status_follows_the_success_rule(handlers, toml, status):
    last, met_at = walk_forward(make_room_mission(GOLD + APPLE, handlers, toml))
    assert last.status[0] == status
    assert met_at == [last.clock[0]] * (status == Status.SUCCESS)


def test_a_mission_with_no_time_limit_is_truncated():
    mission = make_room_mission(timer="")
    last, _ = walk_forward(mission)
    assert (last.status[0], last.clock[0]) == (Status.CUT, mission.max_ticks)


def test_environments_of_a_batch_end_and_reset_independently():
    task = open_task(make_room_mission(GOLD, WIN_AT_GOLD), size=2)
    statuses = np.array([task.step([FORWARD, 0]).status for _ in range(60)])
    end = statuses[:, 0].tolist().index(Status.SUCCESS)
    assert statuses[end + 1, 0] == Status.FIRST
    assert set(statuses[1:, 1]) == {Status.RUNNING}
