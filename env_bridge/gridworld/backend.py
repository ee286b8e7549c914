"""The simulator's rules in whole cells and quarter turns, with no command lag."""

import math

import numpy as np

from env_bridge.gridworld.view import BORDER, render_cells
from env_bridge.mission import Mission
from env_bridge.mission.actions import has_continuous_moves, list_discrete_moves
from env_bridge.sim import SimBackend
from env_bridge.sim.render.atlas import GRAY, TEXTURE_SIZE
from env_bridge.sim.state import SOUTH, UP, Kind

MIN_CELL_PIXELS, MAX_CELL_PIXELS = 4, 12
INVENTORY_HEIGHT = 8


class GridBackend(SimBackend):
    """A held key moves one cell, or turns 90 degrees, every four ticks."""

    view = "top-down"

    def __init__(self, mission: Mission, size: int = 1, seed: int = 0) -> None:
        super().__init__(mission, size, seed, lag=0)
        # Malmo reverts every discrete move from an off-center start, so centering it would hide that.
        self._centers_start = has_continuous_moves(mission.root) or not list_discrete_moves(mission.root)
        buffers = self._buffers
        buffers.games["by_cell"] = buffers.games["auto_fall"] = True
        _, frame_height, frame_width = buffers.reports.frames.shape
        west, east, north, south = area = buffers.world.terrain.area
        column_count, cell_width = _fit_cells(east - west + 1, frame_width - 2 * BORDER)
        row_count, cell_height = _fit_cells(south - north + 1, frame_height - 2 * BORDER - INVENTORY_HEIGHT)
        self._viewport = np.array([*area, column_count, row_count, cell_width, cell_height], np.int64)
        self._colors = self._compute_block_colors()
        self._grayscale_shades = np.ceil(self._colors @ GRAY).astype(np.int64)

    def picture(self, index: int, width: int, height: int) -> np.ndarray:
        buffers = self._buffers
        _, frame_height, frame_width = buffers.reports.frames.shape
        planes = np.empty((3, 1, frame_height, frame_width), np.uint8)
        for channel, plane in enumerate(planes):
            shades = self._colors[..., channel].copy()
            render_cells(buffers.games[index:], buffers.cells, shades, self._viewport, plane)
        rows, columns = np.arange(height) * frame_height // height, np.arange(width) * frame_width // width
        return np.stack(list(planes[:, 0, rows][:, :, columns]), axis=2)

    def _compute_block_colors(self) -> np.ndarray:
        """(block, 2, 3): RGB as a wall and as a floor. The wall color is the lighter one."""
        buffers = self._buffers
        blocks = buffers.games[0]["blocks"][: len(buffers.world.palette.blocks)]
        means = np.array([texture[..., :3].mean(axis=(0, 1)) for texture in buffers.textures]).reshape(-1, 3)
        colors = np.zeros((len(blocks), 2, 3), np.int64)
        for color, block in zip(colors, blocks, strict=True):
            if block["boxes"]:
                side, top = means[block["texture"][[SOUTH, UP]] // TEXTURE_SIZE]
                is_open = block["on"] and block["kind"] in (Kind.DOOR, Kind.DOOR_TOP, Kind.GATE)
                color[0] = 0 if is_open else 50 + (side + top) * (0.2 if block["on"] else 0.4)
                color[1] = 5 + top * 0.4
        return colors

    def _sample_start(self) -> tuple[float, ...]:
        x, y, z, yaw, pitch = super()._sample_start()
        if self._centers_start:
            x, z = math.floor(x) + 0.5, math.floor(z) + 0.5
        return x, y, z, math.floor(yaw / 90 + 0.5) % 4 * 90, pitch

    def _render_games(self, games: np.ndarray, frames: np.ndarray) -> None:
        render_cells(games, self._buffers.cells, self._grayscale_shades, self._viewport, frames)


def _fit_cells(cell_count: int, pixel_count: int) -> tuple[int, int]:
    """The visible cell count and the cell size along one axis. An empty world gets the smallest cells."""
    size = min(max(pixel_count // cell_count // 2 * 2, MIN_CELL_PIXELS), MAX_CELL_PIXELS)
    if cell_count <= 2:
        size = MIN_CELL_PIXELS
    return pixel_count // size, size
