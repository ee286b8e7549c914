"""The color and variant of a block or an item, and how Malmo's handlers match an entry against them."""

import re
from itertools import product

from env_bridge.mission.document import Element, read_types

# In the order of their data values.
WOODS = ("oak", "spruce", "birch", "jungle", "acacia", "dark_oak")
STONES = ("stone", "granite", "smooth_granite", "diorite", "smooth_diorite", "andesite", "smooth_andesite")

_DEFAULT_COLORS = {"dye": "BLACK"} | dict.fromkeys(
    ("wool", "carpet", "stained_glass", "stained_glass_pane", "stained_hardened_clay"), "WHITE"
)
# Blocks with a state property named "variant": its values that Malmo's XML can name, the default first.
_VARIANT_PROPERTIES: dict[str, tuple[str, ...]] = {
    "stone": STONES,
    "cobblestone_wall": ("cobblestone",),
    "monster_egg": ("stone", "cobblestone", "stone_brick", "mossy_brick", "cracked_brick", "chiseled_brick"),
    **dict.fromkeys(("planks", "log", "leaves", "wooden_slab", "double_wooden_slab"), WOODS),
    **dict.fromkeys(("log2", "leaves2"), ("acacia", "dark_oak")),
    **dict.fromkeys(("stone_slab", "double_stone_slab"), ("stone", "cobblestone", "stone_brick")),
    **dict.fromkeys((
        "dirt", "sand", "stonebrick", "quartz_block", "prismarine", "double_plant", "brown_mushroom_block",
        "red_mushroom_block", "stone_slab2", "double_stone_slab2", "purpur_slab", "purpur_double_slab",
    ), ()),
}  # fmt: skip
# The property of these is named "type", so item handlers and observers read it, and touch handlers do not.
_TYPE_PROPERTIES = {
    "sapling": WOODS,
    "yellow_flower": ("dandelion",),
    "red_flower": (
        "poppy", "blue_orchid", "allium", "houstonia", "red_tulip", "orange_tulip", "white_tulip",
        "pink_tulip", "oxeye_daisy",
    ),
}  # fmt: skip
_VARIANTS = _VARIANT_PROPERTIES | _TYPE_PROPERTIES

# Removing these parts gives one key for the types that share an unlocalized name, which Malmo compares.
_SHARED_NAME_PARTS = re.compile(
    r"""^(unlit|lit(?!_pumpkin)|flowing|(un)?powered|standing|wall)_ | (?<=log)2$ | (?<=leaves)2$
    | double_(?=.*slab) | ^(stone|wooden)_(?=button) | ^(melon|pumpkin)_(?=stem) | ^cooked_(?=fish)
    | ^(red|brown)_(?=mushroom) | (?<=mushroom)_block | (?<=snow)_layer | (?<=piston)_head
    | (?<=detector)_inverted | (?<=record)_.*""",
    re.VERBOSE,
)


def resolve_appearance(name: str, variant: str | None, color: str | None) -> tuple[str | None, str | None]:
    """Return the variant and color with Minecraft's defaults, and None where `name` has no such value."""
    variants = _VARIANTS.get(name, ())
    if variant not in variants and name != "spawn_egg":
        variant = variants[0] if variants else None
    return variant, (color or _DEFAULT_COLORS[name]) if name in _DEFAULT_COLORS else None


def matches_entry(entry: Element, name: str, variant: str | None, color: str | None) -> bool:
    """Whether a <Block> or <Item> of a reward or quit handler matches a block or an item.

    A `colour` or `variant` in `entry` rejects a type that has none, except in
    AgentQuitFromTouchingBlockType, which ignores the attribute for such a type.
    """
    if _to_type_key(name) not in map(_to_type_key, read_types(entry)):
        return False
    variant, color = resolve_appearance(name, variant, color)
    has_variant = entry.tag == "Item" or name in _VARIANT_PROPERTIES
    ignores_missing = next(entry.iterancestors("AgentQuitFromTouchingBlockType"), None) is not None
    return all(
        value in allowed if has_property else ignores_missing
        for key, value, has_property in (("variant", variant, has_variant), ("colour", color, bool(color)))
        if (allowed := entry.get(key, "").split())
    )


def can_match_all(name: str, *entries: Element) -> bool:
    """Whether some variant and color of the type `name` matches all `entries`."""
    variants, colors = (
        [None, *(value for entry in entries for value in entry.get(key, "").split())]
        for key in ("variant", "colour")
    )
    return any(
        all(matches_entry(entry, name, variant, color) for entry in entries)
        for variant, color in product(variants, colors)
    )


def _to_type_key(name: str) -> str:
    return _SHARED_NAME_PARTS.sub("", name)
