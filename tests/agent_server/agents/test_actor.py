"""The batched actor: its transitions, its rows' independence, and its checkpoint snapshot."""

import json

import numpy as np
import pytest

from agent_server.agents import load_agent_class
from agent_server.agents.directors import Director
from agent_server.agents.dqn_agent import DqnAgent
from agent_server.agents.interface import BatchedAgent
from agent_server.core.policy import Observations
from agent_server.presets import AGENTS
from agent_server.settings import resolve_settings
from env_bridge.backend import NO_ACTION, RESET
from env_bridge.task import open_task
from env_bridge.ticks import Status
from tests.agent_server.agents.toys import (
    RIGHT,
    SMALL,
    Chain,
    KeyFetch,
    ToyBatch,
    compute_success_rate,
    make_agent,
    run_actor,
    run_jobs,
    train_agent,
)
from tests.env_bridge.mission.samples import APPLE, make_item_rewards, make_room_mission

UNTRAINED = {"learning": {"warmup": 10**6}, "meta": {"min_labels": 10_000}}
CORRECTED = {"hierarchy": {"wrong_choice": "correct"}}


def play_script(agent, toy, actions, final_status=None):
    """One episode in which `toy` plays `actions`, whatever the actor selects."""
    actor, state = agent.create_actor(1, realtime=False), agent.policy.initial_state(1)
    for index, action in enumerate([RESET, *actions]):
        batch = toy.step(action)
        if final_status and index == len(actions):
            batch.status[0] = final_status
        _, state = actor.act(batch, np.ones(1, bool), state, None)
    return actor.end_episode(0)


def make_apple_agent(*layers):
    """An agent of the preset `fast`, and its task."""
    task = open_task(make_room_mission(APPLE.replace('z="4"', 'z="2"'), make_item_rewards(apple=1)), "grid")
    settings = resolve_settings({"network": {"width": 8}, "replay": {"capacity": 2000}}, UNTRAINED, *layers)
    return load_agent_class(settings.agent)(task.spec, settings), task


def test_transitions_are_sampleable_before_their_episode_ends():
    agent, toy = make_agent(Chain(), "dqn", UNTRAINED), Chain()
    actor, state = agent.create_actor(1, realtime=False), agent.policy.initial_state(1)
    for _ in range(10):
        _, state = actor.act(toy.step(0), np.ones(1, bool), state, None)
    run_jobs(agent)
    assert len(agent.replay.rows) == 9 and agent.replay.can_sample([0])


@pytest.mark.parametrize(("wrong_choice", "expected_count"), [("correct", 3), ("play", 0)])
def test_a_lost_episode_is_truncated_and_keeps_only_checked_attempts(wrong_choice, expected_count):
    agent = make_agent(
        toy := KeyFetch(), "hg-dagger-dqn", UNTRAINED, {"hierarchy": {"wrong_choice": wrong_choice}}
    )
    assert play_script(agent, toy, [0, 0, 0]) == {"greedy": False}
    run_jobs(agent)
    assert agent.replay.check_sampleable(np.array(agent.replay.rows)).sum() == expected_count
    assert not agent.replay.read(agent.replay.rows)["terminated"].any()
    assert agent.counters()["expert_inspections"] == 0


def test_a_success_ends_its_segment_even_if_the_episode_is_truncated_there():
    agent = make_agent(toy := KeyFetch(), "hg-dagger-dqn", UNTRAINED, CORRECTED)
    play_script(agent, toy, [RIGHT, RIGHT], Status.CUT)
    blocks = agent.shared.experience.transitions
    assert [(block.terminated[0], block.reward[0]) for block in blocks] == [(False, -0.01), (True, 1)]


@pytest.mark.parametrize(("status", "terminated"), [(Status.CUT, False), (Status.TIMEOUT, True)])
def test_h_dqn_bootstraps_from_a_truncation_that_also_achieves_a_subgoal(status, terminated):
    agent = make_agent(toy := KeyFetch(), "h-dqn")
    while play_script(agent, toy, [RIGHT, RIGHT], status)["attempts"][0]["subgoal"] != "key":
        pass
    transitions, end = (
        agent.shared.experience.meta_transitions[-1],
        agent.shared.experience.meta_episode_ends[-1],
    )
    assert transitions.terminated.tolist() == [terminated]
    assert terminated or [*transitions.action_mask, *end.action_mask] == [0b00, 0b01]


