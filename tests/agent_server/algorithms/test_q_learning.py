import numpy as np
import pytest

from env_bridge.ticks import Status
from tests.agent_server.agents.toys import (
    Chain,
    KeyFetch,
    Recall,
    Treadmill,
    compute_q_values,
    compute_success_rate,
    make_agent,
    make_frame,
    train_agent,
)
from tests.agent_server.algorithms.experiences import make_learner


@pytest.mark.parametrize(
    "variant",
    [{}, {"learning": {"double": True}, "network": {"dueling": True}, "replay": {"prioritized": True}}],
    ids=["plain", "double-dueling-prioritized"],
)
def test_values_converge_to_the_optimal_values_on_a_chain(variant):
    agent = make_agent(toy := Chain(), "dqn", variant)
    train_agent(agent, toy, 1400)
    best = 0.8 ** np.array([3, 2, 1, 0])
    for position in range(4):
        wait, right, left = 0.8 * best[position], best[position], 0.8 * best[max(0, position - 1)]
        assert compute_q_values(agent.policy, make_frame(position)) == pytest.approx(
            [wait, right, left], abs=0.05
        )


@pytest.mark.parametrize(
    ("ending", "n_step", "value"),
    [
        (Status.CUT, 1, 0.2 / (1 - 0.8)),
        (Status.CUT, 3, 0.2 / (1 - 0.8)),
        (Status.TIMEOUT, 1, 0.2 / (1 - 0.8 / 2)),  # half the transitions bootstrap
        (Status.TIMEOUT, 3, (0.2 + 0.36) / 2),  # the sums stop at the episode's end
    ],
)
def test_a_truncated_episode_bootstraps_and_a_timeout_does_not(ending, n_step, value):
    layer = {"learning": {"n_step": n_step, "target_period": 16}}
    agent = make_agent(toy := Treadmill(ending), "dqn", layer)
    train_agent(agent, toy, 900)
    assert compute_q_values(agent.policy, make_frame(0)).mean() == pytest.approx(value, abs=0.07)


def test_drqn_solves_a_memory_task_that_dqn_cannot():
    rates = {}
    for name in ("dqn", "drqn"):
        agent = make_agent(toy := Recall(), name, {"recurrent": {"window": 4, "stored_state": True}})
        train_agent(agent, toy, 1200)
        rates[name] = compute_success_rate(agent.policy, toy)
    assert rates["drqn"] == 1
    assert rates["dqn"] < 0.7


@pytest.mark.parametrize("agent_name", ["drqn", "hg-dagger-drqn"])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("burn_in", "stored"), [(3, True), (20, False)])
def test_training_rebuilds_the_state_that_acting_had(agent_name, shared, burn_in, stored):
    layer = {"learning": {"warmup": 10_000}, "network": {"shared": shared}, "inputs": {"stack": 2}}
    agent = make_agent(toy := KeyFetch(), agent_name, layer, {"recurrent": {"stored_state": True}})
    train_agent(agent, toy, 200)
    learner = make_learner(agent_name, layer, {"recurrent": {"burn_in": burn_in, "stored_state": stored}})
    learner.load_weights(agent.learner.get_weights().arrays)
    columns = agent.replay.read(agent.replay.rows)
    acting_states = columns["recurrent_state"]
    learner.replay.restore(
        0, columns | {"recurrent_state": acting_states if stored else acting_states[:, :0]}
    )
    for controller in learner.controllers:
        batch = controller.sampler.sample(beta=1)
        expected_states = acting_states[batch.rows[:, 0]]
        assert np.abs(expected_states).max() > 0.05
        rebuilt_states = controller.burn_in(controller.network, batch.observations)
        np.testing.assert_allclose(rebuilt_states.numpy(), expected_states, atol=0.005)


def test_a_diverging_learner_raises_and_publishes_nothing():
    agent = make_agent(toy := Chain(), "dqn", {"learning": {"rate": 1e30}})
    with pytest.raises(FloatingPointError):
        train_agent(agent, toy, 400)
    assert all(np.isfinite(weights).all() for weights in agent.policy.export()[1].values())


def test_a_lost_replay_is_refilled_to_the_warm_up_before_the_next_update():
    original, restored = make_agent(Chain(), "dqn"), make_agent(toy := Chain(), "dqn")
    train_agent(original, Chain(), 80)
    restored.load_state(*original.state())
    train_agent(restored, toy, 40)
    assert restored.replay.rows and restored.learner.update_count == original.learner.update_count > 0
    train_agent(restored, toy, 60)
    assert restored.learner.update_count > original.learner.update_count


def test_resuming_without_prioritized_replay_samples_uniformly_again():
    original = make_agent(Chain(), "dqn", {"replay": {"prioritized": True}})
    train_agent(original, Chain(), 80)
    restored = make_agent(Chain(), "dqn")
    restored.replay.restore(0, original.replay.read(original.replay.rows))
    restored.load_state(*original.state())
    rows = np.array(original.replay.rows)
    assert set(restored.replay.get_priorities(rows)) == {0, 1} != set(original.replay.get_priorities(rows))
