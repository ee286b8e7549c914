"""Collision of axis-aligned bounding boxes with blocks."""

from math import floor

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block
from env_bridge.sim.state import COLLISION_UNITS, Kind, Record

Vector = tuple[float, float, float]
EPSILON = 1e-7
MAX_EXTRA_HEIGHT = 0.5  # by which a collision box, such as a fence's, exceeds its cell


@compile_inner
def get_bounds(body: Record, position: Vector) -> tuple[Vector, Vector]:
    """The low and high corners of the bounding box of `body` with its feet at `position`."""
    x, y, z = position
    radius = body.half_width
    return (x - radius, y, z - radius), (x + radius, y + body.height, z + radius)


@compile_inner
def get_collision_bounds(block: Record, index: int, x: int, y: int, z: int) -> tuple[Vector, Vector]:
    """The low and high corners of collision box `index` of `block` in cell (x, y, z)."""
    boxes, scale = block.collision_boxes, 1 / COLLISION_UNITS
    top = y + boxes[index, 4] * scale + block.extra_height
    return (
        (x + boxes[index, 0] * scale, y + boxes[index, 1] * scale, z + boxes[index, 2] * scale),
        (x + boxes[index, 3] * scale, top, z + boxes[index, 5] * scale),
    )


@compile_inner
def is_obstructed(game: Record, cells: np.ndarray, position: Vector, include_liquids: bool) -> bool:
    """Whether the player at `position` would intersect a collision box or, optionally, a liquid cell."""
    low, high = get_bounds(game.player, position)
    for x in range(floor(low[0] + EPSILON), floor(high[0] - EPSILON) + 1):
        for z in range(floor(low[2] + EPSILON), floor(high[2] - EPSILON) + 1):
            for y in range(floor(low[1] - MAX_EXTRA_HEIGHT), floor(high[1] - EPSILON) + 1):
                block = get_block(game, cells, x, y, z)
                if include_liquids and y + 1 > low[1] and Kind.WATER <= block.kind <= Kind.LAVA:
                    return True
                for index in range(block.collision_box_count):
                    box_low, box_high = get_collision_bounds(block, index, x, y, z)
                    intersects = True
                    for axis in range(3):
                        intersects &= (
                            high[axis] > box_low[axis] + EPSILON and low[axis] < box_high[axis] - EPSILON
                        )
                    if intersects:
                        return True
    return False


@compile_inner
def get_swept_range(low: float, high: float, distance: float, margin: float) -> tuple[int, int]:
    """The cell range on one axis whose boxes can stop [low, high]. Boxes may overhang by `margin`."""
    if distance > 0:
        return floor(high - EPSILON), floor(high + distance) + 1
    if distance < 0:
        return floor(low + distance - margin), floor(low + EPSILON) + 1
    return floor(low - margin), floor(high) + 1


@compile_inner
def sweep_box(game: Record, cells: np.ndarray, low: Vector, high: Vector, motion: Vector) -> float:
    """The signed distance that the box from `low` to `high` travels of `motion`, which is along one axis."""
    axis = 0 if motion[0] != 0 else 1 if motion[1] != 0 else 2
    distance = motion[axis]
    if distance == 0:
        return 0.0
    x_start, x_stop = get_swept_range(low[0], high[0], motion[0], 0.0)
    y_start, y_stop = get_swept_range(low[1], high[1], motion[1], MAX_EXTRA_HEIGHT)
    z_start, z_stop = get_swept_range(low[2], high[2], motion[2], 0.0)
    for x in range(x_start, x_stop):
        for z in range(z_start, z_stop):
            for y in range(y_start, y_stop):
                block = get_block(game, cells, x, y, z)
                for index in range(block.collision_box_count):
                    box_low, box_high = get_collision_bounds(block, index, x, y, z)
                    is_in_path = True
                    for other_axis in range(3):
                        if other_axis != axis:
                            is_in_path &= (
                                high[other_axis] > box_low[other_axis] + EPSILON
                                and low[other_axis] < box_high[other_axis] - EPSILON
                            )
                    if is_in_path and distance > 0 and high[axis] <= box_low[axis] + EPSILON:
                        distance = min(distance, max(box_low[axis] - high[axis], 0.0))
                    elif is_in_path and distance < 0 and low[axis] >= box_high[axis] - EPSILON:
                        distance = max(distance, min(box_high[axis] - low[axis], 0.0))
    return distance


@compile_inner
def sweep_body(game: Record, cells: np.ndarray, body: Record, position: Vector, motion: Vector) -> float:
    """The signed distance that `body` at `position` travels of `motion`, which is along one axis."""
    low, high = get_bounds(body, position)
    return sweep_box(game, cells, low, high, motion)


@compile_inner
def move_body(game: Record, cells: np.ndarray, body: Record, motion: Vector, step_height: float) -> None:
    """Move along y, then x, then z. If that is blocked, retry from up to `step_height` higher."""
    x, y, z = body.x, body.y, body.z
    dy = sweep_body(game, cells, body, (x, y, z), (0.0, motion[1], 0.0))
    landed = dy != motion[1] and motion[1] < 0
    dx = dz = 0.0
    rise = dy
    for attempt in range(3):
        trial_dx = sweep_body(game, cells, body, (x, y + rise, z), (motion[0], 0.0, 0.0))
        trial_dz = sweep_body(game, cells, body, (x + trial_dx, y + rise, z), (0.0, 0.0, motion[2]))
        if attempt == 0:
            dx, dz = trial_dx, trial_dz
        elif trial_dx * trial_dx + trial_dz * trial_dz > dx * dx + dz * dz:
            dx, dz = trial_dx, trial_dz
            dy = rise + sweep_body(game, cells, body, (x + dx, y + rise, z + dz), (0.0, -rise, 0.0))
        body.hit_wall = dx != motion[0] or dz != motion[2]
        if attempt == 2 or not (body.hit_wall and step_height > 0 and (landed or body.on_ground)):
            break
        low, high = get_bounds(body, (x, y, z))
        if attempt == 1:  # Limit the rise by the ceiling over the whole path, as at a carpeted doorway.
            low = (low[0] + min(motion[0], 0.0), low[1], low[2] + min(motion[2], 0.0))
            high = (high[0] + max(motion[0], 0.0), high[1], high[2] + max(motion[2], 0.0))
        previous_rise, rise = rise, sweep_box(game, cells, low, high, (0.0, step_height, 0.0))
        if attempt == 1 and rise == previous_rise:
            break
    body.x, body.y, body.z, body.on_ground = x + dx, y + dy, z + dz, landed
    if abs(body.y - floor(body.y + 0.5)) < EPSILON:
        body.y = floor(body.y + 0.5)
    if dx != motion[0]:
        body.vx = 0.0
    if dy != motion[1]:
        body.vy = 0.0
    if dz != motion[2]:
        body.vz = 0.0
