from dataclasses import replace

import pytest

from env_bridge.mission import list_built_in_missions, load_mission
from env_bridge.mission.actions import remove_added_actions
from env_bridge.mission.subgoals import Success
from env_bridge.stored_layout import apply_stored_layout
from env_bridge.task import build_task_spec, open_task
from tests.env_bridge.mission.samples import APPLE, GOLD, WIN_AT_GOLD, make_item_rewards, make_room_mission
from tests.env_bridge.sim.arena import make_arena


@pytest.mark.parametrize("name", list_built_in_missions())
def test_a_mission_that_fits_is_unchanged(name):
    mission = load_mission(name)
    assert apply_stored_layout(mission, build_task_spec(mission, mission.default_backend)) is mission


def test_tests_are_aligned_at_the_end_and_extra_subgoals_start_achieved():
    mission = make_room_mission(APPLE + GOLD, WIN_AT_GOLD + make_item_rewards(apple=1))
    names, items = ("reward-1", "reward-2", "goal"), ("bread", "apple")
    fitted = apply_stored_layout(
        mission, replace(build_task_spec(mission, "grid"), subgoals=names, items=items)
    )
    assert [subgoal.tests for subgoal in fitted.subgoals] == [(), mission.subgoals[0].tests, (Success(),)]
    task = open_task(fitted, "grid")
    assert (task.spec.subgoals, task.spec.items) == (names, items)
    assert task.step([0]).met.tolist() == [[True, False, False]]


def test_success_subgoal_is_omitted_if_the_stored_run_lacks_it():
    mission = make_room_mission(APPLE + GOLD, WIN_AT_GOLD + make_item_rewards(apple=1))
    spec = replace(build_task_spec(mission, "grid"), subgoals=("apple",))
    assert apply_stored_layout(mission, spec).subgoals == mission.subgoals[:1]


def test_a_run_that_was_stored_with_marlos_actions_keeps_them():
    mission = make_arena()
    stored = replace(build_task_spec(mission, "sim"), actions=remove_added_actions(mission.actions))
    assert mission.actions == (*stored.actions, "pitch 0", "strafe 0")
    assert open_task(apply_stored_layout(mission, stored)).spec == stored
