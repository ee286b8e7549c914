"""The bridge loop, against a scripted server on a real socket."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import zmq

from env_bridge.backend import NO_ACTION, RESET
from env_bridge.bridge.loop import BridgeOptions, run_bridge
from env_bridge.malmo.standin import StandIn
from env_bridge.mission import load_mission
from env_bridge.task import build_task_spec, open_task
from env_bridge.ticks import Status
from env_bridge.transport import keys
from env_bridge.transport.codec import StepCodec
from env_bridge.transport.wire import decode_message, encode_message, receive_frames

TIMEOUT_SECONDS = 120  # includes compiling the simulator
SEED = 5
MISSION = load_mission("two-room-random")
TICK_SECONDS = MISSION.ms_per_tick / 1000


class ScriptedServer:
    def __init__(self, socket, env_count):
        self._socket = socket
        self._codec = StepCodec(build_task_spec(MISSION, "sim"), env_count)

    def receive_request(self):
        while True:
            self._sender, *frames = receive_frames(self._socket)
            self.request = decode_message(frames)
            if self.request.kind != "ping":
                return self.request

    def send_reply(self, kind, *body, **fields):
        header = encode_message(kind, self.request.request_id, **fields)
        self._socket.send_multipart([self._sender, header, *body])

    def send_actions(self, actions, **fields):
        self.send_reply("actions", self._codec.encode_actions(actions), **fields)

    def receive_step(self):
        return self._codec.decode_step(self.receive_request().body)

    def step(self, actions, **fields):
        self.send_actions(actions, **fields)
        return self.receive_step()


@contextmanager
def start_bridge(env_count=1, backend="sim", **options):
    """Yields the server after the bridge's first step. On exit, the bridge must obey its stop event."""
    stop = threading.Event()
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket, ThreadPoolExecutor(1) as executor:
        socket.linger, socket.curve_server, socket.rcvtimeo = 0, True, TIMEOUT_SECONDS * 1000
        keys.set_key_pair(socket, keys.ensure_user_keys(), keys.SERVER)
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        options = BridgeOptions(address, backend, envs=env_count, **options)
        future = executor.submit(run_bridge, MISSION, options, stop)
        try:
            server = ScriptedServer(socket, env_count)
            assert server.receive_request().kind == "hello"
            server.send_reply("welcome", seed=SEED, phase=0.5)
            assert server.receive_step().is_first.all()
            yield server
        finally:
            stop.set()
        future.result()


def test_a_bridge_plays_a_decision_per_message_from_the_servers_seed():
    reference = open_task(MISSION, size=3, seed=SEED)
    reference.step([RESET] * 3)
    with start_bridge(3) as server:
        for actions in ([[1, 1, 3, 3], [RESET] * 4, [4, 4, NO_ACTION, 0]], [[0], [1], [2]]):
            batch, expected = server.step(actions), reference.step(actions)
            assert np.array_equal(batch.frames, expected.frames)
            assert np.array_equal(batch.tick_poses, expected.tick_poses)
    assert batch.clock.tolist() == [5, 1, 3]


def test_a_realtime_bridge_paces_each_tick_and_reports_latency_missed_ticks_and_images():
    with start_bridge(2, realtime=True) as server:
        time.sleep(3 * TICK_SECONDS)
        start_time = time.monotonic()
        assert server.step([[0] * 6] * 2, picture=1).clock.tolist() == [6, 6]
        assert time.monotonic() - start_time > 4.9 * TICK_SECONDS
        header = server.request.header
        assert header["missed"] == 2 * int(header["waited"] / TICK_SECONDS) >= 6
        assert header["picture"].startswith(b"\xff\xd8")  # JPEG
        server.step([[0]] * 2)
        assert "picture" not in server.request.header


def test_a_stop_interrupts_a_realtime_decision():
    tick_count = 1000
    with start_bridge(realtime=True) as server:
        server.send_actions([[0] * tick_count])
        time.sleep(3 * TICK_SECONDS)
        stop_time = time.monotonic()
    assert time.monotonic() - stop_time < tick_count * TICK_SECONDS / 10


def test_a_minecraft_bridge_plays_a_decision_per_message():
    with (
        StandIn(0, lockstep=True) as standin,
        start_bridge(backend="malmo", minecraft=(str(standin.address),)) as server,
    ):
        batch = server.step([[3, 3, 3, 3]])
        assert (batch.status[0], batch.clock[0]) == (Status.RUNNING, 4)
        assert batch.tick_rewards[0] == pytest.approx([-0.01] * 4)
        assert batch.tick_poses[0, 0, 3] != batch.tick_poses[0, -1, 3]
        assert server.step([[NO_ACTION] * 4]).clock[0] == 4
