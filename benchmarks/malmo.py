"""The Minecraft backend against stand-ins: the bridge's overhead, and its behavior under random faults.

python -m benchmarks.malmo [--missions 300] [--clients 6]
"""

import contextlib
import logging
import math
import multiprocessing
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection

import numpy as np
import psutil
import tyro

from env_bridge.backend import RESET
from env_bridge.malmo import MalmoBackend, MinecraftError, Patience, client
from env_bridge.malmo.geometry import compute_angle_difference
from env_bridge.malmo.messages import SUPPORTED_VERSIONS
from env_bridge.malmo.network import MinecraftAddress
from env_bridge.malmo.standin import Faults, StandIn
from env_bridge.mission import Mission, load_mission, parse_mission
from env_bridge.task import Task
from env_bridge.ticks import Status, StepBatch

RANDOM_FAULTS = Faults(
    **dict.fromkeys(("drop_frames", "repeat_frames", "black_frames", "no_dial_back", "never_start"), 0.03),
    **dict.fromkeys(("silent", "crash"), 0.05),
    **dict.fromkeys(("late_reward", "cp1252", "slow_reset"), 0.2),
    lag=0.02,
    busy=0.1,
    no_reply=0.01,
)
SHORT_TIMEOUTS = Patience(reply=2, dial_back=2, start=3, tick=2)
HANG_SECONDS = 30
MOVEMENT_ACTION_COUNT = 5  # the first actions of two-room: the no-op, two moves and two turns
TIMEOUT_REWARD = -10  # distinguishes a lost final reward from a subgoal on the last tick, which is unobserved
RESET_COUNT, TICK_COUNT = 7, 400


def serve_standins(pipe: Connection, count: int, faults: Faults) -> None:
    """Send the addresses through `pipe`, and serve until it is closed."""
    with contextlib.ExitStack() as stack:
        standins = [
            StandIn(0, seed=seed, version=SUPPORTED_VERSIONS[seed % 2], faults=faults)
            for seed in range(count)
        ]
        pipe.send([str(stack.enter_context(standin).address) for standin in standins])
        with contextlib.suppress(EOFError):
            pipe.recv()


@contextlib.contextmanager
def start_standins(count: int, faults: Faults) -> Iterator[list[str]]:
    """They run in a child process, so that this one's CPU time, sockets and threads are the bridge's."""
    context = multiprocessing.get_context("spawn")
    parent_pipe, child_pipe = context.Pipe()
    process = context.Process(target=serve_standins, args=(child_pipe, count, faults))
    process.start()
    child_pipe.close()
    with parent_pipe:
        yield parent_pipe.recv()
    process.join()


def load_two_room(time_limit_seconds: int) -> Mission:
    mission = load_mission("two-room")
    xml = mission.xml_text.replace('timeLimitMs="100000"', f'timeLimitMs="{1000 * time_limit_seconds}"')
    xml = xml.replace('"out_of_time" reward="-1"', f'"out_of_time" reward="{TIMEOUT_REWARD}"')
    return parse_mission(xml, mission.toml_text)


def time_client_reset(mission: Mission, address: str) -> float:
    """Seconds from `startMission` to the first observation, without MarLO or the backend."""
    spec = client.MissionSpec(mission.build_malmo_xml())
    pool = client.ClientPool([client.ClientInfo(*MinecraftAddress.from_string(address))])
    with contextlib.closing(client.AgentHost()) as host:
        start_time = time.perf_counter()
        host.startMission(spec, pool, client.MissionRecordSpec(), 0, "benchmark")
        while not host.getWorldState().observations:
            host.wait_for_update(1)
        elapsed_seconds = time.perf_counter() - start_time
    time.sleep(0.3)  # until the stand-in is no longer busy
    return elapsed_seconds


def time_task_reset(task: Task) -> float:
    start_time = time.perf_counter()
    task.step([RESET])
    return time.perf_counter() - start_time


