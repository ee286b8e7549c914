"""A top-down image of a mission, for reports and the dashboard."""

import math
from typing import NamedTuple

import numpy as np

from env_bridge.mission import Mission
from env_bridge.mission.rooms import RoomWorld
from env_bridge.rooms import RoomBackend
from env_bridge.sim.render.atlas import TEXTURE_SIDE, ZENITH
from env_bridge.sim.state import EYE_HEIGHT, SOUTH, UP, WORLD_HEIGHT
from env_bridge.sim.textures.faces import get_block_faces, get_item_sprite
from env_bridge.sim.textures.generation import generate_texture
from env_bridge.sim.world import get_world

MAX_PIXELS = 1024  # per side, unless that gives less than one pixel per block
MIN_HALF_EXTENT = 8  # in blocks, from the center of the map to its edge
_SIDE_VIEW_FORMS = ("door", "plant", "fence", "gate", "pane")  # their top faces do not identify them


class Map(NamedTuple):
    """North is up. The image's edges are at x from `west` to `east` and z from `north` to `south`."""

    picture: np.ndarray  # uint8 (height, width, 3), RGB
    west: int
    east: int
    north: int
    south: int


def overhead_map(mission: Mission) -> Map:
    """Render the drawn world up to the eye height of the start position. Lower blocks are darker."""
    if isinstance(mission, RoomWorld):
        width, height = mission.shape
        return Map(
            RoomBackend(mission, 1, 0).floor_plan.repeat(TEXTURE_SIDE, 0).repeat(TEXTURE_SIDE, 1),
            0,
            width,
            0,
            height,
        )
    world = get_world(mission)
    terrain, items = world.terrain, list(world.palette.items)
    west, east, north, south = terrain.area
    padding_x, padding_z = (
        max(0, MIN_HALF_EXTENT - (span + 1) // 2 - 2) for span in (east - west, south - north)
    )
    west = west - padding_x
    east = east + padding_x + 1
    north = north - padding_z
    south = south + padding_z + 1
    rows = np.clip(np.arange(north, south) - terrain.z, 0, terrain.table.shape[1] - 1)
    table = terrain.table[np.clip(np.arange(west, east) - terrain.x, 0, len(terrain.table) - 1)][:, rows].T
    scale = 2 ** int(math.log2(max(1, min(TEXTURE_SIDE, MAX_PIXELS // max(table.shape)))))

    eye_y = min(max(math.floor(world.start[1] + EYE_HEIGHT), 0), WORLD_HEIGHT - 1)
    top_down_columns = terrain.columns[:, eye_y::-1]
    # Show a block that is set into the most common wall type at the height of the feet.
    wall_block = np.bincount(top_down_columns[table, 0].ravel(), minlength=2)[1:].argmax() + 1
    depth = (top_down_columns > 0).argmax(axis=1)
    if eye_y:
        depth[
            (top_down_columns[:, 0] == wall_block)
            & (top_down_columns[:, 1] > 0)
            & (top_down_columns[:, 1] != wall_block)
        ] = 1
    top_blocks = top_down_columns[np.arange(len(depth)), depth]
    lower_blocks = top_down_columns[np.arange(len(depth)), np.minimum(depth + 1, eye_y)]
    faces = [
        get_block_faces(block)[SOUTH if block.properties.form in _SIDE_VIEW_FORMS else UP]
        for block in terrain.blocks
    ]
    tiles = np.array(
        [_downsample_texture(generate_texture(face._replace(shade=1.0)), scale) for face in faces], np.float32
    )
    brightness = np.where(depth < 2, 1.25, np.maximum(0.7 - 0.04 * (depth - 2), 0.35)).astype(np.float32)
    brightness[(depth >= 2) & (top_blocks != wall_block)] += 0.3
    columns = (
        _composite_textures(tiles[top_blocks], _composite_textures(tiles[lower_blocks], ZENITH))
        * brightness[:, None, None, None]
    )
    cells = np.clip(columns, 0, 255).astype(np.uint8)[table]
    for item in world.game[0]["items"][: world.game[0]["item_count"]]:
        cell = cells[math.floor(item["z"]) - north, math.floor(item["x"]) - west]
        cell[:] = _composite_textures(
            _downsample_texture(generate_texture(get_item_sprite(items[item["item"]])), scale), cell
        )
    image = cells.swapaxes(1, 2).reshape(len(table) * scale, -1, 3)
    return Map(image, west, east, north, south)


def _downsample_texture(texture: np.ndarray, side: int) -> np.ndarray:
    return texture.reshape(side, TEXTURE_SIDE // side, side, TEXTURE_SIDE // side, 4).mean(axis=(1, 3))


def _composite_textures(foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    alpha = foreground[..., 3:] / 255
    return foreground[..., :3] * alpha + background * (1 - alpha)
