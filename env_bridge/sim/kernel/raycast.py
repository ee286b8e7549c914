"""Ray casts against the drawn boxes of blocks."""

from math import cos, floor, inf, radians, sin

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block
from env_bridge.sim.kernel.collision import Vector
from env_bridge.sim.state import DOWN, EAST, EYE_HEIGHT, NORTH, SOUTH, UP, WEST, Kind, Record

Hit = tuple[float, int, int, int, int]  # the distance, infinite for a miss; x, y and z; the face


@compile_inner
def cast_ray(game: Record, cells: np.ndarray, origin: Vector, direction: Vector, reach: float) -> Hit:
    """The first block that the ray hits within `reach`, ignoring liquids."""
    x, y, z = floor(origin[0]), floor(origin[1]), floor(origin[2])
    inverse = (1.0 / (direction[0] + 1e-30), 1.0 / (direction[1] + 1e-30), 1.0 / (direction[2] + 1e-30))
    faces = (
        WEST if inverse[0] > 0 else EAST,
        DOWN if inverse[1] > 0 else UP,
        NORTH if inverse[2] > 0 else SOUTH,
    )
    distance = 0.0
    while distance <= reach:
        block = get_block(game, cells, x, y, z)
        nearest, face, corner = inf, 0, (x, y, z)
        for box_index in range(0 if block.kind == Kind.WATER or block.kind == Kind.LAVA else block.boxes):
            t_enter, t_exit, entry_face = -inf, inf, 0
            for axis in range(3):
                t_low = (corner[axis] + block.box[box_index, axis] - origin[axis]) * inverse[axis]
                t_high = (corner[axis] + block.box[box_index, axis + 3] - origin[axis]) * inverse[axis]
                t_exit = min(t_exit, max(t_low, t_high))
                if min(t_low, t_high) > t_enter:
                    t_enter, entry_face = min(t_low, t_high), faces[axis]
            if t_exit > 0 and t_enter <= min(t_exit, reach, nearest):
                nearest, face = max(t_enter, 0.0), entry_face
        if nearest < inf:
            return nearest, x, y, z, face
        next_x = (x + (inverse[0] > 0) - origin[0]) * inverse[0]
        next_y = (y + (inverse[1] > 0) - origin[1]) * inverse[1]
        next_z = (z + (inverse[2] > 0) - origin[2]) * inverse[2]
        if next_x < next_y and next_x < next_z:
            distance, x = next_x, x + (1 if inverse[0] > 0 else -1)
        elif next_z < next_y:
            distance, z = next_z, z + (1 if inverse[2] > 0 else -1)
        else:
            distance, y = next_y, y + (1 if inverse[1] > 0 else -1)
    return inf, x, y, z, 0


@compile_inner
def get_view_direction(game: Record) -> Vector:
    yaw, pitch = radians(game.yaw), radians(game.pitch)
    return -sin(yaw) * cos(pitch), -sin(pitch), cos(yaw) * cos(pitch)


@compile_inner
def cast_view_ray(game: Record, cells: np.ndarray, reach: float) -> Hit:
    player = game.player
    eye = (player.x, player.y + EYE_HEIGHT, player.z)
    return cast_ray(game, cells, eye, get_view_direction(game), reach)
