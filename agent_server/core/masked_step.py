"""The policy step for a subset of the environments."""

import numpy as np

from agent_server.core.policy import Observations, Policy, PolicyState
from env_bridge.backend import NO_ACTION


def select_observation_rows(observations: Observations, rows: np.ndarray) -> Observations:
    return Observations._make(None if array is None else array[rows] for array in observations)


def select_state_rows(state: PolicyState, rows: np.ndarray) -> PolicyState:
    return {key: array[rows] for key, array in state.items()}


def assign_state_rows(state: PolicyState, rows: np.ndarray, values: PolicyState) -> None:
    for key, array in values.items():
        state[key][rows] = array


def step_masked(
    policy: Policy, observations: Observations, state: PolicyState, env_mask: np.ndarray
) -> tuple[np.ndarray, PolicyState]:
    """Rows outside `env_mask` get NO_ACTION and keep their state. May update `state` in place."""
    if env_mask.all():
        return policy.step(observations, state)
    actions = np.full((len(env_mask), policy.action_repeat), NO_ACTION, np.int16)
    if env_mask.any():
        actions[env_mask], next_state = policy.step(
            select_observation_rows(observations, env_mask), select_state_rows(state, env_mask)
        )
        assign_state_rows(state, env_mask, next_state)
    return actions, state
