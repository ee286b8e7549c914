"""Count-based novelty: a bonus for the first visit of an episode to a cell that few episodes have visited."""

import numpy as np

from env_bridge.ticks import StepBatch

TABLE_SIZE = 2**18  # cells are hashed into this many counts
EPISODE_TABLE_SIZE = 2**14
# A fine cell, and a coarse one without which digging or looking around would be novel without end.
CELL_WEIGHTS = np.array([1 / 3, 2 / 3])
# Digging or falling reaches many cells that lead nowhere, so a visit there counts this many times.
VISITS_BELOW_START = 25
PITCH_BAND_DEGREES = 45
FRAME_GRID_SIZES = 6, 3  # blocks per side, of a fine and a coarse cell
GRAY_LEVEL_WIDTH = 48
MEAN_UPDATE_RATE = 0.02
_HASH_FACTORS = np.random.default_rng(0).integers(1, 2**48, (2, 128))


def compute_position_cells(batch: StepBatch, is_below_start: np.ndarray) -> np.ndarray:
    """(n, 2): the inventory with the block and pitch band, and with the column of blocks."""
    blocks = np.floor(batch.pose[:, :3] + 0.01)  # a landing can leave the feet just below a block's top
    coarse_features = np.column_stack([blocks[:, ::2], is_below_start, batch.inventory])
    pitch_bands = np.round(batch.pose[:, 4] / PITCH_BAND_DEGREES)
    return _hash_features(np.column_stack([coarse_features, blocks[:, 1], pitch_bands]), coarse_features)


def compute_frame_cells(frames: np.ndarray) -> np.ndarray:
    """(n, 2): the frame at two low resolutions, with few gray levels."""
    env_count, side, _ = frames.shape
    grids = (frames.reshape(env_count, size, side // size, size, -1) for size in FRAME_GRID_SIZES)
    return _hash_features(*(grid.mean((2, 4)).reshape(env_count, -1) // GRAY_LEVEL_WIDTH for grid in grids))


def _hash_features(*feature_sets: np.ndarray) -> np.ndarray:
    hashes = [
        (features.astype(np.int64) + 1) @ factors[: features.shape[1]]
        for features, factors in zip(feature_sets, _HASH_FACTORS, strict=True)
    ]
    return (np.column_stack(hashes) >> 16) % TABLE_SIZE


class VisitCounts:
    """The number of episodes that have visited each cell."""

    def __init__(self) -> None:
        self.counts = np.zeros(TABLE_SIZE, np.int64)
        self._mean_bonus = 0.0

    def record_visits(
        self, cells: np.ndarray, is_first_visit: np.ndarray, is_below_start: np.ndarray
    ) -> np.ndarray:
        """Returns each row's bonus. That of a first visit is 1 on average, however large the counts grow."""
        increments = np.where(is_below_start, VISITS_BELOW_START, 1)[:, None] * is_first_visit
        np.add.at(self.counts, cells.ravel(), increments.ravel())
        bonuses = (is_first_visit / np.sqrt(np.maximum(self.counts[cells], 1))) @ CELL_WEIGHTS
        if not bonuses.any():
            return bonuses
        mean_bonus = bonuses[bonuses > 0].mean()
        self._mean_bonus += (MEAN_UPDATE_RATE if self._mean_bonus else 1) * (mean_bonus - self._mean_bonus)
        return bonuses / self._mean_bonus


class EpisodeVisits:
    """The cells that each environment has visited in its current episode."""

    def __init__(self, env_count: int) -> None:
        self._is_visited = np.zeros((env_count, EPISODE_TABLE_SIZE), bool)

    def clear_visits(self, env_index: int) -> None:
        self._is_visited[env_index] = False

    def mark_visits(self, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Returns which of `cells` are first visits."""
        indices = rows[:, None], cells % EPISODE_TABLE_SIZE
        is_first_visit = ~self._is_visited[indices]
        self._is_visited[indices] = True
        return is_first_visit
