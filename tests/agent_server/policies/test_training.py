"""The policy step under an agent that trains."""

import weakref
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from agent_server import evaluate, train
from agent_server.agents.dqn_agent import DqnAgent
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission
from env_bridge.task import open_task
from tests.agent_server.agents.toys import run_actor

MISSION = load_mission("two-room")


@pytest.mark.parametrize("preset", ["pixels", "paper"])
def test_pose_affects_neither_actions_nor_weights(preset):
    def train_with_pose_noise(scale):
        task, rng, sent_actions = open_task(MISSION, "grid"), np.random.default_rng(0), []
        overrides = {"preset": preset, "threads": 1, "learning": {"warmup": 4, "period": 16, "batch": 4}}

        def step(actions):
            sent_actions.append(actions.tolist())
            batch, noise = task.step(actions), scale * rng.normal(size=5).astype(np.float32)
            return replace(batch, pose=batch.pose + noise, tick_poses=batch.tick_poses + noise)

        with closing(
            DqnAgent(task.spec, resolve_settings(overrides, {"explore": {"patience": 20}}))
        ) as agent:
            action_repeat = agent.policy.action_repeat
            run_actor(agent, SimpleNamespace(step=step), 300 // action_repeat, 64 // action_repeat)
            assert agent.learner.update_count > 0
            return sent_actions, agent.learner.get_weights().arrays

    np.testing.assert_equal(train_with_pose_noise(0), train_with_pose_noise(9))


def test_the_gridworld_is_learned_through_real_sockets(tmp_path):
    summary = train("two-room", resolve_settings({"ticks": 20_000}), out=tmp_path / "run", backend="grid")
    assert summary["ticks"] < 20_000
    assert 0 < summary["expert_labels"] < 200
    assert evaluate(tmp_path / "run", episodes=20)["success_rate"] >= 0.95


def test_a_running_episode_retains_no_earlier_batch():
    task, references = open_task(MISSION, "grid"), []

    def step(actions):
        assert all(reference() is None for reference in references[:-2])
        batch = task.step(actions)
        references.extend(
            weakref.ref(array if array.base is None else array.base) for array in (batch.pose, batch.frames)
        )
        return batch

    with closing(DqnAgent(task.spec, resolve_settings({"preset": "pixels"}))) as agent:
        assert len(run_actor(agent, SimpleNamespace(step=step), 10)) == 1