def measure_overhead() -> None:
    mission, rng = load_two_room(100), np.random.default_rng(0)
    with start_standins(1, Faults()) as (address,):
        client_seconds = statistics.median(time_client_reset(mission, address) for _ in range(RESET_COUNT))
        with contextlib.closing(Task(mission, backend := MalmoBackend(mission, address))) as task:
            reset_seconds = statistics.median(time_task_reset(task) for _ in range(RESET_COUNT))
            start_time = time.process_time()
            for action in rng.integers(MOVEMENT_ACTION_COUNT, size=TICK_COUNT):
                task.step([action])
            cpu_milliseconds = 1000 * (time.process_time() - start_time) / TICK_COUNT
    missed_count = backend.health.missed_tick_count
    print(f"tick: {cpu_milliseconds:.2f} ms of CPU, socket to frame; {missed_count} of {TICK_COUNT} missed")
    print(
        f"reset in mid-episode: {reset_seconds:.3f} s, "
        f"{reset_seconds - client_seconds:.3f} s more than the client's own {client_seconds:.3f} s"
    )


def is_bad_frame(step: StepBatch, previous_step: StepBatch) -> bool:
    """Whether the frame is black above the inventory, or unchanged although the player has moved."""
    pose, previous_pose = step.pose[0], previous_step.pose[0]
    has_moved = (
        math.dist(pose[:3], previous_pose[:3]) > 0.1
        or abs(compute_angle_difference(pose[3], previous_pose[3])) > 5
    )
    return not step.frames[0, :60].any() or (has_moved and np.array_equal(step.frames, previous_step.frames))


def run_episodes(mission: Mission, episode_count: int, address: str) -> Counter[str]:
    """Validates each frame as replay would receive it, independently of the backend's own validation."""
    counts: Counter[str] = Counter()
    rng = np.random.default_rng(episode_count)
    first_frames = None
    backend = MalmoBackend(mission, address, timeouts=SHORT_TIMEOUTS)
    with contextlib.closing(Task(mission, backend)) as task:
        while counts["missions"] < episode_count:
            start_time = time.monotonic()
            try:
                step = task.step([rng.integers(MOVEMENT_ACTION_COUNT)])
            except MinecraftError:
                continue
            counts["hangs"] += time.monotonic() - start_time > HANG_SECONDS
            if step.is_first[0]:
                counts["missions started"] += 1
                first_frames = step.frames if first_frames is None else first_frames
                counts["bad frames"] += not np.array_equal(step.frames, first_frames)
                episode_return, previous_step = 0.0, step
            if not step.done[0]:
                counts["frames"] += 1
                counts["bad frames"] += is_bad_frame(step, previous_step)
                previous_step = step
            episode_return += step.reward[0]
            if step.status[0] == Status.TIMEOUT:
                expected_return = step.met[0].sum() + TIMEOUT_REWARD - mission.tick_cost * step.clock[0]
                if error := round(float(episode_return - expected_return), 3):
                    counts[f"returns off by {error:+g}, with {step.met[0].sum()} subgoals observed"] += 1
                counts["missions at the time limit"] += 1
            counts["missions"] = counts["missions started"] - (not step.done[0])
    counts["aborted rows"] = backend.health.abort_count
    counts["ticks skipped for bad frames"] = backend.health.bad_frame_count
    return counts


def count_resources() -> np.ndarray:
    return np.array([psutil.Process().num_fds(), threading.active_count()])


def measure_fault_tolerance(episode_count: int, client_count: int) -> None:
    run_client = partial(run_episodes, load_two_room(2), math.ceil(episode_count / client_count))
    with start_standins(client_count, RANDOM_FAULTS) as addresses:
        initial_resources, start_time = count_resources(), time.monotonic()
        with ThreadPoolExecutor(client_count) as executor:
            client_counts = list(executor.map(run_client, addresses))
        leaked_descriptors, leaked_threads = count_resources() - initial_resources
    totals = {
        key: int(sum(counts[key] for counts in client_counts)) for key in sorted(set().union(*client_counts))
    }
    print(
        f"with random faults, on {client_count} clients, in {time.monotonic() - start_time:.0f} s: {totals}"
    )
    print(f"leaked: {leaked_descriptors} sockets or files, {leaked_threads} threads")


def main(missions: int = 300, clients: int = 6) -> None:
    logging.disable(logging.WARNING)
    measure_overhead()
    if missions:
        measure_fault_tolerance(missions, clients)


if __name__ == "__main__":
    tyro.cli(main)
