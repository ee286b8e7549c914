"""Executes a mission's drawing elements. Equal columns are stored once, so a large world stays small."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from env_bridge.mission import Mission
from env_bridge.mission.document import Element, read_number, read_point
from env_bridge.mission.drawn_blocks import DRAWINGS_PATH
from env_bridge.sim.build.forms import CONNECTING_FORMS, FULL_BOX, get_form
from env_bridge.sim.build.layers import read_layers
from env_bridge.sim.build.palette import AutoIndex
from env_bridge.sim.build.support import compute_drawn_area, make_unsupported_error
from env_bridge.sim.catalog import Block, make_block
from env_bridge.sim.state import DX, DZ, NORTH, WORLD_HEIGHT, Kind

Cell = tuple[int, int, int]
MAX_DRAW_STEPS = 1_000_000  # a cuboid costs one step, plus one per distinct column that it intersects
BORDER = 2  # flat columns around the drawn area, so that every drawn column has neighbors


class Terrain:
    """The drawn world before any tick. `columns[table[table_x, table_z], y]` indexes `blocks`."""

    def __init__(self, mission: Mission) -> None:
        self._mission, self._step_count = mission, 0
        self.area = west, east, north, south = compute_drawn_area(mission)
        self.x, self.z = west - BORDER, north - BORDER  # of the table's first entry
        self.table = np.zeros((east - self.x + BORDER + 1, south - self.z + BORDER + 1), np.int32)
        self.loose_items: dict[Cell, list[Element]] = {}
        self.containers: dict[Cell, Element] = {}
        self._block_indices: dict[Block, int] = AutoIndex({make_block("air"): 0})
        generator = mission.root.find(".//FlatWorldGenerator")
        layers = [] if generator is None else read_layers(generator.get("generatorString", ""))
        flat = np.zeros(WORLD_HEIGHT, np.uint16)
        flat[: len(layers)] = [self._block_indices[block] for block in layers]
        self._columns = [flat.tobytes()]
        self._column_indices = {self._columns[0]: 0}
        for element in mission.root.iterfind(DRAWINGS_PATH):
            self._draw_element(element)
        self._compact_tables()
        self._connect_blocks()

    def get_block(self, x: float, y: float, z: float) -> Block:
        table_x, table_z = math.floor(x) - self.x, math.floor(z) - self.z
        column = (
            self.table[table_x, table_z]
            if 0 <= table_x < self.table.shape[0] and 0 <= table_z < self.table.shape[1]
            else 0
        )
        return self.blocks[self.columns[column, math.floor(y)] if 0 <= y < WORLD_HEIGHT else 0]

    def find_cells(self, mask: np.ndarray, table: np.ndarray | None = None) -> Iterator[Cell]:
        """The cells of the drawn area where `mask[table[table_x, table_z], y]` is true."""
        table = self.table if table is None else table
        interior = table[1:-1, 1:-1]
        for table_x, table_z in np.argwhere(np.asarray(mask.any(axis=1))[interior]).tolist():
            for y in np.flatnonzero(mask[interior[table_x, table_z]]).tolist():
                yield self.x + 1 + table_x, y, self.z + 1 + table_z

    def find_unstable_cells(self) -> Iterator[Cell]:
        """The cells of liquids that can flow and of blocks that can fall. May contain duplicates."""
        kinds = np.array([get_form(block).kind for block in self.blocks], np.uint8)[self.columns]
        liquid, air = (kinds == Kind.WATER) | (kinds == Kind.LAVA), kinds == Kind.AIR
        can_fall = liquid & np.roll(air, 1, axis=1) | (kinds == Kind.FALLING) & np.roll(
            air | liquid, 1, axis=1
        )
        can_fall[0] = can_fall[:, 0] = False  # generated layers move only after a neighbor changes
        yield from self.find_cells(can_fall)
        for side in range(NORTH, 6) if liquid.any() else ():
            neighbor_table = np.roll(self.table, (-DX[side], -DZ[side]), axis=(0, 1))
            pairs, table = np.unique(
                self.table.astype(np.int64) * len(kinds) + neighbor_table, return_inverse=True
            )
            yield from self.find_cells(liquid[pairs // len(kinds)] & air[pairs % len(kinds)], table)

    def _draw_element(self, element: Element) -> None:
        x, y, z = cell = _read_cell_position(element)
        if element.tag == "DrawItem":
            self.loose_items.setdefault(cell, []).append(element)
            return
        block = _read_block(element, "type")
        if element.tag == "DrawCuboid":
            bounds = list(
                zip(_read_cell_position(element, "1"), _read_cell_position(element, "2"), strict=True)
            )
            self._fill_box(tuple(map(min, bounds)), tuple(map(max, bounds)), block)
        elif element.tag == "DrawLine":
            step = _read_block(element, "steptype") if "steptype" in element.attrib else block
            for cell, is_step in _rasterize_line(
                _read_cell_position(element, "1"), _read_cell_position(element, "2")
            ):
                self._fill_box(cell, cell, step if is_step else block)
        elif element.tag == "DrawSphere":
            radius = int(read_number(element, "radius"))
            for dx in range(-radius, radius + 1):
                for dz in range(-(width := math.isqrt(radius**2 - dx**2)), width + 1):
                    dy = math.isqrt(radius**2 - dx**2 - dz**2)
                    self._fill_box((x + dx, y - dy, z + dz), (x + dx, y + dy, z + dz), block)
        else:
            self._fill_box(cell, cell, block, removes_items=element.tag == "DrawBlock")
            if element.tag == "DrawContainer":
                self.containers[cell] = element

    def _fill_box(
        self, low: tuple[int, ...], high: tuple[int, ...], block: Block, removes_items: bool = True
    ) -> None:
        self._count_step()
        for by_cell in (self.containers, self.loose_items) if removes_items else (self.containers,):
            _remove_in_box(by_cell, low, high)
        bottom, top = max(low[1], 0), min(high[1] + 1, WORLD_HEIGHT)
        if bottom >= top:
            return
        run_bytes = np.uint16(self._block_indices[block]).tobytes() * (top - bottom)

        def get_filled_column(old_index: int) -> int:
            self._count_step()
            column = self._columns[old_index][: 2 * bottom] + run_bytes + self._columns[old_index][2 * top :]
            if self._column_indices.setdefault(column, len(self._columns)) == len(self._columns):
                self._columns.append(column)
            return self._column_indices[column]

        area = self.table[low[0] - self.x : high[0] - self.x + 1, low[2] - self.z : high[2] - self.z + 1]
        if area.size == 1:
            area[0, 0] = get_filled_column(area.item())
        else:
            old_indices, inverse = np.unique(area, return_inverse=True)
            area[:] = np.array([get_filled_column(old_index) for old_index in old_indices.tolist()])[inverse]

    def _count_step(self) -> None:
        self._step_count += 1
        if self._step_count > MAX_DRAW_STEPS:
            what = f"a drawing that takes more than {MAX_DRAW_STEPS:,} steps"
            raise make_unsupported_error(self._mission, [(self._mission.root, what)])

    def _compact_tables(self) -> None:
        """Drop unused columns and blocks. The flat column and air keep index 0."""
        used, table = np.unique(self.table, return_inverse=True)
        self.table = table.astype(np.int32)
        self._columns = [self._columns[column] for column in used.tolist()]
        self._column_indices = {column: index for index, column in enumerate(self._columns)}
        columns = np.frombuffer(b"".join(self._columns), np.uint16).reshape(-1, WORLD_HEIGHT)
        present = np.zeros(len(self._block_indices), bool)
        present[0] = present[columns] = True
        self.columns = (np.cumsum(present) - 1).astype(np.uint16)[columns]
        self.blocks = [block for block, index in self._block_indices.items() if present[index]]

    def _connect_blocks(self) -> None:
        """Connect fences, walls, panes and stairs to their neighbors; give a door's halves one facing."""
        connected = {}
        depends_on_neighbors = np.array(
            [block.properties.form in (*CONNECTING_FORMS, "door", "stairs") for block in self.blocks]
        )
        for x, y, z in self.find_cells(depends_on_neighbors[self.columns]):
            self._count_step()
            block = self.get_block(x, y, z)
            neighbors = {side: self.get_block(x + DX[side], y, z + DZ[side]) for side in range(NORTH, 6)}
            if block.properties.form in CONNECTING_FORMS:
                links = sum(1 << side for side in neighbors if _can_connect(block, neighbors[side]))
                block = replace(block, connections=links)
            elif block.properties.form == "stairs":
                block = replace(block, connections=_get_corner_links(block, neighbors))
            elif block.upper:
                block = replace(block, facing=self.get_block(x, y - 1, z).facing)
            if block != self.get_block(x, y, z):
                connected[x, y, z] = block
        for cell, block in connected.items():
            self._fill_box(cell, cell, block, removes_items=False)
        self._compact_tables()


