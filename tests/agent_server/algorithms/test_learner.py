import copy
import json

import numpy as np
import pytest

from agent_server.algorithms.experience import Experience, Labels, LabelUpdate
from agent_server.algorithms.imitation import BATCH_SIZE
from agent_server.algorithms.learner import MAX_REALTIME_JOB_UPDATES
from agent_server.algorithms.schedule import MAX_JOB_UPDATES
from env_bridge.utils.errors import InputError
from tests.agent_server.algorithms.experiences import (
    FRAME_SHAPE,
    learn_until_done,
    make_ends,
    make_experience,
    make_learner,
)


def make_labels(count):
    return Labels(np.zeros((count, *FRAME_SHAPE), np.uint8), np.arange(count) % 2)


@pytest.mark.parametrize(("env_count", "step_count"), [(1, 60), (30, 2)])
def test_updates_start_before_any_episode_ends(env_count, step_count):
    assert learn_until_done(make_learner("dqn"), make_experience(env_count, step_count)) == [(60 - 50) // 2]


def test_updates_wait_until_replay_has_a_next_observation():
    learner = make_learner("dqn")
    assert learn_until_done(learner, make_experience(60, 1)) == [0]
    assert learn_until_done(learner, make_experience(2, 1, decision_count=62)) == [6]


def test_a_job_is_bounded_and_later_jobs_run_the_rest():
    experience = make_experience(2, 2, decision_count=50 + 2 * (MAX_JOB_UPDATES + 3))
    assert learn_until_done(make_learner("dqn"), experience) == [MAX_JOB_UPDATES, 3]


def test_the_bound_is_lower_for_expensive_updates():
    layer = {"inputs": {"size": 84, "stack": 4}, "network": {"torso": "nature"}, "learning": {"batch": 32}}
    assert 1 <= make_learner("drqn", layer).controllers[0].update_limit <= 4


def test_no_simulated_environment_waits_for_real_time_updates():
    learner = make_learner("dqn")
    assert not learner.learn(make_experience(2, 2, decision_count=1000), realtime=True).has_pending_updates
    assert learner.update_count == MAX_REALTIME_JOB_UPDATES


def test_a_controller_that_is_far_behind_does_not_starve_the_others():
    learner = make_learner("hg-dagger-dqn", {"network": {"shared": False}})
    experience = make_experience(2, 2, subgoal=np.array([0, 1, 0, 1]))
    experience.decision_counts = [1000, 1000]
    learner.learn(experience, realtime=True)
    assert [controller.update_count for controller in learner.controllers] == [4, 4]


def test_an_epoch_over_many_labels_spans_several_jobs():
    learner = make_learner("hg-dagger-dqn")
    labels = make_labels(BATCH_SIZE * MAX_JOB_UPDATES + 1)
    experience = Experience(episode_ends=[make_ends([0, 1])], labels=[labels], decision_counts=[0])
    assert len(learn_until_done(learner, experience)) == 2
    assert learner.state_dict()[1]["meta_classifier.optimizer.dense.bias.step"] == MAX_JOB_UPDATES + 1


def test_a_label_update_replaces_the_labels_and_invalidates_replay_as_examples():
    learner, experience = make_learner("hg-dagger-dqn"), make_experience(2, 4)
    experience.labels, experience.label_update = [make_labels(5)], LabelUpdate(True, make_labels(2))
    learner.learn(experience, realtime=False)
    assert len(learner.imitation.labels) == 2
    assert not len(learner.imitation.sample_transitions(np.random.default_rng(0)))


def test_rows_under_inspection_are_trained_on_only_after_their_verdict():
    learner = make_learner("hg-dagger-dqn")
    assert learn_until_done(learner, make_experience(2, 30, needs_inspection=np.ones(60, bool))) == [0]
    ends = make_ends([0, 1], rejected_step_count=np.array([0, 30]))
    assert learn_until_done(learner, Experience(episode_ends=[ends], decision_counts=[60])) == [5]
    assert set(learner.replay.sample([0], 200, np.random.default_rng(0))) == set(range(0, 60, 2))


def test_excluded_subgoals_are_no_longer_sampled():
    learner, experience = make_learner("hg-dagger-dqn"), make_experience(2, 2, subgoal=np.array([0, 1, 0, 1]))
    experience.excluded_subgoals = (0,)
    learner.learn(experience, realtime=False)
    assert [learner.replay.can_sample([subgoal]) for subgoal in (0, 1)] == [False, True]


def test_published_weights_never_change():
    learner = make_learner("dqn")
    weights = learner.get_weights()
    expected_arrays = copy.deepcopy(weights.arrays)
    learner.learn(make_experience(1, 10), realtime=False)
    assert learner.get_weights() is weights
    learner.learn(make_experience(1, 50, decision_count=60), realtime=False)
    assert learner.get_weights().version > weights.version
    np.testing.assert_equal(weights.arrays, expected_arrays)


def test_concurrent_classifier_updates_repeat_exactly():
    layer = {"hierarchy": {"rechoose": True}, "replay": {"prioritized": True}, "meta": {"dropout": 0.5}}
    weights = []
    for _ in range(2):
        learn_until_done(learner := make_learner("hg-dagger-dqn", layer), make_experience(4, 25))
        weights.append(learner.get_weights().arrays)
    np.testing.assert_equal(*weights)


@pytest.mark.parametrize("agent_name", ["drqn", "hg-dagger-dqn"])
def test_a_restored_learner_continues_exactly(agent_name):
    layer = {
        "inputs": {"stack": 2},
        "hierarchy": {"rechoose": True},
        "learning": {"average": 0.9},
        "recurrent": {"window": 2},
        "replay": {"prioritized": True},
    }
    original, restored = make_learner(agent_name, layer), make_learner(agent_name, layer)
    learn_until_done(original, make_experience(4, 15))
    metadata, arrays = original.state_dict()
    restored.replay.restore(0, original.replay.read(original.replay.rows))
    restored.load_state_dict(json.loads(json.dumps(metadata)), arrays)
    for learner in (original, restored):
        assert learn_until_done(learner, Experience(decision_counts=[70])) == [5]
    np.testing.assert_equal(restored.state_dict(), original.state_dict())


def test_a_resumed_learner_uses_the_current_learning_rate():
    original, restored = make_learner("dqn"), make_learner("dqn", {"learning": {"rate": 0.5}})
    learn_until_done(original, make_experience(4, 15))
    restored.load_state_dict(*original.state_dict())
    assert restored.controllers[0].train_state.optimizer.param_groups[0]["lr"] == 0.5


def test_loaded_weights_reach_the_target_network_and_must_fit():
    learner, weights = make_learner("dqn"), make_learner("dqn", {"seed": 1}).get_weights().arrays
    learner.load_weights(weights)
    np.testing.assert_equal(learner.get_weights().arrays, weights)
    target_bias = learner.state_dict()[1]["controller0.target.q_head.bias"]
    np.testing.assert_equal(target_bias, weights["controller0.q_head.bias"])
    with pytest.raises(InputError, match="shape"):
        make_learner("dqn", {"network": {"width": 16}}).load_weights(weights)
