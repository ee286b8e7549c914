"""The commands of macro-actions. Those of `use` and `jump` are sensitive to repetition and lag."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_server.policies.macro_actions import MacroAction, MacroActionSet
from env_bridge.backend import RESET
from env_bridge.mission import load_mission
from env_bridge.mission.actions import remove_added_actions
from env_bridge.sim import SimBackend
from env_bridge.task import build_task_spec, open_task
from tests.env_bridge.sim.arena import DISCRETE, draw_block, draw_door, make_arena

ENV_COUNT = 100
TWO_ROOM = build_task_spec(load_mission("two-room"), "sim")


def get_actions(macro_actions, indices):
    keys, ticks = {}, range(macro_actions.action_repeat)
    return [macro_actions.advance_keys(index, tick, keys) for index in indices for tick in ticks]


def play_decisions(mission, action_repeat, key_sets):
    """Returns the poses under the default lag, with shape (ticks, ENV_COUNT, 5)."""
    macro_actions, backend = (
        MacroActionSet(build_task_spec(mission, "sim"), action_repeat),
        SimBackend(mission, ENV_COUNT),
    )
    actions = get_actions(macro_actions, [macro_actions.index(MacroAction(keys)) for keys in key_sets])
    return np.array([backend.step([action] * ENV_COUNT).pose.copy() for action in [RESET, *actions]])


@pytest.mark.parametrize("action_repeat", [2, 3, 4, 8])
@pytest.mark.parametrize("keys", [{"use": "1"}, {"move": "1", "use": "1"}])
def test_one_use_decision_toggles_a_lever_once(action_repeat, keys):
    lever = draw_block("stone", 0, 6, 3) + draw_block("lever", 0, 6, 2, face="NORTH")
    mission = make_arena(lever, draw_door(0, 3), start=(0.5, 4, 2.3, 0, -55), mode="Adventure")
    poses = play_decisions(mission, action_repeat, [keys] + [{"move": "1", "attack": "1"}] * 12)
    assert (poses[-1, :, 2] > 4).all()


@pytest.mark.parametrize("action_repeat", [2, 3, 4])
def test_a_jump_decision_always_jumps(action_repeat):
    poses = play_decisions(make_arena(), action_repeat, [{"move": "1", "jump": "1"}] + [{"move": "1"}] * 3)
    assert (poses[:, :, 1].max(axis=0) > 4.5).all()


@pytest.mark.parametrize("action_repeat", range(2, 9))
def test_use_is_released_at_once_and_jump_is_held_for_two_ticks(action_repeat):
    spec = build_task_spec(make_arena(), "sim")
    macro_actions = MacroActionSet(spec, action_repeat)
    decisions = np.random.default_rng(action_repeat).integers(len(macro_actions), size=500)
    commands = [spec.actions[action] for action in get_actions(macro_actions, decisions)]
    successors = {
        command: {commands[index + 1] for index in range(len(commands) - 1) if commands[index] == command}
        for command in ("use 1", "jump 1")
    }
    assert successors["use 1"] == {"use 0"}
    assert successors["jump 1"] and "jump 0" not in successors["jump 1"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(0, len(MacroActionSet(TWO_ROOM, 4)) - 1), max_size=12))
def test_a_macro_action_ends_with_exactly_its_keys_latched(indices):
    macro_actions, keys = MacroActionSet(TWO_ROOM, 4), {}
    for index in indices:
        actions = [macro_actions.advance_keys(index, tick, keys) for tick in range(4)]
        assert set(actions) <= set(range(len(TWO_ROOM.actions)))
        assert keys == macro_actions[index].keys


def play_macro_actions(mission, names):
    """Returns the task's step after each of the named macro-actions."""
    task = open_task(mission, size=20)
    macro_actions = MacroActionSet(task.spec, 4, all_commands=True)
    actions = get_actions(macro_actions, map(macro_actions.names.index, names))
    task.step([RESET] * task.size)
    return [task.step([decision] * task.size) for decision in np.reshape(actions, (-1, 4))]


@pytest.mark.parametrize(
    ("name", "pose_index"), [("pitch 1", 4), ("pitch -1", 4), ("strafe 1", 0), ("strafe -1", 0)]
)
def test_pitch_and_strafe_stop_by_themselves(name, pose_index):
    poses = np.array(
        [batch.pose[:, pose_index] for batch in play_macro_actions(make_arena(), [name] + ["attack 1"] * 6)]
    )
    change = np.abs(poses[-1] - 0.5 * (pose_index == 0))
    assert ((change > 0.3) & (change < 45)).all()
    np.testing.assert_allclose(poses[-1], poses[-2], atol=1e-3)


@pytest.mark.parametrize("commands", ["<ContinuousMovementCommands/>", DISCRETE])
def test_every_command_has_a_macro_action_and_the_earlier_indices_stay(commands):
    spec = build_task_spec(make_arena(commands=commands), "sim")
    earlier = MacroActionSet(replace(spec, actions=remove_added_actions(spec.actions)), 4)
    macro_actions = MacroActionSet(spec, 4, all_commands=True)
    assert macro_actions.names[: len(earlier)] == earlier.names
    indices = np.random.default_rng(0).integers(len(macro_actions), size=2000)
    assert set(get_actions(macro_actions, indices)) == set(range(len(spec.actions)))


def test_a_discrete_decision_pays_for_one_command():
    mission = make_arena(commands=DISCRETE, handlers='<RewardForSendingCommand reward="-1"/>')
    batches = play_macro_actions(mission, ["move 1", "turn 1", "no-op"])
    assert [set(batch.reward.tolist()) for batch in batches] == [{-1}, {-1}, {0}]
