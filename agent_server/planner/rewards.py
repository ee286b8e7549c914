"""The planner's rewards: credit from the successes that followed a decision, or an exploration bonus."""

import math

import numpy as np

from agent_server.planner.graph import (
    DIRECTION_OFFSETS,
    FATAL,
    NavigationGraph,
    compute_displacement,
    locate_pose,
    predict_rest_pose,
    quantize_yaw,
)
from agent_server.planner.motion import NO_PROBE, WALK, MotionTable
from agent_server.planner.sparse_grid import (
    NOT_FOUND,
    X_STRIDE,
    decode_keys,
    encode_keys,
    find_insertion_index,
)
from agent_server.planner.transition_log import LogColumns
from env_bridge.utils.jit import compile_entry_point

PRIOR_COUNT = 0.5  # pseudo-count in each credit estimate, which discounts a single chance success
UNREALIZED_CREDIT_SCALE = 2.0  # credit predicted in error since the last success that restores the bonus
MAX_BONUS = 4.0
PROBE_BONUSES = np.array([1.0, 0.1, 0.1, 0.3])  # by probe type
REVISIT_BONUS = 0.15  # for a known block, relative to an untried obstacle
OBLIQUE_COSINE, FRONTAL_COSINE = 0.7, 0.9  # between a probe's motion and the direction of an obstacle


def compute_rewards(
    graph: NavigationGraph, motion: MotionTable, log: LogColumns, success_count: int, bonus_weight: float
) -> np.ndarray:
    """Rewards by (node, heading, macro-action)."""
    heading_count = 4 if graph.resolution == 1 else 20
    shape = graph.nodes.max() + 1, heading_count, len(motion.probe_types)
    credits, counts, bonuses = np.zeros((3, *shape), np.float32)
    states = _find_start_states(graph, motion, log, heading_count)
    # A success may have depended on an earlier action, so exploration counts restart after each.
    recent_start, unrealized_credit = int(np.flatnonzero(log.credits == 1).max(initial=-1)) + 1, 0.0
    if success_count:
        prior_count = PRIOR_COUNT * math.sqrt(success_count)
        unrealized_credit = _sum_credits(credits, counts, graph, states, log, recent_start, prior_count)
        # Most successes depend on the position alone, so the node's mean is the prior for each heading.
        node_means = credits.sum((1, 2), keepdims=True) / (
            counts.sum((1, 2), keepdims=True) + 2 * prior_count
        )
        action_sums = credits.sum((0, 1))
        priors = node_means * (0.85 + 0.15 * action_sums / max(action_sums.max(), 1e-9))
        credits = (credits + prior_count * priors) / (counts + prior_count)

    cell_centers = (decode_keys(graph.keys) + 0.5) / graph.resolution
    cell_blocks = np.unique(encode_keys(cell_centers), return_inverse=True)[1]
    # A frontal probe fits through a doorway only from the center of a block.
    is_central = np.abs(cell_centers % 1 - 0.5).max(1) < 0.25
    cosines = _compute_probe_cosines(motion, heading_count)
    recent = states[recent_start:], log.macro_actions[recent_start:]
    _compute_bonuses(bonuses, graph, motion, cosines, cell_blocks, is_central, *recent)
    scale = (1 + success_count) ** -2 + (unrealized_credit / UNREALIZED_CREDIT_SCALE) ** 2
    bonuses = bonuses * min(MAX_BONUS, bonus_weight * scale)
    # Cubed, so that a far obstacle's first probe outranks a near one's second.
    return np.maximum(credits, bonuses * bonuses * bonuses)


@compile_entry_point
def _find_start_states(
    graph: NavigationGraph, motion: MotionTable, log: LogColumns, heading_count: int
) -> np.ndarray:
    """The cell and heading from which each transition started; the cell is NOT_FOUND if it is no node."""
    states = np.empty((len(log.paths), 2), np.int64)
    for index in range(len(states)):
        pose = locate_pose(graph, log.paths[index, 0])
        if graph.nodes[pose.cell] >= 0:
            pose = predict_rest_pose(graph, motion, pose, log.previous_macro_actions[index])
        states[index, 0] = pose.cell if graph.nodes[pose.cell] >= 0 else NOT_FOUND
        states[index, 1] = quantize_yaw(pose.yaw, heading_count)
    return states


