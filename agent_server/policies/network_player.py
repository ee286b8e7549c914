"""The per-tick `play(slots)` interface, on top of a policy's batched step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agent_server.core.policy import ExplainablePolicy, Observations, Policy, PolicyState
from agent_server.core.slot import Slot
from agent_server.core.types import Arrays, Metadata


@dataclass(slots=True)
class CurrentDecision:
    """The value of `slot.memory`: the inputs and outputs of the latest step, for a batch of one."""

    observations: Observations
    state: PolicyState
    actions: list[int]
    next_state: PolicyState
    tick: int = 0  # the index of the next action; at 0 a new decision is due


class NetworkPlayer:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.spec, self.reads_facts = policy, policy.spec, policy.reads_facts

    def export(self) -> tuple[Metadata, Arrays]:
        return self.policy.export()

    def play(self, slots: Sequence[Slot]) -> list[int]:
        return [self._play_tick(slot) for slot in slots]

    def explain(self, slot: Slot) -> Metadata:
        """The current decision's `subgoal`, `decisions`, `chosen` and `values`. The slot is not modified."""
        if not isinstance(self.policy, ExplainablePolicy):
            return {}
        decision = slot.memory or self._compute_decision(slot)
        return self.policy.explain_step(decision.observations, decision.state)

    def _play_tick(self, slot: Slot) -> int:
        if slot.memory is None or slot.memory.tick == 0:
            slot.memory = self._compute_decision(slot)
        decision = slot.memory
        action = decision.actions[decision.tick]
        decision.tick = (decision.tick + 1) % len(decision.actions)
        return action

    def _compute_decision(self, slot: Slot) -> CurrentDecision:
        is_first = slot.memory is None
        state = self.policy.initial_state(1) if is_first else slot.memory.next_state
        met = None if slot.met is None else np.array([slot.met], bool)
        privileged_state = (np.array([values]) for values in slot.facts or ())
        observations = Observations(slot.frames[-1][None], np.array([is_first]), met, *privileged_state)
        actions, next_state = self.policy.step(observations, state)
        return CurrentDecision(observations, state, actions[0].tolist(), next_state)
