"""TD targets: the return floor and importance weights."""

import numpy as np
import pytest

from agent_server.algorithms.executors import InlineExecutor
from env_bridge.ticks import Status
from tests.agent_server.agents.toys import (
    KeyFetch,
    Toy,
    compute_q_values,
    make_agent,
    make_frame,
    train_agent,
)
from tests.agent_server.algorithms.experiences import make_ends, make_learner, make_transitions

GAMMA = 0.8


class FixedRewards(Toy):
    """Gives `rewards` in order, whatever the actions."""

    def __init__(self, rewards):
        super().__init__()
        self.rewards = rewards

    def apply_action(self, action):
        status = Status.TIMEOUT if self.clock == len(self.rewards) else Status.RUNNING
        return self.rewards[self.clock - 1], status

    def render_frame(self):
        return make_frame(self.clock)


@pytest.mark.parametrize("rewards", [(-1, -1, 1), (1, -1, -1)], ids=["costs-before", "costs-after"])
def test_the_return_floor_does_not_raise_values_above_the_return(rewards):
    layer = {"learning": {"return_floor": 0.9, "target_period": 16}}
    agent = make_agent(toy := FixedRewards(rewards), "dqn", layer)
    train_agent(agent, toy, 600)
    expected = sum(reward * GAMMA**index for index, reward in enumerate(rewards))
    assert compute_q_values(agent.policy, make_frame(0)).mean() == pytest.approx(expected, abs=0.1)


def test_the_return_floor_propagates_a_success_without_the_target_network():
    layer = {"learning": {"return_floor": 0.9, "target_period": 10**6}}
    agent = make_agent(toy := FixedRewards((-0.1, -0.1, 3)), "dqn", layer)
    train_agent(agent, toy, 600)
    expected = -0.1 - 0.1 * GAMMA + 0.9 * 3 * GAMMA**2
    assert compute_q_values(agent.policy, make_frame(0)).mean() == pytest.approx(expected, abs=0.1)


def make_prioritized_learner(beta=1):
    """Replay has 20 decisions without a success, then rows 21 and 22 with one."""
    learner = make_learner("dqn", {"replay": {"prioritized": True, "win_share": 0.5, "beta": beta}})
    learner.replay.add(make_transitions([0] * 20), make_ends([0]))
    learner.replay.add(make_transitions([1, 1], is_success=np.array([False, True])), make_ends([1]))
    return learner


def compute_first_loss(success_priority, beta):
    learner = make_prioritized_learner(beta)
    learner.replay.update_priorities(np.array([21, 22]), np.full(2, success_priority))
    (controller,) = learner.controllers
    return controller.update(controller.sample(), InlineExecutor())["loss"].item()


@pytest.mark.parametrize("priority", [0, 1e-9])
def test_the_priority_of_rows_drawn_for_win_share_does_not_scale_the_loss(priority):
    # All rows drawn by priority have the same one, so `beta` must make no difference.
    assert compute_first_loss(priority, beta=1) == pytest.approx(compute_first_loss(priority, beta=0))


def test_excluded_rows_are_not_drawn_for_win_share():
    replay, rng = make_prioritized_learner().replay, np.random.default_rng(0)
    replay.exclude_rows(np.array([21]))
    assert set(replay.sample([0], 50, rng, near_success=True)) == {22}
    assert 21 not in replay.sample([0], 200, rng)


@pytest.mark.parametrize("agent_name", ["hg-dagger-dqn", "h-dqn"])
def test_a_controller_values_the_missions_rewards_beyond_its_subgoal(agent_name):
    layer = {"learning": {"mission_return": True, "target_period": 16}, "network": {"shared": True}}
    agent = make_agent(toy := KeyFetch(), agent_name, layer, {"hierarchy": {"wrong_choice": "correct"}})
    train_agent(agent, toy, 1400)
    # The key has only the cost of its step, so it gets the pseudo-reward too.
    expected = -0.01 + GAMMA * 0.99 - GAMMA**2 * 0.01 + GAMMA**3
    assert compute_q_values(agent.policy, make_frame(0)).max() == pytest.approx(expected, abs=0.1)
