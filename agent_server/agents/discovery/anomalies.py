"""Anomaly detection: a positive reward, or a new item, marks a subgoal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from agent_server.agents.discovery.state import Anomaly
from agent_server.settings import DiscoverySettings
from env_bridge.ticks import MAP_VIEW, Status, TaskSpec

REPORT_LAG = 2  # ticks by which Malmo may report an item before or after its reward
ANOMALY_RADIUS = 1.5  # blocks between two rewards that count as one, where positions are continuous


@dataclass(slots=True)
class DetectorState:
    """Of one episode. An event is pending while the rest of its reports may still arrive."""

    max_counts: list[int]  # of each item so far
    gained_items: list[int] = field(default_factory=list)  # in the pending event
    reward: float = 0.0
    position: Sequence[float] = ()
    pending_ticks: int | None = None  # since the pending event began, if there is one


class AnomalyDetector:
    def __init__(self, spec: TaskSpec, settings: DiscoverySettings) -> None:
        self._items, self._settings = spec.items, settings
        self._is_room_world = spec.view == MAP_VIEW
        self.anomalies: tuple[Anomaly, ...] = ()

    def detect_anomalies(
        self, state: DetectorState, reward: float, pose: Sequence[float], inventory: list[int], status: int
    ) -> list[int]:
        """The indices in `anomalies` of those that this tick completes, new ones included."""
        gained_items = []
        if inventory != state.max_counts:
            gained_items = [item for item, count in enumerate(inventory) if count > state.max_counts[item]]
            state.max_counts = list(map(max, inventory, state.max_counts, strict=True))
        if gained_items or reward > 0 or status == Status.SUCCESS:
            state.gained_items += gained_items
            state.reward += max(reward, 0.0)
            state.position, state.pending_ticks = pose[:3], state.pending_ticks or 0
        if state.pending_ticks is None:
            return []
        is_complete = self._is_room_world or (state.gained_items and state.reward) or status > Status.RUNNING
        if state.pending_ticks < REPORT_LAG and not is_complete:
            state.pending_ticks += 1
            return []
        indices = [
            self._register_event(event) for event in self._build_events(state, status == Status.SUCCESS)
        ]
        state.gained_items, state.reward, state.pending_ticks = [], 0.0, None
        return [index for index in indices if index is not None]

    def _build_events(self, state: DetectorState, success: bool) -> list[Anomaly]:
        x, y, z = state.position
        event = Anomaly(place=(x, y, z), reward=round(state.reward, 4), success=success)
        if success or not state.gained_items:
            return [event]
        # Without a reward only an item's first copy counts, since digging yields many.
        return [
            event.model_copy(update={"item": self._items[item], "count": state.max_counts[item]})
            for item in dict.fromkeys(state.gained_items)
            if state.reward > 0 or (self._settings.unrewarded_items and state.max_counts[item] == 1)
        ]

    def _register_event(self, event: Anomaly) -> int | None:
        """The index of `event` in `anomalies`, or None if it is new and `max_anomalies` is reached."""
        for index, anomaly in enumerate(self.anomalies):
            if self._is_same_event(event, anomaly):
                return index
        reserved_for_success = not any(anomaly.success for anomaly in (*self.anomalies, event))
        if len(self.anomalies) + reserved_for_success >= self._settings.max_anomalies:
            return None
        self.anomalies += (event,)
        return len(self.anomalies) - 1

    def _is_same_event(self, event: Anomaly, other: Anomaly) -> bool:
        if self._is_room_world:
            return event.place == other.place
        if (event.success, event.item, event.count) != (other.success, other.item, other.count):
            return False
        return (
            event.success or event.item is not None or math.dist(event.place, other.place) <= ANOMALY_RADIUS
        )
