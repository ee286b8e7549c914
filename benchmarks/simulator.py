"""Frames per second on one core, including resets, for the simulator and for ViZDoom.

    python -m benchmarks.simulator [--seconds 2] [--rounds 5] [--no-compile]

Every case plays random actions. The cases are interleaved, and each reports its median round. Time is CPU
time, including ViZDoom's engine, so it excludes waiting and other processes.
"""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import tyro
import vizdoom

from env_bridge.backend import RESET, Ending
from env_bridge.mission import Mission, load_mission, parse_mission
from env_bridge.sim import get_world
from env_bridge.sim.backend import DEFAULT_LAG
from env_bridge.sim.buffers import GameBuffers

Workload = Callable[[], int]  # plays about STEP_COUNT frames, and returns the exact count

STEP_COUNT = 500
FIRST_STEP_CODE = "import gymnasium; gymnasium.make('env_bridge:Cairn/TwoRoom-v0').reset()"
rng = np.random.default_rng(0)


def make_single_workload(mission: Mission, backend: str = "sim") -> Workload:
    env = gymnasium.make("env_bridge:Cairn/Mission-v0", mission=mission, backend=backend)
    env.reset(seed=0)

    def run_workload() -> int:
        for action in rng.integers(len(mission.actions), size=STEP_COUNT).tolist():
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return STEP_COUNT

    return run_workload


def make_vector_workload(mission: Mission, env_count: int) -> Workload:
    envs = gymnasium.make_vec("env_bridge:Cairn/Mission-v0", num_envs=env_count, mission=mission)
    envs.reset(seed=0)

    def run_workload() -> int:
        batches = rng.integers(len(mission.actions), size=(STEP_COUNT // env_count, env_count))
        for actions in batches:
            envs.step(actions)
        return batches.size

    return run_workload


def make_vizdoom_workload() -> Workload:
    """At its lowest resolution, in grayscale, with no frame skip and no Gymnasium wrapper."""
    game = vizdoom.DoomGame()
    game.load_config(str(Path(vizdoom.scenarios_path) / "my_way_home.cfg"))
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.GRAY8)
    game.set_window_visible(False)
    game.init()
    buttons = np.eye(game.get_available_buttons_size()).tolist()

    def run_workload() -> int:
        for action in rng.integers(len(buttons), size=STEP_COUNT).tolist():
            game.make_action(buttons[action])
            if game.is_episode_finished():
                game.new_episode()
            game.get_state()
        return STEP_COUNT

    return run_workload


def edit_two_room(pattern: str, replacement: str) -> Mission:
    mission = load_mission("two-room")
    return parse_mission(re.sub(pattern, replacement, mission.xml_text), mission.toml_text)


def make_large_mission() -> Mission:
    """Two-room among additional rooms, in a world ten times as long and as wide."""
    rooms = "".join(
        f'<DrawCuboid x1="{x}" y1="4" z1="{z}" x2="{x + 12}" y2="8" z2="{z + 14}" type="stone"/>'
        f'<DrawCuboid x1="{x + 1}" y1="4" z1="{z + 1}" x2="{x + 11}" y2="6" z2="{z + 13}" type="air"/>'
        for x in range(-67, 63, 13)
        for z in range(-76, 74, 15)
    )
    return edit_two_room("<DrawingDecorator>", f"<DrawingDecorator>{rooms}")


def get_cpu_seconds() -> float:
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def measure_frame_rate(workload: Workload, seconds: float) -> float:
    frame_count, start_time, deadline = 0, get_cpu_seconds(), time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        frame_count += workload()
    return frame_count / (get_cpu_seconds() - start_time)


def print_random_play_rates(mission: Mission, env_count: int = 200, rounds: int = 10) -> None:
    """Print how often random actions reach each item and the goal. No frame is rendered."""
    buffers, action_rng, outcomes = GameBuffers(get_world(mission), env_count), np.random.default_rng(0), []
    buffers.seed(0)
    buffers.games["lag"] = DEFAULT_LAG
    for _ in range(rounds):
        buffers.apply_actions(np.full(env_count, RESET))
        for actions in action_rng.integers(len(mission.actions), size=(mission.max_ticks, env_count)):
            buffers.apply_actions(actions)
        outcomes.append(np.c_[buffers.reports.inventory > 0, buffers.reports.ending == Ending.QUIT])
    for name, fraction in zip((*mission.items, "goal"), np.vstack(outcomes).mean(axis=0), strict=True):
        print(f"{f'random play, {env_count * rounds:,} episodes: {name}':<40}{fraction:>10.2%}")


def print_startup_times() -> None:
    with tempfile.TemporaryDirectory() as cache_directory:
        for label in ("first start, which compiles", "later starts"):
            start_time = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", FIRST_STEP_CODE],
                env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
                check=True,
            )
            print(f"{label:<40}{time.perf_counter() - start_time:>10.1f} s")


def main(seconds: float = 2.0, rounds: int = 5, compile: bool = True) -> None:
    """Time the simulator.

    Args:
        seconds: The duration of one round of one case.
        rounds: The number of rounds per case.
        compile: Also time a first start with an empty compile cache.
    """
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[:1])  # ViZDoom's engine is a child process, and inherits this
    two_room = load_mission("two-room")
    workloads = {
        "ViZDoom my_way_home, 160 x 120": make_vizdoom_workload(),
        "two-room": make_single_workload(two_room),
        "vault": make_single_workload(load_mission("vault")),
        "two-room, ten times as long and wide": make_single_workload(make_large_mission()),
        "two-room, looking 30 degrees down": make_single_workload(edit_two_room('pitch="0"', 'pitch="30"')),
        "two-room, grid backend": make_single_workload(two_room, "grid"),
        **{
            f"two-room, make_vec of {env_count}": make_vector_workload(two_room, env_count)
            for env_count in (1, 4, 16, 64)
        },
    }
    round_rates = [
        [measure_frame_rate(workload, seconds) for workload in workloads.values()] for _ in range(rounds)
    ]
    rates = [statistics.median(samples) for samples in zip(*round_rates, strict=True)]
    for name, frame_rate in zip(workloads, rates, strict=True):
        print(f"{name:<40}{frame_rate:>10,.0f} frames/s{frame_rate / rates[0]:>7.1f} x")
    print_random_play_rates(two_room)
    if compile:
        print_startup_times()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.chdir(directory),
    ):  # ViZDoom writes its settings file here
        tyro.cli(main)
