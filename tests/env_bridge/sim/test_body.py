import math

import pytest

from env_bridge.backend import Ending
from tests.env_bridge.sim.arena import (
    DISCRETE,
    count_ticks_until,
    draw_block,
    draw_cuboid,
    run_script,
    start_game,
)

WALL = draw_cuboid("stone", (-3, 4, 3), (3, 6, 3))


@pytest.mark.parametrize(
    ("command", "yaw", "direction"),
    [("move 1", 0, (0, 1)), ("move -1", 0, (0, -1)), ("move 1", 90, (-1, 0)), ("strafe 1", 0, (-1, 0))],
)
def test_top_speed_is_4_317_blocks_a_second(command, yaw, direction):
    game = start_game(start=(0.5, 4, 0.5, yaw, 0))
    run_script(game, command, 30)
    x, _, z, *_ = game.pose
    run_script(game, 20)
    assert (game.pose[0] - x, game.pose[2] - z) == pytest.approx(
        [4.317 * component for component in direction], abs=1e-3
    )


def test_forward_input_ramps_up_and_down():
    game, forward, speed, z = start_game(), 0.0, 0.0, 0.5
    for target in (1, 0):
        for tick in range(1, 8):
            run_script(game, f"move {target}", 1)  # repeating a command does not restart the easing
            forward += (target - forward) * min(tick, 6) / 6
            speed = speed * 0.546 + 0.098 * forward
            z += speed
            assert game.pose[2] == pytest.approx(z, abs=1e-4)


def test_turning_is_9_degrees_a_tick_and_pitch_stops_at_the_vertical():
    game = start_game()
    run_script(game, "turn 1", "pitch 0.5", 3)
    assert game.pose[3:] == (27, 13.5)
    run_script(game, "turn -1", 30)
    assert game.pose[3:] == (27 - 270, 90)


def test_the_mission_sets_the_speed_of_turning():
    game = start_game(commands='<ContinuousMovementCommands turnSpeedDegs="420"/>')
    run_script(game, "turn 1", 1)
    assert game.pose[3] == 21


def test_a_player_slides_along_a_wall():
    game = start_game(WALL, start=(0.5, 4, 0.5, 20, 0))
    run_script(game, "move 1", 30)
    assert game.pose[2] == pytest.approx(2.7) and game.pose[0] < -1


@pytest.mark.parametrize(
    ("name", "jumps", "height"),
    [("stone_slab", 0, 4.5), ("stone", 0, 4), ("stone", 1, 5), ("fence", 1, 4), ("carpet", 0, 4.0625)],
)
def test_step_and_jump_heights(name, jumps, height):
    game = start_game(draw_cuboid(name, (-2, 4, 2), (2, 4, 20)))
    run_script(game, "move 1", f"jump {jumps}", 25, "jump 0", 20)
    assert game.pose[1] == pytest.approx(height)


def test_stairs_are_climbed_without_jumping():
    game = start_game(
        draw_block("oak_stairs", 0, 4, 2, face="SOUTH"), draw_cuboid("stone", (0, 4, 3), (0, 4, 20))
    )
    run_script(game, "move 1", 30)
    assert game.pose[1] == 5


def test_a_jump_rises_a_block_and_a_quarter():
    game = start_game()
    game.execute_command("jump 1")
    assert max(run_script(game, 1) and game.pose[1] for _ in range(10)) == pytest.approx(5.25, abs=0.01)


def test_a_ladder_is_climbed_by_walking_into_it():
    game = start_game(WALL, draw_cuboid("ladder", (0, 4, 2), (0, 6, 2), face="NORTH"))
    game.execute_command("move 1")
    assert count_ticks_until(game, lambda: game.pose[1] >= 7, 60)


def test_a_crouching_player_stays_on_a_ledge():
    game = start_game(draw_block("stone", 0, 4, 0), start=(0.5, 5, 0.5, 0, 0))
    run_script(game, "crouch 1", "move 1", 60)
    assert game.pose[1] == 5 and game.pose[2] > 1


@pytest.mark.parametrize(("fall_height", "expected_life"), [(3, 20), (4, 19), (10, 13), (23, 0)])
def test_fall_damage_is_one_point_per_block_above_three(fall_height, expected_life):
    game = start_game(start=(0.5, 4 + fall_height, 0.5, 0, 0))
    count_ticks_until(game, lambda: game.pose[1] == 4)
    run_script(game, 1)
    assert game.get_observation()["Life"] == expected_life
    assert game.ending == (Ending.NONE if expected_life else Ending.DEATH)


