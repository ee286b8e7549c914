"""Subgoal selection during training, and the inspection that decides which attempts replay may sample."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from agent_server.agents.expert import Situation, load_expert
from agent_server.algorithms.experience import Experience, Labels, LabelUpdate
from agent_server.core.policy import NO_SUBGOAL
from agent_server.core.types import Arrays, Metadata
from agent_server.policies.model_spec import ModelSpec
from agent_server.policies.network_policy import NetworkPolicy
from agent_server.replay.transitions import EpisodeEnds, Transitions

META_EPSILON_RANGE = 1.0, 0.1  # h-DQN's, over `meta.epsilon_steps` choices

Snapshot = Callable[[], tuple[Metadata, Arrays]]  # builds a state dict from values copied earlier


@dataclass(slots=True)
class Attempt:
    """One choice of subgoal, and its result."""

    situation: Situation
    stack: np.ndarray  # the network's input at the choice
    is_repeat: bool = False  # it began with every subgoal achieved, so the meta-controller did not choose it

    # Set by `Director.begin_attempt`.
    subgoal: int = 0  # the one that the controller pursues
    chosen_subgoal: int = 0  # by the meta-controller
    label: int | None = None  # by the expert, once asked
    needs_inspection: bool = False  # replay withholds the episode's steps from here on, until it has ended
    max_ticks: float = math.inf  # the episode is abandoned if the attempt takes longer
    stops_at_other_subgoal: bool = False  # likewise if another subgoal is achieved first
    director_data: Any = None

    # Set by the actor when the attempt ends.
    step_count: int = 0
    tick_count: int = 0
    total_reward: float = 0.0  # the environment's
    achieved: bool = False
    terminated: bool = False  # the episode ended during it, other than by truncation
    final_met: tuple[bool, ...] = ()


class Director:
    """The base class serves flat agents, whose only subgoal is the mission itself.

    All methods but `mark_label_update_applied` run on the acting thread.
    """

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator) -> None:
        self._model_spec, self._rng = model_spec, rng
        self.counts = dict.fromkeys(("choices", "expert_inspections", "expert_checks", "expert_labels"), 0)

    def compute_scores(self, stacks: np.ndarray, policy: NetworkPolicy) -> np.ndarray:
        """A row of scores by subgoal for each attempt that begins in this step, from one forward pass."""
        return np.zeros((len(stacks), self._model_spec.subgoal_count))

    def begin_attempt(self, attempt: Attempt, scores: np.ndarray) -> bool:
        """Set `attempt.subgoal`, given its row of `compute_scores`. False abandons the episode."""
        return True

    def select_repeated_subgoal(self, attempts: list[Attempt]) -> int | None:
        """The subgoal that collects further rewards once all are achieved. None abandons the episode."""
        return self._model_spec.subgoal_count - 1

    def inspect_episode(
        self, attempts: list[Attempt], final_stack: np.ndarray, passed: bool, experience: Experience
    ) -> int:
        """Add the meta-controller's data to `experience`, and return how many leading attempts are valid."""
        return len(attempts)

    def take_label_update(self, policy: NetworkPolicy) -> LabelUpdate | None:
        """The label changes since the last call."""
        return None

    def mark_label_update_applied(self) -> None:
        """Called on the learning thread, after the job that carried the latest update."""

    def take_snapshot(self) -> Snapshot:
        """What a checkpoint needs besides `counts`. Runs at every exchange, so it must be cheap."""
        return lambda: ({}, {})

    def load_state_dict(self, metadata: Metadata, arrays: Arrays) -> None:
        """Called after `counts` is restored. `metadata` is empty if this director did not write it."""


class ClassifierDirector(Director):
    """Scores subgoals by the logits of the meta-controller classifier."""

    def compute_scores(self, stacks: np.ndarray, policy: NetworkPolicy) -> np.ndarray:
        return policy.compute_subgoal_logits(stacks, np.full(len(stacks), NO_SUBGOAL))


