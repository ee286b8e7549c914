"""The batched policy step, which training, serving, evaluation and export all call."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from agent_server.core.types import Arrays, Metadata
from env_bridge.ticks import StepBatch, TaskSpec

PolicyState = Arrays  # each array has a row per environment

NO_SUBGOAL = -1

# These entries describe the environment and not the policy, so they outlive a policy swap.
ENVIRONMENT_STATE_KEYS = ("frames", "keys", "slots")


class Observations(NamedTuple):
    """A policy's inputs at one decision, with a row per environment."""

    frames: np.ndarray
    is_first: np.ndarray  # bool; the policy resets the state of these rows
    met: np.ndarray | None = None  # the subgoal tests, if the task's subgoals are the policy's own
    pose: np.ndarray | None = None  # privileged state, only if the policy has `reads_facts`
    inventory: np.ndarray | None = None  # likewise


@runtime_checkable
class Policy(Protocol):
    """A pure function of observations and state, whose weights never change."""

    spec: TaskSpec
    action_repeat: int  # ticks per decision
    reads_facts: bool

    def initial_state(self, env_count: int) -> PolicyState: ...

    def step(self, observations: Observations, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
        """One greedy decision per row: the mission's actions as (env_count, action_repeat), and the state."""

    def export(self) -> tuple[Metadata, Arrays]:
        """What the agent's `restore_player` needs to rebuild this policy."""


@runtime_checkable
class ExplainablePolicy(Protocol):
    def explain_step(self, observations: Observations, state: PolicyState) -> Metadata:
        """For one row, and the state before its step: `subgoal`, `decisions`, `chosen` and `values`."""


def select_observations(policy: Policy, task: TaskSpec, batch: StepBatch) -> Observations:
    """Only the inputs that `policy` declares."""
    met = batch.met if policy.spec.subgoals == task.subgoals else None
    privileged = (batch.pose, batch.inventory) if policy.reads_facts else (None, None)
    return Observations(batch.frames, batch.is_first, met, *privileged)
