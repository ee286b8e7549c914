"""A real server on a thread, a bridge whose steps a test scripts, and `cairn` as a process."""

import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from agent_server.runs.folder import read_metrics
from agent_server.runs.headers import MissionText, PolicyHeader, RunSpec, Version
from agent_server.server import launch
from agent_server.server.client import Control
from agent_server.settings import resolve_settings
from env_bridge.backend import RESET
from env_bridge.mission import load_mission, parse_mission
from env_bridge.task import build_task_spec
from env_bridge.ticks import Status, StepBatch
from env_bridge.transport.codec import StepCodec
from env_bridge.transport.connection import ClientConnection
from tests.agent_server.server import tiny_agent
from tests.support import TIMEOUT_SECONDS, wait_until

ROOT = Path(__file__).parents[3]
MISSION = load_mission("two-room")
# Episodes of 100 ticks, so that a short run ends several. The mission is in no file: a run must carry it.
SHORT_MISSION = parse_mission(
    MISSION.xml_text.replace(f'timeLimitMs="{50 * MISSION.max_ticks}"', 'timeLimitMs="5000"'),
    MISSION.toml_text,
    name="brief",
)
SPEC = build_task_spec(MISSION, "grid")
POSE_PER_TICK = np.array([1, 0, 2, 0, 0])
TINY = {"agent": tiny_agent.NAME, "round_ticks": 4, "solved_after": 3, "ticks": 10**9}
TINY_FLAGS = ["--agent", tiny_agent.NAME, "--backend", "grid"]


def make_tiny_settings(**changes):
    return resolve_settings(TINY, changes)


def read_episodes(run):
    return [record for record in read_metrics(run) if record["type"] == "episode"]


def write_policy(path, action=3, weight=1.0, agent=tiny_agent.NAME, **spec_changes):
    text = MissionText.from_mission(MISSION)
    run_spec = RunSpec(agent=agent, backend="grid", spec=replace(SPEC, **spec_changes), mission=text)
    version = Version(number=7, ticks=123, origin="learner")
    metadata, arrays = tiny_agent.TinyPlayer(SPEC, action, weight).export()
    PolicyHeader(subject=run_spec, version=version, player=metadata).write(path, arrays)
    return path


class ScriptedBridge:
    """Its frames are filled with the clock, and its position is (clock, 2 * clock)."""

    def __init__(self, address, envs=1, keys=None, spec=SPEC, realtime=False, stop=None):
        self.connection = ClientConnection(address, keys, timeout_seconds=TIMEOUT_SECONDS, stop=stop)
        self.codec = StepCodec(spec, envs)
        self.clock = np.zeros(envs, np.int32)
        self.met_clock = np.full((envs, len(SPEC.subgoals)), -1)
        self.actions = np.full((envs, 1), RESET)  # of the last reply
        hello = {
            "name": "scripted",
            "backend": "grid",
            "envs": envs,
            "realtime": realtime,
            "spec": asdict(spec),
        }
        try:
            self.seed = self.connection.send_request("hello", **hello).get_field("seed", int)
        except BaseException:
            self.connection.close()
            raise

    def encode_step(self, status, met=False, reward=0.0, elapsed=1):
        env_count, action_repeat = self.actions.shape
        status = np.broadcast_to(status, env_count).astype(np.uint8)
        previous_clock = self.clock
        self.clock = np.where(status == Status.FIRST, 0, self.clock + elapsed).astype(np.int32)
        met = np.broadcast_to(met, self.met_clock.shape)
        self.met_clock = np.where(met, np.where(self.met_clock < 0, self.clock[:, None], self.met_clock), -1)
        tick_clocks = np.minimum(previous_clock[:, None] + 1 + np.arange(action_repeat), self.clock[:, None])
        tick_rewards = np.zeros((env_count, action_repeat))
        tick_rewards[:, 0] = reward
        batch = StepBatch(
            frames=np.broadcast_to(self.clock[:, None, None], (env_count, *SPEC.observation.shape)),
            reward=tick_rewards[:, 0],
            pose=self.clock[:, None] * POSE_PER_TICK,
            inventory=np.zeros((env_count, len(SPEC.items))),
            met=met,
            clock=self.clock,
            status=status,
            tick_rewards=tick_rewards,
            tick_poses=tick_clocks[..., None] * POSE_PER_TICK,
            met_clock=self.met_clock,
        )
        return self.codec.encode_step(batch)

    def send_step(self, status=Status.RUNNING, **fields):
        """The first action of each environment's decision, or None if the run is over."""
        reply = self.connection.send_request(
            "ticks", self.encode_step(status, **fields), waited=0.001, missed=0
        )
        if reply.kind == "stop":
            return None
        self.actions = self.codec.decode_actions(reply.body)
        return self.actions[:, 0].tolist()

    def play_episode(self, length, ending=Status.SUCCESS):
        self.send_step(Status.FIRST)
        for _ in range(length - 1):
            self.send_step()
        return self.send_step(ending, met=ending == Status.SUCCESS, reward=1.0)


class RunningServer:
    def __init__(self, run, address, future, stop):
        self.run, self.address, self._future, self._stop = run, address, future, stop
        self.clients = []
        self.ended = threading.Event()
        future.add_done_callback(lambda _: self.ended.set())

    def connect_bridge(self, **options):
        bridge = ScriptedBridge(self.address, **options)
        self.clients.append(bridge.connection)
        return bridge

    def connect_control(self, keys=None):
        self.clients.append(Control(self.address, keys, patience=TIMEOUT_SECONDS))
        return self.clients[-1]

    def wait_for_summary(self):
        """The summary of a run that ends by itself."""
        return self._future.result(TIMEOUT_SECONDS)

    def stop(self):
        self._stop.set()
        return self.wait_for_summary()


@contextmanager
def run_server_thread(run, start):
    stop, statuses = threading.Event(), queue.Queue()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(start, stop=stop, watch=statuses.put)
        server = None
        try:
            wait_until(lambda: not statuses.empty() or (future.done() and future.result()))
            server = RunningServer(run, None if statuses.empty() else statuses.get()["address"], future, stop)
            yield server
        finally:
            stop.set()
            for client in server.clients if server else ():
                client.close()


def play_and_stop(server, *lengths, ending=Status.TIMEOUT):
    bridge = server.connect_bridge()
    for length in lengths:
        bridge.play_episode(length, ending)
    return server.stop()


def read_files(run):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in run.rglob("*") if path.is_file()}


def start_server(run, settings=None, **options):
    options = {"out": run, "backend": "grid", "own_bridge": False} | options
    return run_server_thread(
        run,
        lambda **callbacks: launch.train(MISSION, settings or make_tiny_settings(), **options, **callbacks),
    )


def resume_server(run, **changes):
    return run_server_thread(run, lambda **callbacks: launch.resume(run, changes, **callbacks))


@contextmanager
def start_process(*args, module="agent_server.cli", **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, args)], env=environment, **options
    ) as child:
        try:
            yield child
        finally:
            child.kill()