class DaggerDirector(ClassifierDirector):
    """hg-DAgger: the meta-controller chooses, and the expert labels the choices of failed episodes."""

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator) -> None:
        super().__init__(model_spec, rng)
        self._expert = load_expert(model_spec.settings.expert, model_spec.spec.subgoals)

    def begin_attempt(self, attempt: Attempt, scores: np.ndarray) -> bool:
        settings = self._model_spec.settings
        logits = scores / settings.meta.temperature
        attempt.chosen_subgoal = attempt.subgoal = int((logits + self._rng.gumbel(size=len(logits))).argmax())
        self.counts["choices"] += 1
        if settings.hierarchy.wrong_choice == "play":
            attempt.needs_inspection = True
            return True
        label = self._query_expert(attempt)
        if settings.hierarchy.wrong_choice == "correct":
            attempt.subgoal = label
        return attempt.subgoal == label

    def _query_expert(self, attempt: Attempt) -> int:
        if attempt.label is None:
            self.counts["expert_checks"] += 1
            attempt.label = self._expert(attempt.situation)
        return attempt.label

    def inspect_episode(
        self, attempts: list[Attempt], final_stack: np.ndarray, passed: bool, experience: Experience
    ) -> int:
        self.counts["expert_inspections"] += 1
        # A corrected choice is a label too, even if the episode passes.
        labeled = [attempt for attempt in attempts if not passed or attempt.chosen_subgoal != attempt.subgoal]
        add_labels(experience, labeled, [self._query_expert(attempt) for attempt in labeled])
        self.counts["expert_labels"] += len(labeled)
        return count_leading(passed or attempt.subgoal == attempt.label for attempt in attempts)


class HDqnDirector(Director):
    """h-DQN: the meta-controller learns by Q-learning from the environment's reward, with no expert."""

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator) -> None:
        super().__init__(model_spec, rng)
        self._episode_ids = itertools.count()

    def compute_scores(self, stacks: np.ndarray, policy: NetworkPolicy) -> np.ndarray:
        return policy.compute_subgoal_values(stacks)

    def begin_attempt(self, attempt: Attempt, scores: np.ndarray) -> bool:
        unmet = np.flatnonzero([not is_met for is_met in attempt.situation.met.values()])
        step_range = 0, self._model_spec.settings.meta.epsilon_steps
        if self._rng.random() < np.interp(self.counts["choices"], step_range, META_EPSILON_RANGE):
            subgoal = self._rng.choice(unmet)
        else:
            subgoal = unmet[scores[unmet].argmax()]
        attempt.chosen_subgoal = attempt.subgoal = int(subgoal)
        self.counts["choices"] += 1
        return True

    def inspect_episode(
        self, attempts: list[Attempt], final_stack: np.ndarray, passed: bool, experience: Experience
    ) -> int:
        episode_ids, final_met = np.full(len(attempts), next(self._episode_ids)), attempts[-1].final_met
        terminated = np.zeros(len(attempts), bool)
        # With every subgoal achieved there is no next choice to bootstrap from.
        terminated[-1] = attempts[-1].terminated or all(final_met)
        experience.meta_transitions.append(
            Transitions(
                episode_id=episode_ids,
                frame=np.stack([attempt.stack for attempt in attempts]),
                action=np.array([attempt.subgoal for attempt in attempts]),
                reward=np.array([attempt.total_reward for attempt in attempts]),
                terminated=terminated,
                action_mask=np.array([_encode_mask(attempt.situation.met.values()) for attempt in attempts]),
            )
        )
        final_mask = np.array([0 if terminated[-1] else _encode_mask(final_met)])
        experience.meta_episode_ends.append(
            EpisodeEnds(episode_id=episode_ids[:1], frame=final_stack[None].copy(), action_mask=final_mask)
        )
        return len(attempts)


def add_labels(experience: Experience, attempts: list[Attempt], subgoals: list[int]) -> None:
    if attempts:
        experience.labels.append(
            Labels(np.stack([attempt.stack for attempt in attempts]), np.array(subgoals))
        )


def count_leading(flags: Iterable[bool]) -> int:
    """The number of true values before the first false one."""
    return sum(itertools.takewhile(bool, flags))


def _encode_mask(flags: Iterable[bool]) -> int:
    return sum(flag << bit for bit, flag in enumerate(flags))
