"""Rendering at nonzero pitch: slices are traced around the camera, and each pixel samples one of them.

Slices are evenly spaced on a square around the camera, so finding one takes a division and no arctangent.
The perimeter coordinate runs from 0 to 8, clockwise from the square's front left corner.
"""

from math import inf

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.render.atlas import get_texel_index, sample_sky
from env_bridge.sim.render.camera import MAX_SLICES, SPANS_PER_SLICE, RenderTarget, get_row_ray
from env_bridge.sim.render.floors import get_floor_texel, set_scanline
from env_bridge.sim.render.slices import trace_slice
from env_bridge.sim.state import Record

ROWS_PER_SLOPE = 2.0**14
MAX_SLOPE = 1000.0


@compile_inner
def project_to_square(forward: float, right: float) -> tuple[float, float]:
    """The perimeter coordinate and the depth at which a ray intersects the square."""
    if abs(forward) >= abs(right):
        t = 1 / (abs(forward) + 1e-9)
        return (1 + right * t if forward > 0 else 5 - right * t), t
    t = 1 / abs(right)
    return (3 - forward * t if right > 0 else 7 + forward * t), t


@compile_inner
def get_max_slope(view: Record, row: int, sign: float) -> float:
    """The maximum upward (`sign` 1) or downward (`sign` -1) slope of the rays of `row`."""
    forward, rise = get_row_ray(view, row)
    run = max(forward, 1e-9) if rise * sign > 0 else max(forward, -view.first_column * view.pixel_width)
    return min(rise * sign / run, MAX_SLOPE)


@compile_inner
def clear_slices(view: Record, count: int) -> None:
    view.span_count = 0
    for index in range(count):
        view.slices[index].first = -1


@compile_inner
def render_tilted_view(
    game: Record, cells: np.ndarray, view: Record, atlas: np.ndarray, target: RenderTarget
) -> None:
    frame, depth, scanlines = target
    height, width = frame.shape
    view.focal_length, view.row_height = ROWS_PER_SLOPE, 1 / ROWS_PER_SLOPE
    view.horizon = get_max_slope(view, np.int64(0), 1.0) * ROWS_PER_SLOPE + 2
    bottom = int(view.horizon + get_max_slope(view, height - 1, -1.0) * ROWS_PER_SLOPE) + 3
    slices_per_unit = min(1 / (view.pixel_width * max(view.pitch_cosine, 0.7)), MAX_SLICES / 8 - 1)
    clear_slices(view, int(8 * slices_per_unit) + 1)
    for row in range(height):
        scanline, (forward, rise) = scanlines[row], get_row_ray(view, row)
        background = sample_sky(atlas, rise / (abs(forward) + 1e-9))
        for column in range(np.uint64(width)):
            perimeter, t = project_to_square(forward, (view.first_column + column) * view.pixel_width)
            view_slice = view.slices[np.uint64(perimeter * slices_per_unit)]
            if view_slice.first < 0:
                if view.span_count + SPANS_PER_SLICE > len(view.spans):
                    clear_slices(view, int(8 * slices_per_unit) + 1)
                perimeter = (int(perimeter * slices_per_unit) + 0.5) / slices_per_unit
                view.open_top, view.open_bottom, view_slice.first = 0, bottom, view.span_count
                slice_forward = max(-1.0, min(1.0, abs((perimeter + 7) % 8 - 4) - 2))
                trace_slice(
                    game, cells, view, slice_forward, max(-1.0, min(1.0, abs((perimeter + 5) % 8 - 4) - 2))
                )
                view_slice.end = view.span_count

            slope = min(max(rise * t, -MAX_SLOPE), MAX_SLOPE)
            slice_row = int(view.horizon - slope * ROWS_PER_SLOPE)
            value, transmittance, distance = 0, 256, inf
            for index in range(np.uint64(view_slice.first), np.uint64(view_slice.end)):
                span = view.spans[index]
                if span.first <= slice_row < span.end:
                    if not span.is_horizontal:
                        offset, hit_distance = get_texel_index(-view.y - span.plane * slope), span.plane * t
                    else:
                        if scanline.height != span.plane:
                            set_scanline(view, scanline, row, span.plane)
                        offset, hit_distance = get_floor_texel(scanline, column), scanline.distance
                    sample = atlas[np.uint64(span.texture + offset)]
                    value += (sample & 255) * transmittance >> 8
                    if span.opaque:
                        transmittance, distance = 0, hit_distance
                        break
                    transmittance = (transmittance * (sample >> 8) + 255) >> 8
            frame[np.uint64(row), column] = min(value + (background * transmittance >> 8), 255)
            depth[column, np.uint64(row)] = distance
