"""Value iteration on the navigation graph.

A state is a node and a heading: where the agent would come to rest if it released the keys.
"""

import math
from typing import NamedTuple

import numpy as np

from agent_server.planner.graph import (
    GraphPose,
    NavigationGraph,
    compute_displacement,
    follow_edges,
    locate_pose,
    predict_pose,
    predict_rest_pose,
    quantize_yaw,
)
from agent_server.planner.motion import MotionTable
from agent_server.planner.sparse_grid import decode_keys
from env_bridge.utils.jit import compile_entry_point, compile_inner

CONVERGENCE_RATIO = 1.01  # value iteration stops once no value grows by this factor
IDLE_DISCOUNT = 0.7


class Plan(NamedTuple):
    graph: NavigationGraph
    motion: MotionTable
    rewards: np.ndarray  # (node, heading, macro-action)
    values: np.ndarray  # (node, heading)
    success_count: int

    def compute_q_values(self, poses: np.ndarray, previous_macro_actions: np.ndarray) -> np.ndarray:
        """One row per pose; all zero for a pose outside the graph."""
        q_values = np.zeros((len(poses), self.rewards.shape[2]))
        # Copies, since another dtype, layout or write flag would compile the kernel again.
        inputs = np.array(poses, np.float32, order="C"), np.array(previous_macro_actions, np.int64)
        _search_two_steps(q_values, self.graph, self.motion, self.rewards, self.values, *inputs)
        return q_values


def build_plan(graph: NavigationGraph, motion: MotionTable, rewards: np.ndarray, success_count: int) -> Plan:
    macro_actions = np.flatnonzero(motion.discounts[1:]) + 1
    values = np.append(rewards.max(2), 0.0)  # the last state is terminal
    successors = np.empty((len(values) - 1, len(macro_actions)), np.int32)
    cell_centers = decode_keys(graph.keys) + 0.5
    _find_successors(successors, graph, motion, macro_actions, cell_centers, rewards.shape[1])
    _iterate_values(values, successors, motion.discounts[macro_actions])
    return Plan(graph, motion, rewards, values[:-1].reshape(rewards.shape[:2]), success_count)


@compile_entry_point
def _find_successors(
    successors: np.ndarray,
    graph: NavigationGraph,
    motion: MotionTable,
    macro_actions: np.ndarray,
    cell_centers: np.ndarray,
    heading_count: int,
) -> None:
    for heading in range(heading_count):
        yaw = heading * 360 / heading_count
        for column, macro_action in enumerate(macro_actions):
            east, south, rotation = compute_displacement(motion, macro_action, macro_action, yaw)
            next_heading, gait = quantize_yaw(yaw + rotation, heading_count), motion.gaits[macro_action]
            for cell, node in enumerate(graph.nodes):
                if node >= 0:
                    x, z = cell_centers[cell, 0], cell_centers[cell, 1]
                    next_node = graph.nodes[follow_edges(graph, x, z, cell, east, south, gait)[2]]
                    successors[node * heading_count + heading, column] = (
                        next_node * heading_count + next_heading if next_node >= 0 else len(successors)
                    )


@compile_entry_point
def _iterate_values(values: np.ndarray, successors: np.ndarray, discounts: np.ndarray) -> None:
    """In-place sweeps, in alternating order."""
    has_changed, is_ascending = True, True
    while has_changed:
        has_changed, is_ascending = False, not is_ascending
        for index in range(len(successors)):
            state = index if is_ascending else len(successors) - 1 - index
            value = values[state]
            for column in range(len(discounts)):
                value = max(value, discounts[column] * values[successors[state, column]])
            has_changed |= value > values[state] * CONVERGENCE_RATIO
            values[state] = value


@compile_entry_point
def _search_two_steps(
    q_values: np.ndarray,
    graph: NavigationGraph,
    motion: MotionTable,
    rewards: np.ndarray,
    values: np.ndarray,
    poses: np.ndarray,
    previous_macro_actions: np.ndarray,
) -> None:
    """Simulate two decisions from the exact pose, which the nodes only approximate, then use `values`."""
    for row in range(len(poses)):
        pose, previous = locate_pose(graph, poses[row]), previous_macro_actions[row]
        if graph.nodes[pose.cell] < 0:
            continue
        rest_pose = predict_rest_pose(graph, motion, pose, previous)
        for macro_action in range(rewards.shape[2]):
            next_pose = predict_pose(graph, motion, pose, previous, macro_action)
            value = _search_one_step(graph, motion, rewards, values, next_pose, macro_action)
            value *= motion.discounts[macro_action]
            # Where a node's value is out of reach from the exact pose, idling would rank first indefinitely.
            distance = abs(next_pose.x - pose.x) + abs(next_pose.z - pose.z)
            if distance < 0.1 and abs(next_pose.yaw - pose.yaw) < 5:
                value *= IDLE_DISCOUNT
            q_values[row, macro_action] = max(_get_reward(graph, rewards, rest_pose, macro_action), value)


@compile_inner
def _search_one_step(
    graph: NavigationGraph,
    motion: MotionTable,
    rewards: np.ndarray,
    values: np.ndarray,
    pose: GraphPose,
    previous_macro_action: int,
) -> float:
    if graph.nodes[pose.cell] < 0:
        return 0.0
    heading_count, max_value = rewards.shape[1], 0.0
    rest_pose = predict_rest_pose(graph, motion, pose, previous_macro_action)
    for macro_action in range(rewards.shape[2]):
        max_value = max(max_value, _get_reward(graph, rewards, rest_pose, macro_action))
        next_pose = predict_pose(graph, motion, pose, previous_macro_action, macro_action)
        if graph.nodes[next_pose.cell] >= 0:
            next_pose = predict_rest_pose(graph, motion, next_pose, macro_action)
        node = graph.nodes[next_pose.cell]
        if node >= 0:
            heading = math.floor(next_pose.yaw * heading_count / 360)
            fraction = next_pose.yaw * heading_count / 360 - heading
            lower, upper = values[node, heading % heading_count], values[node, (heading + 1) % heading_count]
            value = (1 - fraction) * lower + fraction * upper
            max_value = max(max_value, motion.discounts[macro_action] * value)
    return max_value


@compile_inner
def _get_reward(graph: NavigationGraph, rewards: np.ndarray, pose: GraphPose, macro_action: int) -> float:
    node = graph.nodes[pose.cell]
    return rewards[node, quantize_yaw(pose.yaw, rewards.shape[1]), macro_action] if node >= 0 else 0.0
