"""Commands that arrive in the same tick, and clicks."""

import numpy as np
import pytest

from env_bridge.backend import RESET, Ending
from env_bridge.sim import SimBackend
from env_bridge.task import open_task
from env_bridge.ticks import Status
from tests.env_bridge.sim.arena import (
    DISCRETE,
    count_ticks_until,
    draw_block,
    draw_cuboid,
    draw_door,
    draw_item,
    get_inventory,
    make_arena,
    make_tag,
    run_script,
    start_game,
)

GOLD = draw_block("gold_block", 0, 3, 5)
GOLD_REWARD = make_tag("RewardForTouchingBlockType", make_tag("Block", type="gold_block", reward=10))
GOLD_QUIT = make_tag("AgentQuitFromTouchingBlockType", make_tag("Block", type="gold_block"))
END_REWARD = make_tag("RewardForMissionEnd", make_tag("Reward", description="end", reward=10))
MARKER = {"x": 0.5, "y": 4, "z": 5.5, "tolerance": 0.5}
MARKER_QUIT = make_tag("AgentQuitFromReachingPosition", make_tag("Marker", **MARKER))
LAVA = draw_cuboid("lava", (0, 2, 5), (0, 3, 5))
LEVER = draw_block("stone", 0, 5, 2) + draw_block("lever", 0, 5, 1, face="NORTH")


def run_lagged_moves(mission, env_count=200):
    """Send `move 1` on every tick. Returns the final reports and each environment's return."""
    backend = SimBackend(mission, env_count)
    reports, returns = backend.step([RESET] * env_count), np.zeros(env_count)
    for _ in range(25):
        reports = backend.step([mission.actions.index("move 1")] * env_count)
        returns += reports.reward
    return reports, returns


@pytest.mark.parametrize(
    ("drawing", "handlers"),
    [
        (GOLD, GOLD_REWARD + GOLD_QUIT),
        (
            "",
            make_tag("RewardForReachingPosition", make_tag("Marker", reward=10, oneshot="true", **MARKER))
            + MARKER_QUIT,
        ),
        (
            LAVA,
            make_tag("AgentQuitFromTouchingBlockType", make_tag("Block", type="lava", description="end"))
            + END_REWARD,
        ),
        ("", make_tag("AgentQuitFromReachingCommandQuota", total=5, description="end") + END_REWARD),
    ],
    ids=["block", "marker", "lava", "quota"],
)
def test_lagged_moves_never_pass_a_quit_condition(drawing, handlers):
    reports, returns = run_lagged_moves(make_arena(drawing, commands=DISCRETE, handlers=handlers))
    assert set(reports.ending) == {Ending.QUIT}
    assert set(reports.pose[:, 2]) == {5.5}
    assert set(returns) == {10}


def test_a_goal_reached_by_lagged_moves_is_a_success_in_every_environment():
    task = open_task(make_arena(GOLD, commands=DISCRETE, handlers=GOLD_REWARD + GOLD_QUIT), size=200)
    ticks, succeeded = task.step([RESET] * 200), np.zeros(200, bool)
    move = task.spec.actions.index("move 1")
    for _ in range(10):
        is_done = ticks.status > Status.RUNNING
        ticks = task.step(np.where(is_done, RESET, move))
        succeeded |= (ticks.status == Status.SUCCESS) & ticks.met[:, -1]
    assert succeeded.all()


def test_lagged_moves_never_cross_a_lava_pit():
    reports, _ = run_lagged_moves(make_arena(LAVA, commands=DISCRETE))
    assert set(reports.ending) == {Ending.DEATH}


def test_lagged_moves_never_pass_an_item():
    handlers = (
        make_tag("AgentQuitFromCollectingItem", make_tag("Item", type="apple", description="end"))
        + END_REWARD
    )
    _, returns = run_lagged_moves(
        make_arena(draw_item("apple", 0, 4, 5), commands=DISCRETE, handlers=handlers)
    )
    assert set(returns) == {10}


def test_commands_after_a_quit_condition_are_dropped_and_cost_nothing():
    game = start_game(GOLD, commands=DISCRETE, handlers=GOLD_QUIT + "<RewardForSendingCommand/>")
    assert run_script(game, *["move 1"] * 40, 1) == [-5]
    assert (game.ending, game.pose[2]) == (Ending.QUIT, 5.5)


