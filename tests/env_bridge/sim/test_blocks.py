import pytest

from env_bridge.sim import Game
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


@pytest.mark.parametrize(
    ("name", "tool", "expected_ticks", "expected_drop"),
    [
        ("log", "diamond_axe", 8, "log"),
        ("log", None, 60, "log"),
        ("stone", None, 150, None),
        ("stone", "wooden_pickaxe", 23, "cobblestone"),
        ("diamond_ore", "stone_pickaxe", 75, None),
        ("diamond_ore", "iron_pickaxe", 15, "diamond"),
        ("pumpkin", "diamond_axe", 4, "pumpkin"),
        ("bedrock", "diamond_pickaxe", None, None),
    ],
)
def test_mining_times_and_drops(name, tool, expected_ticks, expected_drop):
    game = start_game(draw_block(name, 0, 5, 1), holding=[tool] if tool else [])
    game.execute_command("attack 1")
    assert count_ticks_until(game, lambda: game.get_block_name(0, 5, 1) == "air") == expected_ticks
    run_script(game, "move 0.3", 50)
    assert get_inventory(game).keys() - {tool} == ({expected_drop} if expected_drop else set())


@pytest.mark.parametrize("holding", [[], ["diamond_axe"]])
def test_iron_door_takes_25_seconds_and_both_halves_break(holding):
    game = start_game(draw_door(0, 2), holding=holding)
    game.execute_command("attack 1")
    assert count_ticks_until(game, lambda: game.get_block_name(0, 5, 2) == "air") == 500
    assert game.get_block_name(0, 4, 2) == "air"


def test_releasing_attack_resets_the_mining_progress():
    game = start_game(draw_block("log", 0, 5, 1))
    run_script(game, "attack 1", 50, "attack 0", 1, "attack 1")
    assert count_ticks_until(game, lambda: game.get_block_name(0, 5, 1) == "air") == 60


@pytest.mark.parametrize(
    ("z", "mode", "expected_block"), [(5, "Survival", "air"), (6, "Survival", "log"), (1, "Adventure", "log")]
)
def test_mining_depends_on_reach_and_game_mode(z, mode, expected_block):
    game = start_game(draw_block("log", 0, 5, z), mode=mode)
    run_script(game, "attack 1", 80)
    assert game.get_block_name(0, 5, z) == expected_block


def test_discrete_attack_collects_a_block_and_use_places_it():
    game = start_game(draw_block("dirt", 0, 5, 2), draw_block("stone", 0, 5, 3), commands=DISCRETE)
    run_script(game, "attack 1", 1)
    assert get_inventory(game) == {"dirt": 1}
    run_script(game, "use 1", 1)
    assert (get_inventory(game), game.get_block_name(0, 5, 2)) == ({}, "dirt")


def test_items_are_picked_up_from_a_block_away_and_stack():
    game = start_game(draw_item("apple", 1, 4, 0), draw_item("apple", -1, 4, 1), draw_item("apple", 2, 4, 0))
    run_script(game, 1)
    assert get_inventory(game) == {"apple": 2} and len(game.get_item_positions()) == 1


def test_hotbar_selects_the_discarded_item():
    reward_handler = make_tag("RewardForDiscardingItem", make_tag("Item", type="apple", reward=2))
    game = start_game(holding=["stick", "apple"], handlers=f"<InventoryCommands/>{reward_handler}")
    assert run_script(game, "hotbar.2 1", "hotbar.2 0", "discardCurrentItem", 1) == [2]
    assert get_inventory(game) == {"stick": 1}


def test_broken_chest_drops_its_contents():
    game = start_game(
        make_tag("DrawContainer", make_tag("Object", type="bread", quantity=5), type="chest", x=0, y=5, z=1)
    )
    run_script(game, "attack 1", 76, "move 0.3", 50)
    assert get_inventory(game) == {"chest": 1, "bread": 5}


def test_drop_positions_depend_on_the_seed():
    def get_drop_positions(seed):
        game = Game(make_arena(draw_block("dirt", 0, 5, 4)), seed)
        game.reset()
        run_script(game, "attack 1", 60)
        return game.get_item_positions()

    assert get_drop_positions(1) == get_drop_positions(1) != get_drop_positions(2)


def test_sand_falls_when_its_support_is_removed():
    game = start_game(draw_block("dirt", 0, 5, 2), draw_block("sand", 0, 6, 2), draw_block("gravel", 3, 9, 3))
    assert game.get_block_name(3, 4, 3) == "gravel"
    run_script(game, "attack 1", 16, "attack 0", 20)
    assert [game.get_block_name(0, y, 2) for y in (4, 5, 6)] == ["sand", "air", "air"]


@pytest.mark.parametrize(("name", "max_distance"), [("water", 7), ("lava", 3)])
def test_liquids_spread_on_a_floor(name, max_distance):
    game = start_game(draw_block(name, 20, 4, 0))
    run_script(game, 200)
    assert [game.get_block_name(20 + distance, 4, 0) for distance in (max_distance, max_distance + 1)] == [
        f"flowing_{name}",
        "air",
    ]


def test_reset_restores_cells_outside_the_drawn_area():
    game = Game(make_arena(draw_item("apple", 0, 4, 4), layers="3;7,3*3;1;"))
    for _ in range(2):
        game.reset((100.5, 4, -70.5, 0, 90))
        assert (
            game.get_block_name(100, 3, -71) == "dirt"
            and not get_inventory(game)
            and len(game.get_item_positions()) == 1
        )
        run_script(game, "attack 1", 40)
        assert game.get_block_name(100, 3, -71) == "air" and get_inventory(game) and not game.ending


def test_copy_is_independent():
    game = start_game(draw_cuboid("dirt", (0, 5, 1), (0, 5, 2)))
    run_script(game, "attack 1", 16)
    clone = game.copy()
    run_script(clone, 30)
    assert [each_game.get_block_name(0, 5, z) for each_game in (game, clone) for z in (1, 2)] == [
        "air",
        "dirt",
        "air",
        "air",
    ]
    clone.reset()
    assert clone.get_block_name(0, 5, 1) == "dirt" and game.clock == 16
