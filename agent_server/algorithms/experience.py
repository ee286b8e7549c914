"""The learner's input and output. All of it is plain data, so that it can cross a process boundary."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from agent_server.core.types import Arrays
from agent_server.planner.plan import Plan
from agent_server.replay.transitions import EpisodeEnds, Transitions


class Stage(Enum):
    FIRST = auto()
    WIDE = auto()
    WIDE_BATCHED = auto()  # with so many simulated environments that updates, not ticks, are the cost


class Labels(NamedTuple):
    """Training examples of the meta-controller classifier."""

    frames: np.ndarray  # uint8 (n, inputs.stack, size, size)
    subgoals: np.ndarray  # (n,)


class LabelUpdate(NamedTuple):
    """Labels that were given or withdrawn after their episodes ended."""

    forget: bool  # drop all earlier labels, and stop using the transitions stored so far as examples
    labels: Labels | None = None


@dataclass
class Experience:
    """What the actor has collected since the last job."""

    transitions: list[Transitions] = field(default_factory=list)
    episode_ends: list[EpisodeEnds] = field(default_factory=list)
    meta_transitions: list[Transitions] = field(default_factory=list)  # h-DQN's; `frame` is a whole stack
    meta_episode_ends: list[EpisodeEnds] = field(default_factory=list)
    labels: list[Labels] = field(default_factory=list)
    label_update: LabelUpdate | None = None  # applied after `labels`
    plans: dict[int, Plan] = field(default_factory=dict)  # by context id; only those that changed
    excluded_subgoals: tuple[int, ...] = ()  # their rows stored so far are never sampled again
    decision_counts: list[int] = field(default_factory=list)  # the run's totals, per controller
    stage: Stage = Stage.FIRST
    success_rate: float = 0.0  # of the recent exploring episodes
    choice_count: int = 0  # the run's total of meta-controller choices


class Weights(NamedTuple):
    """A snapshot of the acting networks. Nothing writes to its arrays."""

    version: int  # increases whenever the weights change
    arrays: Arrays  # float32, keyed like the state dict of `ModelSpec`'s networks


class LearnResult(NamedTuple):
    metrics: dict[str, float]  # of the job's last updates; empty if it made none
    has_pending_updates: bool  # the job stopped at its bound