def test_a_cell_crossed_within_one_tick_gives_no_reward_without_a_quit_condition():
    game = start_game(GOLD, commands=DISCRETE, handlers=GOLD_REWARD)
    assert run_script(game, *["move 1"] * 6, 1) == [0]
    assert game.pose[2] == 6.5


def test_a_pressure_plate_crossed_within_one_tick_is_pressed():
    game = start_game(draw_block("stone_pressure_plate", 0, 4, 1), draw_door(1, 1), commands=DISCRETE)
    run_script(game, "move 1", "move 1", 2)
    assert not game.is_impassable(1, 4, 1)


def test_teleports_of_one_tick_are_tested_only_at_their_final_position():
    game = start_game(commands="<AbsoluteMovementCommands/>", handlers=MARKER_QUIT)
    run_script(game, "tpz 5.5", "tpx 3.5", 1)
    assert (game.ending, game.pose[:3]) == (Ending.NONE, (3.5, 4, 5.5))
    run_script(game, "tpx 0.5", 1)
    assert game.ending == Ending.QUIT


def test_a_use_click_released_before_the_tick_acts_once():
    game = start_game(draw_door(0, 2, "wooden_door"))
    run_script(game, "use 1", "use 0", 10)
    assert not game.is_impassable(0, 4, 2)


def test_each_repeated_use_is_a_new_click():
    game = start_game(LEVER, draw_block("redstone_lamp", 1, 5, 2))
    states = []
    for _ in range(3):
        run_script(game, "use 1", 1, "use 1", 1, "use 1", 1, "use 0", 8)
        states.append(game.get_block_name(1, 5, 2) == "lit_redstone_lamp")
    assert states == [True, False, True]
    run_script(game, "use 1", 1, "use 1", 1, "use 0", 8)
    assert game.get_block_name(1, 5, 2) == "lit_redstone_lamp"


@pytest.mark.parametrize(
    ("name", "mode", "expected"),
    [("stone", "Creative", "air"), ("slime", "Survival", "air"), ("dirt", "Survival", "dirt")],
)
def test_an_attack_click_released_before_the_tick_breaks_only_instant_blocks(name, mode, expected):
    game = start_game(draw_block(name, 0, 5, 2), mode=mode)
    run_script(game, *["attack 1", "attack 0", 1] * 30)
    assert game.get_block_name(0, 5, 2) == expected


@pytest.mark.parametrize(("steps", "broken_count"), [(["attack 1", 3], 1), (["attack 1", 1] * 3, 3)])
def test_each_attack_click_breaks_a_block_in_creative_mode(steps, broken_count):
    game = start_game(draw_cuboid("stone", (0, 5, 1), (0, 5, 4)), mode="Creative")
    run_script(game, *steps)
    assert [game.get_block_name(0, 5, z) for z in range(1, 5)].count("air") == broken_count


@pytest.mark.parametrize("commands", [["attack 1"], ["attack 0", "attack 1"]])
def test_an_attack_click_keeps_the_mining_progress(commands):
    game = start_game(draw_block("log", 0, 5, 1))
    run_script(game, *[*commands, 1] * 59)
    assert game.get_block_name(0, 5, 1) == "log"
    run_script(game, 1)
    assert game.get_block_name(0, 5, 1) == "air"


def test_a_repeated_attack_click_that_misses_suspends_mining():
    game = start_game(
        draw_block("log", 0, 5, 1), start=(0.5, 4, 0.5, 180, 0), handlers="<AbsoluteMovementCommands/>"
    )
    run_script(game, "attack 1", 20, "attack 1", 1, "setYaw 0")
    assert count_ticks_until(game, lambda: game.get_block_name(0, 5, 1) == "air") == 9 + 60


def test_a_use_click_places_one_block():
    game = start_game(draw_block("stone", 0, 5, 4), holding=["dirt"])
    run_script(game, "use 1", "use 0", 1)
    assert (game.get_block_name(0, 5, 3), get_inventory(game)) == ("dirt", {})


def test_a_jump_released_before_the_tick_is_lost():
    game = start_game()
    run_script(game, "jump 1", "jump 0", 2)
    assert game.pose[1] == 4
