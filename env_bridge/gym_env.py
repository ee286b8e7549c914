"""A mission as a Gymnasium environment or vector environment. One step is one tick."""

import operator
from itertools import compress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from env_bridge.backend import RESET
from env_bridge.mission import Mission, load_mission
from env_bridge.mission.actions import WAIT
from env_bridge.mission.validation import TICK_MS
from env_bridge.task import Task, open_task
from env_bridge.ticks import IS_DONE, IS_TERMINATED, IS_TRUNCATED, Status, StepBatch
from env_bridge.utils.errors import InputError

Info = dict[str, Any]
MissionArgument = Mission | str | Path | None

METADATA = {"render_modes": ["rgb_array"], "render_fps": 1000 // TICK_MS}
MAX_RESET_ATTEMPTS = 5
NO_STEP_LIMIT = -1  # as in gymnasium.make


class MissionEnv(gymnasium.Env[np.ndarray, np.int64]):
    """The mission's time limit terminates an episode; `max_ticks` or a backend failure truncates it."""

    metadata = METADATA

    def __init__(
        self,
        mission: MissionArgument = None,
        backend: str | None = None,
        minecraft: str | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.task = _create_task(mission, backend, 1, minecraft, render_mode)
        self.render_mode = render_mode
        self.observation_space, self.action_space = _build_spaces(self.task)
        self._actions = np.zeros((1, 1), np.int64)
        self._last_frame: np.ndarray | None = None  # None unless an episode is running
        self._cached_state: tuple[bytes, bytes] | None = None  # for which `info` was last computed

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        _seed_backend(self.task, seed)
        for _ in range(MAX_RESET_ATTEMPTS):
            batch = self.task.step([RESET])
            if batch.status[0] != Status.ABORTED:
                self._last_frame = frame = batch.frames[0, :, :, None]
                return frame, self._build_info()
        raise ConnectionError(f"Minecraft failed to start the mission {MAX_RESET_ATTEMPTS} times in a row")

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, Info]:
        if self._last_frame is None:
            raise ResetNeeded("no episode is running; call reset first")
        if not 0 <= operator.index(action) < len(self.task.spec.actions):
            raise InputError(f"action must be from 0 to {len(self.task.spec.actions) - 1}, got {action}")
        self._actions[0, 0] = action
        frame = self.task.play_ticks(self._actions)[0, :, :, None]
        episodes, info = self.task.episodes, self._build_info()
        reward, status = episodes.reward.item(), episodes.status.item()
        if not IS_DONE.item(status):
            self._last_frame = frame
            return frame, reward, False, False, info
        if status == Status.ABORTED:
            frame = self._last_frame.copy()
        self._last_frame = None
        info["is_success"] = status == Status.SUCCESS
        return frame, reward, IS_TERMINATED.item(status), IS_TRUNCATED.item(status), info

    def render(self) -> Any:
        return self.task.backend.picture(0, *self.task.mission.video_size) if self.render_mode else None

    def close(self) -> None:
        self.task.close()

    def _build_info(self) -> Info:
        spec, episodes = self.task.spec, self.task.episodes
        if (state := (episodes.inventory.tobytes(), episodes.met.tobytes())) != self._cached_state:
            self._cached_state = state
            self._inventory = dict(zip(spec.items, episodes.inventory[0].tolist(), strict=True))
            self._subgoal_names = tuple(compress(spec.subgoals, episodes.met[0]))
        x, y, z, yaw, pitch = episodes.pose.tolist()[0]
        return {
            "position": (x, y, z),
            "yaw": yaw,
            "pitch": pitch,
            "inventory": self._inventory.copy(),
            "subgoals": self._subgoal_names,
        }


class MissionVectorEnv(VectorEnv):
    """Steps all environments in one backend call. The step after an episode's last one resets its row."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        mission: MissionArgument = None,
        backend: str | None = None,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        if max_episode_steps is not None and max_episode_steps < 1 and max_episode_steps != NO_STEP_LIMIT:
            raise InputError(f"max_episode_steps must be at least 1, got {max_episode_steps}")
        if backend == "malmo":
            raise InputError("a Minecraft client plays one environment; call gymnasium.make for each client")
        self.task = _create_task(mission, backend, num_envs, None, render_mode)
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.single_observation_space, self.single_action_space = _build_spaces(self.task)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._max_episode_steps = None if max_episode_steps == NO_STEP_LIMIT else max_episode_steps
        self._is_at_step_limit = np.zeros(num_envs, bool)
        self._full_mask = np.ones(num_envs, bool)
        self._previous_met = np.zeros_like(self.task.episodes.met)
        self._subgoal_names = np.fromiter([()] * num_envs, object)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        if options and "reset_mask" in options:
            raise InputError("reset_mask needs vectorization_mode='sync'; this batch resets all its rows")
        super().reset(seed=seed)
        _seed_backend(self.task, seed)
        self._is_at_step_limit[:] = False
        batch = self.task.step(np.full(self.num_envs, RESET))
        return batch.frames[..., None], self._build_info(batch)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        matrix = self.task.to_action_matrix(actions)
        if matrix.shape[1] != 1 or min(matrix.ravel().tolist()) < 0:
            raise InputError(f"expected one action >= 0 per environment, got {actions!r:.80}")
        if self._max_episode_steps:
            matrix = np.where(self._is_at_step_limit[:, None], RESET, matrix)
        batch = self.task.episodes.build_batch(self.task.play_ticks(matrix))
        info, terminated, truncated = self._build_info(batch), batch.terminated, batch.truncated
        if self._max_episode_steps:
            self._is_at_step_limit = batch.clock >= self._max_episode_steps
            truncated |= self._is_at_step_limit
        if np.count_nonzero(done := terminated | truncated):
            info["is_success"], info["_is_success"] = batch.status == Status.SUCCESS, done
        return batch.frames[..., None], batch.reward, terminated, truncated, info

    def render(self) -> Any:
        if not self.render_mode:
            return None
        size = self.task.mission.video_size
        return tuple(self.task.backend.picture(index, *size) for index in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        self.task.close()

    def _build_info(self, batch: StepBatch) -> Info:
        """Gymnasium pairs each key with `_key`, the mask of the environments that have it."""
        spec, mask = self.task.spec, self._full_mask.copy()
        if batch.met.tobytes() != self._previous_met.tobytes():
            for env_index in np.flatnonzero((batch.met != self._previous_met).any(axis=1)):
                self._subgoal_names[env_index] = tuple(compress(spec.subgoals, batch.met[env_index]))
            self._previous_met = batch.met
        inventory = {}
        for index, item in enumerate(spec.items):
            inventory[item], inventory[f"_{item}"] = batch.inventory[:, index], mask
        return {
            "position": batch.pose[:, :3],
            "yaw": batch.pose[:, 3],
            "pitch": batch.pose[:, 4],
            "inventory": inventory,
            "subgoals": self._subgoal_names.copy(),
            **dict.fromkeys(("_position", "_yaw", "_pitch", "_inventory", "_subgoals"), mask),
        }


def _create_task(
    mission: MissionArgument, backend: str | None, size: int, minecraft: str | None, render_mode: str | None
) -> Task:
    if mission is None:
        raise InputError("the argument mission is required, as in mission='my-mission.xml'")
    if render_mode not in (None, "rgb_array"):
        raise InputError(f"render_mode must be 'rgb_array' or None, got {render_mode!r}")
    loaded = mission if isinstance(mission, Mission) else load_mission(mission)
    return open_task(loaded, backend, size, _derive_backend_seed(None), minecraft)


def _build_spaces(task: Task) -> tuple[gymnasium.Space, gymnasium.Space]:
    observation_space = gymnasium.spaces.Box(0, 255, (*task.spec.observation.shape, 1), np.uint8)
    # WAIT, which is last, is accepted but not offered: a free wait would change MarLO's tasks.
    action_count = len(task.spec.actions) - (WAIT in task.spec.actions)
    return observation_space, gymnasium.spaces.Discrete(action_count)


def _derive_backend_seed(seed: int | None) -> int:
    return int(np.random.default_rng(seed).integers(2**31))


def _seed_backend(task: Task, seed: int | None) -> None:
    if seed is not None:
        task.backend.seed(_derive_backend_seed(seed))
