"""Compares Cairn with Stable-Baselines3 on `two-room`. Each subcommand prints a line of JSON per result.

python -m benchmarks.peers throughput | learning | blind POLICY
"""

import json
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np
import torch
import tyro
from gymnasium.wrappers import FrameStackObservation, ReshapeObservation
from stable_baselines3 import DQN, PPO

from agent_server import load_policy, train
from agent_server.algorithms.replay_allocation import make_replay_dtype
from agent_server.core.policy import Observations, PolicyState
from agent_server.core.seeds import derive_evaluation_seed
from agent_server.evaluation.episodes import EpisodeQuota, play_episodes
from agent_server.policies.macro_actions import Keys, MacroActionSet
from agent_server.policies.model_spec import ModelSpec
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission
from env_bridge.task import build_task_spec, open_task

MISSION = load_mission("two-room")
SPEC = build_task_spec(MISSION, "sim")
ACTION_REPEAT = 4
MACRO_ACTIONS = MacroActionSet(SPEC, ACTION_REPEAT)
STACK_SIZE = 4
WARMUP_TICKS = 2_000
FIRST_TIMED_TICK = WARMUP_TICKS + 200


def expand_macro_action(index: int, keys: Keys) -> list[int]:
    return [MACRO_ACTIONS.advance_keys(index, tick, keys) for tick in range(ACTION_REPEAT)]


