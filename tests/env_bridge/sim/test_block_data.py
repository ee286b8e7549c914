"""Mining times, drops and stack sizes of Minecraft 1.11.2."""

import pytest

from tests.env_bridge.sim.arena import (
    DISCRETE,
    count_ticks_until,
    draw_block,
    draw_item,
    get_inventory,
    make_tag,
    run_script,
    start_game,
)

FORWARD_ONLY = make_tag(
    "ContinuousMovementCommands", make_tag("ModifierList", "<command>move</command>", type="allow-list")
)


def start_above(name, **overrides):
    """The player stands on the floor and looks down at the center of a block in the next cell."""
    return start_game(draw_block(name, 0, 4, 1), start=(0.5, 4, 0.5, 0, 58), **overrides)


@pytest.mark.parametrize(
    ("name", "tool", "expected_ticks", "expected_drops"),
    [
        ("jukebox", None, 60, {"jukebox": 1}),
        ("noteblock", None, 24, {"noteblock": 1}),
        ("brewing_stand", None, 50, {}),
        ("brewing_stand", "wooden_pickaxe", 8, {"brewing_stand": 1}),
        ("cocoa", None, 6, {"dye": 1}),
        ("cocoa", "wooden_axe", 3, {"dye": 1}),
        ("purpur_double_slab", "wooden_pickaxe", 30, {"purpur_slab": 2}),
        ("purpur_stairs", "wooden_pickaxe", 23, {"purpur_stairs": 1}),
        ("ice", "diamond_pickaxe", 2, {}),
        ("frosted_ice", "diamond_pickaxe", 15, {}),
        ("chorus_flower", None, 12, {"chorus_flower": 1}),
        ("wool", "shears", 5, {"wool": 1}),
        ("leaves", "shears", 1, {"leaves": 1}),
        ("leaves", "iron_sword", 4, {}),
        ("pumpkin", "diamond_sword", 20, {"pumpkin": 1}),
        ("log", "diamond_sword", 60, {"log": 1}),
        ("web", "wooden_sword", 8, {"string": 1}),
        ("web", "shears", 8, {"web": 1}),
        ("web", None, 400, {}),
    ],
)
def test_mining_ticks_and_drops(name, tool, expected_ticks, expected_drops):
    tools = {tool: 1} if tool else {}
    game = start_above(name, holding=tools)
    game.execute_command("attack 1")
    assert count_ticks_until(game, lambda: game.get_block_name(0, 4, 1) == "air") == expected_ticks
    run_script(game, "attack 0", "move 0.3", 50)
    assert get_inventory(game) == tools | expected_drops


@pytest.mark.parametrize(
    ("name", "expected_drop"),
    [
        ("beetroots", "beetroot_seeds"),
        ("wheat", "wheat_seeds"),
        ("tripwire_hook", "tripwire_hook"),
        ("tripwire", "string"),
        ("double_plant", "double_plant"),
    ],
)
def test_drops_of_blocks_without_hardness(name, expected_drop):
    game = start_above(name, commands=DISCRETE)
    run_script(game, "attack 1", 1)
    assert get_inventory(game) == {expected_drop: 1}


@pytest.mark.parametrize(
    ("names", "expected_sizes"),
    [
        ("apple book bowl carrot glass_bottle stone spawn_egg dragon_egg ender_eye shulker_shell", [17]),
        ("armor_stand banner bucket egg ender_pearl sign snowball written_book", [16, 1]),
        ("bed cake boat birch_boat minecart tnt_minecart saddle iron_horse_armor red_shulker_box", [1] * 17),
        ("potion splash_potion beetroot_soup rabbit_stew milk_bucket record_13 totem_of_undying", [1] * 17),
        ("writable_book enchanted_book shield elytra fishing_rod carrot_on_a_stick", [1] * 17),
        ("flint_and_steel shears bow iron_sword golden_hoe leather_boots", [1] * 17),
    ],
)
def test_17_items_fill_slots_up_to_the_stack_size(names, expected_sizes):
    for name in names.split():
        game = start_game(draw_item(name, 0, 4, 1) * 17, commands=FORWARD_ONLY)
        game.step_tick()
        observation = game.get_observation()
        sizes = [observation[f"InventorySlot_{slot}_size"] for slot in range(36)]
        assert [size for size in sizes if size] == expected_sizes, name
