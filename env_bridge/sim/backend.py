"""The simulator as a backend."""

import numpy as np

from env_bridge.backend import RESET, Reports
from env_bridge.mission import Mission
from env_bridge.sim.buffers import GameBuffers
from env_bridge.sim.render.frames import render_frames
from env_bridge.sim.state import MAX_LAG
from env_bridge.sim.world import get_world
from env_bridge.ticks import DEFAULT_OBSERVATION, ObservationSpec
from env_bridge.utils.errors import InputError

DEFAULT_LAG = 1.25  # one tick, and two for a quarter of the commands


class SimBackend:
    """A batch of first-person games.

    A command is delayed by `lag` ticks on average: the integer part always, and one more tick with the
    probability of the fractional part. `look` is the seed of the textures and lighting; 0 is the default set.
    """

    view = "first-person"
    realtime = False

    def __init__(
        self,
        mission: Mission,
        size: int = 1,
        seed: int = 0,
        lag: float = DEFAULT_LAG,
        look: int = 0,
        observation: ObservationSpec = DEFAULT_OBSERVATION,
    ) -> None:
        if not 0 <= lag <= MAX_LAG:
            raise InputError(f"lag must be from 0 to {MAX_LAG} ticks, got {lag}")
        if look < 0:
            raise InputError(f"look must be >= 0, got {look}")
        self.size = size
        self._mission = mission
        self._buffers = GameBuffers(get_world(mission), size, look)
        self._buffers.games["lag"] = lag
        self._buffers.reports.frames = np.zeros((size, *observation.shape), np.uint8)
        self._aspect_ratio = mission.video_size[0] / mission.video_size[1]
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._buffers.seed(seed)
        self._rng = np.random.default_rng(seed)

    def step(self, actions: np.ndarray) -> Reports:
        actions = np.asarray(actions, np.int64)
        values = actions.tolist()
        if actions.shape != (self.size,) or min(values) < RESET or max(values) >= len(self._mission.actions):
            raise InputError(f"expected {self.size} of the mission's actions, got {values!r:.80}")
        reports = self.advance_state(actions)
        self.render_frames(None)
        return reports

    def advance_state(self, actions: np.ndarray) -> Reports:
        buffers = self._buffers
        if RESET in actions.tolist():  # faster than a NumPy comparison for a small batch
            for env_index in np.flatnonzero(actions == RESET):
                buffers.starts[env_index] = self._sample_start()
        buffers.apply_actions(actions)
        return buffers.reports

    def render_frames(self, env_mask: np.ndarray | None) -> np.ndarray:
        games, frames = self._buffers.games, self._buffers.reports.frames
        if env_mask is None:
            self._render_games(games, frames)
        else:  # one call per run of consecutive rows
            for start, stop in np.flatnonzero(np.diff(env_mask, prepend=False, append=False)).reshape(-1, 2):
                self._render_games(games[start:], frames[start:stop])
        return frames

    def picture(self, index: int, width: int, height: int) -> np.ndarray:
        return self._buffers.render_rgb(index, width, height)

    def close(self) -> None:
        """There is no resource to release."""

    def _sample_start(self) -> tuple[float, ...]:
        return self._mission.sample_start(self._rng) or self._buffers.world.start

    def _render_games(self, games: np.ndarray, frames: np.ndarray) -> None:
        render_frames(games, self._buffers.cells, self._buffers.gray_atlas, frames, self._aspect_ratio)
