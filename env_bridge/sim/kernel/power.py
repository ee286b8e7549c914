"""Propagation of redstone power from the state of each component."""

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block, read_cell, write_cell
from env_bridge.sim.state import (
    BLOCK_BITS,
    DOWN,
    DX,
    DY,
    DZ,
    LEVEL_BITS,
    LEVEL_SHIFT,
    NORTH,
    UP,
    Kind,
    Record,
)

MAX_POWER = 15
NOT_DUST = -1


@compile_inner
def get_dust_level(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> int:
    cell = read_cell(game, cells, x, y, z)
    return (
        (cell & LEVEL_BITS) >> LEVEL_SHIFT if game.blocks[cell & BLOCK_BITS].kind == Kind.DUST else NOT_DUST
    )


@compile_inner
def get_connected_dust_level(game: Record, cells: np.ndarray, x: int, y: int, z: int, side: int) -> int:
    """The power level of the dust connected on `side`: at the same height, one above or one below."""
    next_x, next_z = x + DX[side], z + DZ[side]
    level = get_dust_level(game, cells, next_x, y, next_z)
    if not get_block(game, cells, next_x, y, next_z).conducts:
        return max(level, get_dust_level(game, cells, next_x, y - 1, next_z))
    return (
        NOT_DUST
        if get_block(game, cells, x, y + 1, z).conducts
        else get_dust_level(game, cells, next_x, y + 1, next_z)
    )


@compile_inner
def is_dust_pointing(game: Record, cells: np.ndarray, x: int, y: int, z: int, direction: int) -> bool:
    """Dust powers the block at the end of a straight line, or all four sides if it is unconnected."""
    connection_mask = 0
    for side in range(NORTH, 6):
        neighbor = get_block(game, cells, x + DX[side], y, z + DZ[side])
        if (
            Kind.REDSTONE_BLOCK <= neighbor.kind <= Kind.PLATE
            or (neighbor.kind == Kind.REPEATER and neighbor.facing | 1 == side | 1)
            or (neighbor.kind == Kind.OBSERVER and neighbor.facing == side)
            or get_connected_dust_level(game, cells, x, y, z, side) != NOT_DUST
        ):
            connection_mask |= 1 << side
    return connection_mask == 0 or connection_mask & ~(1 << direction) == 1 << (direction ^ 1)


@compile_inner
def get_output_power(
    game: Record,
    cells: np.ndarray,
    x: int,
    y: int,
    z: int,
    direction: int,
    strong_only: bool,
    include_dust: bool,
) -> int:
    """The power that a block emits in `direction`. Only strong power passes into a conductor."""
    block = get_block(game, cells, x, y, z)
    is_backward = direction == block.facing ^ 1
    if block.kind == Kind.DUST:
        if (
            include_dust
            and block.on
            and (direction == DOWN or (direction != UP and is_dust_pointing(game, cells, x, y, z, direction)))
        ):
            return get_dust_level(game, cells, x, y, z)
        return 0
    if block.kind == Kind.REDSTONE_BLOCK:
        emits = not strong_only
    elif block.kind == Kind.TORCH:
        emits = block.on and (direction == UP if strong_only else not is_backward)
    elif Kind.LEVER <= block.kind <= Kind.PLATE:
        emits = block.on and (is_backward or not strong_only)
    else:
        emits = block.on and is_backward and (block.kind == Kind.REPEATER or block.kind == Kind.OBSERVER)
    return MAX_POWER if emits else 0


@compile_inner
def get_input_power(
    game: Record, cells: np.ndarray, x: int, y: int, z: int, side_mask: int, include_dust: bool
) -> int:
    """The maximum power that a cell receives from the sides in `side_mask`."""
    max_power = 0
    for side in range(6):
        if side_mask >> side & 1:
            next_x, next_y, next_z = x + DX[side], y + DY[side], z + DZ[side]
            if get_block(game, cells, next_x, next_y, next_z).conducts:
                for source_side in range(6):
                    power = get_output_power(
                        game,
                        cells,
                        next_x + DX[source_side],
                        next_y + DY[source_side],
                        next_z + DZ[source_side],
                        source_side ^ 1,
                        np.bool_(True),
                        include_dust,
                    )
                    max_power = max(max_power, power)
            else:
                max_power = max(
                    max_power,
                    get_output_power(
                        game, cells, next_x, next_y, next_z, side ^ 1, np.bool_(False), include_dust
                    ),
                )
    return max_power


ALL_SIDES = np.int64(0b111111)


@compile_inner
def propagate_dust_power(game: Record, cells: np.ndarray) -> None:
    """Set each dust to the power of its sources, then propagate it, losing one level per cell."""
    is_first_pass = needs_pass = True
    while needs_pass:
        needs_pass = is_first_pass
        for index in range(game.component_count):
            component = game.components[index]
            x, y, z = np.int64(component.x), np.int64(component.y), np.int64(component.z)
            previous_level = level = get_dust_level(game, cells, x, y, z)
            if previous_level == NOT_DUST:
                continue
            if is_first_pass:
                level = get_input_power(game, cells, x, y, z, ALL_SIDES, np.bool_(False))
            else:
                for side in range(NORTH, 6):
                    level = max(level, get_connected_dust_level(game, cells, x, y, z, side) - 1)
            if level != previous_level:
                needs_pass = True
                cell = read_cell(game, cells, x, y, z) & ~LEVEL_BITS
                block = game.blocks[cell & BLOCK_BITS]
                if block.on != (level > 0):
                    cell = cell & ~BLOCK_BITS | block.toggled
                write_cell(game, cells, x, y, z, cell | level << LEVEL_SHIFT)
        is_first_pass = False
