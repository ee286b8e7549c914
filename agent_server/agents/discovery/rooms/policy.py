"""An immutable policy for a room world: the meta-controller's table over the controllers' moves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from agent_server.agents.discovery.meta import AbstractState
from agent_server.agents.discovery.rooms.states import MOVE_COUNT, RoomState, read_slot_state
from agent_server.agents.discovery.rooms.tables import UNKNOWN_MOVE
from agent_server.agents.discovery.state import STATE_KEY, DiscoveryState
from agent_server.core.policy import NO_SUBGOAL
from agent_server.core.slot import Slot
from agent_server.core.types import Arrays, Metadata
from env_bridge.ticks import TaskSpec


@dataclass(slots=True)
class TabularPolicyState:
    """Of one episode."""

    rng: Random = field(default_factory=lambda: Random(0))  # also for states that the tables lack
    met_bits: int = 0  # a bit for each achieved subgoal that is an anomaly
    subgoal: int = NO_SUBGOAL
    step_count: int = 0  # of the current attempt


class StateFeatures(NamedTuple):
    cluster: int
    goal_bits: int  # the subgoals whose attempt ends in this state
    met_bits: int  # the anomalies that this state shows to be achieved


class RoomPolicy:
    """Slot-based, since each episode draws from its own random generator."""

    reads_facts = True

    def __init__(
        self, spec: TaskSpec, discovery_state: DiscoveryState, attempt_steps: int, arrays: Arrays
    ) -> None:
        """`arrays` has `moves` for each of `states`, and `values` for each of `abstracts`, by subgoal."""
        self.spec, self.discovery_state, self._stage = spec, discovery_state, discovery_state.stage
        self._attempt_steps, self._arrays = attempt_steps, arrays
        self._moves = dict(zip(map(tuple, arrays["states"].tolist()), arrays["moves"].tolist(), strict=True))
        self._meta_values = dict(
            zip(map(tuple, arrays["abstracts"].tolist()), arrays["values"].tolist(), strict=True)
        )
        self._subgoal_count = len(self._stage.names)
        self._feature_cache: dict[RoomState, StateFeatures] = {}

    def export(self) -> tuple[Metadata, Arrays]:
        return {
            STATE_KEY: self.discovery_state.model_dump(),
            "attempt_steps": self._attempt_steps,
        }, self._arrays

    def play(self, slots: Sequence[Slot]) -> list[int]:
        for slot in slots:
            slot.memory = slot.memory or TabularPolicyState()
        return [1 + self.select_greedy_move(slot.memory, read_slot_state(slot)) for slot in slots]

    def select_greedy_move(self, policy_state: TabularPolicyState, state: RoomState) -> int:
        if self.observe_state(policy_state, state):
            self.select_subgoal(policy_state, state)
        return self.select_move(policy_state, state)

    def _get_features(self, state: RoomState) -> StateFeatures:
        if state not in self._feature_cache:
            stage, center = self._stage, (state[0] + 0.5, state[1] + 0.5)
            cluster = stage.find_cluster(center)
            goal_bits, met_bits = (1 << cluster if stage.centroids else 0), 0
            for subgoal, anomaly in enumerate(stage.anomalies, len(stage.centroids)):
                goal_bits |= (is_at_anomaly := anomaly.position_xz == center) << subgoal
                if anomaly.item:
                    met_bits |= (state[2] >> self.spec.items.index(anomaly.item) & 1) << subgoal
                elif not anomaly.success:
                    met_bits |= is_at_anomaly << subgoal
            self._feature_cache[state] = StateFeatures(cluster, goal_bits, met_bits)
        return self._feature_cache[state]

    def list_visits(self, policy_state: TabularPolicyState, state: RoomState, is_rewarded: bool) -> list[int]:
        """The subgoals that a plan records for `state`: the cluster pursued, or an anomaly with a reward."""
        cluster_count, goal_bits = len(self._stage.centroids), self._get_features(state).goal_bits
        anomalies = range(cluster_count, self._subgoal_count) if is_rewarded else ()
        clusters = [policy_state.subgoal] if 0 <= policy_state.subgoal < cluster_count else []
        return [subgoal for subgoal in (*clusters, *anomalies) if goal_bits >> subgoal & 1]

    def get_abstract_state(self, policy_state: TabularPolicyState, state: RoomState) -> AbstractState:
        return policy_state.met_bits, self._get_features(state).cluster

    def observe_state(self, policy_state: TabularPolicyState, state: RoomState) -> bool:
        """Update `met_bits`, and return whether the attempt has ended."""
        _, goal_bits, met_bits = self._get_features(state)
        policy_state.met_bits |= met_bits
        subgoal, is_timed_out = policy_state.subgoal, policy_state.step_count >= self._attempt_steps
        return subgoal == NO_SUBGOAL or is_timed_out or bool(goal_bits >> subgoal & 1)

    def select_subgoal(
        self, policy_state: TabularPolicyState, state: RoomState, epsilon: float = 0.0
    ) -> None:
        """Greedy over positive values, by the plan in an unknown abstract state, and otherwise random."""
        goal_bits, met_bits = self._get_features(state).goal_bits, policy_state.met_bits
        candidates = [subgoal for subgoal in range(self._subgoal_count) if not goal_bits >> subgoal & 1]
        values = self._meta_values.get(self.get_abstract_state(policy_state, state))
        if policy_state.rng.random() >= epsilon:
            if values and (positive := [subgoal for subgoal in candidates if values[subgoal] > 0]):
                candidates = [max(positive, key=values.__getitem__)]
            elif not values:
                unmet = [subgoal for subgoal in self._stage.plan if not met_bits >> subgoal & 1]
                candidates = [subgoal for subgoal in unmet if subgoal in candidates][:1] or candidates
        policy_state.subgoal, policy_state.step_count = policy_state.rng.choice(candidates or [NO_SUBGOAL]), 0

    def select_move(self, policy_state: TabularPolicyState, state: RoomState, epsilon: float = 0.0) -> int:
        policy_state.step_count += 1
        moves = self._moves.get(state) if policy_state.subgoal != NO_SUBGOAL else None
        move = moves[policy_state.subgoal] if moves else UNKNOWN_MOVE
        if move == UNKNOWN_MOVE or policy_state.rng.random() < epsilon:
            return int(MOVE_COUNT * policy_state.rng.random())
        return move
