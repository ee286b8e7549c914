"""Texture coordinates on floors and ceilings. They are linear along a scanline, so its pixels share them."""

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.render.atlas import TEXTURE_SIDE, get_filter_offset
from env_bridge.sim.render.camera import get_row_ray
from env_bridge.sim.state import Record


@compile_inner
def pack_coordinates(x: float, z: float) -> np.uint64:
    """The fractional parts of x and z in 32 bits each, so one multiplication advances both."""
    return np.uint64(int(x * 2.0**32) << 32 | int(z * 2.0**32) & 0xFFFFFFFF)


@compile_inner
def set_scanline(view: Record, scanline: Record, row: int, height: float) -> None:
    forward, rise = get_row_ray(view, row)
    distance = height / rise
    pixel_extent, row_extent = distance * view.pixel_width, distance * view.pixel_height / rise
    right_x, right_z = -view.forward_z * pixel_extent, view.forward_x * pixel_extent
    scanline.height, scanline.distance, scanline.step = height, distance, pack_coordinates(right_x, right_z)
    scanline.start = pack_coordinates(
        view.x + view.forward_x * distance * forward + right_x * view.first_column,
        view.z + view.forward_z * distance * forward + right_z * view.first_column,
    )
    scanline.filter_offset = get_filter_offset(
        max(abs(right_x), abs(view.forward_x * row_extent)),
        max(abs(right_z), abs(view.forward_z * row_extent)),
    )


@compile_inner
def get_floor_texel(scanline: Record, column: np.uint64) -> int:
    """The offset in a texture of the scanline's texel at `column`."""
    coordinates = np.int64(scanline.start + scanline.step * column)
    return (
        scanline.filter_offset
        + (coordinates >> 56 & (TEXTURE_SIDE - 1) * TEXTURE_SIDE)
        + (coordinates >> 28 & TEXTURE_SIDE - 1)
    )
