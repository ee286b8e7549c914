"""The service under load and under faults. Each subcommand prints one JSON object.

python -m benchmarks.service throughput | latency | swaps | wide | kills | soak | overhead
"""

import json
import random
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
import psutil
import tyro

from agent_server.evaluation.score import evaluate
from agent_server.runs.folder import SUMMARY, read_metrics
from agent_server.server.bridges import LATENCY_WINDOW
from agent_server.server.snapshots import SNAPSHOT_SECONDS
from agent_server.settings import resolve_settings
from benchmarks.fleet import CAIRN_COMMAND, ENDLESS_FLAGS, TIMEOUT_SECONDS, Fleet, ServerStatus, open_fleet
from env_bridge.mission import load_mission
from env_bridge.task import open_task

Results = dict[str, Any]
TINY_AGENT = "tests.agent_server.server.tiny_agent:TinyAgent"
FORWARD = 1  # TINY_AGENT's only action
TICKS_PER_SECOND = 20
WINDOW_SECONDS = LATENCY_WINDOW * resolve_settings({}).inputs.hold / TICKS_PER_SECOND


@dataclass(frozen=True)
class Workload:
    mission: str = "two-room"
    bridges: int = 4
    envs: int = 4
    """Environments on each bridge."""
    flags: str = ""
    """More flags for `cairn serve`, as in --flags="--preset pixels"."""


DEFAULT_WORKLOAD, LIGHT_WORKLOAD = Workload(), Workload(bridges=2, envs=1)


@contextmanager
def _start_realtime_training(workload: Workload, *flags: str) -> Iterator[tuple[Fleet, psutil.Process]]:
    with open_fleet(workload.mission) as fleet:
        server = fleet.start_server(*ENDLESS_FLAGS, *flags, *shlex.split(workload.flags))
        for _ in range(workload.bridges):
            fleet.start_bridge(workload.envs, "--realtime")
        fleet.wait_until(lambda status: len(status["bridges"]) == workload.bridges and status["updates"] > 0)
        yield fleet, psutil.Process(server.pid)


def _subtract_statuses(before: ServerStatus, after: ServerStatus) -> Results:
    def count_missed_ticks(status: ServerStatus) -> int:
        return sum(bridge["missed_ticks"] for bridge in status["bridges"])

    differences = {name: round(after[name] - before[name], 1) for name in ("seconds", "ticks", "updates")}
    return differences | {"missed_ticks": count_missed_ticks(after) - count_missed_ticks(before)}


def _compute_tick_rate(before: ServerStatus, after: ServerStatus) -> float:
    return (after["ticks"] - before["ticks"]) / (after["seconds"] - before["seconds"])


def _get_worst_latency(status: ServerStatus) -> Results:
    return {
        name: max(bridge["latency_ms"][name] for bridge in status["bridges"])
        for name in ("median", "p99", "max")
    }


def _read_episodes(fleet: Fleet) -> list[dict[str, Any]]:
    return [record for record in read_metrics(fleet.run_directory) if record["type"] == "episode"]


def _measure_vector_env_rate(envs: gymnasium.vector.VectorEnv, seconds: float) -> float:
    rng, step_count, start_time = np.random.default_rng(0), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start_time) < seconds:
        envs.step(rng.integers(envs.single_action_space.n, size=envs.num_envs))
        step_count += 1
    return step_count * envs.num_envs / elapsed


def measure_throughput(
    mission: str = "two-room", envs: int = 64, seconds: float = 5, rounds: int = 5, policy: Path | None = None
) -> Results:
    """Ticks per second of `serve --no-learn` with one bridge, and of `make_vec` with random actions.

    Args:
        mission: The mission of both.
        envs: The environment count of both.
        seconds: The duration of each measurement.
        rounds: The two alternate this many times, and each reports its median.
        policy: The policy to serve. By default one is trained first.
    """
    served_rates, vector_rates = [], []
    with (
        open_fleet(mission) as training,
        open_fleet(mission) as fleet,
        closing(gymnasium.make_vec("env_bridge:Cairn/Mission-v0", envs, mission=mission)) as vector_env,
    ):
        if policy is None:
            training.start_training().wait(TIMEOUT_SECONDS)
        vector_env.reset(seed=0)
        fleet.start_server(*ENDLESS_FLAGS, "--no-learn", "--policy", str(policy or training.run_directory))
        bridge = psutil.Process(fleet.start_bridge(envs).pid)
        fleet.wait_until(lambda status: status["ticks"] > 0)
        for _ in range(rounds):
            before = fleet.control.status()
            time.sleep(seconds)
            served_rates.append(_compute_tick_rate(before, fleet.control.status()))
            bridge.suspend()  # for less than the 10 s after which the server would drop it
            vector_rates.append(_measure_vector_env_rate(vector_env, min(seconds, 5)))
            bridge.resume()
    return {
        "served_ticks_per_second": round(median(served_rates)),
        "make_vec_ticks_per_second": round(median(vector_rates)),
        "ratio": round(median(served_rates) / median(vector_rates), 2),
    }


