from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from agent_server.core.policy import ENVIRONMENT_STATE_KEYS, ExplainablePolicy, Observations, Policy
from agent_server.core.slot import Slot
from agent_server.policies.network_player import NetworkPlayer
from agent_server.policies.network_policy import NO_OVERRIDE, NetworkPolicy
from env_bridge.ticks import ObservationSpec
from env_bridge.utils.errors import InputError
from tests.agent_server.policies.random_policy import SPEC, build_random_policy

ENV_COUNT = 5
SEPARATE_CONTROLLERS = {"network": {"shared": False}}


def sample_observations(rng, env_count=ENV_COUNT, reset_probability=0.0):
    frames = rng.integers(0, 256, (env_count, 12, 12), np.uint8).repeat(7, 1).repeat(7, 2)
    met = rng.random((env_count, len(SPEC.subgoals))) < 0.4
    return Observations(frames, rng.random(env_count) < reset_probability, met)


def count_network_rows(policy):
    """A counter of the rows that each network processes from now on."""
    row_counts = Counter()
    for name, network in policy.networks.items():
        network.register_forward_pre_hook(
            lambda _, inputs, name=name: row_counts.update({name: len(inputs[0])})
        )
    return row_counts


@pytest.mark.parametrize(
    ("agent", "preset", "overrides"),
    [("dqn", "pixels", {}), ("hg-dagger-drqn", "fast", SEPARATE_CONTROLLERS), ("h-dqn", "paper", {})],
)
def test_each_row_of_a_batch_acts_as_a_single_player_does(agent, preset, overrides):
    policy, rng = build_random_policy(agent, preset, **overrides), np.random.default_rng(0)
    assert isinstance(policy, Policy) and isinstance(policy, ExplainablePolicy)
    player, state = NetworkPlayer(policy), policy.initial_state(ENV_COUNT)
    slots, distinct_actions = [Slot() for _ in range(ENV_COUNT)], set()
    for _ in range(20):
        observations = sample_observations(rng, reset_probability=0.15)
        actions, state = policy.step(observations, state)
        slots = [
            Slot() if is_first else slot for slot, is_first in zip(slots, observations.is_first, strict=True)
        ]
        for slot, frame, met in zip(slots, observations.frames, observations.met, strict=True):
            slot.frames.append(frame)
            slot.met = met
        assert actions.T.tolist() == [player.play(slots) for _ in range(policy.action_repeat)]
        distinct_actions.update(actions.flat)
    assert len(distinct_actions) > 1


def test_step_neither_modifies_nor_retains_its_inputs():
    policy, rng = build_random_policy("hg-dagger-drqn", "fast"), np.random.default_rng(0)
    state = policy.step(sample_observations(rng), policy.initial_state(ENV_COUNT))[1]
    observations, expected_state = (
        sample_observations(rng),
        {key: array.copy() for key, array in state.items()},
    )
    observations.frames.flags.writeable = False
    next_state = policy.step(observations, state)[1]
    np.testing.assert_equal(state, expected_state)
    for key, array in next_state.items():
        assert (array.shape, array.dtype) == (state[key].shape, state[key].dtype)
        assert not np.shares_memory(array, state[key])


def test_overrides_replace_the_selection_and_skip_the_networks():
    policy, rng = (
        build_random_policy("hg-dagger-dqn", "fast", **SEPARATE_CONTROLLERS),
        np.random.default_rng(0),
    )
    observations, state = sample_observations(rng, 3), policy.initial_state(3)
    greedy, row_counts = policy.compute_decision(observations, state), count_network_rows(policy)
    subgoals, macro_actions = np.array([NO_OVERRIDE, 1, 2]), np.array([NO_OVERRIDE, NO_OVERRIDE, 5])

    decision = policy.compute_decision(observations, state, subgoals, macro_actions)

    assert decision.subgoals.tolist() == [greedy.subgoals[0], 1, 2]
    assert decision.macro_actions.tolist() == [greedy.macro_actions[0], decision.q_values[1].argmax(), 5]
    assert row_counts == Counter(["meta_classifier", f"controller{greedy.subgoals[0]}", "controller1"])
    assert decision.state["macro_action"].tolist() == decision.macro_actions.tolist()


def test_lstm_state_advances_under_an_override_and_resets_with_the_controller():
    policy, rng = (
        build_random_policy("hg-dagger-drqn", "fast", **SEPARATE_CONTROLLERS),
        np.random.default_rng(0),
    )
    zeros = np.zeros(3, np.int64)
    state = policy.compute_decision(sample_observations(rng, 3), policy.initial_state(3), zeros, zeros).state
    assert state["lstm"].any(1).all()
    observations = sample_observations(rng, 3)._replace(is_first=np.array([False, False, True]))
    decision = policy.compute_decision(observations, state, np.array([0, 1, 0]), zeros)
    np.testing.assert_equal(decision.initial_lstm_states, state["lstm"] * [[1], [0], [0]])


