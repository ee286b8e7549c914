"""Renders the cells around each player from above. Every edge is on an even pixel, for downsampling."""

from math import floor

import numpy as np

from env_bridge.sim.jit import compile_entry_point, compile_inner
from env_bridge.sim.kernel.cells import read_cell
from env_bridge.sim.kernel.player_physics import get_heading
from env_bridge.sim.state import BLOCK_BITS, Record

BORDER = 2
PLAYER_SHADE, ITEM_SHADE, HEADING_SHADE = 255, 215, 0
MAX_FLOOR_DEPTH = 3  # a floor further below the feet is rendered as a pit


@compile_inner
def fill_rectangle(frame: np.ndarray, left: int, top: int, width: int, height: int, value: int) -> None:
    for row in range(max(top, 0), min(top + height, frame.shape[0])):
        for column in range(max(left, 0), min(left + width, frame.shape[1])):
            frame[np.uint64(row), np.uint64(column)] = value


@compile_inner
def find_floor_shade(game: Record, cells: np.ndarray, shades: np.ndarray, x: int, y: int, z: int) -> int:
    for depth in range(1, MAX_FLOOR_DEPTH + 1):
        block = read_cell(game, cells, x, y - depth, z) & BLOCK_BITS
        if block != 0:
            return shades[block, 1] // depth
    return 0


@compile_inner
def find_first_visible_cell(position: int, low: int, high: int, visible_count: int) -> int:
    """The viewport is fixed if the map fits and the player is visible, and otherwise follows the player."""
    centered = (low + high + 1 - visible_count) // 2
    is_fixed = high - low < visible_count and centered <= position < centered + visible_count
    return centered if is_fixed else position - visible_count // 2


@compile_inner
def draw_heading_bar(
    frame: np.ndarray, left: int, top: int, width: int, height: int, heading: int, value: int
) -> None:
    """Draw a bar just outside a rectangle, on the side of `heading` (0 south, 1 west, 2 north, 3 east)."""
    if heading % 2:
        left, width = left - BORDER if heading == 1 else left + width, BORDER
    else:
        top, height = top - BORDER if heading == 2 else top + height, BORDER
    fill_rectangle(frame, left, top, width, height, value)


@compile_entry_point
def render_cells(
    games: np.ndarray, cells: np.ndarray, shades: np.ndarray, viewport: np.ndarray, frames: np.ndarray
) -> None:
    """`shades` is (block, 2): the value as a wall (0 if the block is invisible) and as a floor."""
    west, east, north, south, column_count, row_count, width, height = viewport
    half_width, half_height = width // 4 * 2, height // 4 * 2
    for index in range(len(frames)):
        game, frame = games[index], frames[index]
        player_x, y, player_z = floor(game.player.x), floor(game.player.y + 0.2), floor(game.player.z)
        first_x = find_first_visible_cell(player_x, west, east, column_count)
        first_z = find_first_visible_cell(player_z, north, south, row_count)
        fill_rectangle(frame, np.int64(0), np.int64(0), frame.shape[1], frame.shape[0], np.int64(0))
        for x in range(first_x, first_x + column_count):
            for z in range(first_z, first_z + row_count):
                # The upper part of a cell shows the block at eye level, and the lower the block at the feet.
                floor_shade = find_floor_shade(game, cells, shades, x, y, z)
                upper = shades[read_cell(game, cells, x, y + 1, z) & BLOCK_BITS, 0] or floor_shade
                lower = shades[read_cell(game, cells, x, y, z) & BLOCK_BITS, 0] or floor_shade
                left, top = BORDER + (x - first_x) * width, BORDER + (z - first_z) * height
                fill_rectangle(frame, left, top, width, half_height, upper)
                fill_rectangle(frame, left, top + half_height, width, height - half_height, lower)
        for item in range(game.item_count):
            column, row = floor(game.items[item].x) - first_x, floor(game.items[item].z) - first_z
            if 0 <= column < column_count and 0 <= row < row_count:
                left, top = BORDER + column * width, BORDER + row * height
                fill_rectangle(frame, left, top, half_width, half_height, np.int64(ITEM_SHADE))

        left, top = BORDER + (player_x - first_x) * width, BORDER + (player_z - first_z) * height
        heading, origin, player_shade = get_heading(game), np.int64(BORDER), np.int64(PLAYER_SHADE)
        fill_rectangle(frame, left, top, width, height, player_shade)
        draw_heading_bar(frame, left, top, width, height, heading, np.int64(HEADING_SHADE))
        draw_heading_bar(
            frame, origin, origin, column_count * width, row_count * height, heading, player_shade
        )