def measure_latency(
    workload: Workload = DEFAULT_WORKLOAD,
    windows: int = 2,
    seconds: float = WINDOW_SECONDS,
    watched: bool = False,
) -> Results:
    """From sending a step to receiving its actions, timed by the bridges while the server learns.

    Args:
        workload: The mission and its bridges.
        windows: The number of readings. Each reports the slowest bridge.
        seconds: The interval between readings. A reading covers a bridge's last 600 messages.
        watched: Request snapshots of every bridge throughout, as an open dashboard does.
    """
    with _start_realtime_training(workload) as (fleet, _):
        statuses = [fleet.control.status()]
        for _ in range(windows):
            end_time = time.monotonic() + seconds
            while time.monotonic() < end_time:
                for bridge in statuses[0]["bridges"] if watched else []:
                    fleet.control.ask("watch", bridge=bridge["number"], env=0)
                time.sleep(SNAPSHOT_SECONDS)
            statuses.append(fleet.control.status())
    readings = [_get_worst_latency(status) for status in statuses[1:]]
    return _subtract_statuses(statuses[0], statuses[-1]) | {
        "p99_ms": max(reading["p99"] for reading in readings),
        "readings_ms": readings,
    }


def measure_swaps(workload: Workload = DEFAULT_WORKLOAD, count: int = 200, pause: float = 0.2) -> Results:
    """Change the active policy under the latency workload, timing each request until its reply."""
    with _start_realtime_training(workload) as (fleet, _):
        control = fleet.control
        changes = {
            "use": lambda: control.use(control.status()["live"]["version"]),
            "push": lambda: control.push(fleet.run_directory),
            "rollback": control.rollback,
            "follow": control.follow,
        }
        durations_ms: dict[str, list[float]] = {name: [] for name in changes}
        before = control.status()
        for index in range(count):
            name = list(changes)[index % len(changes)]
            start_time = time.perf_counter()
            changes[name]()
            durations_ms[name].append(round(1000 * (time.perf_counter() - start_time), 1))
            time.sleep(pause)
        after = control.status()
        episodes = _read_episodes(fleet)
    return _subtract_statuses(before, after) | {
        "swaps": count,
        "swap_ms": {name: {"median": median(ms), "max": max(ms)} for name, ms in durations_ms.items() if ms},
        "episodes_lost": sum(episode["success"] is None for episode in episodes),
        "latency_ms": _get_worst_latency(after),
    }


def measure_wide_batch(mission: str = "two-room", envs: int = 256, seconds: float = 20) -> Results:
    """`cairn train` with many environments: the ticks before its first update, and its time to stop.

    Args:
        mission: The mission to train on.
        envs: The environment count.
        seconds: The training time between the first update and SIGTERM.
    """
    with open_fleet(mission) as fleet:
        process = fleet.start_training(*ENDLESS_FLAGS, "--envs", str(envs))
        first_update = fleet.wait_until(lambda status: status["updates"] > 0, poll_seconds=0.02)
        time.sleep(seconds)
        start_time = time.perf_counter()
        process.terminate()
        exit_code = process.wait(TIMEOUT_SECONDS)
        stop_seconds = time.perf_counter() - start_time
        summary = json.loads((fleet.run_directory / SUMMARY).read_text())
    return {
        "first_update_ticks": first_update["ticks"],
        "stop_seconds": round(stop_seconds, 2),
        "exit_code": exit_code,
        **{name: summary[name] for name in ("state", "ticks", "updates")},
    }