@compile_entry_point
def _sum_credits(
    credits: np.ndarray,
    counts: np.ndarray,
    graph: NavigationGraph,
    states: np.ndarray,
    log: LogColumns,
    recent_start: int,
    prior_count: float,
) -> float:
    """Add each transition to nearby states. Returns the credit predicted for those from `recent_start` on."""
    heading_count, radius = credits.shape[1], graph.resolution // 2
    heading_radius, unrealized_credit = min(radius, 1), 0.0
    for index in range(len(states)):
        cell, heading, macro_action = states[index, 0], states[index, 1], log.macro_actions[index]
        if cell == NOT_FOUND or np.isnan(log.credits[index]):
            continue
        if index >= recent_start:
            state = graph.nodes[cell], heading, macro_action
            unrealized_credit += credits[state] / (counts[state] + prior_count)
        for east in range(-radius, radius + 1):
            center_key = graph.keys[cell] + east * X_STRIDE
            for other_cell in range(find_insertion_index(graph.keys, center_key - radius), len(graph.keys)):
                south, node = graph.keys[other_cell] - center_key, graph.nodes[other_cell]
                if south > radius:
                    break
                if node >= 0:
                    for turn in range(-heading_radius, heading_radius + 1):
                        weight = 1 / (1 + 0.5 * (east * east + south * south) + turn * turn)
                        state = node, (heading + turn) % heading_count, macro_action
                        counts[state] += weight
                        credits[state] += weight * log.credits[index]
    return unrealized_credit


@compile_entry_point
def _compute_probe_cosines(motion: MotionTable, heading_count: int) -> np.ndarray:
    """(heading, macro-action, direction): the cosine between a probe's motion and each direction."""
    cosines = np.zeros((heading_count, len(motion.probe_types), 4))
    for heading in range(heading_count):
        for macro_action in range(len(motion.probe_types)):
            if motion.probe_types[macro_action] != NO_PROBE:
                yaw = heading * 360 / heading_count
                east, south, _ = compute_displacement(motion, macro_action, macro_action, yaw)
                if math.hypot(east, south) < 0.3:  # it acts in place, on the block ahead
                    east, south = -math.sin(math.radians(yaw)), math.cos(math.radians(yaw))
                for direction in range(4):
                    projection = (
                        DIRECTION_OFFSETS[direction, 0] * east + DIRECTION_OFFSETS[direction, 1] * south
                    )
                    cosines[heading, macro_action, direction] = projection / math.hypot(east, south)
    return cosines


@compile_entry_point
def _compute_bonuses(
    bonuses: np.ndarray,
    graph: NavigationGraph,
    motion: MotionTable,
    cosines: np.ndarray,
    cell_blocks: np.ndarray,
    is_central: np.ndarray,
    states: np.ndarray,
    macro_actions: np.ndarray,
) -> None:
    """For visiting each block, and for probing each obstacle: once at any angle, then frontally."""
    block_count = len(graph.keys)  # an upper bound
    visit_counts = np.zeros(block_count, np.int64)
    probe_counts = np.zeros((block_count, 4, len(PROBE_BONUSES)), np.int64)
    frontal_counts = np.zeros((block_count, 4, len(PROBE_BONUSES)), np.int64)
    for index in range(len(states)):
        cell, heading, macro_action = states[index, 0], states[index, 1], macro_actions[index]
        if cell == NOT_FOUND:
            continue
        visit_counts[cell_blocks[cell]] += 1
        for direction in range(4):
            cosine = cosines[heading, macro_action, direction]
            if cosine > OBLIQUE_COSINE and not graph.is_passable[cell, motion.gaits[macro_action], direction]:
                obstacle = cell_blocks[cell], direction, motion.probe_types[macro_action]
                probe_counts[obstacle] += 1
                frontal_counts[obstacle] += cosine > FRONTAL_COSINE
    for cell in range(len(graph.keys)):
        node, block = graph.nodes[cell], cell_blocks[cell]
        if node < 0:
            continue
        revisit_bonus = is_central[cell] * REVISIT_BONUS / (1 + visit_counts[block]) ** 2
        for macro_action in range(len(motion.probe_types)):
            probe_type = motion.probe_types[macro_action]
            if probe_type == NO_PROBE:
                continue
            for heading in range(bonuses.shape[1]):
                bonus = revisit_bonus if probe_type == WALK else 0.0
                for direction in range(4):
                    cosine = cosines[heading, macro_action, direction]
                    if (
                        cosine <= OBLIQUE_COSINE
                        or graph.is_passable[cell, motion.gaits[macro_action], direction]
                        or graph.nodes[graph.neighbors[cell, direction]] == FATAL
                    ):
                        continue
                    obstacle = block, direction, probe_type
                    if probe_counts[obstacle] == 0:
                        bonus = max(bonus, PROBE_BONUSES[probe_type])
                    elif is_central[cell] and cosine > FRONTAL_COSINE:
                        # Each level lasts for more probes, since mining needs an uninterrupted series.
                        count = frontal_counts[obstacle]
                        level = 2 if count < 2 else 3 if count < 7 else 4 + (count - 7) // 20
                        bonus = max(bonus, PROBE_BONUSES[probe_type] / level**2)
                bonuses[node, heading, macro_action] = bonus
