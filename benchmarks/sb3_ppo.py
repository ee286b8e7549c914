"""Stable-Baselines3's PPO on a mission: at its Atari settings, or with those of Cairn's `ppo`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import FrameStackObservation, ResizeObservation
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import Tensor, nn

from agent_server.networks.modules import Torso
from agent_server.policies.key_tables import build_key_tables
from agent_server.settings import resolve_settings
from env_bridge.backend import RESET
from env_bridge.mission import Mission
from env_bridge.task import open_task
from env_bridge.ticks import Status

SETTINGS = resolve_settings({"agent": "ppo"})
ACTION_REPEAT = SETTINGS.inputs.hold
ATARI_ENV_COUNT, ATARI_STACK_SIZE = 8, 4


class DecisionEnv(gymnasium.Env):
    """A step is a macro-action, or one of the mission's actions repeated. Only its last tick is rendered."""

    def __init__(self, mission: Mission, seed: int, uses_macro_actions: bool) -> None:
        self._task = open_task(mission, seed=seed)
        spec = self._task.spec
        if uses_macro_actions:
            self._actions, self._next_keys = build_key_tables(spec, ACTION_REPEAT, all_commands=True)
        else:
            self._actions = np.repeat(np.arange(len(spec.actions))[None, :, None], ACTION_REPEAT, axis=2)
            self._next_keys = np.zeros(self._actions.shape[:2], int)
        self.action_space = gymnasium.spaces.Discrete(self._actions.shape[1])
        self.observation_space = gymnasium.spaces.Box(0, 255, spec.observation.shape, np.uint8)

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self._keys = 0
        return self._task.step([RESET]).frames[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        batch = self._task.step(self._actions[None, self._keys, action])
        self._keys = self._next_keys[self._keys, action]
        info = {"is_success": batch.status[0] == Status.SUCCESS}
        return (
            batch.frames[0],
            float(batch.reward[0]),
            bool(batch.terminated[0]),
            bool(batch.truncated[0]),
            info,
        )


class CairnFeatures(BaseFeaturesExtractor):
    def __init__(self, observation_space: gymnasium.Space) -> None:
        width, torso = SETTINGS.network.width, Torso(SETTINGS)
        super().__init__(observation_space, width)
        self.layers = nn.Sequential(torso)
        for input_size in (torso.feature_count, width):
            self.layers.extend([nn.Linear(input_size, width), nn.LayerNorm(width), nn.ReLU()])

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames)


def make_env(mission: Mission, seed: int, is_matched: bool) -> gymnasium.Env:
    env: gymnasium.Env = DecisionEnv(mission, seed, uses_macro_actions=is_matched)
    if not is_matched:
        return FrameStackObservation(env, ATARI_STACK_SIZE)
    return FrameStackObservation(ResizeObservation(env, (SETTINGS.inputs.size,) * 2), SETTINGS.inputs.stack)


def create_model(mission: Mission, seed: int, is_matched: bool) -> PPO:
    """`is_matched` selects Cairn's network, batch and macro-actions. Rewards are normalized either way."""
    torch.set_num_threads(2)
    env_count, ppo = SETTINGS.envs if is_matched else ATARI_ENV_COUNT, SETTINGS.ppo
    factories = [
        partial(make_env, mission, seed * env_count + index, is_matched) for index in range(env_count)
    ]
    options: dict[str, Any] = {
        "n_steps": 128,
        "n_epochs": 4,
        "learning_rate": 2.5e-4,
        "clip_range": 0.1,
        "ent_coef": 0.01,
    }
    if is_matched:
        options = {
            "n_steps": ppo.rollout // env_count,
            "n_epochs": ppo.epochs,
            "learning_rate": SETTINGS.learning.rate,
            "gamma": SETTINGS.learning.gamma,
            "gae_lambda": ppo.gae_lambda,
            "clip_range": ppo.clip,
            "ent_coef": ppo.entropy,
            "policy_kwargs": {
                "features_extractor_class": CairnFeatures,
                "normalize_images": False,
                "net_arch": [],
            },
        }
    envs = VecNormalize(DummyVecEnv(factories), norm_obs=False)
    return PPO("CnnPolicy", envs, batch_size=SETTINGS.learning.batch, seed=seed, device="cpu", **options)


class RolloutTimer(BaseCallback):
    """Stops at the first rollout after `timeout_seconds`, or once `is_finished` accepts the episodes."""

    def __init__(
        self, timeout_seconds: float, is_finished: Callable[[list[bool], list[float]], bool]
    ) -> None:
        super().__init__()
        self._timeout_seconds, self._is_finished = timeout_seconds, is_finished
        self.successes: list[bool] = []
        self.returns: list[float] = []
        self.seconds, self.ticks, self._should_stop = 0.0, 0, False

    def _on_training_start(self) -> None:
        self._start_time, self._running_returns = time.perf_counter(), np.zeros(self.training_env.num_envs)

    def _on_rollout_start(self) -> None:
        self.seconds, self.ticks = time.perf_counter() - self._start_time, self.num_timesteps * ACTION_REPEAT
        self._should_stop = self.seconds > self._timeout_seconds or self._is_finished(
            self.successes, self.returns
        )

    def _on_step(self) -> bool:
        self._running_returns += self.training_env.get_original_reward()
        for index in np.flatnonzero(self.locals["dones"]):
            self.successes.append(bool(self.locals["infos"][index]["is_success"]))
            self.returns.append(float(self._running_returns[index]))
            self._running_returns[index] = 0
        return not self._should_stop