def measure_kills(
    workload: Workload = LIGHT_WORKLOAD, count: int = 30, max_interval: float = 12.0, seed: int = 0
) -> Results:
    """`kill -9` the server or a bridge at random intervals, restart it, and then train until solved."""
    rng, flags = random.Random(seed), shlex.split(workload.flags)
    with open_fleet(workload.mission) as fleet:
        processes = [fleet.start_server(*ENDLESS_FLAGS, *flags)]
        processes += [fleet.start_bridge(workload.envs) for _ in range(workload.bridges)]
        fleet.wait_until(lambda status: status["ticks"] > 0)
        indices = [rng.choice([0, rng.randint(1, workload.bridges)]) for _ in range(count - 1)] + [0]
        for kill_count, index in enumerate(indices, 1):
            time.sleep(rng.uniform(0, max_interval))
            if any(process.poll() is not None for process in processes):
                raise RuntimeError("a process exited without being killed")
            processes[index].kill()
            processes[index].wait()
            # A resume keeps the stored flags, so the last start has to turn the early stop back on.
            stop_flags = ["--early-stop"] if kill_count == count else ENDLESS_FLAGS
            processes[index] = (
                fleet.start_bridge(workload.envs) if index else fleet.start_server(*stop_flags, *flags)
            )
        exit_code = processes[0].wait(TIMEOUT_SECONDS)
        summary = json.loads((fleet.run_directory / SUMMARY).read_text())
        return {
            "kills": {"server": indices.count(0), "bridges": count - indices.count(0)},
            "exit_code": exit_code,
            **{name: summary[name] for name in ("solved", "ticks", "episodes")},
            "episodes_on_record": len(_read_episodes(fleet)),
            "success_rate": evaluate(fleet.run_directory)["success_rate"],
        }


def measure_soak(
    workload: Workload = DEFAULT_WORKLOAD, minutes: float = 20, capacity: int = 5000, readings: int = 40
) -> Results:
    """Memory, threads and open files of the server and its learner process, with replay full.

    Other bridges join and leave throughout.
    """
    with _start_realtime_training(workload, "--replay.capacity", str(capacity)) as (fleet, server):
        before = fleet.wait_until(lambda status: status["decisions"] > 2 * capacity)
        samples = []
        for _ in range(readings):
            transient_bridge = fleet.start_bridge(1, "--realtime")
            time.sleep(60 * minutes / readings)
            transient_bridge.kill()
            fleet.wait_until(lambda status: len(status["bridges"]) == workload.bridges)
            usage = [
                (process.memory_info().rss / 1e6, process.num_threads(), process.num_fds())
                for process in (server, *server.children())
            ]
            samples.append(np.sum(usage, axis=0).tolist())
        after = fleet.control.status()
    quarter = max(1, readings // 4)
    return _subtract_statuses(before, after) | {
        name: {
            "first_quarter": round(median(column[:quarter]), 1),
            "last_quarter": round(median(column[-quarter:]), 1),
            "max": round(max(column), 1),
        }
        for name, column in zip(
            ("memory_mb", "threads", "open_files"), zip(*samples, strict=True), strict=True
        )
    }


def measure_overhead(mission: str = "two-room", ticks: int = 20_000, repeats: int = 5) -> Results:
    """The startup time of commands, and the time that serving adds to a tick of one environment."""

    def time_command(*arguments: str) -> float:
        durations = []
        for _ in range(repeats):
            start_time = time.perf_counter()
            subprocess.run([*CAIRN_COMMAND, *arguments], check=True, capture_output=True)
            durations.append(time.perf_counter() - start_time)
        return round(median(durations), 3)

    with open_fleet(mission) as fleet:
        fleet.start_server(*ENDLESS_FLAGS, "--agent", TINY_AGENT, "--replay.capacity", "64")
        connect_flags = "--connect", fleet.control.status()["address"]
        results = {
            "help_s": time_command("--help"),
            "status_s": time_command("status", *connect_flags),
            "policy_list_s": time_command("policy", "list", *connect_flags),
        }
        fleet.start_bridge(1)
        before = fleet.wait_until(lambda status: status["ticks"] > 0)
        after = fleet.wait_until(lambda status: status["ticks"] > before["ticks"] + ticks)
    with closing(open_task(load_mission(mission))) as task:
        task.step([FORWARD])
        start_time = time.perf_counter()
        for _ in range(ticks):
            task.step([FORWARD])
        results["tick_alone_us"] = round(1e6 * (time.perf_counter() - start_time) / ticks)
    results["tick_served_us"] = round(1e6 / _compute_tick_rate(before, after))
    train_durations = []
    for _ in range(repeats):
        with open_fleet(mission) as fleet:
            start_time = time.perf_counter()
            fleet.start_training("--ticks", "1").wait(TIMEOUT_SECONDS)
            train_durations.append(time.perf_counter() - start_time)
    return results | {"train_one_tick_s": round(median(train_durations), 2)}


COMMANDS = {
    "throughput": measure_throughput,
    "latency": measure_latency,
    "swaps": measure_swaps,
    "wide": measure_wide_batch,
    "kills": measure_kills,
    "soak": measure_soak,
    "overhead": measure_overhead,
}

if __name__ == "__main__":
    print(json.dumps(tyro.extras.subcommand_cli_from_dict(COMMANDS, config=(tyro.conf.OmitArgPrefixes,))))
