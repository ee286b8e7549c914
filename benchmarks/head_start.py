"""Transfer to a simulator with other textures and command lag. Prints one JSON line per run.

python -m benchmarks.head_start POLICY [--seeds 1 2 3]
"""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import tyro

from agent_server import load_policy, train
from agent_server.core.seeds import derive_evaluation_seed
from agent_server.evaluation.episodes import EpisodeQuota, play_episodes
from agent_server.settings import resolve_settings
from benchmarks.fleet import find_free_address
from env_bridge.bridge.loop import BridgeOptions, BridgeSession
from env_bridge.mission import load_mission
from env_bridge.sim import SimBackend
from env_bridge.task import Task
from env_bridge.transport.connection import ClientConnection

MISSION = load_mission("two-room")
LAG = 2.0  # ticks, against the default 1.25


def open_shifted_task(texture_seed: int, env_count: int = 1) -> Task:
    return Task(
        MISSION, SimBackend(MISSION, env_count, derive_evaluation_seed(0, 0), lag=LAG, look=texture_seed)
    )


def measure_success_rate(policy: Path, texture_seed: int) -> float:
    results = play_episodes(
        open_shifted_task(texture_seed, env_count=20), load_policy(policy).policy, EpisodeQuota(100)
    )
    return fmean(result.won for result in results)


def measure_ticks_to_solve(run_directory: Path, seed: int, policy: Path | None) -> int:
    address = find_free_address()
    settings, stop = resolve_settings({"seed": seed, "ticks": 60_000}), threading.Event()
    with (
        ThreadPoolExecutor() as executor,
        ClientConnection(address, None, timeout_seconds=60, stop=stop) as connection,
    ):
        session = BridgeSession(
            connection, open_shifted_task(seed), BridgeOptions(address, "sim"), None, {}, stop
        )
        executor.submit(session.run)
        try:
            return train(MISSION, settings, out=run_directory, own_bridge=False, bind=address, policy=policy)[
                "ticks"
            ]
        finally:
            stop.set()
            executor.shutdown()


def main(policy: Path, /, seeds: tuple[int, ...] = (1, 2, 3)) -> None:
    """Each seed, from 1 up, also selects the textures and the lighting."""
    for seed in seeds:
        print(json.dumps({"seed": seed, "start": "untouched", "success": measure_success_rate(policy, seed)}))
        for start, initial_policy in (("warm", policy), ("cold", None)):
            with TemporaryDirectory() as directory:
                ticks = measure_ticks_to_solve(run_directory := Path(directory, "run"), seed, initial_policy)
                result = {
                    "seed": seed,
                    "start": start,
                    "ticks": ticks,
                    "success": measure_success_rate(run_directory, seed),
                }
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
