"""Derived subgoals follow the colors, variants and drops that the handlers match."""

import pytest

from env_bridge.mission.rewards import find_quit_cases
from env_bridge.mission.subgoals import Hold, Touch
from tests.env_bridge.sim.arena import draw_block, make_arena, make_tag


def list_derived_tests(drawing, handler, entry):
    return [
        test
        for subgoal in make_arena(drawing, handlers=make_tag(handler, entry)).subgoals
        for test in subgoal.tests
    ]


def test_wool_of_the_default_color_does_not_achieve_a_subgoal_for_red_wool():
    drawing = draw_block("wool", 0, 3, 2) + draw_block("wool", 0, 3, 4, colour="RED")
    entry = make_tag("Block", type="wool", colour="RED", reward=1)
    assert list_derived_tests(drawing, "RewardForTouchingBlockType", entry) == [
        Touch(("wool",), requires_reward=True)
    ]


def test_a_reward_that_cannot_match_derives_no_subgoal():
    entry = make_tag("Block", type="gold_block", colour="RED", reward=1)
    assert list_derived_tests(draw_block("gold_block", 0, 3, 2), "RewardForTouchingBlockType", entry) == []


def test_a_color_reward_does_not_belong_to_the_quit_condition_of_a_colorless_block():
    reward = make_tag(
        "RewardForTouchingBlockType", make_tag("Block", type="wool lava", colour="RED", reward=5)
    )
    mission = make_arena(
        handlers=reward + make_tag("AgentQuitFromTouchingBlockType", make_tag("Block", type="lava"))
    )
    assert {quit_case.reward for quit_case in find_quit_cases(mission.root)} == {0}


@pytest.mark.parametrize(
    ("name", "drop"),
    [
        ("purpur_double_slab", "purpur_slab"),
        ("standing_banner", "banner"),
        ("daylight_detector_inverted", "daylight_detector"),
    ],
)
def test_a_drop_derives_a_subgoal(name, drop):
    entry = make_tag("Item", type=drop, reward=1)
    assert list_derived_tests(draw_block(name, 0, 4, 2), "RewardForCollectingItem", entry) == [Hold((drop,))]
