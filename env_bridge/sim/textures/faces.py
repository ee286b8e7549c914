"""Selects the texture of each block face and of each item sprite."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from env_bridge.mission.appearance import WOODS
from env_bridge.mission.names import BLOCKS
from env_bridge.sim.catalog import COLORS, Block, Item, make_block
from env_bridge.sim.state import NORTH

_SHADES = (0.5, 1.0, 0.8, 0.8, 0.6, 0.6)  # Minecraft's, by direction
_DYE_HEX = """
    e4e4e4 db7d3e b350bc 6b8ac9 d1c227 41ae38 d08499 404040
    9aa1a1 2e6e89 7e3db5 2e388d 4f321f 35461b 963430 191616
"""
_DYE_COLORS = dict(zip(COLORS, _DYE_HEX.split(), strict=True))
_WOOD_COLORS = dict(zip(WOODS, ("a58550", "684e2f", "c4b37b", "9a6e4d", "a95c33", "3d2812"), strict=True))
_BARK_COLORS = dict(zip(WOODS, ("7a5f38", "2e1d0c", "cfcec9", "57441b", "696359", "342917"), strict=True))
_STONE_COLORS = {"granite": "9a7263", "diorite": "b4b4b7", "andesite": "838584"}
_MATERIAL_COLORS = {
    "wood": "a58550", "stone": "8a8a8a", "iron": "dcdcdc", "gold": "f9e64e", "diamond": "4aedd9",
    "leather": "a0653c", "chainmail": "8a8a8a", "emerald": "17dd62", "coal": "262626", "redstone": "c81e0a",
    "glowstone": "ffd84a", "ender": "1c6a5a", "quartz": "ece9e2", "apple": "dc1c24", "carrot": "f08a1c",
    "melon": "d8483c", "cooked": "8a5028", "beef": "d8483c", "porkchop": "f09898", "mutton": "d8483c",
    "rabbit": "f0b8a0", "chicken": "f0c8b0", "fish": "6a9aa0", "potato": "d8a850", "bread": "b07a28",
    "cookie": "c88038", "pumpkin": "d9811c", "egg": "e0d0a0", "snow": "f0fbfb", "sugar": "ffffff",
    "bone": "e8e4d0", "seeds": "4a9a2c", "wheat": "c8a838", "stick": "7a5f38", "slime": "78c865",
}  # fmt: skip
_SPRITE_PATTERNS = {
    "*_pickaxe": "pickaxe", "*_axe": "axe", "*_hoe": "axe", "*_shovel": "shovel", "*_sword": "sword",
    "*apple": "fruit", "*ingot": "ingot", "*brick": "ingot", "bread": "ingot", "diamond": "gem",
    "emerald": "gem", "quartz": "gem", "stick": "rod", "*_rod": "rod", "bone": "rod", "arrow": "rod",
    "carrot": "rod", "*bucket": "pot", "bowl": "pot", "*stew": "pot",
}  # fmt: skip


class Face(NamedTuple):
    pattern: str
    colors: tuple[str, ...]  # in hexadecimal
    shade: float = 1.0
    miniature: bool = False  # scaled down, as the sprite of a dropped block


def get_block_faces(block: Block) -> list[Face]:
    """One Face per direction."""
    side, top, front = (*block.properties.textures, "", "")[:3]
    if block.properties.form == "door" and block.upper:
        side = side.replace("door", "window")
    textures = [(top or side) if direction < NORTH else side for direction in range(6)]
    textures[block.facing] = front or textures[block.facing]
    is_emissive = textures[0].startswith("glow") or block.name == "fire"
    return [
        _make_face(texture, block, 1.0 if is_emissive else shade)
        for texture, shade in zip(textures, _SHADES, strict=True)
    ]


def get_item_sprite(item: Item) -> Face:
    if item.name in BLOCKS:
        block = make_block(item.name, item.variant, item.color)
        return _make_face(block.properties.textures[0], block, 1.0)._replace(miniature=True)
    sprite_pattern = next(
        (shape for pattern, shape in _SPRITE_PATTERNS.items() if fnmatchcase(item.name, pattern)), "lump"
    )
    material_colors = (color for word, color in _MATERIAL_COLORS.items() if word in item.name)
    default_color = _DYE_COLORS[item.color or COLORS[sum(item.name.encode()) % len(COLORS)]]
    return Face(sprite_pattern, (next(material_colors, default_color), _BARK_COLORS["oak"]))


def _make_face(texture: str, block: Block, shade: float) -> Face:
    wood = next(
        (wood for wood in reversed(WOODS) if block.name.startswith(wood) or block.variant == wood), "oak"
    )
    dye = _DYE_COLORS.get(block.color or block.name.removesuffix("_shulker_box").upper(), "")
    named_colors = {
        "WOOD": _WOOD_COLORS[wood],
        "BARK": _BARK_COLORS[wood],
        "DYE": dye,
        "CLAY": bytes((a + b) // 2 for a, b in zip(bytes.fromhex(dye), b"\x97\x5d\x43", strict=False)).hex(),
        "STONE": _STONE_COLORS.get((block.variant or "").removeprefix("smooth_"), "7d7d7d"),
        "POWER": "fa1e0a" if block.on else "5a0a05",
    }
    pattern, *colors = texture.split(":")
    return Face(pattern, tuple(named_colors.get(color, color) for color in colors), shade)
