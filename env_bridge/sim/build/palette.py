"""Assigns indices to a world's blocks, items and textures, and writes the kernel's tables of them."""

import numpy as np

from env_bridge.mission.appearance import resolve_appearance
from env_bridge.mission.names import BLOCKS
from env_bridge.sim.build.forms import FULL_BOX, get_form
from env_bridge.sim.catalog import SHEARABLE_BLOCKS, Block, Item, make_block
from env_bridge.sim.render.atlas import TEXTURE_SIZE
from env_bridge.sim.state import Kind, Record, Tool
from env_bridge.sim.textures.culling import is_face_culled
from env_bridge.sim.textures.faces import Face, get_block_faces, get_item_sprite


class AutoIndex(dict):
    """Assigns the next index to each new key."""

    def __missing__(self, key: object) -> int:
        return self.setdefault(key, len(self))


def make_item(name: str, variant: str | None = None, color: str | None = None) -> Item:
    return Item(name, *resolve_appearance(name, variant, color))


class Palette:
    def __init__(self, can_place: bool) -> None:
        self.blocks: dict[Block, int] = AutoIndex({make_block("air"): 0})
        self.items: dict[Item, int] = AutoIndex()
        self.faces: dict[Face, int] = AutoIndex()
        self._can_place = can_place

    def add_derived_entries(self) -> None:
        """Add every block and item that is reachable by toggling, dropping or placing."""
        entry_count = 0
        while entry_count < (entry_count := len(self.blocks) + len(self.items)):
            for block in list(self.blocks):
                self._get_related_indices(block)
                self._get_shears_drop(block)
            for item in list(self.items):
                self._get_placed_block(item)

    def write_tables(self, game: Record) -> None:
        for block, row in zip(self.blocks, game["blocks"], strict=False):
            self._write_block(block, row)
        for item, row in zip(self.items, game["item_types"], strict=False):
            row["tool"], row["tier"], row["speed"] = item.tool_properties
            row["stack_size"], row["placed_block"] = item.stack_size, self._get_placed_block(item)
            row["texture"] = self.faces[get_item_sprite(item)] * TEXTURE_SIZE

    def _get_placed_block(self, item: Item) -> int:
        if not (self._can_place and item.name in BLOCKS):
            return 0
        block = make_block(item.name, item.variant, item.color)
        return self.blocks[block] if get_form(block).kind < Kind.DUST else 0

    def _get_related_indices(self, block: Block) -> tuple[int, int, int]:
        """The indices of the block's toggled state, its partner and its drop."""
        kind, drop = get_form(block).kind, block.properties.drop
        is_liquid = kind in (Kind.WATER, Kind.LAVA)
        can_toggle = (kind >= Kind.DUST and kind != Kind.DISPENSER) or kind == Kind.DOOR_TOP
        partner = block
        if is_liquid:
            partner = Block(f"flowing_{block.properties.form}", on=True)
        elif kind == Kind.PISTON:
            partner = Block("piston_head", facing=block.facing)
        if drop == "cobblestone" and block.variant not in (None, "stone"):
            drop = block.name
        drop_index = -1
        if drop and kind != Kind.DOOR_TOP:
            drop_index = self.items[
                make_item(drop, block.variant, block.properties.drop_color or block.color)
            ]
        toggled = block.toggle_state() if can_toggle or (is_liquid and block.on) else block
        return self.blocks[toggled], self.blocks[partner], drop_index

    def _get_shears_drop(self, block: Block) -> int:
        return self.items[make_item(block.name, block.variant)] if block.name in SHEARABLE_BLOCKS else -1

    def _write_block(self, block: Block, row: Record) -> None:
        properties, form = block.properties, get_form(block)
        for field in (
            "kind",
            "solid",
            "opaque",
            "conducts",
            "movable",
            "support",
            "slipperiness",
            "extra_height",
        ):
            row[field] = getattr(form, field)
        for field in ("tier", "drop_count", "hardness"):
            row[field] = getattr(properties, field)
        row["speed_factors"] = [block.get_speed_factor(tool) for tool in Tool]
        row["shears_drop"] = self._get_shears_drop(block)
        row["facing"], row["on"] = block.facing, block.on
        row["toggled"], row["partner"], row["drop"] = self._get_related_indices(block)
        row["wooden"], row["sticky"] = properties.tool == Tool.AXE, block.name == "sticky_piston"
        row["cube"], row["boxes"] = form.boxes == (FULL_BOX,), len(form.boxes)
        if form.boxes:
            row["narrow"] = [(box[0], box[2], box[3], box[5]) for box in form.boxes] != [(0, 0, 16, 16)]
            row["box"][: len(form.boxes)] = np.array(form.boxes) / 16
            row["texture"] = [
                self.faces[face] * TEXTURE_SIZE
                + sum(is_face_culled(block, box, direction) << index for index, box in enumerate(form.boxes))
                for direction, face in enumerate(get_block_faces(block))
            ]