def test_water_cancels_fall_damage_and_drowns_the_player():
    game = start_game(layers="3;7,6*9;1;", start=(0.5, 40, 0.5, 0, 0))
    run_script(game, 200)
    assert game.get_observation()["Life"] == 20
    assert count_ticks_until(game, lambda: game.ending == Ending.DEATH)


def test_holding_jump_keeps_the_player_afloat():
    game = start_game(layers="3;7,6*9;1;", start=(0.5, 3, 0.5, 0, 0))
    run_script(game, "jump 1", 700)
    assert game.pose[1] > 6 and game.get_observation()["Life"] == 20


@pytest.mark.parametrize(("mode", "ending"), [("Survival", Ending.DEATH), ("Creative", Ending.NONE)])
def test_lava_kills_and_gives_the_death_reward(mode, ending):
    reward_handler = '<RewardForMissionEnd rewardForDeath="-7"/>'
    game = start_game(draw_cuboid("lava", (-9, 3, 2), (9, 3, 30)), handlers=reward_handler, mode=mode)
    run_script(game, "move 1")
    total = sum(game.step_tick() for _ in range(80) if not game.ending)
    assert (game.ending, total) == (ending, -7 if ending else 0)


def test_the_void_kills():
    game = start_game(layers="3;0;1;")
    assert count_ticks_until(game, lambda: game.ending == Ending.DEATH, 100)


def test_ice_is_slippery():
    def measure_slide(layers):
        game = start_game(layers=layers)
        run_script(game, "move 1", 40, "move 0")
        z = game.pose[2]
        run_script(game, 60)
        return game.pose[2] - z

    assert measure_slide("3;4*174;1;") > 3 * measure_slide("3;4*7;1;")


@pytest.mark.parametrize(
    ("commands", "pose"),
    [
        (["move 1", "move 1", "move -1"], (0.5, 4, 1.5, 0, 0)),
        (["turn 1", "move 1", "strafe 1"], (-0.5, 4, -0.5, 90, 0)),
        (["turn -1", "look 1"], (0.5, 4, 0.5, 270, 45)),
        (["movenorth 1", "moveeast 1", "moveeast 1", "movewest 1"], (1.5, 4, -0.5, 0, 0)),
        (["movesouth 1"] * 4, (0.5, 4, 2.5, 0, 0)),
        (["move 1", "move 1", "jumpmove 1"], (0.5, 5, 3.5, 0, 0)),
    ],
)
def test_discrete_commands_move_by_whole_cells(commands, pose):
    game = start_game(draw_block("stone", 0, 4, 3), commands=DISCRETE)
    for command in commands:
        run_script(game, command, 2)
    assert game.pose == pytest.approx(pose)


def test_auto_jump_and_auto_fall_take_one_command():
    game = start_game(
        draw_block("stone", 0, 4, 1), commands='<DiscreteMovementCommands autoJump="true" autoFall="true"/>'
    )
    assert [game.execute_command("move 1") or game.pose[1] for _ in range(2)] == [5, 4]


@pytest.mark.parametrize(("kind", "yaw", "moves"), [("allow-list", 9, False), ("deny-list", 0, True)])
def test_modifier_lists_filter_commands(kind, yaw, moves):
    modifier_list = f'<ModifierList type="{kind}"><command>turn</command></ModifierList>'
    game = start_game(commands=f"<ContinuousMovementCommands>{modifier_list}</ContinuousMovementCommands>")
    run_script(game, "turn 1", "move 1", 1)
    assert (game.pose[3], game.pose[2] > 0.5) == (yaw, moves)


@pytest.mark.parametrize("line", ["", "fly 1", "move nan", "move inf", "turn fast", "tpx 5", "step 1"])
def test_a_line_that_no_handler_accepts_is_ignored(line):
    game = start_game(handlers="<RewardForSendingCommand/>")
    assert run_script(game, line, 2) == [0, 0] and game.pose == (0.5, 4, 0.5, 0, 0)


def test_absolute_commands_teleport():
    game = start_game(handlers="<AbsoluteMovementCommands/>")
    run_script(game, "tpx 5.5", "tpz -2.5", "setYaw 45", "setPitch 10", 1)
    assert math.dist(game.pose, (5.5, 4, -2.5, 45, 10)) == 0