def _can_connect(block: Block, neighbor: Block) -> bool:
    """Whether the fence, wall or pane `block` extends to `neighbor`."""
    form = get_form(neighbor)
    if neighbor.properties.form == block.properties.form:
        return (block.name == "nether_brick_fence") == (neighbor.name == "nether_brick_fence")
    if block.properties.form == "pane":
        return form.solid and form.boxes == (FULL_BOX,)
    is_gourd = neighbor.name in ("pumpkin", "lit_pumpkin", "melon_block")
    return neighbor.properties.form in ("gate", "power", "soul_sand") or (form.conducts and not is_gourd)


def _get_corner_links(block: Block, neighbors: dict[int, Block]) -> int:
    """`Block.connections` of the stairs `block`: 0 unless perpendicular stairs adjoin its front or back."""
    facings = {
        side: neighbor.facing
        for side, neighbor in neighbors.items()
        if neighbor.properties.form == "stairs" and neighbor.upper == block.upper
    }
    for side, is_outer in ((block.facing, True), (block.facing ^ 1, False)):
        facing = facings.get(side, block.facing)
        # Parallel stairs on the side that the corner would change keep the row straight.
        if facing // 2 != block.facing // 2 and facings.get(facing ^ is_outer) != block.facing:
            return 1 << facing | is_outer << block.facing
    return 0


