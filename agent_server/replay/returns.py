"""Generalized advantage estimation (Schulman et al. 2016) over linked rows."""

import numpy as np

from env_bridge.utils.jit import compile_entry_point


@compile_entry_point
def compute_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_offsets: np.ndarray,
    terminated: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """For consecutive rows. One whose `next_offsets` is 0 only provides its value, and has advantage 0."""
    advantages = np.zeros(len(rewards), np.float32)
    for index in range(len(rewards) - 1, -1, -1):
        if next_offsets[index]:
            next_index = index + next_offsets[index]
            next_return = values[next_index] + gae_lambda * advantages[next_index]
            advantages[index] = rewards[index] + gamma * next_return * (not terminated[index]) - values[index]
    return advantages
