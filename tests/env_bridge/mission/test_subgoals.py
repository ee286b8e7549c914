"""Subgoals listed in the TOML, and subgoals derived from the XML."""

import pytest

from env_bridge.backend import allocate_reports
from env_bridge.episode import EpisodeTracker
from env_bridge.mission import load_mission, parse_mission
from env_bridge.mission.subgoals import Hold, Near, Success, Touch
from tests.env_bridge.mission.samples import (
    APPLE,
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

GOAL = ("goal", (Success(),), 1)


def get_subgoal_tuples(mission):
    return [(subgoal.name, subgoal.tests, subgoal.required_count) for subgoal in mission.subgoals]


def get_subgoal_names(mission):
    return [subgoal.name for subgoal in mission.subgoals]


def test_the_built_in_subgoals():
    assert (
        get_subgoal_names(load_mission("two-room"))
        == get_subgoal_names(load_mission("two-room-random"))
        == ["axe", "log", "goal"]
    )
    assert get_subgoal_names(load_mission("vault")) == ["axe", "log", "apple", "pumpkin", "goal"]


def test_terminal_reward_is_the_last_subgoal():
    mission = make_room_mission(GOLD + APPLE, WIN_AT_GOLD + make_item_rewards(apple=5))
    assert get_subgoal_tuples(mission) == [("apple", (Hold(("apple",)),), 1), GOAL]


def test_several_rewards_may_come_in_any_order():
    tests = (Hold(("diamond_axe",)), Hold(("log",)))
    mission = parse_mission(load_mission("two-room").xml_text)
    assert get_subgoal_tuples(mission) == [("reward-1", tests, 1), ("reward-2", tests, 2), GOAL]


def test_penalties_and_absent_targets_derive_no_subgoal():
    mission = make_room_mission(GOLD + APPLE, WIN_AT_GOLD + make_item_rewards(apple=-1, cake=1))
    assert get_subgoal_tuples(mission) == [GOAL]
    assert mission.items == ("apple", "cake")


def test_an_item_may_come_from_a_block():
    mission = make_room_mission(
        '<DrawBlock x="2" y="5" z="3" type="diamond_ore"/>', make_item_rewards(diamond=1)
    )
    assert (get_subgoal_names(mission), mission.can_succeed) == (["diamond"], False)


def test_hold_counts_are_offset_by_the_starting_inventory():
    inventory = '<Inventory><InventoryItem slot="0" type="apple" quantity="2"/></Inventory>'
    mission = make_room_mission(APPLE * 2, make_item_rewards(apple=1), inventory=inventory)
    assert [subgoal.tests for subgoal in mission.subgoals] == [(Hold(("apple",), 3), Hold(("apple",), 4))] * 2


@pytest.mark.parametrize(
    ("handlers", "expected"),
    [
        (make_item_rewards(apple=1) + make_item_quits("apple"), [GOAL]),
        (make_marker_reward(6) + make_marker_quit(6), [GOAL]),
        (make_marker_reward(3) + WIN_AT_GOLD, [("marker", (Near((2.5, 4, 3), 1),), 1), GOAL]),
        (make_touch_rewards(gold_block=-1) + make_touch_quits("gold_block"), []),
        (make_touch_quits("gold_block"), []),
        ("", []),
    ],
)
def test_subgoals_for_each_kind_of_quit_condition(handlers, expected):
    mission = make_room_mission(GOLD + APPLE, handlers)
    assert get_subgoal_tuples(mission) == expected
    assert mission.can_succeed == bool(expected)


def test_color_filter_requires_a_reward_on_the_same_tick():
    wool = "".join(
        f'<DrawBlock x="{x}" y="4" z="4" type="wool" colour="{color}"/>'
        for x, color in enumerate(["RED", "BLUE"])
    )
    red_reward = make_touch_rewards(wool=1).replace("reward=", 'colour="RED" reward=')
    assert make_room_mission(wool, red_reward).subgoals[0].tests == (Touch(("wool",), requires_reward=True),)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ('hold = "apple"', ["last", "success"]),
        ("region = {z = [7, 8]}", ["last", "success"]),
        ('touch = "gold_block"', ["last"]),
        ("finish = true", ["last"]),
    ],
)
def test_the_success_is_added_unless_the_list_ends_with_it(last, expected):
    assert (
        get_subgoal_names(make_room_mission(GOLD + APPLE, WIN_AT_GOLD, make_subgoals_toml(last=last)))
        == expected
    )


def test_an_empty_list_turns_derivation_off():
    mission = make_room_mission(GOLD, WIN_AT_GOLD, "subgoals = []")
    assert (mission.subgoals, mission.can_succeed) == ((), True)


