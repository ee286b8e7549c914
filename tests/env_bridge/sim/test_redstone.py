import pytest

from tests.env_bridge.sim.arena import (
    count_ticks_until,
    draw_block,
    draw_cuboid,
    draw_door,
    draw_item,
    get_inventory,
    make_tag,
    run_script,
    start_game,
)

# Within reach of `use`, and attached to the block at (0, 5, 3).
POST = draw_block("stone", 0, 5, 3) + draw_block("stone", 0, 4, 3)
LEVER = POST + draw_block("lever", 0, 5, 2, face="NORTH")
CLICK = ("use 1", 1, "use 0", 1)


def is_open(game, x, z):
    return not game.is_impassable(x, 4, z) and not game.is_impassable(x, 5, z)


def is_lit(game, x, y, z):
    return game.get_block_name(x, y, z) == "lit_redstone_lamp"


def test_lever_powers_a_door_through_its_block():
    game = start_game(LEVER, draw_door(1, 3))
    states = [run_script(game, *CLICK) and is_open(game, 1, 3) for _ in range(3)]
    assert states == [True, False, True]


@pytest.mark.parametrize(("name", "expected_ticks"), [("stone_button", 20), ("wooden_button", 30)])
def test_button_releases_after_its_delay(name, expected_ticks):
    game = start_game(POST, draw_block(name, 0, 5, 2, face="NORTH"), draw_door(1, 3))
    run_script(game, "use 1", 1, "use 0")
    assert is_open(game, 1, 3) and count_ticks_until(game, lambda: not is_open(game, 1, 3)) == expected_ticks


@pytest.mark.parametrize(("name", "opens"), [("wooden_door", True), ("iron_door", False)])
def test_a_hand_opens_only_a_wooden_door(name, opens):
    game = start_game(draw_door(0, 2, name))
    run_script(game, *CLICK, "move 1", 30)
    assert (game.pose[2] > 3) == opens


@pytest.mark.parametrize(("length", "lit"), [(15, True), (16, False)])
def test_dust_carries_power_15_blocks(length, lit):
    dust = draw_cuboid("redstone_wire", (1, 4, 5), (length, 4, 5))
    game = start_game(
        draw_block("redstone_block", 0, 4, 5), dust, draw_block("redstone_lamp", length + 1, 4, 5)
    )
    assert is_lit(game, length + 1, 4, 5) == lit


def test_dust_does_not_power_a_block_beside_its_line():
    dust = draw_cuboid("redstone_wire", (1, 4, 5), (4, 4, 5))
    assert not is_lit(
        start_game(draw_block("redstone_block", 0, 4, 5), dust, draw_block("redstone_lamp", 2, 4, 6)), 2, 4, 6
    )


@pytest.mark.parametrize(("face", "delay"), [("WEST", 6), ("EAST", None)])
def test_repeaters_delay_two_ticks_each_and_are_directional(face, delay):
    line = draw_cuboid("stone", (1, 4, 3), (3, 4, 3)) + draw_cuboid(
        "unpowered_repeater", (1, 5, 3), (3, 5, 3), face=face
    )
    game = start_game(LEVER, line, draw_block("redstone_lamp", 4, 5, 3))
    run_script(game, "use 1", 1, "use 0")
    assert count_ticks_until(game, lambda: is_lit(game, 4, 5, 3), 20) == delay


def test_a_torch_inverts():
    game = start_game(
        LEVER, draw_block("redstone_torch", 1, 5, 3, face="EAST"), draw_block("redstone_lamp", 2, 5, 3)
    )
    assert is_lit(game, 2, 5, 3)
    run_script(game, *CLICK, 10)
    assert not is_lit(game, 2, 5, 3) and game.get_block_name(1, 5, 3) == "unlit_redstone_torch"


def test_torch_breaks_with_its_support():
    game = start_game(
        draw_block("dirt", 0, 5, 2), draw_block("redstone_torch", 0, 5, 3, face="SOUTH"), draw_door(1, 3)
    )
    assert is_open(game, 1, 3)
    run_script(game, "attack 1", 20)
    assert not is_open(game, 1, 3)


@pytest.mark.parametrize(
    ("name", "pressed"), [("wooden_pressure_plate", True), ("stone_pressure_plate", False)]
)
def test_an_item_presses_only_a_wooden_plate(name, pressed):
    assert (
        is_open(start_game(draw_block(name, 5, 4, 5), draw_item("apple", 5, 4, 5), draw_door(6, 5)), 6, 5)
        == pressed
    )


def test_a_plate_fires_a_dispenser_once_for_each_press():
    stack = make_tag("Object", type="apple", quantity=2)
    dispenser = make_tag("DrawContainer", stack, type="dispenser", x=1, y=4, z=0, face="WEST")
    game = start_game(
        dispenser, draw_block("stone_pressure_plate", 0, 4, 0), handlers="<AbsoluteMovementCommands/>"
    )
    assert count_ticks_until(game, lambda: get_inventory(game)) == 5
    for apple_count in (1, 2, 2):
        run_script(game, 50)
        assert get_inventory(game) == {"apple": apple_count}
        run_script(game, "tpz 9", 25, "tpz 0.5")


def test_an_observer_pulses_two_ticks_after_a_change():
    game = start_game(
        draw_block("dirt", 0, 5, 2), draw_block("observer", 1, 5, 2, face="WEST"), draw_door(2, 2)
    )
    game.execute_command("attack 1")
    count_ticks_until(game, lambda: game.get_block_name(0, 5, 2) == "air")
    assert [run_script(game, 1) and is_open(game, 2, 2) for _ in range(5)] == [
        False,
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(("name", "expected_x"), [("piston", 3), ("sticky_piston", 2)])
def test_a_piston_pushes_and_only_a_sticky_one_pulls(name, expected_x):
    game = start_game(LEVER, draw_block(name, 1, 5, 3, face="EAST"), draw_block("gold_block", 2, 5, 3))
    run_script(game, *CLICK, 5)
    assert [game.get_block_name(x, 5, 3) for x in (2, 3)] == ["piston_head", "gold_block"]
    run_script(game, *CLICK, 5)
    assert [x for x in range(2, 5) if game.get_block_name(x, 5, 3) != "air"] == [expected_x]


@pytest.mark.parametrize(
    ("name", "length", "moves"), [("stone", 12, True), ("stone", 13, False), ("obsidian", 1, False)]
)
def test_piston_push_limit_and_immovable_blocks(name, length, moves):
    game = start_game(
        LEVER, draw_block("piston", 1, 5, 3, face="EAST"), draw_cuboid(name, (2, 5, 3), (1 + length, 5, 3))
    )
    run_script(game, *CLICK, 5)
    assert (game.get_block_name(2, 5, 3) == "piston_head") == moves