def _remove_in_box(by_cell: dict[Cell, Any], low: tuple[int, ...], high: tuple[int, ...]) -> None:
    if by_cell:
        xs, ys, zs = (range(first, last + 1) for first, last in zip(low, high, strict=True))
        for x, y, z in list(by_cell) if len(by_cell) < len(xs) * len(ys) * len(zs) else product(xs, ys, zs):
            if x in xs and y in ys and z in zs:
                by_cell.pop((x, y, z), None)


def _read_cell_position(element: Element, suffix: str = "") -> Cell:
    x, y, z = map(int, read_point(element, suffix))
    return x, y, z


def _read_block(element: Element, attribute: str) -> Block:
    return make_block(element.get(attribute, "air"), *map(element.get, ("variant", "colour", "face")))


def _rasterize_line(start: Cell, end: Cell) -> Iterator[tuple[Cell, bool]]:
    """Malmo's line, which has no diagonal step, and for each cell whether the height changes."""
    steps = max(1, *(abs(last - first) for first, last in zip(start, end, strict=True)))
    last_x, last_y, last_z = start
    for step in range(steps + 1):
        x, y, z = (
            math.floor(first + step * (last - first) / steps + 0.5)
            for first, last in zip(start, end, strict=True)
        )
        yield (x, y, z), y != last_y
        if x != last_x and z != last_z:
            yield (x, y, last_z), y != last_y
        last_x, last_y, last_z = x, y, z
