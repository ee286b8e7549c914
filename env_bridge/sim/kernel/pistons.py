"""The blocks and the player that a piston moves."""

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import AIR, get_block, read_cell, set_block, toggle_block
from env_bridge.sim.kernel.collision import move_body
from env_bridge.sim.kernel.items import destroy_block
from env_bridge.sim.state import BLOCK_BITS, DX, DY, DZ, UP, Kind, Record

PUSH_LIMIT = 12


@compile_inner
def shift_block(game: Record, cells: np.ndarray, x: int, y: int, z: int, direction: int) -> None:
    """Move a block one cell, with its component record if it has one."""
    target_x, target_y, target_z = x + DX[direction], y + DY[direction], z + DZ[direction]
    set_block(game, cells, target_x, target_y, target_z, read_cell(game, cells, x, y, z) & BLOCK_BITS)
    set_block(game, cells, x, y, z, AIR)
    for index in range(game.component_count):
        component = game.components[index]
        if component.x == x and component.y == y and component.z == z:
            component.x, component.y, component.z = target_x, target_y, target_z


@compile_inner
def extend_piston(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> None:
    piston = get_block(game, cells, x, y, z)
    front = np.int64(piston.facing)
    dx, dy, dz = DX[front], DY[front], DZ[front]
    end = 1
    while end <= PUSH_LIMIT and get_block(game, cells, x + end * dx, y + end * dy, z + end * dz).movable:
        end += 1
    end_x, end_y, end_z = x + end * dx, y + end * dy, z + end * dz
    end_block = get_block(game, cells, end_x, end_y, end_z)
    if (
        end_block.solid
        and end_block.kind != Kind.DOOR
        and (end_block.support < 0 or end_block.kind == Kind.PISTON_HEAD)
    ):
        return
    destroy_block(game, cells, end_x, end_y, end_z, np.bool_(True), np.bool_(False))
    player = game.player
    overlap_distance = 0.5 + player.half_width
    if (
        abs(player.x - end_x - 0.5) < overlap_distance
        and abs(player.z - end_z - 0.5) < overlap_distance
        and -player.height < player.y - end_y < 1
    ):
        rise = end_y + 1 - player.y if front == UP else float(dy)
        push = (
            abs(dx) * (end_x + 0.5 + dx * overlap_distance - player.x),
            rise,
            abs(dz) * (end_z + 0.5 + dz * overlap_distance - player.z),
        )
        move_body(game, cells, player, push, 0.0)
    for step in range(end - 1, 0, -1):
        shift_block(game, cells, x + step * dx, y + step * dy, z + step * dz, front)
    set_block(game, cells, x + dx, y + dy, z + dz, np.int64(piston.partner))
    toggle_block(game, cells, x, y, z)


@compile_inner
def retract_piston(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> None:
    piston = get_block(game, cells, x, y, z)
    front = np.int64(piston.facing)
    toggle_block(game, cells, x, y, z)
    set_block(game, cells, x + DX[front], y + DY[front], z + DZ[front], AIR)
    pulled_x, pulled_y, pulled_z = x + 2 * DX[front], y + 2 * DY[front], z + 2 * DZ[front]
    if piston.sticky and get_block(game, cells, pulled_x, pulled_y, pulled_z).movable:
        shift_block(game, cells, pulled_x, pulled_y, pulled_z, front ^ 1)
