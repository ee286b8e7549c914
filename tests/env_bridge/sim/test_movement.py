"""Final positions of scripted movements, as Minecraft's physics gives them for Malmo's inputs."""

import pytest

from tests.env_bridge.sim.arena import draw_block, draw_cuboid, run_script, start_game

ORIGIN = (0.5, 4, 0.5, 0)
LEDGE = draw_block("stone", 0, 4, 0)
SOUL_SAND = draw_cuboid("soul_sand", (-8, 3, -8), (8, 3, 25))
WATER, LAVA = (draw_cuboid(name, (-2, 1, -2), (2, 3, 2)) for name in ("water", "lava"))
LADDER = draw_cuboid("stone", (-4, 4, 3), (4, 7, 3)) + draw_cuboid(
    "ladder", (0, 4, 2), (0, 7, 2), face="NORTH"
)
SWIM = ["jump 1", "move 1"]

# name: drawing, start (x, y, z, yaw), steps, expected position
SCENARIOS = {
    "float_in_water": (WATER, (0.5, 1, 0.5, 0), ["jump 1", 80], (0.5, 3.5241, 0.5)),
    "float_in_lava": (LAVA, (0.5, 1, 0.5, 0), ["jump 1", 80], (0.5, 3.621, 0.5)),
    "sink_in_lava": (LAVA, ORIGIN, [40], (0.5, 1.5262, 0.5)),
    "exit_water": (WATER, (0.5, 2, 0.5, 0), [*SWIM, 90], (0.5, 4.4952, 11.8131)),
    "exit_lava": (LAVA, (0.5, 2, 0.5, 0), [*SWIM, 90], (0.5, 4.4952, 7.1337)),
    "bank_too_high": (
        WATER + draw_cuboid("stone", (-3, 4, 3), (3, 4, 9)),
        (0.5, 2, 0.5, 0),
        [*SWIM, 80],
        (0.5, 2.4764, 2.7),
    ),
    "no_exit_without_jump": (
        draw_cuboid("water", (-2, 3, 2), (2, 3, 5)),
        ORIGIN,
        ["move 1", 70],
        (0.5, 3, 5.7),
    ),
    "crouched_strafe_decays": ("", ORIGIN, ["crouch 1", "strafe 1", 20, "crouch 0", 5], (0.4158, 4, 0.5)),
    "ledge_edge": (LEDGE, (0.5, 5, 0.5, 0), ["crouch 1", "move 1", 40], (0.5, 5, 1.2874)),
    "ledge_corner": (LEDGE, (0.5, 5, 0.5, 30), ["crouch 1", "move 1", 50], (-0.2749, 5, 1.2996)),
    "along_ledge": (
        draw_cuboid("stone", (-6, 4, 0), (0, 4, 0)),
        (0.5, 5, 0.5, 30),
        ["crouch 1", "move 1", 50],
        (-1.0196, 5, 1.2996),
    ),
    "soul_sand": (SOUL_SAND, ORIGIN, ["move 1", 30, "move 0", 15], (0.5, 3.875, 3.845)),
    "two_rows_of_soul_sand": (SOUL_SAND, (1, 4, 0.5, 0), ["move 1", 40], (1, 3.875, 4.3038)),
    "jump_on_soul_sand": (SOUL_SAND, ORIGIN, [5, "move 1", "jump 1", 40], (0.5, 5.0411, 4.5258)),
    "stop_on_ladder": (LADDER, ORIGIN, ["move 1", 25, "move 0", "crouch 1", 25], (0.5, 5.9184, 2.5125)),
    "leave_ladder_sideways": (LADDER, ORIGIN, ["move 1", 25, "strafe 1", 15], (-0.6543, 5.4172, 2.6418)),
}


@pytest.mark.parametrize(("drawing", "start", "steps", "expected"), SCENARIOS.values(), ids=SCENARIOS)
def test_final_position(drawing, start, steps, expected):
    game = start_game(drawing, start=(*start, 0), mode="Creative")
    run_script(game, *steps)
    assert game.pose[:3] == pytest.approx(expected, abs=1e-3)


def get_landing_height(*drawing, x=0.5, z=0.5):
    game = start_game(*drawing, start=(x, 6, z, 0, 0))
    run_script(game, 16)
    return game.pose[1] - 4


