"""A move for each subgoal and visited state, learned off-policy from all transitions."""

from typing import NamedTuple, Protocol

import numpy as np

from agent_server.agents.discovery.rooms.states import MOVE_COUNT
from agent_server.agents.discovery.state import Stage
from agent_server.core.types import Arrays

GAMMA, STEP_COST = 0.99, 0.1
UNKNOWN_MOVE = -1


class TransitionBatch(NamedTuple):
    """Every transition, with each subgoal's pseudo-reward for it."""

    states: np.ndarray  # (state, 3)
    state_indices: np.ndarray  # (transition,), into `states`
    moves: np.ndarray
    next_state_indices: np.ndarray
    rewards: np.ndarray  # (subgoal, transition)
    discounts: np.ndarray  # (subgoal, transition)


class MoveLearner(Protocol):
    update_count: int

    def learn_moves(self, batch: TransitionBatch, reset_count: int) -> np.ndarray:
        """The greedy move, as (state, subgoal). The first `reset_count` subgoals are new centroids."""

    def state_dict(self) -> Arrays: ...

    def load_state_dict(self, arrays: Arrays) -> None: ...


def build_transition_batch(table: np.ndarray, stage: Stage) -> TransitionBatch:
    states, indices = np.unique(table[:, [0, 1, 2, 5, 6, 7]].reshape(-1, 3), axis=0, return_inverse=True)
    state_indices, next_indices = indices.reshape(-1, 2).T
    centers = states[:, :2] + 0.5
    clusters = np.linalg.norm(centers[:, None] - stage.centroids, axis=2).argmin(1)
    is_goal_state = np.array(
        [clusters == index for index in range(len(stage.centroids))]
        + [(centers == anomaly.position_xz).all(1) for anomaly in stage.anomalies]
    )
    achieved, terminated = is_goal_state[:, next_indices], table[:, 8] > 0
    # Terminating elsewhere costs as much as never arriving, or a controller would prefer any terminal state.
    costs = np.minimum(table[:, 4], -STEP_COST) / np.where(terminated, 1 - GAMMA, 1)
    rewards, discounts = np.where(achieved, 1, costs), GAMMA * ~(achieved | terminated)
    moves = table[:, 3].astype(int)
    return TransitionBatch(states.astype(np.int16), state_indices, moves, next_indices, rewards, discounts)


class TableLearner:
    """Q-iteration over cell and items, until convergence. An untried move has the minimum value."""

    def __init__(self) -> None:
        self.update_count = 0

    def learn_moves(self, batch: TransitionBatch, reset_count: int) -> np.ndarray:
        """The tables are rebuilt at every call."""
        min_value = -STEP_COST / (1 - GAMMA)
        q_values = np.full((MOVE_COUNT, len(batch.rewards), len(batch.states)), min_value)
        values, previous_values = q_values[0].copy(), None
        while previous_values is None or (values > previous_values + 1e-9).any():
            targets = batch.rewards + batch.discounts * values[:, batch.next_state_indices]
            q_values[batch.moves, :, batch.state_indices] = targets.T
            values, previous_values = np.maximum(q_values.max(0), min_value), values
            self.update_count += 1
        return np.where(values > min_value + 1e-6, q_values.argmax(0), UNKNOWN_MOVE).T

    def state_dict(self) -> Arrays:
        return {}

    def load_state_dict(self, arrays: Arrays) -> None:
        """The tables are a function of replay."""
