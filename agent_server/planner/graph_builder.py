"""Builds the navigation graph: which cells the agent can stand on, and which edges it can pass."""

import numpy as np

from agent_server.planner.graph import (
    DIRECTION_OFFSETS,
    EAST,
    FATAL,
    NORTH,
    SOUTH,
    UNKNOWN,
    WEST,
    NavigationGraph,
    compute_displacement,
)
from agent_server.planner.motion import MotionTable
from agent_server.planner.sparse_grid import (
    NOT_FOUND,
    X_STRIDE,
    BlockMap,
    decode_keys,
    encode_keys,
    find_key,
)
from agent_server.planner.transition_log import BODY_HALF_WIDTH, LogColumns
from env_bridge.utils.jit import compile_entry_point

CLIMB_HEIGHTS = np.array([0.6, 1.3, 0.6])  # blocks that each gait is assumed to climb, until a collision
FAILURE_RADIUS = 0.5  # blocks
FAILURE_WEIGHT = 4  # a cell is fatal unless it has this many safe visits per nearby failure
MAX_GAP_WIDTH = 8  # blocks
SENTINEL_KEY = 2**62
BODY_CORNERS = BODY_HALF_WIDTH * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])


def fill_gaps(floors: BlockMap, walls: BlockMap) -> BlockMap:
    """Assume floor on each straight or diagonal line between visited blocks, unless it crosses a wall."""
    return floors.merge_blocks(*_find_gaps(floors.keys, floors.heights, walls.keys))


def build_graph(
    log: LogColumns, floors: BlockMap, failure_positions: np.ndarray, motion: MotionTable, resolution: int
) -> NavigationGraph:
    """`floors` must cover the paths of `log`. `failure_positions` holds the (x, z) of fatal transitions."""
    floor_cells = decode_keys(floors.keys)[:, None] * resolution + _list_offsets(0, resolution)
    failure_keys = _list_failure_cells(failure_positions, resolution)
    keys = np.unique(np.concatenate([encode_keys(floor_cells).ravel(), failure_keys, [SENTINEL_KEY]]))
    neighbors = _find_keys(keys, keys[:, None] + encode_keys(DIRECTION_OFFSETS))
    path_cells = _find_keys(keys, encode_keys(log.paths[..., ::2].astype(np.float64) * resolution))

    # The agent can stand on a cell if the body there overlaps only known blocks, or if it has been there.
    corners = (decode_keys(keys)[:, None] + 0.5) / resolution + BODY_CORNERS
    heights = np.append(floors.heights, np.inf)[_find_keys(floors.keys, encode_keys(corners))].max(1)
    np.minimum.at(heights, path_cells.ravel(), log.paths[..., 1].astype(np.float64).ravel())

    safe_counts = np.bincount(path_cells[~log.is_fatal, -1], minlength=len(keys))
    is_fatal = (
        np.bincount(keys.searchsorted(failure_keys), minlength=len(keys)) * FAILURE_WEIGHT > safe_counts
    )
    is_node = np.isfinite(heights) & ~is_fatal
    nodes = np.where(is_node, is_node.cumsum() - 1, np.where(is_fatal, FATAL, UNKNOWN))
    is_passable = _estimate_edge_confidence(heights, neighbors, path_cells, log, motion) > 0.5
    return NavigationGraph(resolution, keys, nodes, neighbors, is_passable)


def _list_offsets(start: int, stop: int) -> np.ndarray:
    """Every (x, z) with both coordinates in `range(start, stop)`."""
    return np.indices((stop - start, stop - start)).reshape(2, -1).T + start


def _list_failure_cells(failure_positions: np.ndarray, resolution: int) -> np.ndarray:
    """The key of each cell within FAILURE_RADIUS of a failure, once per failure."""
    positions = failure_positions[:, None].astype(np.float64) * resolution
    cells = np.floor(positions) + _list_offsets(-resolution, resolution + 1)
    distances = np.linalg.norm(cells + 0.5 - positions, axis=-1)
    return encode_keys(cells[distances <= FAILURE_RADIUS * resolution])


def _find_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    indices = sorted_keys.searchsorted(keys)
    return np.where(sorted_keys.take(indices, mode="clip") == keys, indices, NOT_FOUND)


@compile_entry_point
def _find_gaps(keys: np.ndarray, heights: np.ndarray, wall_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    capacity, count = len(keys) * 4 * MAX_GAP_WIDTH, 0
    gap_keys, gap_heights = np.empty(capacity, np.int64), np.empty(capacity, np.float64)
    for start in range(len(keys)):
        for stride in (X_STRIDE, 1, X_STRIDE + 1, X_STRIDE - 1):
            for distance in range(1, MAX_GAP_WIDTH + 2):
                key = keys[start] + distance * stride
                end = find_key(keys, key)
                if end != NOT_FOUND:
                    for step in range(1, distance):
                        gap_keys[count] = keys[start] + step * stride
                        gap_heights[count] = min(heights[start], heights[end])
                        count += 1
                if end != NOT_FOUND or find_key(wall_keys, key) != NOT_FOUND:
                    break
    return gap_keys[:count], gap_heights[:count]


@compile_entry_point
def _estimate_edge_confidence(
    heights: np.ndarray, neighbors: np.ndarray, path_cells: np.ndarray, log: LogColumns, motion: MotionTable
) -> np.ndarray:
    """A prior from the height difference, then a moving average of crossings and collisions."""
    confidence = np.zeros((len(heights), len(CLIMB_HEIGHTS), 4), np.float32)
    for cell in range(len(heights)):
        if heights[cell] < np.inf:
            for direction in range(4):
                rise = heights[neighbors[cell, direction]] - heights[cell]
                for gait in range(len(CLIMB_HEIGHTS)):
                    confidence[cell, gait, direction] = 0.75 * (rise <= CLIMB_HEIGHTS[gait])
    for index in range(len(path_cells)):
        path, cells, macro_action = log.paths[index], path_cells[index], log.macro_actions[index]
        gait = motion.gaits[macro_action]
        for tick in range(len(cells) - 1):
            for direction in range(4):
                if cells[tick + 1] == neighbors[cells[tick], direction]:
                    edge = cells[tick], gait, direction
                    confidence[edge] += 0.6 * (1 - confidence[edge])
        east, south, _ = compute_displacement(
            motion, log.previous_macro_actions[index], macro_action, np.float64(path[0, 3])
        )
        for axis, expected, direction in (
            (0, east, EAST if east > 0 else WEST),
            (2, south, SOUTH if south > 0 else NORTH),
        ):
            distance = abs(path[-1, axis] - path[0, axis])
            if abs(expected) > 0.2 and distance < 0.3 * abs(expected) and path[-1, axis] == path[-2, axis]:
                confidence[cells[-1], gait, direction] *= 0.6
    return confidence
