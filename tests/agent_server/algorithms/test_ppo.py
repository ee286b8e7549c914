import numpy as np
import pytest

from agent_server.agents.dqn_agent import DqnAgent
from agent_server.replay.returns import compute_advantages
from agent_server.settings import resolve_settings
from tests.agent_server.agents.toys import Chain, Recall, ToyBatch, compute_success_rate, train_agent

SMALL_PPO = {
    "agent": "ppo",
    "precision": "float32",
    "inputs": {"hold": 1, "stack": 1, "nudge_after": 0, "last_decision": False},
    "network": {"width": 32},
    "learning": {"batch": 64},
    "ppo": {"rollout": 128},
}


def train_ppo(toy_class, decision_count, **changes):
    toys = [toy_class() for _ in range(8)]
    for seed, toy in enumerate(toys):
        toy.rng = np.random.default_rng(seed)
    agent = DqnAgent(toys[0].spec, resolve_settings(SMALL_PPO, changes))
    train_agent(agent, ToyBatch(*toys), decision_count, env_count=len(toys))
    return compute_success_rate(agent.policy, toy_class())


def test_advantages_follow_each_episode_through_interleaved_rows():
    rewards, values = np.float32([1, 0, 2, 0, 0, 0]), np.float32([0.5, 1, 0.25, 3, 9, 4])
    next_offsets, terminated = np.array([2, 2, 2, 2, 0, 0]), np.arange(6) == 2
    errors = [1 + 0.9 * 0.25 - 0.5, 0.9 * 3 - 1, 2 - 0.25, 0.9 * 4 - 3]
    expected = [errors[0] + 0.45 * errors[2], errors[1] + 0.45 * errors[3], *errors[2:], 0, 0]
    assert compute_advantages(rewards, values, next_offsets, terminated, 0.9, 0.5) == pytest.approx(expected)


def test_ppo_learns_a_chain():
    assert train_ppo(Chain, 200) == 1


def test_only_recurrent_ppo_solves_a_memory_task():
    assert train_ppo(Recall, 800, **{"ppo.recurrent": True}) == 1
    assert train_ppo(Recall, 300) < 0.7
