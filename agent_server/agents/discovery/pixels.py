"""UHRL's controller for a Malmo mission: the sub-policies and the classifier of the DQN agents.

The networks have a fixed set of heads: one for each anomaly that may be found, then one for each cluster.
The actor is given the current head, and never reads the mission's subgoal tests.
"""

from dataclasses import replace

import numpy as np

from agent_server.agents.actor import DqnActor
from agent_server.agents.directors import Attempt, Director
from agent_server.agents.discovery.coordinator import DiscoveryCoordinator
from agent_server.agents.discovery.state import STATE_KEY, DiscoveryState
from agent_server.agents.discovery.subgoal_tracker import SubgoalTracker
from agent_server.agents.dqn_agent import DqnAgent
from agent_server.agents.interface import Job
from agent_server.algorithms.experience import LabelUpdate
from agent_server.core.policy import NO_SUBGOAL, Policy, PolicyState
from agent_server.core.types import Arrays, Metadata
from agent_server.policies.model_spec import ModelSpec
from agent_server.policies.network_policy import NetworkPolicy
from agent_server.settings import DiscoverySettings, Settings, resolve_settings
from env_bridge.backend import RESET
from env_bridge.ticks import StepBatch, TaskSpec
from env_bridge.utils.errors import InputError


def _build_head_spec(spec: TaskSpec, settings: DiscoverySettings) -> TaskSpec:
    """`spec` with a subgoal for each head."""
    anomalies = [f"subgoal {settings.clusters + index}" for index in range(settings.max_anomalies)]
    return replace(spec, subgoals=(*anomalies, *(f"cluster {index}" for index in range(settings.clusters))))


def _get_head_index(subgoal: int, settings: DiscoverySettings) -> int:
    return (subgoal - settings.clusters) % (settings.clusters + settings.max_anomalies)


class PlanDirector(Director):
    """Accepts the assigned subgoal. The classifier learns from the trajectories, and needs no labels."""

    def begin_attempt(self, attempt: Attempt, scores: np.ndarray) -> bool:
        self.counts["choices"] += 1
        return True

    def select_repeated_subgoal(self, attempts: list[Attempt]) -> int | None:
        """If the mission can succeed, a completed plan lacks the success, and the search needs the ticks."""
        return attempts[-1].subgoal if attempts and not self._model_spec.spec.can_succeed else None


class DiscoveryPolicy(NetworkPolicy):
    """Acts on frames alone. `discovery_state` names the heads, and is stored with the weights."""

    def __init__(self, policy: NetworkPolicy, discovery_state: DiscoveryState) -> None:
        super().__init__(policy.model_spec, policy.networks, (), policy.repeats_last_subgoal)
        self.discovery_state = discovery_state
        names = [anomaly.name for anomaly in discovery_state.stage.anomalies]
        self.spec = replace(policy.spec, subgoals=(*names, *policy.spec.subgoals[len(names) :]))

    def export(self) -> tuple[Metadata, Arrays]:
        metadata, arrays = super().export()
        return metadata | {STATE_KEY: self.discovery_state.model_dump()}, arrays


