"""One episode of a Malmo mission: its current subgoal, and its summary for the search."""

import math
from collections.abc import Sequence

from agent_server.agents.discovery.anomalies import AnomalyDetector, DetectorState
from agent_server.agents.discovery.meta import AbstractState, MetaTransition
from agent_server.agents.discovery.search import EpisodeSummary
from agent_server.agents.discovery.state import Anomaly, DiscoveryState
from env_bridge.ticks import Status

INTRINSIC_REWARD = 1.0  # the meta-controller's reward for an anomaly whose environment reward is 0


def build_anomaly_choice(met_bits: int, subgoal: int, anomaly: Anomaly) -> MetaTransition:
    """Episodes are too expensive to try every choice, so a detected anomaly is recorded as one."""
    next_state = None if anomaly.success else _to_abstract_state(met_bits | 1 << subgoal)
    reward = anomaly.reward or INTRINSIC_REWARD
    return MetaTransition(_to_abstract_state(met_bits), subgoal, reward, next_state, (subgoal,))


def _to_abstract_state(met_bits: int) -> AbstractState:
    """Without the cluster: a frame does not show which were visited, so no learned plan may contain one."""
    return met_bits, 0


class SubgoalTracker:
    def __init__(
        self, state: DiscoveryState, detector: AnomalyDetector, cluster_count: int, inventory: list[int]
    ) -> None:
        self._stage, self._detector, self._cluster_count = state.stage, detector, cluster_count
        self._detector_state = DetectorState(inventory)
        self._route = list(state.route if state.phase == "walk" else state.stage.full_plan)
        self._met_bits = 0
        self.phase = state.phase
        self.is_walk = state.phase == "walk" or not self._route
        self.summary = EpisodeSummary(state.batch)

    @property
    def has_pending_event(self) -> bool:
        return self._detector_state.pending_ticks is not None

    def record_step(
        self, rewards: list[float], poses: list[list[float]], inventory: list[int], status: int
    ) -> int | None:
        """Takes each tick's reward and pose, and the last tick's `inventory` and `status`.

        Returns the subgoal to pursue, or None once the plan is complete. A walk pursues the next undiscovered
        anomaly, so that its transitions train that anomaly's head.
        """
        last_tick = len(rewards) - 1
        # The tick of an item's gain is not reported, so it is taken to be that of its likely reward.
        rewarded_ticks = (tick for tick, reward in enumerate(rewards) if reward > 0)
        gain_tick = 0 if self.has_pending_event else next(rewarded_ticks, last_tick)
        for tick, (reward, pose) in enumerate(zip(rewards, poses, strict=True)):
            counts = inventory if tick >= gain_tick else self._detector_state.max_counts
            self._record_tick(reward, pose, counts, status if tick == last_tick else Status.RUNNING)
        if self._route:
            return self._route[0]
        return self._cluster_count + len(self._detector.anomalies) if self.is_walk else None

    def _record_tick(self, reward: float, pose: Sequence[float], inventory: list[int], status: int) -> None:
        position = math.floor(pose[0]) + 0.5, math.floor(pose[2]) + 0.5
        if self.is_walk:
            self.summary.positions.append(position)
        for index in self._detector.detect_anomalies(self._detector_state, reward, pose, inventory, status):
            if not self._met_bits >> (subgoal := self._cluster_count + index) & 1:
                choice = build_anomaly_choice(self._met_bits, subgoal, self._detector.anomalies[index])
                self.summary.meta_transitions.append(choice)
                self._met_bits |= 1 << subgoal
        route = self._route
        while route and (self._met_bits >> route[0] & 1 or route[0] == self._stage.find_cluster(position)):
            del route[0]

    def build_summary(self, is_greedy: bool, truncated: bool) -> EpisodeSummary:
        """A greedy episode's choices were the classifier's, so they do not evaluate the plan."""
        transitions = self.summary.meta_transitions
        is_unfinished = not transitions or transitions[-1].next_state is not None
        if is_greedy:
            transitions.clear()
        elif is_unfinished and self._route and self._route[0] >= self._cluster_count:
            state = _to_abstract_state(self._met_bits)
            transitions.append(MetaTransition(state, self._route[0], 0.0, state if truncated else None))
        return self.summary
