"""The properties of Minecraft's blocks and items."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from env_bridge.mission.appearance import matches_entry, resolve_appearance
from env_bridge.mission.document import Element
from env_bridge.sim.state import DIRECTIONS, NORTH, SOUTH, UP, Tool

AXIS_BY_DIRECTION = (1, 1, 2, 2, 0, 0)  # x is 0, y is 1 and z is 2

# In the order of their data values.
COLORS = (
    "WHITE", "ORANGE", "MAGENTA", "LIGHT_BLUE", "YELLOW", "LIME", "PINK", "GRAY",
    "SILVER", "CYAN", "PURPLE", "BLUE", "BROWN", "GREEN", "RED", "BLACK",
)  # fmt: skip

_LIT_NAMES = {
    "unlit_redstone_torch": "redstone_torch",
    "unpowered_repeater": "powered_repeater",
    "redstone_lamp": "lit_redstone_lamp",
}
_TOGGLED_NAMES = _LIT_NAMES | {lit: unlit for unlit, lit in _LIT_NAMES.items()}
_MATERIALS = {"wooden": (0, 2), "stone": (1, 4), "iron": (2, 6), "diamond": (3, 8), "golden": (0, 12)}
# The speed of shears and swords depends on the block, not on their material.
_BLADE_SPEEDS: dict[Tool, dict[str, float]] = {
    Tool.SHEARS: {"web": 15, "leaves": 15, "leaves2": 15, "wool": 5},
    Tool.SWORD: {"web": 15} | dict.fromkeys(
        ("leaves", "leaves2", "vine", "cocoa", "chorus_plant", "chorus_flower", "pumpkin", "lit_pumpkin",
         "melon_block"), 1.5
    ),
}  # fmt: skip
SHEARABLE_BLOCKS = ("leaves", "leaves2", "vine", "web", "tallgrass", "deadbush")
_STACK_SIZES = {
    1: """*_axe *_pickaxe *_shovel *_hoe *_sword *_boots *_helmet *_leggings *_chestplate *_horse_armor
        *_bucket *_stew *_soup *potion *boat *minecart *_shulker_box record_* bed bow cake carrot_on_a_stick
        elytra enchanted_book fishing_rod flint_and_steel saddle shears shield totem_of_undying
        writable_book""",
    16: "*banner *sign armor_stand bucket egg ender_pearl snowball written_book",
}


@dataclass(frozen=True)
class BlockProperties:
    form: str
    hardness: float
    tool: Tool
    tier: int  # -1 if a hand gets the drop
    drop: str | None
    drop_color: str | None
    drop_count: int
    textures: tuple[str, ...]


@cache
def _read_block_table() -> list[list[str]]:
    lines = Path(__file__).with_name("blocks.txt").read_text().splitlines()
    return [line.split() for line in lines if not line.startswith("#")]


@cache
def matches_any(name: str, patterns: str, separator: str | None = None) -> bool:
    """Whether `name` matches one of the glob `patterns`, which are separated by whitespace by default."""
    return any(fnmatchcase(name, pattern) for pattern in patterns.split(separator))


@cache
def get_block_properties(name: str) -> BlockProperties:
    _, form, hardness, tool, drop, *textures = next(
        row for row in _read_block_table() if matches_any(name, row[0], ",")
    )
    item, _, count = drop.partition("*")
    item, _, color = item.partition(":")
    return BlockProperties(
        form=form,
        hardness=float(hardness),
        tool=Tool.NONE if tool == "-" else Tool[tool.rstrip("0123").upper()],
        tier=int(tool[-1]) if tool[-1].isdigit() else -1,
        drop={"=": name, "-": None}.get(item, item),
        drop_color=color or None,
        drop_count=int(count or 1),
        textures=tuple(textures),
    )


@dataclass(frozen=True)
class Item:
    name: str
    variant: str | None = None
    color: str | None = None

    @property
    def stack_size(self) -> int:
        sizes = (size for size, patterns in _STACK_SIZES.items() if matches_any(self.name, patterns))
        return next(sizes, 64)

    @property
    def tool_properties(self) -> tuple[Tool, int, float]:
        """The tool type, tier and mining speed."""
        material, _, kind = self.name.partition("_")
        if kind == "sword" or self.name == "shears":
            return Tool.SWORD if kind else Tool.SHEARS, 0, 1
        if material in _MATERIALS and kind.upper() in Tool.__members__:
            return Tool[kind.upper()], *_MATERIALS[material]
        return Tool.NONE, 0, 1

    def matches_entry(self, entry: Element) -> bool:
        return matches_entry(entry, self.name, self.variant, self.color)


@dataclass(frozen=True)
class Block(Item):
    facing: int = NORTH
    upper: bool = False  # the upper half of a door or slab, or inverted stairs
    on: bool = False  # lit, pressed, open or extended; of a liquid, shallow
    connections: int = 0  # a bit per direction in which a fence or a pane connects

    @property
    def properties(self) -> BlockProperties:
        return get_block_properties(self.name)

    def get_speed_factor(self, tool: Tool) -> float:
        """What multiplies the speed of `tool` on this block, or 0 if `tool` is no faster than a hand."""
        if tool in _BLADE_SPEEDS:
            return _BLADE_SPEEDS[tool].get(self.name, 0)
        return float(tool == self.properties.tool != Tool.NONE)

    @property
    def is_openable(self) -> bool:
        return self.properties.form in ("door", "gate", "trapdoor")

    def toggle_state(self) -> Block:
        return replace(self, name=_TOGGLED_NAMES.get(self.name, self.name), on=not self.on)


def make_block(
    name: str, variant: str | None = None, color: str | None = None, face: str | None = None
) -> Block:
    """A block with Minecraft's defaults. Attributes that do not apply to `name` are dropped."""
    properties = get_block_properties(name)
    upper = variant in ("upper", "top") and properties.form in ("door", "slab", "stairs", "trapdoor")
    item_variant, color = resolve_appearance(name, variant, color)
    if not name.endswith("rail") and name != "bed":  # observers report a rail's shape and a bed's part
        variant = item_variant
    facing = {"observer": SOUTH, "torch": UP, "inverter": UP}.get(properties.form, NORTH)
    if face:
        facing = DIRECTIONS.index(face.partition("_")[0])
    if properties.form in ("door", "stairs", "trapdoor", "gate", "repeater", "ladder", "hanging"):
        facing = max(facing, NORTH)
    elif properties.form == "plate":
        facing = UP
    return Block(name, variant, color, facing, upper, name in _LIT_NAMES.values())
