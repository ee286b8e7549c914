"""Wraps a slot-based `Agent` as a `BatchedAgent`, and its player as a `Policy` with one tick per decision."""

import copy
from dataclasses import replace
from typing import Any, get_protocol_members

import numpy as np

from agent_server.agents.interface import (
    Agent,
    BatchedAgent,
    Job,
    PublishedPolicy,
    ReadsPrivilegedState,
    SupportsExplain,
)
from agent_server.core.policy import Observations, Policy, PolicyState
from agent_server.core.replay_storage import ReplayStorage
from agent_server.core.slot import Slot
from agent_server.core.types import Arrays, Metadata
from env_bridge.backend import RESET
from env_bridge.ticks import StepBatch
from env_bridge.transport.codec import select_rows
from env_bridge.utils.errors import InputError


def adapt_policy(policy: Policy | PublishedPolicy) -> Policy:
    return policy if isinstance(policy, Policy) else _wrap_player(policy)


def adapt_agent(agent: Any) -> BatchedAgent:
    """Raises InputError, naming the missing members, if `agent` follows neither protocol."""
    if isinstance(agent, BatchedAgent):
        return agent
    missing_members = {
        protocol.__name__: sorted(get_protocol_members(protocol) - set(dir(agent)))
        for protocol in (Agent, BatchedAgent)
    }
    if missing_members[Agent.__name__]:
        name, members = min(missing_members.items(), key=lambda item: len(item[1]))
        raise InputError(f"{type(agent).__name__} does not implement {name}: it has no {', '.join(members)}")
    return SlotAgent(agent)


def copy_slots(state: PolicyState, rows: np.ndarray) -> PolicyState:
    """The "slots" entry of `state`, if any, with copies that later steps do not mutate."""
    if "slots" not in state:
        return {}
    slots = [
        replace(slot, frames=slot.frames.copy(), memory=copy.copy(slot.memory))
        for slot in state["slots"][rows]
    ]
    return {"slots": np.array(slots, object)}


def _wrap_player(player: PublishedPolicy) -> SlotPolicy:
    return (ExplainableSlotPolicy if isinstance(player, SupportsExplain) else SlotPolicy)(player)


def _update_slots(state: PolicyState, rows: list[int], observations: Observations) -> list[Slot]:
    """Write the observations of `rows` to their slots, which are created when an episode begins."""
    frames, is_first, met, pose, inventory = observations
    slots, owns_memory = state["slots"], state["owns_memory"]
    for row in rows:
        if is_first[row] or slots[row] is None:
            slots[row] = Slot()
        slot = slots[row]
        if not owns_memory[row]:
            slot.memory, owns_memory[row] = None, True
        slot.frames.append(frames[row])
        slot.met = None if met is None else met[row]
        slot.facts = (
            None if pose is None or inventory is None else (pose[row].tolist(), inventory[row].tolist())
        )
    return slots[rows].tolist()


class SlotPolicy:
    """Its state holds `Slot` objects, which `step` mutates."""

    action_repeat = 1

    def __init__(self, player: PublishedPolicy) -> None:
        self.player = player
        self.spec = player.spec
        self.reads_facts = isinstance(player, ReadsPrivilegedState) and player.reads_facts

    def initial_state(self, env_count: int) -> PolicyState:
        # A swap keeps "slots" and resets "owns_memory", which then resets each `slot.memory`.
        return {"slots": np.full(env_count, None), "owns_memory": np.zeros(env_count, bool)}

    def step(self, observations: Observations, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
        slots = _update_slots(state, list(range(len(observations.frames))), observations)
        return np.array(self.player.play(slots), np.int16).reshape(len(slots), 1), state

    def export(self) -> tuple[Metadata, Arrays]:
        return self.player.export()


class ExplainableSlotPolicy(SlotPolicy):
    player: Any

    def explain_step(self, observations: Observations, state: PolicyState) -> Metadata:
        """`state` must hold the result of `copy_slots` after the step, as `explain` expects."""
        return self.player.explain(state["slots"][0])


class SlotActor:
    def __init__(self, agent: Agent, env_count: int, realtime: bool) -> None:
        self._agent = agent
        self._realtime = realtime
        self._notes: dict[int, Metadata] = {}  # by environment; outlives a swap to a policy without slots
        self.is_greedy = np.zeros(env_count, bool)

    def act(
        self, batch: StepBatch, env_mask: np.ndarray, state: PolicyState, pinned: Policy | None
    ) -> tuple[np.ndarray, PolicyState]:
        assert pinned is None or isinstance(pinned, SlotPolicy)
        rows = np.flatnonzero(env_mask).tolist()
        slots = _update_slots(state, rows, Observations(batch.frames, batch.is_first, batch.met))
        for slot in slots:
            slot.realtime = self._realtime
        actions = np.full((len(env_mask), 1), RESET, np.int16)
        actions[rows, 0] = self._agent.act(slots, select_rows(batch, rows), pinned.player if pinned else None)
        for row, slot in zip(rows, slots, strict=True):
            self._notes[row], self.is_greedy[row] = slot.notes, slot.notes.get("greedy", False)
        return actions, state

    def may_become_greedy(self, env_index: int) -> bool:
        """An `Agent` may set `notes["greedy"]` as late as the episode's last tick."""
        return "greedy" not in self._notes.get(env_index, {})

    def end_episode(self, env_index: int) -> Metadata:
        return self._notes.pop(env_index)


class SlotAgent:
    has_pending_updates = False

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._policy = _wrap_player(agent.player)

    @property
    def policy(self) -> Policy:
        if self._policy.player is not self._agent.player:
            self._policy = _wrap_player(self._agent.player)
        return self._policy

    @property
    def replay(self) -> ReplayStorage:
        return self._agent.replay

    def create_actor(self, env_count: int, realtime: bool) -> SlotActor:
        return SlotActor(self._agent, env_count, realtime)

    def exchange(self, realtime: bool) -> Job:
        return self._agent.exchange(realtime)

    def counters(self) -> dict[str, int]:
        return self._agent.counters()

    def state(self) -> tuple[Metadata, Arrays]:
        return self._agent.state()

    def load_state(self, metadata: Metadata, arrays: Arrays) -> None:
        self._agent.load_state(metadata, arrays)

    def close(self) -> None:
        """An `Agent` has no threads of its own: the server runs its jobs."""
