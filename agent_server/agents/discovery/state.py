"""The discovered subgoals and the search's phase. Immutable; the field names are keys of stored files."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict

STATE_KEY = "course"  # of the `DiscoveryState` in a policy's metadata and in a checkpoint

PositionXZ = tuple[float, float]


class DiscoveryModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Anomaly(DiscoveryModel):
    """A rewarding event at its first occurrence: the mission's success, an item gained, or a position."""

    place: tuple[float, float, float]  # x, y, z
    reward: float
    success: bool = False
    item: str | None = None
    count: int = 0  # of the item, held afterwards

    @property
    def position_xz(self) -> PositionXZ:
        return self.place[0], self.place[2]

    @property
    def name(self) -> str:
        if self.item:
            return self.item if self.count == 1 else f"{self.item} x{self.count}"
        x, z = map(math.floor, self.position_xz)
        return "success" if self.success else f"reward at {x},{z}"


class Stage(DiscoveryModel):
    """Subgoal indices run over the centroids, then over the anomalies in the order of their discovery."""

    centroids: tuple[PositionXZ, ...] = ()
    anomalies: tuple[Anomaly, ...] = ()
    plan: tuple[int, ...] = ()  # the learned plan
    detour: tuple[int, ...] = ()  # the brute-force plan, over the previous stage, whose walks led to this one
    ticks: int = 0  # the run's count when those walks ended

    @property
    def names(self) -> list[str]:
        clusters = [f"cluster {index}" for index in range(len(self.centroids))]
        return clusters + [anomaly.name for anomaly in self.anomalies]

    @property
    def positions_xz(self) -> list[PositionXZ]:
        return [*self.centroids, *(anomaly.position_xz for anomaly in self.anomalies)]

    @property
    def full_plan(self) -> tuple[int, ...]:
        """`plan`, followed by the success if that is discovered but not yet part of it."""
        indexed = enumerate(self.anomalies, len(self.centroids))
        return self.plan + tuple(
            index for index, anomaly in indexed if anomaly.success and index not in self.plan
        )

    def find_cluster(self, position: PositionXZ) -> int:
        """The index of the nearest centroid, or -1 if there is none."""
        distances = [math.dist(position, centroid) for centroid in self.centroids]
        return distances.index(min(distances)) if distances else -1


class DiscoveryState(DiscoveryModel):
    stages: tuple[Stage, ...] = ()
    phase: Literal["walk", "train", "final"] = "walk"
    batch: int = 0  # the phase id, which increases with each new phase or brute-force plan
    episodes: int = 0  # completed under this phase id
    detour: tuple[int, ...] = ()  # the current brute-force plan
    tried: int = 0  # brute-force plans without a discovery since the last stage
    gave_up: bool = False

    @property
    def stage(self) -> Stage:
        return self.stages[-1] if self.stages else _EMPTY_STAGE

    @property
    def route(self) -> tuple[int, ...]:
        """The subgoals to pursue in order before a walk."""
        return self.stage.plan + self.detour


_EMPTY_STAGE = Stage()