class PixelActor:
    """Assigns the subgoals of a `DqnActor`. A tracker runs during walks, and otherwise only on events."""

    def __init__(self, actor: DqnActor, coordinator: DiscoveryCoordinator, model_spec: ModelSpec) -> None:
        self._actor, self._coordinator, self._settings = actor, coordinator, model_spec.settings.discovery
        self.is_greedy = actor.is_greedy
        env_count = len(actor.is_greedy)
        self._trackers: dict[int, SubgoalTracker] = {}
        self._heads = np.zeros(env_count, np.int64)
        self._clocks = np.zeros(env_count, np.int64)
        self._inventories = np.zeros((env_count, len(model_spec.spec.items)), np.int64)
        self._needs_every_step = np.ones(env_count, bool)

    def act(
        self, batch: StepBatch, env_mask: np.ndarray, state: PolicyState, pinned: Policy | None
    ) -> tuple[np.ndarray, PolicyState]:
        coordinator = self._coordinator
        elapsed_ticks = np.where(batch.is_first, 0, batch.clock - self._clocks)
        coordinator.tick_count += int(elapsed_ticks[env_mask].sum())
        has_event = (
            (batch.tick_rewards > 0).any(1) | (batch.inventory > self._inventories).any(1) | batch.done
        )
        tracked_rows = np.flatnonzero(env_mask & (has_event | self._needs_every_step)).tolist()
        for env_index in tracked_rows:
            self._track_step(batch, env_index, max(1, int(elapsed_ticks[env_index])))
        self._clocks[env_mask], self._inventories[env_mask] = batch.clock[env_mask], batch.inventory[env_mask]

        actions, state = self._actor.act(batch, env_mask, state, pinned, self._heads)
        for env_index in tracked_rows:
            tracker = self._trackers[env_index]
            if tracker.is_walk and tracker.summary.phase_id != coordinator.state.batch and not pinned:
                actions[env_index, 0] = RESET  # its route is out of date
        for env_index in np.flatnonzero(env_mask & (batch.done | (actions[:, 0] == RESET))).tolist():
            is_greedy, truncated = bool(self.is_greedy[env_index]), bool(batch.truncated[env_index])
            coordinator.episodes.append(self._trackers[env_index].build_summary(is_greedy, truncated))
        return actions, state

    def _track_step(self, batch: StepBatch, env_index: int, tick_count: int) -> None:
        coordinator, inventory = self._coordinator, batch.inventory[env_index].tolist()
        if env_index not in self._trackers:
            self._trackers[env_index] = SubgoalTracker(
                coordinator.state, coordinator.detector, self._settings.clusters, inventory
            )
        tracker = self._trackers[env_index]
        subgoal = tracker.record_step(
            batch.tick_rewards[env_index, :tick_count].tolist(),
            batch.tick_poses[env_index, :tick_count].tolist(),
            inventory,
            int(batch.status[env_index]),
        )
        self._heads[env_index] = NO_SUBGOAL if subgoal is None else _get_head_index(subgoal, self._settings)
        self._needs_every_step[env_index] = tracker.is_walk or tracker.has_pending_event

    def end_episode(self, env_index: int) -> Metadata:
        self._needs_every_step[env_index] = True
        return self._actor.end_episode(env_index) | {"phase": self._trackers.pop(env_index).phase}


class PixelController(DqnAgent):
    def __init__(self, spec: TaskSpec, settings: Settings, coordinator: DiscoveryCoordinator) -> None:
        if not settings.hierarchy.rechoose or settings.hierarchy.split_after or settings.expert != "rule":
            raise InputError(
                f"{settings.agent} discovers its subgoals and chooses among them from frames: it needs "
                "hierarchy.rechoose on and hierarchy.split_after = 0, and takes no expert"
            )
        self._coordinator, self._settings = coordinator, settings.discovery
        self._final_plan: tuple[int, ...] = ()  # replay samples only its subgoals
        self._discovery_policy: DiscoveryPolicy | None = None
        super().__init__(_build_head_spec(spec, settings.discovery), settings, PlanDirector)

    def create_actor(self, env_count: int, realtime: bool) -> PixelActor:
        return PixelActor(DqnActor(self.shared, env_count, realtime), self._coordinator, self.model_spec)

    def exchange(self, realtime: bool) -> Job:
        state, experience = self._coordinator.state, self.shared.experience
        if state.stage.plan[: len(self._published_plan)] != self._published_plan:
            experience.label_update = LabelUpdate(forget=True)  # the trajectories so far follow another plan
        if state.phase == "final" and state.stage.full_plan != self._final_plan:
            # The transitions of brute-force plans and failed walks would only dilute the batches.
            self._final_plan = state.stage.full_plan
            used_heads = {_get_head_index(subgoal, self._settings) for subgoal in self._final_plan}
            experience.excluded_subgoals = tuple(
                sorted(set(range(self.model_spec.subgoal_count)) - used_heads)
            )
        return super().exchange(realtime)

    def _publish_policy(self) -> None:
        super()._publish_policy()
        self._published_plan = self._coordinator.state.stage.plan

    @property
    def next_policy(self) -> DiscoveryPolicy:
        newest, state, policy = super().next_policy, self._coordinator.search.state, self._discovery_policy
        if not (policy and policy.networks is newest.networks and policy.discovery_state is state):
            policy = self._discovery_policy = DiscoveryPolicy(newest, state)
        return policy

    @staticmethod
    def restore_player(spec: TaskSpec, metadata: Metadata, arrays: Arrays) -> DiscoveryPolicy:
        head_spec = _build_head_spec(spec, resolve_settings(metadata["settings"]).discovery)
        policy = DqnAgent.restore_player(head_spec, metadata, arrays)
        return DiscoveryPolicy(policy, DiscoveryState.model_validate(metadata[STATE_KEY]))
