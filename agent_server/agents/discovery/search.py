"""The stages of Stepwise UHRL. Plain UHRL stops after the first.

walk -> cluster -> train -> learned plan + brute-force plan + walk -> ... until the stop subgoal is found.
"""

import itertools
import logging
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agent_server.agents.discovery.meta import MetaTable, MetaTransition
from agent_server.agents.discovery.state import STATE_KEY, Anomaly, DiscoveryState, PositionXZ, Stage
from agent_server.core.types import Metadata
from agent_server.settings import Settings
from env_bridge.ticks import MAP_VIEW, TaskSpec
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

MAX_POSITIONS = 10_000  # the latest positions of walks, to which k-means is fitted
KMEANS_RESTARTS, KMEANS_ITERATIONS = 10, 300


@dataclass(slots=True)
class EpisodeSummary:
    """The search's input from one episode."""

    phase_id: int
    positions: list[PositionXZ] = field(default_factory=list)  # the cell's center, at each tick of a walk
    meta_transitions: list[MetaTransition] = field(default_factory=list)


def generate_brute_force_plans(subgoal_count: int, max_length: int) -> Iterator[tuple[int, ...]]:
    """Ordered selections without repeats, shortest first."""
    for length in range(1, max_length + 1):
        yield from itertools.permutations(range(subgoal_count), length)


def parse_stop_condition(stop: str, spec: TaskSpec) -> Callable[[Anomaly], bool]:
    if stop.lower() == "success":
        return lambda anomaly: anomaly.success
    if item := next((item for item in spec.items if item.lower() == stop.lower()), None):
        return lambda anomaly: anomaly.item == item
    if cell := re.fullmatch(r"\s*(-?\d{1,9})\s*,\s*(-?\d{1,9})\s*", stop):
        return lambda anomaly: tuple(map(math.floor, anomaly.position_xz)) == tuple(map(int, cell.groups()))
    items = f"an item of {spec.mission} ({', '.join(spec.items)}), " if spec.items else ""
    raise InputError(f"setting discovery.stop = {stop!r}: expected success, {items}or a cell as X,Z")


def fit_centroids(
    positions: deque[PositionXZ], cluster_count: int, previous: tuple[PositionXZ, ...], seed: int
) -> tuple[PositionXZ, ...]:
    """k-means, initialized from `previous` if it is not empty, so that clusters keep their indices."""
    visits = Counter(positions)
    if len(visits) <= cluster_count:  # centroids repeat, since anomaly indices start at `cluster_count`
        return tuple(itertools.islice(itertools.cycle(visits or previous or [(0.0, 0.0)]), cluster_count))
    from sklearn.cluster import KMeans

    initialization: dict[str, Any] = (
        {"init": np.array(previous), "n_init": 1} if previous else {"n_init": KMEANS_RESTARTS}
    )
    kmeans = KMeans(cluster_count, max_iter=KMEANS_ITERATIONS, random_state=seed, **initialization)
    kmeans.fit(np.array(list(visits)), sample_weight=list(visits.values()))
    return tuple((x, z) for x, z in kmeans.cluster_centers_.round(3).tolist())


class SubgoalSearch:
    def __init__(self, spec: TaskSpec, settings: Settings) -> None:
        self._settings, self._seed = settings.discovery, settings.seed
        self._is_stepwise = settings.agent != "uhrl"
        self._is_room_world = spec.view == MAP_VIEW
        self._phase_lengths = settings.rooms if self._is_room_world else settings.discovery
        self._is_stop_subgoal = parse_stop_condition(settings.discovery.stop, spec)
        self._positions: deque[PositionXZ] = deque(maxlen=MAX_POSITIONS)
        self.meta_table = MetaTable()
        self.state = DiscoveryState()

    def add_episode(self, episode: EpisodeSummary, anomalies: tuple[Anomaly, ...], tick_count: int) -> None:
        """`anomalies` and `tick_count` are the run's totals."""
        self._positions.extend(episode.positions)
        is_current = episode.phase_id == self.state.batch
        if is_current or not self._is_room_world:
            self.meta_table.learn_episode(episode.meta_transitions)
        if not is_current:
            return
        self._update_state(episodes=self.state.episodes + 1)
        state = self.state
        if state.phase == "walk":
            if state.episodes >= self._phase_lengths.walk_episodes:
                self._end_walk_phase(anomalies, tick_count)
            return
        self._update_plan(anomalies)
        if state.phase == "train" and state.episodes >= self._phase_lengths.train_episodes:
            if self._is_stepwise and not any(map(self._is_stop_subgoal, anomalies)):
                self._begin_brute_force_plan(0)
            else:
                self._begin_phase("final")

    def _end_walk_phase(self, anomalies: tuple[Anomaly, ...], tick_count: int) -> None:
        state = self.state
        if state.stages and len(anomalies) == len(state.stage.anomalies):
            self._update_plan(anomalies)
            self._begin_brute_force_plan(state.tried + 1)
            return
        if self._is_room_world:  # its abstract states refer to the clusters, which are about to move
            self.meta_table = MetaTable()
        stage = Stage(
            centroids=fit_centroids(
                self._positions, self._settings.clusters, state.stage.centroids, self._seed
            ),
            anomalies=anomalies,
            plan=self.meta_table.compute_plan(),
            detour=state.detour,
            ticks=tick_count,
        )
        self._begin_phase("train", stages=(*state.stages, stage))
        names = ", ".join(anomaly.name for anomaly in anomalies) or "nothing rewarding"
        log.info("Stage %d has found: %s.", len(self.state.stages), names)

    def _update_plan(self, anomalies: tuple[Anomaly, ...]) -> None:
        plan = self.meta_table.compute_plan()
        while plan and plan[-1] < self._settings.clusters:  # a cluster entered after the last reward
            plan = plan[:-1]
        stage = self.state.stage.model_copy(update={"anomalies": anomalies, "plan": plan})
        self._update_state(stages=(*self.state.stages[:-1], stage))

    def _begin_brute_force_plan(self, plan_index: int) -> None:
        """`plan_index` counts over all rounds. Past the last plan, the search ends."""
        subgoal_count, max_length = len(self.state.stage.names), self._settings.plan_length
        rounds = (generate_brute_force_plans(subgoal_count, max_length) for _ in range(self._settings.rounds))
        plan = next(itertools.islice(itertools.chain.from_iterable(rounds), plan_index, None), None)
        if plan is not None:
            self._begin_phase("walk", detour=plan, tried=plan_index)
            return
        log.warning(
            "The search has failed: no brute-force plan led to the stop subgoal (%s). "
            "Training continues with the subgoals that were found.",
            self._settings.stop,
        )
        self._begin_phase("final", gave_up=True)

    def _begin_phase(self, phase: str, **changes: Any) -> None:
        self._update_state(**{"detour": (), **changes}, phase=phase, batch=self.state.batch + 1, episodes=0)

    def _update_state(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)

    def state_dict(self) -> Metadata:
        return {
            STATE_KEY: self.state.model_dump(),
            "meta": self.meta_table.state_dict(),
            "spots": list(self._positions),
        }

    def load_state_dict(self, metadata: Metadata) -> None:
        self.state = DiscoveryState.model_validate(metadata[STATE_KEY])
        stored_count = len(self.state.stage.centroids)
        if self.state.stages and stored_count != self._settings.clusters:
            raise ValueError(f"discovery.clusters sets the subgoal indices, and must stay {stored_count}")
        self.meta_table.load_state_dict(metadata["meta"])
        self._positions.extend((x, z) for x, z in metadata["spots"])
