"""Computes the visible surfaces in one vertical slice of the world, as spans of rows from near to far.

One ray traverses the column table in the horizontal plane. A run of equal columns has one floor and one
ceiling, so it costs as much as one cell. Traversal stops once opaque spans cover all open rows.
"""

from math import floor

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_column
from env_bridge.sim.render.atlas import CULLED_BITS, TEXTURE_SIDE, get_filter_offset, get_texel_index
from env_bridge.sim.render.camera import SPANS_PER_SLICE, VIEW_DISTANCE
from env_bridge.sim.state import (
    BLOCK_BITS,
    DOWN,
    EAST,
    FLAT_COLUMN,
    HAS_NARROW_BLOCK,
    NORTH,
    SOUTH,
    UP,
    WEST,
    Record,
)

NO_FACE: int = np.int64(-1)  # type: ignore[assignment]  # a literal would compile callees twice


@compile_inner
def add_span(
    view: Record, upper: float, lower: float, texture: int, opaque: bool, is_horizontal: bool, plane: float
) -> None:
    """Append the open rows from `upper` to `lower`. `plane` is a wall's distance or a floor's height."""
    first = int(min(max(upper + 0.5, view.open_top), view.open_bottom))
    end = int(min(max(lower + 0.5, view.open_top), view.open_bottom))
    if first < end and view.span_count < view.span_limit:
        span = view.spans[view.span_count]
        view.span_count += 1
        span.first = first
        span.end = end
        span.texture = texture
        span.opaque = opaque
        span.is_horizontal = is_horizontal
        span.plane = plane
        if opaque and first == view.open_top:
            view.open_top = end
        elif opaque and end == view.open_bottom:
            view.open_bottom = first


@compile_inner
def get_wall_offset(view: Record, face: int, distance: float, dx: float, dz: float) -> int:
    """The offset in a texture of the texel column at which the ray hits a wall."""
    texture_u, normal_component = (
        (view.z + dz * distance, dx) if face >= WEST else (view.x + dx * distance, dz)
    )
    return (
        get_filter_offset(distance * view.pixel_width / normal_component, distance * view.pixel_height)
        + get_texel_index(texture_u) * TEXTURE_SIDE
    )


@compile_inner
def intersect_box(
    view: Record, box: np.ndarray, x: int, z: int, dx: float, dz: float
) -> tuple[float, float, int]:
    """The distances at which the ray enters and leaves a box of cell (x, z), and the face that it enters."""
    x0, x1 = (x + box[0] - view.x) / dx, (x + box[3] - view.x) / dx
    z0, z1 = (z + box[2] - view.z) / dz, (z + box[5] - view.z) / dz
    face = (WEST if dx > 0 else EAST) if min(x0, x1) > min(z0, z1) else (NORTH if dz > 0 else SOUTH)
    return max(min(x0, x1), min(z0, z1)), min(max(x0, x1), max(z0, z1)), face


@compile_inner
def add_block_boxes(
    view: Record, block: Record, x: int, y: int, z: int, dx: float, dz: float, end: float
) -> None:
    """Add the boxes of a non-cube block, the nearer first. Unless it is narrow, it extends to `end`."""
    box = block.box
    if block.boxes != 2:
        swapped = False
    elif block.opaque:
        swapped = (box[1, 0] + box[1, 3] - box[0, 0] - box[0, 3]) * dx + (
            box[1, 2] + box[1, 5] - box[0, 2] - box[0, 5]
        ) * dz < 0
    else:  # crossed planes share a center, so which one is nearer depends on the ray
        first_t_enter = intersect_box(view, box[0], x, z, dx, dz)[0]
        swapped = intersect_box(view, box[1], x, z, dx, dz)[0] < first_t_enter
    for order in range(block.boxes):
        index = order ^ swapped
        t_enter, t_exit, face = intersect_box(view, box[index], x, z, dx, dz)
        t_exit = t_exit if block.narrow else end
        if t_enter >= t_exit or t_exit <= 0:
            continue
        low, high = y + box[index, 1] - view.y, y + box[index, 4] - view.y
        near_scale, far_scale = view.focal_length / max(t_enter, 1e-6), view.focal_length / t_exit
        if t_enter > 0 and not block.texture[face] >> index & 1:
            texture = (block.texture[face] & ~CULLED_BITS) + get_wall_offset(view, face, t_enter, dx, dz)
            add_span(
                view,
                view.horizon - high * near_scale,
                view.horizon - low * near_scale,
                texture,
                block.opaque,
                np.bool_(False),
                t_enter,
            )
        height, face = (high, UP) if high < 0 else (low, DOWN)
        if (high < 0 or low > 0) and not block.texture[face] >> index & 1:
            near_row, far_row = view.horizon - height * near_scale, view.horizon - height * far_scale
            texture = np.int64(block.texture[face] & ~CULLED_BITS)
            add_span(
                view,
                min(near_row, far_row),
                max(near_row, far_row),
                texture,
                block.opaque,
                np.bool_(True),
                height,
            )