def test_interleaved_environments_store_consistent_transitions_and_learn():
    task = ToyBatch(*(KeyFetch() for _ in range(5)))
    agent = make_agent(task, "hg-dagger-dqn", CORRECTED)
    train_agent(agent, task, 200, env_count=5)
    rows = agent.replay.read(agent.replay.rows)
    positions = rows["frame"][:, 0, :18:6, 0].argmax(1)
    (successors,) = rows["previous_offset"].nonzero()
    steps = successors - rows["previous_offset"][successors]
    moves = np.array([0, 1, -1])[rows["action"][steps]]
    assert len(steps) == agent.counters()["decisions"]
    assert np.array_equal(positions[successors], np.clip(positions[steps] + moves, 0, 2))
    assert np.array_equal(rows["previous_action"][successors], rows["action"][steps])
    assert np.array_equal(rows["subgoal"][steps], rows["frame"][steps, 0, -1, 0] > 0)
    assert compute_success_rate(agent.policy, KeyFetch(), 2) == 1


def test_a_row_outside_the_mask_is_not_recorded_and_can_return():
    task = ToyBatch(Chain(), Chain())
    agent = make_agent(task, "dqn", UNTRAINED)
    actor, state = agent.create_actor(2, realtime=False), agent.policy.initial_state(2)
    for env_mask in ([True, True], [True, False], [True, True]):
        _, state = actor.act(task.step([0, 0]), np.array(env_mask), state, None)
    assert [block.episode_id.tolist() for block in agent.shared.experience.transitions] == [[0], [0, 1]]


@pytest.mark.parametrize("agent_name", ["drqn", "hg-dagger-dqn"])
def test_a_pinned_policy_acts_as_its_own_step_does(agent_name):
    agent, task = make_apple_agent({"agent": agent_name})
    policy, actor, actions = agent.policy, agent.create_actor(1, realtime=False), [RESET]
    state, expected_state = policy.initial_state(1), policy.initial_state(1)
    for _ in range(4):
        batch = task.step(actions)
        actions, state = actor.act(batch, np.ones(1, bool), state, policy)
        expected_actions, expected_state = policy.step(
            Observations(batch.frames, batch.is_first), expected_state
        )
        assert np.array_equal(actions, expected_actions)
    assert actor.is_greedy[0]
    actor.act(task.step(actions), np.ones(1, bool), state, None)
    assert not actor.end_episode(0)["greedy"]


def test_an_episode_that_the_director_abandons_at_once_plays_one_tick():
    class AbandoningDirector(Director):
        def begin_attempt(self, attempt, scores):
            return False

    toy = KeyFetch()
    agent = DqnAgent(toy.spec, resolve_settings(SMALL, {"inputs": {"hold": 2}}), AbandoningDirector)
    actor, state = agent.create_actor(1, realtime=False), agent.policy.initial_state(1)
    replies = [actor.act(toy.step(0), np.ones(1, bool), state, None)[0].tolist() for _ in range(2)]
    assert replies == [[[0, NO_ACTION]], [[RESET, NO_ACTION]]]


@pytest.mark.parametrize(
    "layer", [{}, {"expert": "human"}, {"agent": "uhrl", "discovery": {"walk_episodes": 1}}], ids=str
)
def test_a_checkpoint_does_not_see_what_the_actor_does_after_the_exchange(layer):
    agent, task = make_apple_agent({"explore": {"patience": 10}}, layer)
    run_actor(agent, task, 5)
    agent.exchange(realtime=False)()
    metadata, arrays = agent.state()
    expected_json, expected_arrays = (
        json.dumps(metadata),
        {key: array.copy() for key, array in arrays.items()},
    )

    run_actor(agent, task, 100)
    metadata, arrays = agent.state()
    assert json.dumps(metadata) == expected_json
    np.testing.assert_equal(arrays, expected_arrays)

    agent.exchange(realtime=False)
    assert agent.state()[0]["decisions"] != metadata["decisions"]


def test_each_abandoned_attempt_raises_the_step_limit_of_all_environments():
    task = ToyBatch(*(Chain() for _ in range(3)))
    for toy in task.toys:
        toy.apply_action = lambda action: (0, Status.RUNNING)
    agent = make_agent(task, "dqn", UNTRAINED, {"explore": {"patience": 8}})
    assert [episode.clock for episode in run_actor(agent, task, 13, env_count=3)[:3]] == [8, 10, 12]


@pytest.mark.parametrize("agent_name", [*AGENTS, "uhrl"])
def test_built_in_agents_are_batched(agent_name):
    assert isinstance(make_agent(KeyFetch(), agent_name), BatchedAgent)
