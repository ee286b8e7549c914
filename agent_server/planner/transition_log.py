"""Transition log of one context: poses, macro-actions, success credit and failure flags."""

import math
from typing import NamedTuple

import numpy as np

from agent_server.core.types import Arrays
from agent_server.planner.sparse_grid import X_STRIDE, BlockMap, decode_keys, encode_keys
from env_bridge.utils.jit import compile_entry_point

LOG_CAPACITY = 16_384  # transitions; the older half is dropped when the log is full
CREDIT_WINDOW = 8  # transitions before a success that get credit, since a cause can precede it by several
CREDIT_DECAY = 0.9
BODY_HALF_WIDTH = 0.3  # blocks
MIN_FALL_DISTANCE = 0.3  # blocks in one decision
STORED_COLUMN_KEYS = ("path", "previous", "option", "credit", "fatal")  # of the fields of `LogColumns`


class LogColumns(NamedTuple):
    paths: np.ndarray  # (transition, tick, 4): x, y, z and yaw, from the decision's start to its end
    previous_macro_actions: np.ndarray
    macro_actions: np.ndarray
    credits: np.ndarray  # NaN until it is known whether a success followed
    is_fatal: np.ndarray


class LogSnapshot(NamedTuple):
    """The contents of a log at one time. Later changes to the log do not affect it."""

    columns: LogColumns
    floors: BlockMap
    walls: BlockMap
    success_count: int

    def get_failure_positions(self) -> np.ndarray:
        """The (x, z) at the end of each fatal transition."""
        return self.columns.paths[self.columns.is_fatal, -1, ::2]

    def state_dict(self) -> Arrays:
        return dict(zip(STORED_COLUMN_KEYS, self.columns, strict=True)) | {
            "floors": np.column_stack([decode_keys(self.floors.keys), self.floors.heights]),
            "walls": decode_keys(self.walls.keys),
            "wins": np.array([self.success_count]),
        }


class TransitionLog:
    """A `history` has a row of transition ids per environment, newest first. Other logs' ids are ignored."""

    def __init__(self, action_repeat: int, first_id: int = 0) -> None:
        self._columns = LogColumns(
            np.zeros((LOG_CAPACITY, action_repeat + 1, 4), np.float32),
            np.zeros(LOG_CAPACITY, np.int64),
            np.zeros(LOG_CAPACITY, np.int64),
            np.zeros(LOG_CAPACITY, np.float32),
            np.zeros(LOG_CAPACITY, np.bool_),
        )
        self._first_id, self._size = first_id, 0
        self._snapshot: LogSnapshot | None = None
        self.floors = BlockMap()  # blocks that the agent has been in
        self.walls = BlockMap()  # blocks that it has collided with; their heights are unused
        self.success_count = 0
        self.added_since_plan = 0

    def add(
        self, previous_macro_actions: np.ndarray, macro_actions: np.ndarray, paths: np.ndarray
    ) -> np.ndarray:
        """Returns the ids of the new transitions."""
        if self._size + len(paths) > LOG_CAPACITY:
            dropped_count = LOG_CAPACITY // 2
            # New arrays, since snapshots hold views of the old ones.
            self._columns = LogColumns(*(np.roll(column, -dropped_count, 0) for column in self._columns))
            self._first_id, self._size = self._first_id + dropped_count, self._size - dropped_count
        start, self._size = self._size, self._size + len(paths)
        values = paths, previous_macro_actions, macro_actions, np.nan, False
        for column, value in zip(self._columns, values, strict=True):
            column[start : self._size] = value
        self.floors = self.floors.merge_blocks(encode_keys(paths[..., ::2]).ravel(), paths[..., 1].ravel())
        self._add_walls(find_wall_contacts(paths)[0])
        self.added_since_plan += len(paths)
        self._snapshot = None
        return self._first_id + np.arange(start, self._size)

    def assign_credit(self, history: np.ndarray, succeeded: np.ndarray) -> None:
        indices, is_stored = self._find_indices(history)
        credits = succeeded[:, None] * CREDIT_DECAY ** np.arange(history.shape[1])
        self._columns.credits[indices[is_stored]] = credits[is_stored]
        self.success_count += int(np.count_nonzero(succeeded))
        self._snapshot = None

    def mark_failures(self, history: np.ndarray) -> None:
        """Flag each row's newest transition, and those back to the start of a fall that it ends."""
        indices, is_marked = self._find_indices(history)
        heights = self._columns.paths[indices * is_marked, :, 1]
        is_falling = heights[..., 0] - heights[..., -1] >= MIN_FALL_DISTANCE
        is_marked[:, 1:] &= np.logical_and.accumulate(is_falling, axis=1)[:, :-1]
        self._columns.is_fatal[indices[is_marked]] = True
        self._snapshot = None

    def take_snapshot(self) -> LogSnapshot:
        if self._snapshot is None:
            views = LogColumns(*(column[: self._size] for column in self._columns))
            # The other columns are append-only.
            columns = views._replace(credits=views.credits.copy(), is_fatal=views.is_fatal.copy())
            self._snapshot = LogSnapshot(columns, self.floors, self.walls, self.success_count)
        return self._snapshot

    def load_state_dict(self, arrays: Arrays) -> None:
        """Fill a new log. In format 1, columns could differ in length."""
        self._size = self.added_since_plan = min(len(arrays[key]) for key in STORED_COLUMN_KEYS)
        for key, column in zip(STORED_COLUMN_KEYS, self._columns, strict=True):
            column[: self._size] = arrays[key][: self._size]
        self.floors = self.floors.merge_blocks(encode_keys(arrays["floors"][:, :2]), arrays["floors"][:, 2])
        self._add_walls(encode_keys(arrays["walls"]))
        self.success_count = int(arrays["wins"][0])

    def _add_walls(self, keys: np.ndarray) -> None:
        if len(keys):
            self.walls = self.walls.merge_blocks(keys, np.zeros(len(keys)))

    def _find_indices(self, history: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices = history - self._first_id
        return indices, (indices >= 0) & (indices < self._size)


@compile_entry_point
def find_wall_contacts(paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the blocks collided with, and whether each path has a collision.

    A collision leaves the body's center exactly BODY_HALF_WIDTH from the block.
    """
    keys = np.empty(paths.shape[0] * paths.shape[1] * 2, np.int64)
    has_contact, count = np.zeros(len(paths), np.bool_), 0
    for row in range(len(paths)):
        for tick in range(paths.shape[1]):
            x, z = np.float64(paths[row, tick, 0]), np.float64(paths[row, tick, 2])
            for coordinate, key_stride in ((x, X_STRIDE), (z, 1)):
                offset = coordinate % 1 - 0.5
                if abs(abs(offset) - (0.5 - BODY_HALF_WIDTH)) < 1e-3:
                    block_key = math.floor(x) * X_STRIDE + math.floor(z)
                    keys[count] = block_key + (key_stride if offset > 0 else -key_stride)
                    has_contact[row], count = True, count + 1
    return keys[:count], has_contact