@compile_inner
def trace_slice(game: Record, cells: np.ndarray, view: Record, forward: float, right: float) -> None:
    """Add the spans of the slice whose direction in camera coordinates is (`forward`, `right`)."""
    dx = view.forward_x * forward - view.forward_z * right + 1e-12
    dz = view.forward_z * forward + view.forward_x * right + 1e-12
    view.span_limit = view.span_count + SPANS_PER_SLICE
    x, z = floor(view.x), floor(view.z)
    step_x, step_z = (1 if dx > 0 else -1), (1 if dz > 0 else -1)
    delta_x, delta_z = abs(1 / dx), abs(1 / dz)
    next_x, next_z = abs(x + (dx > 0) - view.x) * delta_x, abs(z + (dz > 0) - view.z) * delta_z
    column = previous_column = get_column(game, cells, x, z)
    eye_y, horizon = floor(view.y), view.horizon
    t_enter, face, near_scale = 0.0, NO_FACE, 1e9
    while True:
        if face >= 0:
            low_y = max(0, floor(view.y + (horizon - view.open_bottom + 0.5) * t_enter * view.row_height))
            high_y = min(
                game.max_y, floor(view.y + (horizon - view.open_top - 0.5) * t_enter * view.row_height)
            )
            while low_y <= high_y:
                index = cells[np.uint64(column + low_y)] & BLOCK_BITS
                block, run_end = game.blocks[index], low_y + 1
                if block.opaque or index == 0:
                    while run_end <= high_y and cells[np.uint64(column + run_end)] & BLOCK_BITS == index:
                        run_end += 1
                if block.cube and (
                    block.opaque or index != cells[np.uint64(previous_column + low_y)] & BLOCK_BITS
                ):
                    upper = horizon - (run_end - view.y) * near_scale
                    lower = horizon - (low_y - view.y) * near_scale
                    texture = block.texture[face] + get_wall_offset(view, face, t_enter, dx, dz)
                    add_span(view, upper, lower, texture, block.opaque, np.bool_(False), t_enter)
                low_y = run_end
            if view.open_top >= view.open_bottom:
                return

        cell_x, cell_z, next_column = x, z, column
        # With the horizon outside the open rows, a floor or a ceiling soon covers them.
        limit = VIEW_DISTANCE if view.open_top < horizon < view.open_bottom else 2 * t_enter + 3
        while True:
            if next_x < next_z:
                t_exit, face, x, next_x = next_x, (WEST if dx > 0 else EAST), x + step_x, next_x + delta_x
            else:
                t_exit, face, z, next_z = next_z, (NORTH if dz > 0 else SOUTH), z + step_z, next_z + delta_z
            next_column = get_column(game, cells, x, z)
            if next_column != column or cells[np.uint64(column + HAS_NARROW_BLOCK)] or t_exit >= limit:
                break
            if column == FLAT_COLUMN and (
                (x > game.max_x if dx > 0 else x < game.min_x)
                or (z > game.max_z if dz > 0 else z < game.min_z)
            ):
                t_exit = VIEW_DISTANCE
                break
        t_exit = min(max(t_exit, 1e-6), VIEW_DISTANCE)
        far_scale = view.focal_length / t_exit

        # Floors from the eye down, then ceilings from the eye up, as far as the open rows reach.
        if 0 <= eye_y <= game.max_y:
            block = game.blocks[cells[np.uint64(column + eye_y)] & BLOCK_BITS]
            if block.boxes and not block.cube:
                add_block_boxes(view, block, cell_x, eye_y, cell_z, dx, dz, t_exit)
        for step_y in (-1, 1):
            y = min(eye_y - 1, game.max_y) if step_y < 0 else max(eye_y + 1, 0)
            previous_index = cells[np.uint64(column + eye_y)] & BLOCK_BITS if 0 <= eye_y <= game.max_y else 0
            while 0 <= y <= game.max_y:
                height = y + (step_y < 0) - view.y
                far_row = horizon - height * far_scale
                if far_row >= view.open_bottom - 0.5 if step_y < 0 else far_row <= view.open_top + 0.5:
                    break
                index = cells[np.uint64(column + y)] & BLOCK_BITS
                block = game.blocks[index]
                if block.cube and index != previous_index:
                    near_row = horizon - height * near_scale
                    texture = np.int64(block.texture[UP if step_y < 0 else DOWN])
                    add_span(
                        view,
                        min(far_row, near_row),
                        max(far_row, near_row),
                        texture,
                        block.opaque,
                        np.bool_(True),
                        height,
                    )
                elif block.boxes and not block.cube:
                    add_block_boxes(view, block, cell_x, y, cell_z, dx, dz, t_exit)
                y, previous_index = y + step_y, index
        if t_exit >= VIEW_DISTANCE or view.open_top >= view.open_bottom:
            return
        previous_column, column, t_enter, near_scale = column, next_column, t_exit, far_scale
