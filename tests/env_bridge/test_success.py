"""Success follows from the quit condition that fired and its own reward, on every backend."""

import logging
from contextlib import ExitStack, closing

import pytest

from env_bridge.backend import RESET
from env_bridge.malmo.standin import StandIn
from env_bridge.mission import load_mission
from env_bridge.task import open_task
from env_bridge.ticks import Status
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
    make_room_xml,
    make_subgoals_toml,
    make_touch_quits,
    make_touch_rewards,
)

SMALL_VIDEO = "<VideoProducer><Width>32</Width><Height>24</Height></VideoProducer>"
LAVA = '<DrawBlock x="2" y="3" z="3" type="lava"/>'
SURVIVAL = 'success = "survival"\n'
ONE_SECOND_TIMER = '<ServerQuitFromTimeUp timeLimitMs="1000"/>'


def make_time_reward(delta, density="PER_TICK", initial_reward=0):
    return f'<RewardForTimeTaken initialReward="{initial_reward}" delta="{delta}" density="{density}"/>'


def make_end_reward(description, reward=1):
    entry = f'<Reward description="{description}" reward="{reward}"/>'
    return f"<RewardForMissionEnd>{entry}</RewardForMissionEnd>"


def make_quota(total):
    return f'<AgentQuitFromReachingCommandQuota total="{total}" description="spent"/>'


def set_dimension(handler, dimension=1):
    return handler.replace(">", f' dimension="{dimension}">', 1)


def draw_target(tag, name, appearance):
    return f'<Draw{tag} x="2" y="4" z="3" type="{name}" {appearance}/>'


def make_appearance_handlers(tag, name, rewarded, penalized):
    """The quit condition has no filter, and the two rewards sum to 0."""
    handler = "TouchingBlockType" if tag == "Block" else "CollectingItem"
    entries = f'<{tag} type="{name}" {rewarded} reward="5"/><{tag} type="{name}" {penalized} reward="-5"/>'
    quits = make_touch_quits(name) if tag == "Block" else make_item_quits(name)
    return f"<RewardFor{handler}>{entries}</RewardFor{handler}>{quits}"


def run_episode(mission, backend="sim", action=FORWARD):
    with ExitStack() as stack:
        address = str(stack.enter_context(StandIn(0, lockstep=True)).address) if backend == "malmo" else None
        task = stack.enter_context(closing(open_task(mission, backend, minecraft=address)))
        batch = task.step([RESET])
        while batch.status[0] <= Status.RUNNING:
            batch = task.step([action])
    return batch


INCOME, COST = make_time_reward(1), make_time_reward(-50)
COMMAND_INCOME = '<RewardForSendingCommand reward="1"/>'
END_BONUS = make_time_reward(-1, "MISSION_END", 1000)
GOLD_REWARD = make_touch_rewards(gold_block=10)
GOLD_OR_LAVA = GOLD_REWARD + make_touch_quits("gold_block", "lava")
RED, BLUE, GREEN = (f'colour="{color}"' for color in ("RED", "BLUE", "GREEN"))
OAK, BIRCH = 'variant="oak"', 'variant="birch"'
WOOL_BLOCKS, WOOL_ITEMS = (make_appearance_handlers(tag, "wool", RED, BLUE) for tag in ("Block", "Item"))
PLANKS = make_appearance_handlers("Block", "planks", OAK, BIRCH)
FLOOR_GOLD_AND_CLAY = (
    '<DrawBlock x="2" y="3" z="3" type="clay"/><DrawBlock x="2" y="3" z="4" type="gold_block"/>'
)

