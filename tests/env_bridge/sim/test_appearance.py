"""Which blocks and items match the `type`, `colour` and `variant` of each reward and quit handler."""

import pytest

from tests.env_bridge.sim.arena import DISCRETE, draw_block, draw_item, make_tag, run_script, start_game
from tests.env_bridge.sim.test_block_data import FORWARD_ONLY


def build_attributes(text):
    """The attributes for "name", "name COLOUR" or "name variant". Commas separate several values."""
    name, *values = (word.replace(",", " ") for word in text.split())
    return {"type": name} | {"colour" if value.isupper() else "variant": value for value in values}


@pytest.mark.parametrize(
    ("entry", "drawn", "is_rewarded", "quits"),
    [
        ("wool RED", "wool RED", True, True),
        ("wool RED", "wool BLUE", False, False),
        ("wool RED", "wool", False, False),
        ("wool WHITE", "wool", True, True),
        ("wool,gold_block RED", "gold_block", False, True),
        ("gold_block RED", "gold_block RED", False, True),
        ("hardened_clay RED", "hardened_clay", False, True),
        ("red_shulker_box RED", "red_shulker_box", False, True),
        ("planks birch,spruce", "planks spruce", True, True),
        ("planks birch", "planks", False, False),
        ("planks,gold_block birch", "gold_block", False, True),
        ("gold_block birch", "gold_block birch", False, True),
        ("gold_block birch", "gold_block oak", False, True),
        ("wool RED birch", "wool RED", False, True),
        ("stone,dirt granite", "dirt", False, False),
        ("stone_slab stone", "stone_slab", True, True),
        ("stone_slab cobblestone", "stone_slab", False, False),
        ("cobblestone_wall cobblestone", "cobblestone_wall", True, True),
        ("sapling birch", "sapling birch", False, True),
        ("red_flower allium", "red_flower poppy", False, True),
        ("log", "log2", True, True),
        ("snow", "snow_layer", True, True),
        ("stone_slab", "double_stone_slab", True, True),
        ("red_mushroom", "brown_mushroom_block", True, True),
        ("pumpkin", "lit_pumpkin", False, False),
    ],
)
def test_touch_handlers_match_blocks(entry, drawn, is_rewarded, quits):
    entry = build_attributes(entry)
    game = start_game(
        make_tag("DrawBlock", x=0, y=4, z=1, **build_attributes(drawn)),
        handlers=make_tag("RewardForTouchingBlockType", make_tag("Block", reward=1, **entry))
        + make_tag("AgentQuitFromTouchingBlockType", make_tag("Block", **entry)),
    )
    game.reset((0.5, 4, 0.7, 0, 0))
    assert (game.step_tick(), bool(game.ending)) == (is_rewarded, quits)


@pytest.mark.parametrize(
    ("entry", "drawn", "is_match"),
    [
        ("wool RED", "wool RED", True),
        ("wool RED", "wool", False),
        ("wool,apple RED", "apple", False),
        ("apple RED", "apple RED", False),
        ("apple", "apple RED", True),
        ("dye RED", "dye RED", True),
        ("dye RED", "dye", False),
        ("dye BLACK", "dye", True),
        ("log,stick birch", "stick", False),
        ("dirt granite", "dirt", False),
        ("sapling birch", "sapling birch", True),
        ("red_flower poppy", "red_flower", True),
        ("red_flower allium", "red_flower", False),
        ("spawn_egg Pig", "spawn_egg Pig", True),
        ("spawn_egg Pig", "spawn_egg Cow", False),
        ("fish", "cooked_fish", True),
    ],
)
def test_item_handlers_match_items(entry, drawn, is_match):
    entry = build_attributes(entry)
    drawing = make_tag("DrawItem", x=0, y=4, z=1, **build_attributes(drawn))
    rewards = make_tag("RewardForCollectingItem", make_tag("Item", reward=1, **entry))
    rewards += (
        make_tag("RewardForDiscardingItem", make_tag("Item", reward=10, **entry)) + "<InventoryCommands/>"
    )
    game = start_game(drawing, handlers=rewards, commands=FORWARD_ONLY)
    assert run_script(game, 1, "discardCurrentItem", 1) == [is_match, 10 * is_match]

    game = start_game(
        drawing,
        handlers=make_tag("AgentQuitFromCollectingItem", make_tag("Item", **entry)),
        commands=FORWARD_ONLY,
    )
    game.step_tick()
    assert bool(game.ending) == is_match


@pytest.mark.parametrize(
    ("drawn", "entry", "expected_count"),
    [
        (draw_block("lapis_ore", 0, 5, 2), "dye BLUE", 6),
        (draw_block("lapis_ore", 0, 5, 2), "dye BLACK", 0),
        (draw_block("double_wooden_slab", 0, 5, 2, variant="birch"), "wooden_slab birch", 2),
        (draw_block("stone", 0, 5, 2, variant="granite"), "stone granite", 1),
        (draw_block("stone", 0, 5, 2), "cobblestone stone", 0),
    ],
)
def test_drops_have_a_color_and_variant(drawn, entry, expected_count):
    reward = make_tag("RewardForCollectingItem", make_tag("Item", reward=1, **build_attributes(entry)))
    assert run_script(start_game(drawn, commands=DISCRETE, handlers=reward), "attack 1", 1) == [
        expected_count
    ]


def test_an_inapplicable_color_does_not_split_a_stack():
    game = start_game(draw_item("apple", 0, 4, 1, colour="RED"), draw_item("apple", 1, 4, 0))
    game.step_tick()
    assert game.get_observation()["InventorySlot_0_size"] == 2
