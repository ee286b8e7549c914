"""Rendering at pitch 0: each pixel column is one slice, whose spans are drawn from far to near."""

from math import inf

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.render.atlas import TEXTURE_SIDE, composite_texel, sample_sky
from env_bridge.sim.render.camera import RenderTarget
from env_bridge.sim.render.floors import get_floor_texel, set_scanline
from env_bridge.sim.render.slices import trace_slice
from env_bridge.sim.state import Record

FRACTION_BITS = 16  # of the fixed-point texture coordinate on a wall


@compile_inner
def render_wall(view: Record, span: Record, atlas: np.ndarray, frame: np.ndarray, column: np.uint64) -> None:
    row_height = span.plane * view.pixel_height
    step = int(row_height * (TEXTURE_SIDE << FRACTION_BITS))
    texture_v = int(
        ((span.first + 0.5 - view.center_row) * row_height - view.y) * (TEXTURE_SIDE << FRACTION_BITS)
    )
    texture, opaque = span.texture, span.opaque
    for row in range(np.uint64(span.first), np.uint64(span.end)):
        value = atlas[np.uint64(texture + (texture_v >> FRACTION_BITS & (TEXTURE_SIDE - 1)))]
        frame[row, column] = value if opaque else composite_texel(value, frame[row, column])
        texture_v += step


@compile_inner
def render_floor(
    view: Record, span: Record, atlas: np.ndarray, frame: np.ndarray, column: np.uint64, scanlines: np.ndarray
) -> None:
    texture, opaque, floor_height = span.texture, span.opaque, span.plane
    for row in range(np.uint64(span.first), np.uint64(span.end)):
        scanline = scanlines[row]
        if scanline.height != floor_height:
            set_scanline(view, scanline, np.int64(row), floor_height)
        value = atlas[np.uint64(texture + get_floor_texel(scanline, column))]
        frame[row, column] = value if opaque else composite_texel(value, frame[row, column])


@compile_inner
def render_level_view(
    game: Record, cells: np.ndarray, view: Record, atlas: np.ndarray, target: RenderTarget
) -> None:
    frame, depth, scanlines = target
    height, width = frame.shape
    view.horizon = view.center_row
    view.focal_length = 1 / view.pixel_height
    view.row_height = view.pixel_height
    for column in range(width):
        view.open_top, view.open_bottom, view.span_count = 0, height, 0
        trace_slice(game, cells, view, 1.0, (view.first_column + column) * view.pixel_width)
        needs_depth = view.depth_start <= column < view.depth_stop
        for row in range(view.open_top, view.open_bottom):
            frame[row, column] = sample_sky(atlas, (view.center_row - row - 0.5) * view.pixel_height)
            depth[column, row] = inf
        for index in range(view.span_count - 1, -1, -1):
            span = view.spans[index]
            if span.is_horizontal:
                render_floor(view, span, atlas, frame, np.uint64(column), scanlines)
            else:
                render_wall(view, span, atlas, frame, np.uint64(column))
            if needs_depth and span.opaque:
                for row in range(span.first, span.end):
                    depth[column, row] = scanlines[row].distance if span.is_horizontal else span.plane