CASES = {
    "lava with a per-tick reward": (GOLD + LAVA, GOLD_OR_LAVA + INCOME, False),
    "lava with a time reward at the end": (GOLD + LAVA, GOLD_OR_LAVA + END_BONUS, False),
    "goal with a time reward at the end": (GOLD, GOLD_OR_LAVA + END_BONUS, True),
    "lava with a command reward": (GOLD + LAVA, GOLD_OR_LAVA + COMMAND_INCOME, False),
    "goal with a negative total": (GOLD, GOLD_OR_LAVA + COST, True),
    "lava in the goal's element": (
        GOLD + LAVA,
        GOLD_REWARD + make_touch_quits("gold_block lava") + INCOME,
        False,
    ),
    "goal in the lava's element": (GOLD, GOLD_REWARD + make_touch_quits("lava gold_block") + COST, True),
    "quota": (GOLD, WIN_AT_GOLD + make_quota(8) + INCOME, False),
    "rewarded quota": (GOLD, make_quota(8) + make_end_reward("spent") + COST, True),
    "unrewarded marker": (GOLD, WIN_AT_GOLD + make_marker_quit(3.5) + INCOME, False),
    "rewarded marker": (GOLD, make_marker_reward(3.5) + make_marker_quit(3.5) + COST, True),
    "unrewarded item": (GOLD + APPLE, WIN_AT_GOLD + make_item_quits("apple") + INCOME, False),
    "rewarded item": (APPLE, make_item_rewards(apple=1) + make_item_quits("apple") + COST, True),
    "empty description": (GOLD + LAVA, GOLD_OR_LAVA + make_end_reward(""), False),
    "other dimension": (
        GOLD + APPLE,
        WIN_AT_GOLD + set_dimension(make_item_rewards(apple=1)) + make_item_quits("apple") + INCOME,
        False,
    ),
    "penalty in another dimension": (
        APPLE,
        make_item_rewards(apple=1)
        + make_item_quits("apple").replace("<Item", '<Item description="eaten"')
        + set_dimension(make_end_reward("eaten", -9)),
        True,
    ),
    "rewarded block color": (draw_target("Block", "wool", RED), WOOL_BLOCKS + COST, True),
    "penalized block color": (draw_target("Block", "wool", BLUE), WOOL_BLOCKS + make_time_reward(9), False),
    "unlisted block color": (draw_target("Block", "wool", GREEN), WOOL_BLOCKS + INCOME, False),
    "rewarded item color": (draw_target("Item", "wool", RED), WOOL_ITEMS + COST, True),
    "unlisted item color": (draw_target("Item", "wool", GREEN), WOOL_ITEMS + INCOME, False),
    "rewarded variant": (draw_target("Block", "planks", OAK), PLANKS + COST, True),
    "penalized variant": (draw_target("Block", "planks", BIRCH), PLANKS + make_time_reward(9), False),
    "hazard adjacent to the goal": (
        FLOOR_GOLD_AND_CLAY,
        make_marker_reward(4.5, tolerance=0.5) + make_touch_quits("gold_block clay"),
        False,
    ),
}


@pytest.mark.parametrize("backend", ["sim", "grid", "malmo"])
@pytest.mark.parametrize("case", CASES)
def test_only_a_rewarded_quit_condition_is_a_success(case, backend):
    draw, handlers, is_success = CASES[case]
    mission = make_room_mission(draw, handlers + SMALL_VIDEO)
    batch = run_episode(mission, backend)
    assert mission.can_succeed
    assert Status(batch.status[0]) == (Status.SUCCESS if is_success else Status.FAILURE)
    assert batch.met[0, -1] == is_success


@pytest.mark.parametrize("backend", ["sim", "grid", "malmo"])
@pytest.mark.parametrize(
    "other_condition",
    ['<AgentQuitFromTimeUp timeLimitMs="50"/>', make_touch_quits("bedrock") + make_touch_rewards(bedrock=-9)],
    ids=["time limit", "penalized block"],
)
def test_a_goal_is_a_success_when_another_condition_fires_on_the_same_tick(other_condition, backend):
    at_start = make_marker_reward(0.5, tolerance=2) + make_marker_quit(0.5, tolerance=2)
    batch = run_episode(make_room_mission(handlers=other_condition + at_start + SMALL_VIDEO), backend)
    assert (batch.status[0], batch.clock[0]) == (Status.SUCCESS, 1)