class MacroActionWrapper(gymnasium.Wrapper):
    """The action space of Cairn's presets `fast` and `pixels`."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.action_space = gymnasium.spaces.Discrete(len(MACRO_ACTIONS))

    def reset(self, **options: Any) -> Any:
        self._keys: Keys = {}
        return self.env.reset(**options)

    def step(self, action: int) -> Any:
        total_reward = 0.0
        for tick_action in expand_macro_action(action, self._keys):
            frame, reward, terminated, truncated, info = self.env.step(tick_action)
            total_reward += float(reward)
            if terminated or truncated:
                break
        return frame, total_reward, terminated, truncated, info


def make_env(use_macro_actions: bool) -> gymnasium.Env:
    env = gymnasium.make("env_bridge:Cairn/TwoRoom-v0")
    env = MacroActionWrapper(env) if use_macro_actions else env
    return FrameStackObservation(ReshapeObservation(env, SPEC.observation.shape), STACK_SIZE)


class Sb3Policy:
    """A Stable-Baselines3 model's greedy policy, for `play_episodes`."""

    spec, action_repeat, reads_facts = SPEC, ACTION_REPEAT, False

    def __init__(self, model: DQN | PPO) -> None:
        self._model = model

    def initial_state(self, env_count: int) -> PolicyState:
        stacks = np.zeros((env_count, STACK_SIZE, *SPEC.observation.shape), np.uint8)
        return {"stacks": stacks, "keys": np.array([{}] * env_count)}

    def step(self, observations: Observations, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
        frames, is_first = observations.frames[:, None], observations.is_first
        earlier_frames = np.where(is_first[:, None, None, None], frames, state["stacks"][:, 1:])
        stacks = np.concatenate([earlier_frames, frames], axis=1)
        keys = [{} if first else dict(held) for first, held in zip(is_first, state["keys"], strict=True)]
        indices, _ = self._model.predict(stacks, deterministic=True)
        actions = list(map(expand_macro_action, indices, keys, strict=True))
        return np.array(actions), {"stacks": stacks, "keys": np.array(keys)}


class OpenLoopPolicy:
    """Sends a fixed action sequence and then repeats its last action, for `play_episodes`."""

    spec, action_repeat, reads_facts = SPEC, 1, False

    def __init__(self, actions: list[int]) -> None:
        self._actions = np.array(actions)

    def initial_state(self, env_count: int) -> PolicyState:
        return {"tick": np.zeros(env_count, np.int64)}

    def step(self, observations: Observations, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
        ticks = np.where(observations.is_first, 0, state["tick"])
        return self._actions.take(ticks, mode="clip")[:, None], {"tick": ticks + 1}


def measure_success_rate(policy: Sb3Policy | OpenLoopPolicy) -> float:
    """Over the episodes that `cairn eval` plays."""
    task = open_task(MISSION, size=20, seed=derive_evaluation_seed(0, 0))
    return fmean(result.won for result in play_episodes(task, policy, EpisodeQuota(100)))


def print_result(name: str, **figures: float) -> None:
    print(json.dumps({"who": name, **figures}), flush=True)


def measure_throughput(ticks: int = 4000) -> None:
    """Ticks per second while learning: the same network, batch, update ratio and epsilon, on two cores."""
    torch.set_num_threads(2)
    model = DQN(
        "CnnPolicy",
        make_env(use_macro_actions=False),
        buffer_size=FIRST_TIMED_TICK + ticks,
        learning_starts=WARMUP_TICKS,
        batch_size=32,
        train_freq=4,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        device="cpu",
    ).learn(FIRST_TIMED_TICK)
    start_time = time.perf_counter()
    model.learn(ticks, reset_num_timesteps=False)
    rate = ticks / (time.perf_counter() - start_time)
    replay = model.replay_buffer
    row_bytes = replay.observations[0].nbytes + replay.next_observations[0].nbytes
    print_result("Stable-Baselines3", ticks_per_second=round(rate), bytes_per_frame=row_bytes)
    print_result("Cairn", ticks_per_second=round(_measure_cairn_throughput(ticks)))
    for preset in ("paper", "fast"):
        row_dtype = make_replay_dtype(ModelSpec(SPEC, resolve_settings({"preset": preset})))
        print_result(f"Cairn, {preset}", bytes_per_frame=row_dtype.itemsize)


def _measure_cairn_throughput(ticks: int) -> float:
    layer = {"agent": "dqn", "preset": "paper", "ticks": FIRST_TIMED_TICK + ticks}
    schedules = {"learning": {"warmup": WARMUP_TICKS}, "explore": {"epsilon_start": 0.1}, "device": "cpu"}
    samples: list[tuple[float, int]] = []
    with TemporaryDirectory() as directory:
        train(
            MISSION,
            resolve_settings(layer, schedules),
            out=Path(directory, "run"),
            watch=lambda status: samples.append((time.perf_counter(), status["ticks"])),
        )
    seconds, tick_counts = np.array(
        [pair for pair in samples if FIRST_TIMED_TICK < pair[1] < FIRST_TIMED_TICK + ticks]
    ).T
    return np.polyfit(seconds, tick_counts, 1)[0]


def measure_learning(ticks: int = 12_000, seeds: tuple[int, ...] = (0, 1, 2, 3, 4)) -> None:
    """Success after the same ticks as agents.toml, with the same macro-actions and the mission's rewards."""
    torch.set_num_threads(1)
    decision_count = ticks // ACTION_REPEAT
    for seed in seeds:
        models = (
            DQN(
                "CnnPolicy",
                make_env(use_macro_actions=True),
                buffer_size=decision_count,
                target_update_interval=250,
                seed=seed,
            ),
            PPO(
                "CnnPolicy",
                make_env(use_macro_actions=True),
                n_steps=250,
                batch_size=50,
                n_epochs=4,
                seed=seed,
            ),
        )
        for model in models:
            success_rate = measure_success_rate(Sb3Policy(model.learn(decision_count)))
            print_result(type(model).__name__, seed=seed, success=success_rate)


def measure_open_loop_success(policy: Path, /) -> None:
    """A baseline: each of up to five successful action sequences of a policy, replayed without frames."""
    loaded_policy, env = load_policy(policy), gymnasium.make("env_bridge:Cairn/TwoRoom-v0")
    for seed in range(5):
        (frame, info), carry, actions = env.reset(seed=seed), loaded_policy.start(), []
        while "is_success" not in info:
            action, carry = loaded_policy.act(frame, carry)
            frame, *_, info = env.step(action)
            actions.append(action)
        if info["is_success"]:
            print_result("blind replay", seed=seed, success=measure_success_rate(OpenLoopPolicy(actions)))


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict(
        {"throughput": measure_throughput, "learning": measure_learning, "blind": measure_open_loop_success}
    )
