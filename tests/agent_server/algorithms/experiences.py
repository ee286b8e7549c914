"""Learners and random experience for them, without an actor."""

import numpy as np

from agent_server.algorithms.experience import Experience
from agent_server.algorithms.learner import Learner
from agent_server.policies.model_spec import ModelSpec
from agent_server.replay.transitions import EpisodeEnds, Transitions
from agent_server.settings import resolve_settings
from tests.agent_server.agents.toys import SMALL, KeyFetch

FRAME_SHAPE = (1, 42, 42)


def make_learner(agent_name, *layers, learner_class=Learner):
    settings = resolve_settings(SMALL, {"agent": agent_name, "network": {"shared": True}}, *layers)
    return learner_class(ModelSpec(KeyFetch().spec, settings), np.random.default_rng(0))


def make_transitions(episode_ids, seed=0, **columns):
    rng, count = np.random.default_rng(seed), len(episode_ids)
    random_columns = {
        "frame": rng.integers(256, size=(count, *FRAME_SHAPE), dtype=np.uint8),
        "action": rng.integers(3, size=count),
        "reward": rng.normal(size=count),
        "terminated": np.zeros(count, bool),
    }
    return Transitions(episode_id=np.array(episode_ids), **random_columns | columns)


def make_ends(episode_ids, **columns):
    frames = np.zeros((len(episode_ids), *FRAME_SHAPE), np.uint8)
    return EpisodeEnds(episode_id=np.array(episode_ids), frame=frames, **columns)


def make_experience(env_count, step_count, decision_count=None, **columns):
    """`step_count` decisions in each of `env_count` episodes, none of which ends."""
    transitions = make_transitions(np.tile(np.arange(env_count), step_count), **columns)
    return Experience([transitions], decision_counts=[decision_count or env_count * step_count])


def learn_until_done(learner, experience):
    """Returns the update count of each job."""
    counts, has_pending_updates = [], True
    while has_pending_updates:
        previous_count = learner.update_count
        has_pending_updates = learner.learn(experience, realtime=False).has_pending_updates
        counts.append(learner.update_count - previous_count)
        experience = Experience(decision_counts=experience.decision_counts)
    return counts
