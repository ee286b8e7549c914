"""Determines whether the target of a subgoal test exists in the world."""

import re

from env_bridge.mission.document import Element
from env_bridge.mission.drawn_blocks import DRAWINGS_PATH, count_placed_items, count_starting_items
from env_bridge.mission.flat_world import parse_flat_world
from env_bridge.mission.subgoals import Hold, Test, Touch

# The drops of a block, other than the block itself.
_DROPS = {
    "stone": "cobblestone",
    "grass": "dirt",
    "grass_path": "dirt",
    "farmland": "dirt",
    "mycelium": "dirt",
    "clay": "clay_ball",
    "coal_ore": "coal",
    "diamond_ore": "diamond",
    "emerald_ore": "emerald",
    "lapis_ore": "dye",
    "cocoa": "dye",
    "quartz_ore": "quartz",
    "redstone_ore": "redstone",
    "lit_redstone_ore": "redstone",
    "redstone_wire": "redstone",
    "glowstone": "glowstone_dust",
    "sea_lantern": "prismarine_crystals",
    "bookshelf": "book",
    "melon_block": "melon",
    "melon_stem": "melon_seeds",
    "pumpkin_stem": "pumpkin_seeds",
    "deadbush": "stick",
    "wheat": "wheat_seeds",
    "carrots": "carrot",
    "potatoes": "potato",
    "beetroots": "beetroot beetroot_seeds",
    "snow": "snowball",
    "snow_layer": "snowball",
    "web": "string",
    "tripwire": "string",
    "ender_chest": "obsidian",
    "chorus_plant": "chorus_fruit",
    "brown_mushroom_block": "brown_mushroom",
    "red_mushroom_block": "red_mushroom",
    "double_stone_slab": "stone_slab",
    "double_stone_slab2": "stone_slab2",
    "double_wooden_slab": "wooden_slab",
    "purpur_double_slab": "purpur_slab",
    "daylight_detector_inverted": "daylight_detector",
    "standing_banner": "banner",
    "wall_banner": "banner",
    "standing_sign": "sign",
    "wall_sign": "sign",
    "unpowered_repeater": "repeater",
    "powered_repeater": "repeater",
    "unpowered_comparator": "comparator",
    "powered_comparator": "comparator",
}
# These are rare in Minecraft and absent from the simulator, so no subgoal may depend on one.
_CHANCE_DROPS = {
    "gravel": "flint",
    "leaves": "sapling apple",
    "leaves2": "sapling apple",
    "tallgrass": "wheat_seeds",
    "potatoes": "poisonous_potato",
}
_STATE_PREFIX = re.compile(
    "^(lit|unlit|flowing|powered|unpowered)_"
)  # all states of a block count as one target
_UNPREDICTABLE_TAGS = ("DefaultWorldGenerator", "FileWorldGenerator", "BiomeGenerator", "DrawEntity")


class TargetIndex:
    """A target can be neither present nor absent: a generator, a mob or a recipe can provide any."""

    def __init__(self, root: Element) -> None:
        layers = _list_layer_blocks(root)
        self._is_unpredictable = any(
            element.tag in _UNPREDICTABLE_TAGS
            or element.tag.endswith("CraftCommands")
            or (element.tag.endswith("Decorator") and element.tag != "DrawingDecorator")
            for element in root.iter()
        )
        drawn = [element for element in root.iterfind(DRAWINGS_PATH) if element.tag != "DrawItem"]
        blocks = {element.get(key) for element in drawn for key in ("type", "steptype")} | layers | {"air"}
        items = {*count_placed_items(root), *count_starting_items(root)}
        items.update(drop for block in blocks for drop in _DROPS.get(block or "", "").split())
        self._names = {_STATE_PREFIX.sub("", name) for name in blocks | items if name}
        self._chance_items = {drop for block in blocks for drop in _CHANCE_DROPS.get(block or "", "").split()}

    def is_absent(self, test: Test) -> bool:
        may_drop = isinstance(test, Hold) and not self._chance_items.isdisjoint(test.items)
        return not (self._is_unpredictable or may_drop or self.is_present(test))

    def is_present(self, test: Test) -> bool:
        if not isinstance(test, Hold | Touch):
            return True
        names = test.items if isinstance(test, Hold) else test.blocks
        return not self._names.isdisjoint(_STATE_PREFIX.sub("", name) for name in names)


def _list_layer_blocks(root: Element) -> set[str]:
    strings = (generator.get("generatorString", "") for generator in root.iter("FlatWorldGenerator"))
    return {layer.block for string in strings for layer in parse_flat_world(string).layers}
