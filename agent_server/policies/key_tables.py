"""A macro-action set as lookup tables, indexed by key state and macro-action."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agent_server.policies.macro_actions import Keys, MacroActionSet
from env_bridge.ticks import TaskSpec

KeyState = tuple[tuple[str, str], ...]

ORDERED_VERBS = ("jump", "attack")  # a macro-action releases these in the order of their presses


class KeyTables(NamedTuple):
    actions: np.ndarray  # (key state, macro-action, tick)
    next_states: np.ndarray  # (key state, macro-action)


@lru_cache
def build_key_tables(spec: TaskSpec, action_repeat: int, all_commands: bool = False) -> KeyTables:
    """Key state 0 has no key pressed. The numbering depends on `spec` alone, so it survives a policy swap."""
    macro_actions = MacroActionSet(spec, action_repeat, all_commands)
    state_indices = _index_key_states(spec)
    actions, next_states = [], []
    for state in state_indices:
        for index in range(len(macro_actions)):
            keys = dict(state)
            actions.append([macro_actions.advance_keys(index, tick, keys) for tick in range(action_repeat)])
            next_states.append(state_indices[_normalize_keys(keys)])
    shape = (len(state_indices), len(macro_actions))
    return KeyTables(np.reshape(actions, (*shape, action_repeat)), np.reshape(next_states, shape))


def _index_key_states(spec: TaskSpec) -> dict[KeyState, int]:
    """Breadth-first search by single actions, which reach every state that a macro-action can end in."""
    single_actions = MacroActionSet(spec, action_repeat=1)
    states: list[KeyState] = [()]
    indices = {states[0]: 0}
    for state in states:  # grows during the iteration
        for action in range(len(single_actions)):
            single_actions.advance_keys(action, 0, keys := dict(state))
            if (next_state := _normalize_keys(keys)) not in indices:
                indices[next_state] = len(states)
                states.append(next_state)
    return indices


def _normalize_keys(keys: Keys) -> KeyState:
    """Drop what cannot change an action: with every press order there would be millions of states."""
    return tuple(sorted(keys.items(), key=lambda item: "" if item[0] in ORDERED_VERBS else item[0]))
