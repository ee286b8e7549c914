"""Renders one channel of a batch of first-person frames."""

from math import inf

import numpy as np

from env_bridge.sim.jit import compile_entry_point, compile_inner
from env_bridge.sim.render.atlas import TEXTURE_SIDE, composite_texel, get_filter_offset, get_texel_index
from env_bridge.sim.render.camera import SCANLINE, VIEW, RenderTarget, set_camera
from env_bridge.sim.render.level import render_level_view
from env_bridge.sim.render.tilted import render_tilted_view
from env_bridge.sim.state import Record

SPRITE_SIZE = 0.5  # the side length of an item sprite, in blocks
HOVER_HEIGHT = 0.1


@compile_inner
def project_item(view: Record, item: Record) -> tuple[float, float, float, float, float]:
    """An item's distance, and the left, top, width and height of its sprite in pixels."""
    dx, dy, dz = item.x - view.x, item.y + HOVER_HEIGHT + SPRITE_SIZE / 2 - view.y, item.z - view.z
    forward = dx * view.forward_x + dz * view.forward_z
    distance = forward * view.pitch_cosine - dy * view.pitch_sine
    if distance < 0.2:
        return distance, 0.0, 0.0, 0.0, 0.0
    right, up = dz * view.forward_x - dx * view.forward_z, forward * view.pitch_sine + dy * view.pitch_cosine
    scale_x, scale_y = 1 / (distance * view.pixel_width), 1 / (distance * view.pixel_height)
    left = (right - SPRITE_SIZE / 2) * scale_x + 0.5 - view.first_column
    top = view.center_row - (up + SPRITE_SIZE / 2) * scale_y
    return distance, left, top, SPRITE_SIZE * scale_x, SPRITE_SIZE * scale_y


@compile_inner
def get_pixel_range(start: float, size: float, limit: int) -> tuple[int, int]:
    return int(min(max(start + 0.5, 0.0), limit)), int(min(max(start + size + 0.5, 0.0), limit))


@compile_inner
def render_items(game: Record, view: Record, atlas: np.ndarray, target: RenderTarget) -> None:
    frame, depth, _ = target
    for index in range(game.item_count):
        item = game.items[index]
        distance, left, top, sprite_width, sprite_height = project_item(view, item)
        first_column, end_column = get_pixel_range(left, sprite_width, frame.shape[1])
        first_row, end_row = get_pixel_range(top, sprite_height, frame.shape[0])
        for column in range(first_column, end_column):
            texel_offset = game.item_types[item.item].texture + get_filter_offset(
                1 / sprite_width, 1 / sprite_height
            )
            texel_offset += get_texel_index((column + 0.5 - left) / sprite_width) * TEXTURE_SIDE
            for row in range(first_row, end_row):
                if distance - SPRITE_SIZE / 4 < depth[column, row]:
                    value = atlas[texel_offset + get_texel_index((row + 0.5 - top) / sprite_height)]
                    frame[row, column] = composite_texel(value, frame[row, column])
                    if value >> 8 == 0:
                        depth[column, row] = distance - SPRITE_SIZE / 4


@compile_entry_point
def render_frames(
    games: np.ndarray, cells: np.ndarray, atlas: np.ndarray, frames: np.ndarray, aspect_ratio: float
) -> None:
    _, height, width = frames.shape
    views = np.empty(1, VIEW)
    scanlines = np.empty(height, SCANLINE)
    depth = np.empty((width, height), np.float32)
    for index in range(len(frames)):
        game, view, target = games[index], views[0], (frames[index], depth, scanlines)
        set_camera(game, view, height, width, aspect_ratio)
        view.depth_start, view.depth_stop = width, 0
        for item in range(game.item_count):
            _, left, _, sprite_width, _ = project_item(view, game.items[item])
            first, end = get_pixel_range(left, sprite_width, width)
            if first < end:
                view.depth_start, view.depth_stop = min(view.depth_start, first), max(view.depth_stop, end)
        for row in range(height):
            scanlines[row].height = inf
        if game.pitch == 0:
            render_level_view(game, cells, view, atlas, target)
        else:
            render_tilted_view(game, cells, view, atlas, target)
        render_items(game, view, atlas, target)
    # Compiled code frees an array after its last use, and `view` points into this one.
    views[0].span_count = 0
