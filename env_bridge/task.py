"""The layer above the backends, which gives all of them the same frames, rewards, subgoals and status."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from env_bridge.backend import NO_ACTION, RESET, Backend, Reports, SupportsDeferredRendering
from env_bridge.mission import Mission
from env_bridge.mission.names import format_unknown_name
from env_bridge.mission.rooms import RoomWorld
from env_bridge.ticks import DEFAULT_OBSERVATION, MAP_VIEW, ObservationSpec, Status, StepBatch, TaskSpec
from env_bridge.utils.errors import InputError

if TYPE_CHECKING:
    from env_bridge.episode import EpisodeTracker

VIEWS = {"sim": "first-person", "grid": "top-down", "malmo": "first-person"}
NO_OP_ACTION = 0


def build_task_spec(
    mission: Mission, backend: str, observation: ObservationSpec = DEFAULT_OBSERVATION
) -> TaskSpec:
    return _build_spec(mission, _get_view(mission, backend), observation)


def open_task(
    mission: Mission,
    backend: str | None = None,
    size: int = 1,
    seed: int = 0,
    minecraft: str | None = None,
    observation: ObservationSpec = DEFAULT_OBSERVATION,
) -> Task:
    backend = backend or ("malmo" if minecraft else mission.default_backend)
    build_task_spec(mission, backend, observation)  # validates the arguments
    if size < 1:
        raise InputError(f"a task needs at least one environment, got size {size}")
    if seed < 0:
        raise InputError(f"seed must be >= 0, got {seed}")
    instance: Backend
    if backend == "malmo":
        if size != 1:
            raise InputError("a Minecraft client plays one environment; open a task for each client")
        from env_bridge.malmo import MalmoBackend

        instance = MalmoBackend(mission, address=minecraft, seed=seed)
    elif minecraft is not None:
        raise InputError(f"a Minecraft address is for the malmo backend, and this is {backend}")
    elif isinstance(mission, RoomWorld):
        from env_bridge.rooms import RoomBackend

        instance = RoomBackend(mission, size, seed)
    elif backend == "grid":
        from env_bridge.gridworld import GridBackend

        instance = GridBackend(mission, size, seed)
    else:
        from env_bridge.sim import SimBackend

        instance = SimBackend(mission, size, seed, observation=observation)
    return Task(mission, instance, observation)


class Task:
    """A batch of environments that play one mission."""

    def __init__(
        self, mission: Mission, backend: Backend, observation: ObservationSpec = DEFAULT_OBSERVATION
    ) -> None:
        # These import numba, which a server that only builds a TaskSpec must not load.
        from env_bridge import episode, preprocess

        self.mission = mission
        self.backend = backend
        self.size = backend.size
        self.spec = _build_spec(mission, backend.view, observation)
        self._preprocess = preprocess
        self.episodes = episode.EpisodeTracker(mission, self.size)
        self._stepper = (
            backend
            if isinstance(backend, SupportsDeferredRendering)
            else _EagerBackendAdapter(backend, self.episodes, observation, preprocess.preprocess_images)
        )
        self.step(np.full(self.size, NO_ACTION))  # loads the kernels before a real-time episode starts

    def step(self, actions: ArrayLike, before_tick: Callable[[], None] | None = None) -> StepBatch:
        """Play up to k ticks per row, for `actions` of shape (n,) or (n, k), and render the last.

        A row stops at a negative action, or when its episode is done. RESET in the first column only starts
        an episode, as does any action in a new or done row. NO_ACTION there repeats the row's last report,
        with zero reward. `before_tick` is called before each tick, for real-time pacing.
        """
        return self.episodes.build_batch(self.play_ticks(self.to_action_matrix(actions), before_tick))

    def play_ticks(self, actions: np.ndarray, before_tick: Callable[[], None] | None = None) -> np.ndarray:
        """`step` for the result of `to_action_matrix`. Returns the frames; `episodes` holds the rest."""
        tracker = self.episodes
        active_count = tracker.start_step(actions)
        if active_count < 0:
            raise self._make_action_error(actions.tolist())
        env_mask = None if active_count == self.size else tracker.schedule[0] != NO_ACTION
        tick = 0
        while active_count:
            if before_tick:
                before_tick()
            active_count = tracker.apply_reports(self._stepper.advance_state(tracker.schedule[tick]), tick)
            tick += 1
        frames = self._preprocess.preprocess_images(
            self._stepper.render_frames(env_mask), self.spec.observation.shape
        )
        self._preprocess.draw_inventory(frames, tracker.inventory)
        return frames

    def close(self) -> None:
        self.backend.close()

    def to_action_matrix(self, actions: ArrayLike) -> np.ndarray:
        """`actions` as a contiguous int64 array of shape (n, k)."""
        try:
            matrix = np.asarray(actions)
            if matrix.dtype != np.int64:
                matrix = matrix.astype(np.int64, casting="same_value")
        except ValueError, TypeError:
            raise self._make_action_error(actions) from None
        if matrix.ndim == 1:
            matrix = matrix[:, None]
        if matrix.ndim != 2 or len(matrix) != self.size or not matrix.size:
            raise self._make_action_error(actions)
        return np.ascontiguousarray(matrix)

    def _make_action_error(self, actions: ArrayLike) -> InputError:
        return InputError(
            f"expected actions from 0 to {len(self.spec.actions) - 1}, "
            f"of shape ({self.size},) or ({self.size}, ticks), got {actions!r:.80}"
        )


class _EagerBackendAdapter:
    """Implements `SupportsDeferredRendering` for a backend that has only `step`.

    Such a backend cannot pause one row while another plays. A running row that has no action then plays the
    no-op, and any other is reset again.
    """

    def __init__(
        self,
        backend: Backend,
        tracker: EpisodeTracker,
        observation: ObservationSpec,
        to_frames: Callable[[np.ndarray, tuple[int, ...]], np.ndarray],
    ) -> None:
        self._backend, self._tracker, self._to_frames = backend, tracker, to_frames
        self._frames = np.zeros((backend.size, *observation.shape), observation.dtype)

    def advance_state(self, actions: np.ndarray) -> Reports:
        # `actions` is a view of the tracker's schedule, so the tracker also applies the substitutes.
        is_idle, status = actions == NO_ACTION, self._tracker.status
        actions[is_idle & (status == Status.RUNNING)] = NO_OP_ACTION
        actions[is_idle & (status == Status.FIRST)] = RESET
        is_tracked = actions != NO_ACTION
        reports = self._backend.step(np.where(is_tracked, actions, RESET))
        self._frames[is_tracked] = self._to_frames(reports.frames, self._frames.shape[1:])[is_tracked]
        return reports

    def render_frames(self, env_mask: np.ndarray | None) -> np.ndarray:
        return self._frames


def _get_view(mission: Mission, backend: str) -> str:
    if backend not in VIEWS:
        raise InputError(format_unknown_name("backend", backend, VIEWS))
    if isinstance(mission, RoomWorld):
        mission.require_grid(backend)
        return MAP_VIEW
    return VIEWS[backend]


def _build_spec(mission: Mission, view: str, observation: ObservationSpec) -> TaskSpec:
    if len(observation.shape) != 2 or min(observation.shape) < 1 or observation.dtype != "uint8":
        raise InputError(f"a task renders uint8 frames of shape (height, width), got {observation}")
    return TaskSpec(
        mission=mission.name,
        mission_hash=mission.hash,
        view=view,
        actions=mission.actions,
        latching=mission.latching,
        subgoals=tuple(subgoal.name for subgoal in mission.subgoals),
        items=mission.items,
        max_ticks=mission.max_ticks,
        can_succeed=mission.can_succeed,
        observation=observation,
    )
