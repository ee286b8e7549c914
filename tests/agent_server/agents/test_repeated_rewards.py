"""Subgoals do not step_limit how many rewards an agent collects."""

from dataclasses import replace

import numpy as np
import pytest

from agent_server.agents import load_agent_class
from agent_server.core.policy import Observations
from env_bridge.backend import RESET
from env_bridge.ticks import Status
from tests.agent_server.agents.toys import LEFT, RIGHT, Toy, make_agent, make_frame, play_episode, train_agent


class Shuttle(Toy):
    """Each step in the indicated direction gives 1 and reverses it. The subgoals cover two rewards."""

    subgoals = ("reward-1", "reward-2")
    step_limit = 8

    def __init__(self):
        super().__init__()
        self.spec = replace(self.spec, can_succeed=False)

    def reset_state(self):
        self.reward_count = 0

    def apply_action(self, action):
        reward = int(action == (RIGHT, LEFT)[self.reward_count % 2])
        self.reward_count += reward
        self.met = self.reward_count > np.arange(2)
        return reward, Status.RUNNING

    def render_frame(self):
        return make_frame(self.reward_count % 2, 2 + min(self.reward_count, 2))


@pytest.mark.parametrize("rechoose", [False, True])
@pytest.mark.parametrize(
    ("name", "expert"), [("hg-dagger-dqn", "rule"), ("hg-dagger-dqn", "human"), ("h-dqn", "rule")]
)
def test_the_stored_policy_collects_rewards_after_the_last_subgoal(name, expert, rechoose):
    layer = {"expert": expert, "hierarchy": {"rechoose": rechoose}, "learning": {"warmup": 20}}
    agent = make_agent(toy := Shuttle(), name, layer)
    train_agent(agent, toy, 700)
    play_episode(load_agent_class(name).restore_player(toy.spec, *agent.policy.export()), toy)
    assert toy.reward_count == toy.step_limit


def test_an_earlier_policy_file_keeps_its_choice_once_all_subgoals_are_achieved():
    agent = make_agent(toy := Shuttle(), "h-dqn")
    metadata, weights = agent.policy.export()
    earlier_metadata = {key: metadata[key] for key in ("settings", "splits")}
    for stored_metadata, expected in ((metadata, 1), (earlier_metadata, 0)):
        policy = agent.restore_player(toy.spec, stored_metadata, weights)
        observations = Observations(toy.step(RESET).frames, np.ones(1, bool), met=np.ones((1, 2), bool))
        assert policy.step(observations, policy.initial_state(1))[1]["subgoal"] == [expected]


class EndlessRewards(Toy):
    """Every tick gives a reward, and the first subgoal is never achieved."""

    subgoals = ("all", "goal")
    step_limit = 99

    def apply_action(self, action):
        return 1, Status.RUNNING

    def render_frame(self):
        return make_frame()


def test_rewards_that_never_complete_their_subgoal_leave_time_for_the_goal():
    layers = {"learning": {"warmup": 10**6}, "hierarchy": {"split_after": 1, "wrong_choice": "correct"}}
    notes = train_agent(make_agent(toy := EndlessRewards(), "hg-dagger-dqn", layers), toy, 2400)
    first, last = (
        [(each["subgoal"], each["ticks"]) for each in notes[index]["attempts"]] for index in (0, -1)
    )
    assert first == [("all", 99)]
    assert last == [("all", 50), ("goal", 49)]
