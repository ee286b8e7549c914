"""Reading and writing the cells of a game."""

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.state import (
    BLOCK_BITS,
    COLUMN_SIZE,
    DX,
    DY,
    DZ,
    FLAT_COLUMN,
    HAS_NARROW_BLOCK,
    MAX_CHANGED_COLUMNS,
    MAX_UPDATES,
    WORLD_HEIGHT,
    Kind,
    Record,
)


@compile_inner
def get_column(game: Record, cells: np.ndarray, x: int, z: int) -> int:
    table_x, table_z = x - game.origin_x, z - game.origin_z
    if 0 <= table_x < game.width and 0 <= table_z < game.depth:
        return cells[np.uint64(game.table_offset + table_x * game.depth + table_z)]
    return FLAT_COLUMN


@compile_inner
def read_cell(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> int:
    return cells[np.uint64(get_column(game, cells, x, z) + y)] if 0 <= y < WORLD_HEIGHT else 0


@compile_inner
def get_block(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> Record:
    return game.blocks[read_cell(game, cells, x, y, z) & BLOCK_BITS]


@compile_inner
def write_cell(game: Record, cells: np.ndarray, x: int, y: int, z: int, cell: int) -> None:
    """Write a cell, copying its column first if it is shared. Schedules no block update."""
    table_x, table_z = x - game.origin_x, z - game.origin_z
    if not 0 <= y < WORLD_HEIGHT:
        return
    if (
        not (0 <= table_x < game.width and 0 <= table_z < game.depth)
        or game.changed_count == MAX_CHANGED_COLUMNS
    ):
        game.overflow = True
        return
    table_index = table_x * game.depth + table_z
    column = cells[game.table_offset + table_index]
    if column < game.private_offset:
        shared_column, column = column, game.private_offset + game.changed_count * game.private_stride
        for offset in range(COLUMN_SIZE):
            cells[column + offset] = cells[shared_column + offset]
        cells[game.table_offset + table_index] = column
        game.changed_indices[game.changed_count] = table_index
        game.changed_count += 1
        game.min_x, game.max_x = min(game.min_x, x), max(game.max_x, x)
        game.min_z, game.max_z = min(game.min_z, z), max(game.max_z, z)
    cells[column + y] = cell
    game.max_y = max(game.max_y, y)
    if game.blocks[cell & BLOCK_BITS].narrow:
        cells[column + HAS_NARROW_BLOCK] = 1


@compile_inner
def schedule_update(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> None:
    """Schedule a block update if the block can flow, fall or lose its support."""
    block = get_block(game, cells, x, y, z)
    if block.kind == Kind.WATER:
        delay = 5
    elif block.kind == Kind.LAVA:
        delay = 30
    elif block.kind == Kind.FALLING:
        delay = 2
    elif block.support >= 0 or (block.kind == Kind.PISTON and block.on):
        delay = 0
    else:
        return
    for index in range(game.update_count):
        update = game.updates[index]
        if update.x == x and update.y == y and update.z == z:
            return
    if game.update_count == MAX_UPDATES:
        game.overflow = True
        return
    update = game.updates[game.update_count]
    update.x, update.y, update.z, update.due_time = x, y, z, game.time + delay
    game.update_count += 1


@compile_inner
def set_block(game: Record, cells: np.ndarray, x: int, y: int, z: int, cell: int) -> None:
    write_cell(game, cells, x, y, z, cell)
    game.redstone_dirty = True
    schedule_update(game, cells, x, y, z)
    for side in range(6):
        schedule_update(game, cells, x + DX[side], y + DY[side], z + DZ[side])
    for index in range(game.item_count):
        game.items[index].resting = False


@compile_inner
def toggle_block(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> None:
    """Invert a block's `on` state, including the upper half of a door."""
    block = get_block(game, cells, x, y, z)
    for cell_y in range(y, y + (2 if block.kind == Kind.DOOR else 1)):
        cell = read_cell(game, cells, x, cell_y, z)
        set_block(game, cells, x, cell_y, z, cell & ~BLOCK_BITS | game.blocks[cell & BLOCK_BITS].toggled)


AIR = np.int64(0)  # a literal 0 would make numba compile each callee once more
