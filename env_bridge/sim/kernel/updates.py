"""Scheduled block updates: liquids flow, sand falls and unsupported blocks break."""

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import AIR, get_block, read_cell, set_block
from env_bridge.sim.kernel.items import destroy_block
from env_bridge.sim.state import BLOCK_BITS, DX, DY, DZ, LEVEL_BITS, LEVEL_SHIFT, NORTH, Kind, Record

FLOW_LEVEL_LIMIT = 8  # the level at which a flow stops


@compile_inner
def is_replaceable(block: Record) -> bool:
    return (
        block.kind == Kind.AIR
        or block.kind == Kind.WATER
        or block.kind == Kind.LAVA
        or block.kind == Kind.FIRE
    )


@compile_inner
def spread_liquid(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> None:
    cell = read_cell(game, cells, x, y, z)
    liquid = game.blocks[cell & BLOCK_BITS]
    level = (cell & LEVEL_BITS) >> LEVEL_SHIFT
    below = get_block(game, cells, x, y - 1, z)
    if below.kind == Kind.AIR:
        set_block(game, cells, x, y - 1, z, np.int64(cell & BLOCK_BITS if liquid.cube else liquid.toggled))
    elif below.kind != liquid.kind:
        level += 1 if liquid.kind == Kind.WATER else 2
        for side in range(NORTH, 6):
            if (
                level < FLOW_LEVEL_LIMIT
                and get_block(game, cells, x + DX[side], y, z + DZ[side]).kind == Kind.AIR
            ):
                set_block(game, cells, x + DX[side], y, z + DZ[side], liquid.partner | level << LEVEL_SHIFT)


@compile_inner
def is_supported(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> bool:
    block = get_block(game, cells, x, y, z)
    side = block.facing if block.kind == Kind.PISTON else block.support
    support = get_block(game, cells, x + DX[side], y + DY[side], z + DZ[side])
    if block.kind == Kind.PISTON:
        return support.kind == Kind.PISTON_HEAD or not block.on
    if block.kind == Kind.DOOR and get_block(game, cells, x, y + 1, z).kind != Kind.DOOR_TOP:
        return False
    return not is_replaceable(support)


@compile_inner
def tick_updates(game: Record, cells: np.ndarray) -> None:
    index = 0
    while index < game.update_count:
        update = game.updates[index]
        if update.due_time > game.time:
            index += 1
            continue
        x, y, z = np.int64(update.x), np.int64(update.y), np.int64(update.z)
        game.update_count -= 1
        game.updates[index] = game.updates[game.update_count]
        cell = read_cell(game, cells, x, y, z) & BLOCK_BITS
        block = game.blocks[cell]
        if block.kind == Kind.WATER or block.kind == Kind.LAVA:
            spread_liquid(game, cells, x, y, z)
        elif block.kind == Kind.FALLING:
            if is_replaceable(get_block(game, cells, x, y - 1, z)):
                set_block(game, cells, x, y, z, AIR)
                set_block(game, cells, x, y - 1, z, cell)
        elif (block.support >= 0 or block.kind == Kind.PISTON) and not is_supported(game, cells, x, y, z):
            destroy_block(game, cells, x, y, z, np.bool_(True), np.bool_(False))