@pytest.mark.parametrize(
    ("name", "face", "sixteenths"),
    [
        ("anvil", "NORTH", 16),
        ("bed", "NORTH", 9),
        ("brewing_stand", "NORTH", 14),
        ("cauldron", "NORTH", 5),
        ("chorus_flower", "NORTH", 16),
        ("chorus_plant", "NORTH", 13),
        ("cocoa", "SOUTH", 12),
        ("daylight_detector", "NORTH", 6),
        ("dragon_egg", "NORTH", 16),
        ("enchanting_table", "NORTH", 12),
        ("end_portal_frame", "NORTH", 13),
        ("end_rod", "UP", 16),
        ("flower_pot", "NORTH", 6),
        ("skull", "NORTH", 12),
        ("skull", "UP", 8),
        ("waterlily", "NORTH", 1.5),
    ],
)
def test_collision_height(name, face, sixteenths):
    assert get_landing_height(draw_block(name, 0, 4, 0, face=face)) == sixteenths / 16


@pytest.mark.parametrize(
    ("drawing", "expected_z"),
    [
        (draw_block("anvil", 0, 4, 2, face="WEST"), 1.825),
        (draw_block("cauldron", 0, 4, 2), 1.7),
        (draw_block("end_rod", 0, 4, 2), 2.075),
        (draw_block("cobblestone_wall", 0, 4, 2), 1.95),
        (draw_cuboid("cobblestone_wall", (-2, 4, 2), (2, 4, 2)), 2.0125),
        (draw_block("glass_pane", 0, 4, 2), 2.1375),
    ],
)
def test_collision_depth(drawing, expected_z):
    game = start_game(drawing)
    run_script(game, "move 1", 25)
    assert game.pose[2] == pytest.approx(expected_z)


@pytest.mark.parametrize(
    ("name", "neighbor", "connects"),
    [
        ("fence", "stone", True),
        ("fence", "glass", False),
        ("fence", "pumpkin", False),
        ("fence", "nether_brick_fence", False),
        ("glass_pane", "glowstone", True),
        ("glass_pane", "fence_gate", False),
    ],
)
def test_a_barrier_extends_only_to_the_blocks_that_it_connects_to(name, neighbor, connects):
    game = start_game(
        draw_block(name, 0, 4, 2),
        draw_block(neighbor, 1, 4, 2),
        start=(0.9, 6, 2.5, 0, 90),
        handlers="<ObservationFromRay/>",
    )
    assert (game.get_observation()["LineOfSight"]["type"] == name) == connects


@pytest.mark.parametrize(
    ("neighbor_z", "expected"), [(1, [0.5, 0.5, 0.5, 1]), (-1, [0.5, 1, 1, 1])], ids=["outer", "inner"]
)
def test_stairs_form_corners(neighbor_z, expected):
    stairs = draw_block("oak_stairs", 0, 4, 0, face="SOUTH") + draw_block(
        "oak_stairs", 0, 4, neighbor_z, face="EAST"
    )
    # The box of each position overlaps only one quadrant of the corner block: NW, NE, SW, SE.
    positions = [(0.1, 0.1), (0.9, 0.1), (0.1, 0.9), (0.9, 0.9)]
    assert [get_landing_height(stairs, x=x, z=z) for x, z in positions] == expected


def test_a_carpet_in_a_doorway_is_passable():
    game = start_game(draw_block("carpet", 0, 4, 2), draw_block("stone", 0, 6, 2))
    run_script(game, "move 1", 25)
    assert game.pose[2] > 5


def test_slime_slows_walking():
    game = start_game(layers="3;4*165;1;")
    run_script(game, "move 1", 20)
    start_z = game.pose[2]
    run_script(game, 20)
    assert 1 < game.pose[2] - start_z < 2


def test_releasing_jump_resets_its_cooldown():
    game = start_game(draw_block("stone", 0, 6, 0))
    run_script(game, "jump 1", 1, "jump 0", 1, "jump 1", 2)
    assert game.pose[1] == pytest.approx(4.2)


@pytest.mark.parametrize(("face", "climbs"), [("NORTH", True), ("SOUTH", False)])
def test_an_open_trapdoor_continues_a_ladder_of_the_same_facing(face, climbs):
    game = start_game(
        draw_cuboid("stone", (0, 4, 3), (0, 9, 3)),
        draw_block("ladder", 0, 4, 2, face="NORTH"),
        draw_block("trapdoor", 0, 5, 2, face=face),
        draw_block("redstone_block", 1, 5, 2),
        start=(0.5, 4, 2.5, 0, 0),
    )
    game.execute_command("move 1")
    heights = [run_script(game, 1) and game.pose[1] for _ in range(40)]
    assert (max(heights) > 5.9) == climbs
