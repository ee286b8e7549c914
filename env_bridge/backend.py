"""The backend protocol. A backend reports what Malmo reports, before any preprocessing."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from env_bridge.mission import Mission

RESET = -1
"""A special action: discard the current episode, if there is one, and start the next."""
NO_ACTION = -2
"""A special action: do not advance this environment."""


class Ending(IntEnum):
    NONE = 0
    QUIT = 1  # one of the mission's quit conditions other than time
    TIME = 2
    DEATH = 3
    ABORTED = 4  # the backend failed; the row's other fields are undefined


@dataclass(slots=True)
class Reports:
    """One row per environment. A backend may reuse the arrays at its next step."""

    frames: np.ndarray  # uint8, (n, height, width, 3) RGB, or (n, height, width) grayscale
    reward: np.ndarray  # float32 (n,), the XML's rewards since the last report
    pose: np.ndarray  # float32 (n, 5): x, y, z of the feet, yaw and pitch in degrees
    inventory: np.ndarray  # int16 (n, len(mission.items)), item counts
    touching: np.ndarray  # bool (n, len(mission.watched_blocks))
    clock: np.ndarray  # int32 (n,), game ticks since the episode began; 0 only on its first report
    ending: np.ndarray  # uint8 (n,), an Ending
    # bool (n, mission.quit_condition_count): which of `find_quit_conditions(mission.root)` fired, in the rows
    # whose ending is QUIT. If None, success is inferred from the last reward and the pose.
    fired_conditions: np.ndarray | None = None


def allocate_reports(mission: Mission, env_count: int, frame_shape: tuple[int, ...]) -> Reports:
    """Zero-filled reports, without `fired_conditions`."""
    return Reports(
        frames=np.zeros((env_count, *frame_shape), np.uint8),
        reward=np.zeros(env_count, np.float32),
        pose=np.zeros((env_count, 5), np.float32),
        inventory=np.zeros((env_count, len(mission.items)), np.int16),
        touching=np.zeros((env_count, len(mission.watched_blocks)), bool),
        clock=np.zeros(env_count, np.int32),
        ending=np.zeros(env_count, np.uint8),
    )


class Backend(Protocol):
    """A batch of environments that play one mission."""

    size: int
    view: str  # as in TaskSpec
    realtime: bool  # true if the game advances without waiting for actions

    def seed(self, seed: int) -> None: ...

    def step(self, actions: np.ndarray) -> Reports:
        """Play one tick. An action indexes `mission.actions`; a new or ended environment needs RESET."""

    def picture(self, index: int, width: int, height: int) -> np.ndarray:
        """An RGB image of one environment's current view, for display."""

    def close(self) -> None: ...


@runtime_checkable
class SupportsDeferredRendering(Protocol):
    """Optional for a backend: `step` in two parts, so that `Task` renders only the last tick of a step."""

    def advance_state(self, actions: np.ndarray) -> Reports:
        """As `step`, for validated int64 actions, except that `frames` may be stale.

        An environment whose action is NO_ACTION does not change, and its row of the result is undefined.
        """

    def render_frames(self, env_mask: np.ndarray | None) -> np.ndarray:
        """Update the frames of the rows in `env_mask`, or of all if it is None, and return every row's."""
