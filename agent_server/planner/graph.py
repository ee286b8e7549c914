"""The navigation graph, and motion on it. Positions are in cells: world coordinates times `resolution`."""

import math
from typing import NamedTuple

import numpy as np

from agent_server.planner.motion import MotionTable
from agent_server.planner.sparse_grid import X_STRIDE, find_key
from env_bridge.utils.jit import compile_inner

UNKNOWN, FATAL = -1, -2  # in place of a node index
EAST, SOUTH, WEST, NORTH = range(4)
DIRECTION_OFFSETS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
IDLE = 0  # the macro-action that does not move


class NavigationGraph(NamedTuple):
    """The cells near visited positions. A cell that the agent can safely stand on is a node.

    Arrays have one entry per cell. The last is a sentinel that is UNKNOWN, so NOT_FOUND is a valid index.
    """

    resolution: int  # cells per block, along each axis
    keys: np.ndarray  # sorted
    nodes: np.ndarray  # the node index, UNKNOWN or FATAL
    neighbors: np.ndarray  # (cell, direction)
    is_passable: np.ndarray  # (cell, gait, direction)


class GraphPose(NamedTuple):
    x: float
    z: float
    yaw: float
    cell: int


@compile_inner
def locate_pose(graph: NavigationGraph, pose: np.ndarray) -> GraphPose:
    x, z = np.float64(pose[0]) * graph.resolution, np.float64(pose[2]) * graph.resolution
    return GraphPose(
        x, z, np.float64(pose[3]), find_key(graph.keys, math.floor(x) * X_STRIDE + math.floor(z))
    )


@compile_inner
def quantize_yaw(yaw: float, heading_count: int) -> int:
    return math.floor(yaw * heading_count / 360 + 0.5) % heading_count


@compile_inner
def compute_displacement(
    motion: MotionTable, previous_macro_action: int, macro_action: int, yaw: float
) -> tuple[float, float, float]:
    """Blocks east, blocks south and degrees of rotation, in the absence of obstacles."""
    displacement = motion.displacements[previous_macro_action, macro_action]
    forward, right = displacement[0], displacement[1]
    angle = 0.0 if motion.is_absolute[macro_action] else math.radians(yaw)
    sin, cos = math.sin(angle), math.cos(angle)
    return -forward * sin - right * cos, forward * cos - right * sin, displacement[2]


@compile_inner
def follow_edges(
    graph: NavigationGraph, x: float, z: float, cell: int, east: float, south: float, gait: int
) -> tuple[float, float, int]:
    """The x, z and cell after a move of `east` and `south` blocks, which stops outside the nodes."""
    step_count = int(max(abs(east), abs(south)) * graph.resolution + 0.999)
    scale = graph.resolution / max(1, step_count)
    x_direction, z_direction = EAST if east > 0 else WEST, SOUTH if south > 0 else NORTH
    for _ in range(step_count):
        next_x, next_z = x + east * scale, z + south * scale
        if math.floor(next_x) == math.floor(x):
            x = next_x
        elif graph.is_passable[cell, gait, x_direction]:
            x, cell = next_x, graph.neighbors[cell, x_direction]
        if math.floor(next_z) == math.floor(z):
            z = next_z
        elif graph.is_passable[cell, gait, z_direction]:
            z, cell = next_z, graph.neighbors[cell, z_direction]
        if graph.nodes[cell] < 0:
            break
    return x, z, cell


@compile_inner
def predict_pose(
    graph: NavigationGraph,
    motion: MotionTable,
    pose: GraphPose,
    previous_macro_action: int,
    macro_action: int,
) -> GraphPose:
    east, south, rotation = compute_displacement(motion, previous_macro_action, macro_action, pose.yaw)
    x, z, cell = follow_edges(graph, pose.x, pose.z, pose.cell, east, south, motion.gaits[macro_action])
    return GraphPose(x, z, pose.yaw + rotation, cell)


@compile_inner
def predict_rest_pose(
    graph: NavigationGraph, motion: MotionTable, pose: GraphPose, previous_macro_action: int
) -> GraphPose:
    """Where the agent would come to rest if it released the keys."""
    return predict_pose(graph, motion, pose, previous_macro_action, np.int64(IDLE))
