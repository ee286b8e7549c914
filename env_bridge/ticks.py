"""The task specification and the step batch: all that an agent receives from its environments."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

FRAME_SIZE = 84  # the default height and width
MAP_VIEW = "map"  # of a room world


@dataclass(frozen=True)
class ObservationSpec:
    """The shape and dtype of one environment's frame."""

    shape: tuple[int, ...] = (FRAME_SIZE, FRAME_SIZE)
    dtype: str = "uint8"


DEFAULT_OBSERVATION = ObservationSpec()


@dataclass(frozen=True)
class TaskSpec:
    """The part of a mission that an agent may read. The bridge's and the server's must be equal."""

    mission: str
    mission_hash: str
    view: str  # "first-person", "top-down" or MAP_VIEW
    actions: tuple[str, ...]  # Malmo commands in MarLO's order; the first is the no-op
    latching: tuple[str, ...]  # the continuous verbs, which stay active until they get another value
    subgoals: tuple[str, ...]  # may be empty
    items: tuple[str, ...]  # drawn into the frame, in this order
    max_ticks: int  # of one episode
    can_succeed: bool  # false if the mission reports only its return
    observation: ObservationSpec = DEFAULT_OBSERVATION


class Status(IntEnum):
    FIRST = 0
    RUNNING = 1
    SUCCESS = 2
    FAILURE = 3  # ended by death, or by a quit condition that is no success
    TIMEOUT = 4  # the mission's own time limit, which terminates the episode
    CUT = 5  # truncated outside the mission's rules; the frame is valid, and values bootstrap from it
    ABORTED = 6  # the backend failed; the row's other fields are undefined


# Indexed by status. A lookup is several times as fast as comparing a small array with an enum member.
IS_TERMINATED = np.isin(list(Status), (Status.SUCCESS, Status.FAILURE, Status.TIMEOUT))
IS_TRUNCATED = np.isin(list(Status), (Status.CUT, Status.ABORTED))
IS_DONE = IS_TERMINATED | IS_TRUNCATED


@dataclass(slots=True)
class StepBatch:
    """One step of up to k ticks, with a row per environment. The receiver owns the arrays."""

    frames: np.ndarray  # (n, *spec.observation.shape), with the inventory drawn in
    reward: np.ndarray  # float32 (n,), the sum of `tick_rewards`
    pose: np.ndarray  # float32 (n, 5): x, y, z of the feet, yaw and pitch in degrees
    inventory: np.ndarray  # int16 (n, len(spec.items))
    met: np.ndarray  # bool (n, len(spec.subgoals)), achieved at any time in this episode
    clock: np.ndarray  # int32 (n,), game ticks since the episode began
    status: np.ndarray  # uint8 (n,), a Status; above RUNNING the episode is done
    tick_rewards: np.ndarray  # float32 (n, k), with `tick_cost` subtracted; zero after a row stops
    tick_poses: np.ndarray  # float32 (n, k, 5); the last pose repeats after a row stops
    met_clock: np.ndarray  # int32 (n, len(spec.subgoals)), the clock at which each was achieved, or -1

    @property
    def is_first(self) -> np.ndarray:
        return self.status == Status.FIRST

    @property
    def terminated(self) -> np.ndarray:
        """The episode ended by the mission's own rules, so values do not bootstrap."""
        return IS_TERMINATED.take(self.status)

    @property
    def truncated(self) -> np.ndarray:
        return IS_TRUNCATED.take(self.status)

    @property
    def done(self) -> np.ndarray:
        return IS_DONE.take(self.status)
