"""The state arrays of a batch of games, and the calls that step and render them."""

import copy
import mmap
from functools import cached_property

import numpy as np

from env_bridge.backend import allocate_reports
from env_bridge.mission.rewards import find_quit_conditions
from env_bridge.sim.build.support import make_unsupported_error
from env_bridge.sim.catalog import Block
from env_bridge.sim.kernel.step import TICK_ONLY, step_games
from env_bridge.sim.render.atlas import BLUE, GRAY, GREEN, RED, build_atlas
from env_bridge.sim.render.frames import render_frames
from env_bridge.sim.state import (
    BLOCK_BITS,
    COLUMN_SIZE,
    GAME,
    MAX_CHANGED_COLUMNS,
    MAX_RULES,
    WORLD_HEIGHT,
    Record,
)
from env_bridge.sim.textures.generation import generate_texture
from env_bridge.sim.world import World
from env_bridge.ticks import FRAME_SIZE
from env_bridge.utils.errors import InputError

WARMUP_TICKS = 40  # Minecraft runs between drawing the world and starting the mission
WRITABLE_MARGIN = 500  # in blocks: the distance from the drawn area within which cells are writable


class GameBuffers:
    """`games` has `size` rows, followed by the template row that a reset copies."""

    def __init__(self, world: World, size: int, texture_seed: int = 0) -> None:
        self.world, self.size, self._texture_seed = world, size, texture_seed
        mission = world.mission
        self.games = np.zeros(size + 1, GAME)
        self.starts = np.tile(world.start, (size, 1))
        self.reports = allocate_reports(mission, size, (FRAME_SIZE, FRAME_SIZE))
        self.reports.fired_conditions = np.zeros((size, mission.quit_condition_count), bool)
        self._no_endings = self.reports.ending.tobytes()
        rule_indices = {rule.element: index for index, rule in enumerate(world.rules.entries)}
        # A condition without a rule gets an index that `fired_quit_rules` never holds.
        self._condition_rules = np.array(
            [rule_indices.get(element, MAX_RULES) for element in find_quit_conditions(mission.root)], np.int64
        )
        self._blocks = list(world.palette.blocks)
        self._initialize_cells()

    def seed(self, seed: int) -> None:
        """A game's random stream depends on `seed` and on its index, but not on `size`."""
        seeds = np.random.SeedSequence(seed).generate_state(2 * self.size, np.uint64)
        self.games["world_rng_state"][:-1], self.games["lag_rng_state"][:-1] = seeds[::2], seeds[1::2]

    def apply_actions(self, actions: np.ndarray) -> None:
        """Step each game and update `reports`, except its frames. A row with NO_ACTION is skipped."""
        self._call_kernel(self.games, actions)
        # Comparing bytes is over ten times as fast as `ending.any()`, and this runs on every tick.
        if self.reports.ending.tobytes() != self._no_endings:
            fired_rules = self.games["fired_quit_rules"][:-1, :, None]
            self.reports.fired_conditions = np.any(fired_rules == self._condition_rules, axis=1)

    def copy(self) -> GameBuffers:
        clone = copy.copy(self)
        clone.games, clone.starts, clone.reports = copy.deepcopy((self.games, self.starts, self.reports))
        clone.cells = _allocate_cells(len(self.cells))
        for game in self.games:
            self._get_table(game, clone.cells)[:] = self._get_table(game, self.cells)
        private_offset = self.games[0]["private_offset"]
        changed = np.s_[
            private_offset : private_offset + self.games["changed_count"].max() * self.size * COLUMN_SIZE
        ]
        for used_slice in (np.s_[: self._shared_cell_count], changed):
            clone.cells[used_slice] = self.cells[used_slice]
        return clone

    def get_block(self, x: int, y: int, z: int) -> Block:
        """The current block at a cell of game 0."""
        game = self.games[0]
        table_x, table_z = x - game["origin_x"], z - game["origin_z"]
        is_inside = 0 <= table_x < game["width"] and 0 <= table_z < game["depth"]
        column = self.cells[game["table_offset"] + table_x * game["depth"] + table_z] if is_inside else 0
        return self._blocks[self.cells[column + y] & BLOCK_BITS if 0 <= y < WORLD_HEIGHT else 0]

    def render_rgb(self, index: int, width: int, height: int) -> np.ndarray:
        planes = np.empty((3, 1, height, width), np.uint8)
        for atlas, plane in zip(self._color_atlases, planes, strict=True):
            render_frames(self.games[index:], self.cells, atlas, plane, width / height)
        return np.stack(list(planes[:, 0]), axis=2)

    @cached_property
    def textures(self) -> list[np.ndarray]:
        return [generate_texture(face, self._texture_seed) for face in self.world.palette.faces]

    @cached_property
    def gray_atlas(self) -> np.ndarray:
        return build_atlas(self.textures, GRAY)

    @cached_property
    def _color_atlases(self) -> list[np.ndarray]:
        return [build_atlas(self.textures, channel) for channel in (RED, GREEN, BLUE)]

    def _call_kernel(self, games: np.ndarray, actions: np.ndarray) -> None:
        reports = self.reports
        step_games(
            games,
            self.cells,
            actions,
            self.starts,
            reports.reward,
            reports.pose,
            reports.inventory,
            reports.touching,
            reports.clock,
            reports.ending,
        )

    def _initialize_cells(self) -> None:
        """Lay out `cells`: drawn columns, the template's columns, one table per game, private columns."""
        world, terrain, games = self.world, self.world.terrain, self.games
        margin = min(WRITABLE_MARGIN, world.mission.max_ticks + WARMUP_TICKS)
        width, depth = (side + 2 * margin for side in terrain.table.shape)
        table_offset = world.columns.size + MAX_CHANGED_COLUMNS * COLUMN_SIZE
        private_offset = table_offset + len(games) * width * depth
        cell_count = private_offset + self.size * MAX_CHANGED_COLUMNS * COLUMN_SIZE
        if cell_count >= 2**31:
            max_size = (2**31 - table_offset) // (width * depth + MAX_CHANGED_COLUMNS * COLUMN_SIZE) - 1
            raise InputError(f"size must be at most {max_size} for this mission, got {self.size}")
        self.cells = _allocate_cells(cell_count)
        self.cells[: world.columns.size] = world.columns.ravel()
        tables = self.cells[table_offset:private_offset].reshape(len(games), width, depth)
        tables[-1, margin:-margin, margin:-margin] = terrain.table * COLUMN_SIZE

        games[-1:] = world.game
        template = games[-1]
        template["origin_x"], template["origin_z"] = terrain.x - margin, terrain.z - margin
        template["width"] = width
        template["depth"] = depth
        template["table_offset"] = private_offset - width * depth
        template["private_offset"], template["private_stride"] = world.columns.size, COLUMN_SIZE
        for _ in range(WARMUP_TICKS):
            self._call_kernel(games[-1:], np.array([TICK_ONLY], np.int64))
        if template["overflow"]:
            raise make_unsupported_error(
                world.mission, [(world.mission.root, "this many flowing or falling blocks at the start")]
            )
        self._shared_cell_count = world.columns.size + template["changed_count"] * COLUMN_SIZE
        template["changed_count"] = 0

        games[:-1] = games[-1]
        games["table_offset"] = table_offset + np.arange(len(games)) * width * depth
        games["private_offset"] = private_offset + np.arange(len(games)) * COLUMN_SIZE
        games["private_stride"] = self.size * COLUMN_SIZE
        for game in games[:-1]:
            self._get_table(game, self.cells)[:] = self._get_table(template, self.cells)

    @staticmethod
    def _get_table(game: Record, cells: np.ndarray) -> np.ndarray:
        """The view of a game's column table outside which the world is flat."""
        table = cells[game["table_offset"] :][: game["width"] * game["depth"]].reshape(game["width"], -1)
        x, z = game["origin_x"], game["origin_z"]
        return table[game["min_x"] - x : game["max_x"] - x + 1, game["min_z"] - z : game["max_z"] - z + 1]


def _allocate_cells(count: int) -> np.ndarray:
    """Lazily mapped zeros. Most table entries stay FLAT_COLUMN, so their pages are never resident."""
    return np.frombuffer(mmap.mmap(-1, 4 * count, access=mmap.ACCESS_COPY), np.int32)