def test_stall_recovery_selects_lower_ranks_at_growing_intervals():
    policy = build_random_policy("dqn", "pixels", inputs={"nudge_after": 3, "last_decision": False})
    rng, state, ranks = np.random.default_rng(0), policy.initial_state(2), []
    constant_frame = sample_observations(rng).frames[0]
    for _ in range(11):
        observations = sample_observations(rng, 2)
        observations.frames[0] = constant_frame
        decision = policy.compute_decision(observations, state)
        selected_values = np.take_along_axis(decision.q_values, decision.macro_actions[:, None], 1)
        ranks.append((decision.q_values > selected_values).sum(1))
        state = decision.state
    assert np.transpose(ranks).tolist() == [[0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 2], [0] * 11]


def test_frame_history_survives_a_swap_or_else_repeats_the_current_frame():
    policy, rng = build_random_policy("dqn", "pixels"), np.random.default_rng(0)
    first, second = sample_observations(rng), sample_observations(rng)
    state = policy.step(first, policy.initial_state(ENV_COUNT))[1]
    carried_state = {key: array for key, array in state.items() if key in ENVIRONMENT_STATE_KEYS}
    expected_stacks = policy.stack_frames(second, state)
    initial_state = policy.initial_state(ENV_COUNT)
    np.testing.assert_equal(policy.stack_frames(second, initial_state | carried_state), expected_stacks)
    np.testing.assert_equal(policy.stack_frames(second, initial_state), expected_stacks[:, [1, 1]])


def test_frames_are_downsampled_from_the_shape_in_the_task_spec():
    policy = build_random_policy("dqn", "pixels", replace(SPEC, observation=ObservationSpec((126, 84))))
    frames = np.random.default_rng(0).integers(0, 256, (1, 126, 84), np.uint8)
    stacks = policy.stack_frames(Observations(frames, np.ones(1, bool)), policy.initial_state(1))
    np.testing.assert_equal(stacks[0, -1], frames.reshape(42, 3, 42, 2).sum((1, 3)) // 6)
    with pytest.raises(InputError, match=r"inputs\.size = 42, got uint8 frames of shape \(64, 64\)"):
        build_random_policy("dqn", "pixels", replace(SPEC, observation=ObservationSpec((64, 64))))


def test_explanation_describes_the_decision_being_played():
    player, slot = NetworkPlayer(build_random_policy("hg-dagger-drqn", "fast")), Slot()
    slot.frames.append(sample_observations(np.random.default_rng(0)).frames[0])
    explanation = player.explain(slot)
    assert slot.memory is None
    player.play([slot])
    state = slot.memory.next_state
    assert player.explain(slot) == explanation
    assert explanation["subgoal"] == SPEC.subgoals[state["subgoal"][0]]
    assert explanation["chosen"] == state["macro_action"][0] == np.argmax(explanation["values"])
    assert len(explanation["decisions"]) == len(explanation["values"])


def test_restore_draws_no_random_numbers_and_names_a_mismatched_weight():
    metadata, weights = build_random_policy("dqn", "pixels").export()
    rng_state, key = torch.get_rng_state(), "controller0.q_head.bias"
    np.testing.assert_equal(NetworkPolicy.restore(SPEC, metadata, weights).export(), (metadata, weights))
    assert torch.equal(torch.get_rng_state(), rng_state)
    with pytest.raises(InputError, match=rf"'{key}' has shape \(2,\), expected \(18,\)"):
        NetworkPolicy.restore(SPEC, metadata, weights | {key: np.zeros(2)})
    with pytest.raises(InputError, match="'extra' is unexpected"):
        NetworkPolicy.restore(SPEC, metadata, weights | {"extra": np.zeros(2)})
    del weights[key]
    with pytest.raises(InputError, match=f"'{key}' is missing"):
        NetworkPolicy.restore(SPEC, metadata, weights)


def test_networks_loaded_from_one_model_spec_are_independent():
    policy = build_random_policy("hg-dagger-drqn", "fast")
    weights = policy.export()[1]
    first = NetworkPolicy(policy.model_spec, policy.model_spec.load_networks(weights))
    policy.model_spec.load_networks({key: array + 1 for key, array in weights.items()})
    np.testing.assert_equal(first.export()[1], weights)
