"""Format 1's replay, labels and optimizer state, as the current learner sees them."""

import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file

from agent_server.algorithms.experience import Experience
from agent_server.algorithms.learner import Learner
from agent_server.policies.model_spec import ModelSpec
from agent_server.runs.checkpoint import CHECKPOINT, Checkpoint, Chunk
from agent_server.runs.headers import PolicyHeader, resolve_policy_path
from agent_server.settings import complete_stored_settings, resolve_settings
from tests.agent_server.service.stored.make import DIRECTORY


def restore_learner(name, directory, *layers):
    with zipfile.ZipFile(DIRECTORY / "format-1" / f"{name}.zip") as archive:
        archive.extractall(directory)
    header, _ = PolicyHeader.read(resolve_policy_path(directory))
    settings = resolve_settings(complete_stored_settings(header.player["settings"]), *layers)
    learner = Learner(ModelSpec(header.subject.spec, settings), np.random.default_rng(0))
    checkpoint, arrays = Checkpoint.read(directory / CHECKPOINT, settings.agent)
    for chunk in checkpoint.chunks:
        learner.replay.restore(chunk.start, Chunk.read(chunk.get_path(directory), settings.agent)[1])
    learner.load_state_dict(checkpoint.agent, arrays)
    return learner, checkpoint


@pytest.mark.parametrize("name", ["drqn", "h-dqn", "hg-dagger-dqn-paper"])
def test_the_migrated_state_has_the_stored_values(name, tmp_path):
    learner, checkpoint = restore_learner(name, tmp_path)
    for chunk in checkpoint.chunks:
        stored, rows = load_file(chunk.get_path(tmp_path)), np.arange(chunk.start, chunk.stop)
        paths, remaining_steps = learner.replay.trace_forward(rows, stored["left"].max() + 1)
        np.testing.assert_equal(remaining_steps, stored["left"])
        np.testing.assert_equal(learner.replay.get_column("steps_to_success", rows), stored["to_win"])
        is_terminated = learner.replay.get_column("terminated", paths[:, -1] - 1) & (remaining_steps > 0)
        np.testing.assert_equal(is_terminated, stored["terminal"])

    stored = load_file(tmp_path / CHECKPOINT)
    train_state = learner.controllers[0].train_state
    parameters = [value for key, value in train_state.network.named_parameters() if key != "lstm.bias_hh"]
    assert learner.controllers[0].update_count == stored["controller0.counts"][0] > 0
    assert sorted(
        train_state.optimizer.state[value]["exp_avg"].max().item() for value in parameters
    ) == sorted(stored[f"controller0.means.{index}"].max() for index in range(len(parameters)))
    meta_transition_count = (stored["meta_replay.left"] > 0).sum()
    if learner.meta_replay:
        assert (
            learner.meta_replay.check_sampleable(np.array(learner.meta_replay.rows)).sum()
            == meta_transition_count
        )
    elif learner.imitation:
        assert len(learner.imitation.labels) == meta_transition_count > 0


def test_a_checkpoint_without_a_schedule_continues_at_the_current_period(tmp_path):
    learner, checkpoint = restore_learner("dqn", tmp_path, {"learning": {"period": 8}})
    assert "controller0.schedule" not in load_file(tmp_path / CHECKPOINT)
    (decision_count,), stored_update_count = checkpoint.agent["decisions"], learner.update_count
    learner.learn(Experience(decision_counts=[decision_count + 80]), realtime=False)
    assert learner.update_count == stored_update_count + 10
