import numpy as np
import pytest

from agent_server.policies.key_tables import build_key_tables
from agent_server.policies.macro_actions import MacroActionSet
from env_bridge.task import build_task_spec
from tests.env_bridge.sim.arena import make_arena

SPEC = build_task_spec(make_arena(), "sim")


def test_tables_are_small_with_every_continuous_command():
    assert len(SPEC.latching) == 8
    assert len(build_key_tables(SPEC, 4).actions) < 300


@pytest.mark.parametrize("action_repeat", [1, 2, 3, 4, 8])
def test_tables_match_the_macro_actions(action_repeat):
    macro_actions, tables = MacroActionSet(SPEC, action_repeat), build_key_tables(SPEC, action_repeat)
    keys, state = {}, 0
    for index in np.random.default_rng(0).integers(len(macro_actions), size=2000):
        expected = [macro_actions.advance_keys(index, tick, keys) for tick in range(action_repeat)]
        assert tables.actions[state, index].tolist() == expected
        state = tables.next_states[state, index]


def test_key_state_carries_over_to_another_action_repeat():
    state = 0
    for command in ("crouch 1", "move 1", "jump 1", "use 1"):
        state = build_key_tables(SPEC, 1).next_states[state, SPEC.actions.index(command)]
    commands = [SPEC.actions[action] for action in build_key_tables(SPEC, 8).actions[state, 0]]
    assert commands[:5] == ["use 0", SPEC.actions[0], "attack 1", "jump 0", "crouch 0"]