@pytest.mark.parametrize("backend", ["sim", "grid"])
def test_environments_of_a_batch_report_their_own_quit_conditions(backend):
    handlers = make_item_rewards(apple=1) + make_item_quits("apple") + make_quota(60) + INCOME
    task = open_task(make_room_mission(APPLE, handlers), backend, size=2)
    statuses = [[], []]
    for _ in range(120):
        # Environment 0 reaches the apple in its first episode only.
        batch = task.step([0 if statuses[0] else FORWARD, 0])
        for env_index, status in enumerate(batch.status.tolist()):
            statuses[env_index] += [status] * (status > Status.RUNNING)
    assert statuses[0][:2] == [Status.SUCCESS, Status.FAILURE]
    assert set(statuses[1]) == {Status.FAILURE}


@pytest.mark.parametrize(
    "handlers",
    [
        set_dimension(GOLD_REWARD) + set_dimension(make_item_rewards(apple=1)),
        END_BONUS,
        make_end_reward(""),
    ],
    ids=["other dimension", "time reward", "empty description"],
)
def test_a_reward_of_no_quit_condition_derives_no_subgoal_and_no_success(handlers):
    mission = make_room_mission(GOLD + APPLE, handlers + make_touch_quits("gold_block"))
    assert (mission.can_succeed, mission.subgoals) == (False, ())


def test_costs_in_another_dimension_do_not_lower_a_reward_subgoal():
    handlers = make_item_rewards(apple=1) + '<RewardForSendingCommand reward="-5" dimension="1"/>'
    assert not run_episode(
        make_room_mission(APPLE, handlers, make_subgoals_toml(large="reward = 2"))
    ).met.any()


def test_a_per_tick_reward_does_not_meet_the_subgoal_of_another_color():
    red_wool = f'<DrawBlock x="0" y="4" z="0" type="wool" {RED}/>'
    handlers = make_touch_rewards(wool=1).replace("reward=", f"{RED} reward=") + make_time_reward(0.1)
    batch = run_episode(make_room_mission(red_wool + draw_target("Block", "wool", BLUE), handlers))
    assert batch.met.tolist() == [[False]]


@pytest.mark.parametrize("backend", ["sim", "grid", "malmo"])
@pytest.mark.parametrize(
    ("timer", "max_ticks", "expected"),
    [
        (ONE_SECOND_TIMER, 10, Status.CUT),
        ("", 10, Status.CUT),
        (ONE_SECOND_TIMER, 20, Status.SUCCESS),
        (ONE_SECOND_TIMER, 30, Status.SUCCESS),
    ],
    ids=["below the time limit", "no time limit", "at the time limit", "above the time limit"],
)
def test_survival_needs_the_time_limit_of_the_xml(timer, max_ticks, expected, backend):
    mission = make_room_mission(handlers=SMALL_VIDEO, toml=f"{SURVIVAL}max_ticks = {max_ticks}", timer=timer)
    batch = run_episode(mission, backend)
    assert (batch.status[0], batch.met[0, -1]) == (expected, expected == Status.SUCCESS)


def test_a_last_subgoal_that_holds_at_the_start_succeeds_on_the_first_tick():
    toml = 'success = "last-subgoal"\nmax_ticks = 10\n' + make_subgoals_toml(start="region = {z = 0}")
    batch = run_episode(make_room_mission(toml=toml), action=0)
    assert (batch.status[0], batch.clock[0]) == (Status.SUCCESS, 1)


@pytest.mark.parametrize(
    ("handlers", "toml", "cause"),
    [
        ("", f"{SURVIVAL}max_ticks = 10", "max_ticks = 10"),
        (
            set_dimension(GOLD_REWARD) + make_touch_quits("gold_block"),
            make_subgoals_toml(end="finish = true"),
            "finish",
        ),
    ],
    ids=["survival", "finish"],
)
def test_a_mission_that_cannot_succeed_loads_with_a_warning(handlers, toml, cause, tmp_path, caplog):
    """Stored runs hold such missions, so loading must not raise."""
    (tmp_path / "room.xml").write_text(make_room_xml(GOLD, handlers), encoding="utf-8")
    (tmp_path / "room.toml").write_text(toml, encoding="utf-8")
    with caplog.at_level(logging.WARNING):
        load_mission(tmp_path / "room.xml")
    assert "no episode can succeed" in caplog.text and cause in caplog.text