def test_items_that_subgoals_need_are_always_drawn():
    assert make_room_mission(
        APPLE, toml='items = ["bread"]\n' + make_subgoals_toml(a='hold = "apple"')
    ).items == ("apple", "bread")
    assert make_room_mission(APPLE, toml="items = []").items == ()


@pytest.mark.parametrize(
    ("handlers", "is_success"),
    [
        (make_touch_rewards(gold_block=1) + make_marker_quit(7.5), True),
        (make_marker_reward(7.5) + make_touch_quits("gold_block"), True),
        (make_item_rewards(apple=1) + make_marker_quit(4.5), True),
        (make_item_rewards(apple=1) + make_touch_quits("gold_block"), False),
        (make_touch_rewards(bedrock=1) + make_marker_quit(4.5), False),
        (make_marker_reward(7.5) + make_touch_rewards(gold_block=-5) + make_touch_quits("gold_block"), False),
    ],
    ids=range(6),
)
def test_quit_condition_takes_a_nearby_reward_of_another_kind(handlers, is_success):
    mission = make_room_mission(GOLD + APPLE, handlers)
    assert (mission.can_succeed, get_subgoal_tuples(mission) == [GOAL]) == (is_success, is_success)


def test_uncertain_target_never_precedes_the_success_subgoal():
    cow, beef = '<DrawEntity type="Cow" x="1" y="4" z="1"/>', make_item_rewards(beef=1)
    assert get_subgoal_names(make_room_mission(GOLD + cow, WIN_AT_GOLD + beef)) == ["goal"]
    assert get_subgoal_names(make_room_mission(cow, beef)) == ["beef"]


def is_penultimate_achieved(mission, inventory=None, rewards=(0,)):
    """Whether the subgoal before `goal` is achieved after one tick per reward, touching every block."""
    tracker, reports = EpisodeTracker(mission, 1), allocate_reports(mission, 1, ())
    reports.inventory[0] = [(inventory or {}).get(item, 0) for item in mission.items]
    reports.touching[0] = True
    for clock, reward in enumerate(rewards):
        reports.clock[0], reports.reward[0] = clock, reward
        tracker.record_tick(reports)
    return tracker.met[0, -2]


def draw_blocks(name, count):
    return "".join(
        f'<DrawBlock x="{index % 5}" y="4" z="{2 + index // 5}" type="{name}"/>' for index in range(count)
    )


@pytest.mark.parametrize(
    ("drawing", "counts", "expected_names"),
    [
        (APPLE * 14, {"apple": 14}, ["apple"]),
        (APPLE * 9 + APPLE.replace("apple", "bread") * 3, {"apple": 9, "bread": 3}, ["reward-1", "reward-2"]),
        (draw_blocks("diamond_ore", 6), {"diamond": 6}, ["diamond"]),
        (draw_blocks("log", 2) + draw_blocks("log", 2).replace('y="4"', 'y="5"'), {"log": 2}, ["log"]),
    ],
    ids=["items", "two-types", "drops", "one-per-column"],
)
def test_the_subgoal_before_the_goal_needs_every_copy(drawing, counts, expected_names):
    mission = make_room_mission(GOLD + drawing, WIN_AT_GOLD + make_item_rewards(**dict.fromkeys(counts, 1)))
    assert get_subgoal_names(mission) == [*expected_names, "goal"]
    assert is_penultimate_achieved(mission, inventory=counts)
    for item, count in counts.items():
        assert not is_penultimate_achieved(mission, inventory=counts | {item: count - 1})


def test_the_subgoal_before_the_goal_needs_every_one_of_many_item_types():
    items = ["apple", "bread", "coal", "stick", "bone", "egg", "feather", "flint", "paper", "sugar"]
    counts = dict.fromkeys(items, 1)
    drawing = "".join(APPLE.replace("apple", item) for item in items)
    mission = make_room_mission(GOLD + drawing, WIN_AT_GOLD + make_item_rewards(**counts))
    assert get_subgoal_names(mission) == [*(f"reward-{need}" for need in range(1, 9)), "goal"]
    assert is_penultimate_achieved(mission, inventory=counts)
    assert not is_penultimate_achieved(mission, inventory=counts | {"sugar": 0})


@pytest.mark.parametrize(("behavior", "required_count"), [("oncePerBlock", 5), ("onceOnly", 1)])
def test_the_subgoal_before_the_goal_needs_every_rewarded_block(behavior, required_count):
    rewards = make_touch_rewards(wool=2, gold_block=1).replace(
        'reward="2"', f'reward="2" behaviour="{behavior}"'
    )
    mission = make_room_mission(GOLD + draw_blocks("wool", 5), rewards + make_touch_quits("gold_block"))
    assert get_subgoal_names(mission) == ["wool", "goal"]
    achieved = [is_penultimate_achieved(mission, rewards=[2] * count) for count in range(1, 6)]
    assert achieved.index(True) + 1 == required_count
