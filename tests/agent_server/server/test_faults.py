"""Bridges that disconnect, and clients that violate the protocol."""

import random
from dataclasses import replace

import msgpack
import numpy as np
import psutil
import pytest
import zmq

from benchmarks.fleet import find_free_address
from env_bridge.ticks import Status
from env_bridge.transport import keys, wire
from env_bridge.transport.connection import ClientConnection, UnknownClientError
from env_bridge.utils.errors import InputError
from tests.agent_server.server.harness import SPEC, read_episodes, start_server
from tests.support import TIMEOUT_SECONDS, wait_until


@pytest.fixture
def raw_socket(server):
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, TIMEOUT_SECONDS * 1000
        socket.curve_serverkey = keys.read_key(keys.ensure_user_keys() / "server.key", "public")
        keys.set_key_pair(socket, keys.ensure_user_keys(), keys.BRIDGE)
        socket.connect(server.address)
        yield socket


def test_a_bridge_that_leaves_loses_only_its_own_episodes(server, run):
    staying, leaving, control = (
        server.connect_bridge(),
        server.connect_bridge(envs=2, realtime=True),
        server.connect_control(),
    )
    staying.send_step(Status.FIRST)
    leaving.send_step(Status.FIRST)
    leaving.connection.close()
    wait_until(lambda: len(control.status()["bridges"]) == 1)
    staying.send_step(Status.SUCCESS)
    summary = server.stop()
    assert [(record["bridge"], record["status"]) for record in read_episodes(run)] == [
        (2, "lost"),
        (2, "lost"),
        (1, "success"),
    ]
    assert (summary["rows"], summary["greedy"]["episodes"]) == (4, 1)


@pytest.mark.parametrize(
    ("change", "actual", "expected"),
    [
        ({"mission": "vault", "mission_hash": "f00d"}, "vault (f00d", f"two-room ({SPEC.mission_hash[:12]}"),
        ({"view": "first-person"}, "first-person", "top-down"),
    ],
)
def test_another_task_is_refused_with_both_named(server, change, actual, expected):
    with pytest.raises(InputError) as error:
        server.connect_bridge(spec=replace(SPEC, **change))
    assert actual in str(error.value) and expected in str(error.value)


def test_another_wire_version_is_refused_with_both_named(raw_socket):
    raw_socket.send(msgpack.packb({"wire": 99, "kind": "hello", "number": 1}))
    reason = msgpack.unpackb(raw_socket.recv())["reason"]
    assert (
        "version 99" in reason and f"version {wire.WIRE_VERSION}" in reason and "same Cairn release" in reason
    )


def test_malformed_messages_affect_only_their_sender(server, raw_socket):
    rng = random.Random(0)
    bridge = server.connect_bridge()
    bridge.send_step(Status.FIRST)
    invalid_values = [None, -1, 2**63, 1.5, float("nan"), "", b"x", [], {}, {"view": [{}]}, True]
    fields = ["name", "backend", "envs", "realtime", "spec", "version", "source"]
    for _ in range(300):
        header = wire.encode_message(
            rng.choice(["hello", "use", "push", "?"]),
            1,
            **{name: rng.choice(invalid_values) for name in fields},
        )
        choices = [
            [header],
            [header, b"x"],
            [header] * 3,
            [header[:-3]],
            [rng.randbytes(9)],
            [b""],
            [b"\x91" * 5000],
        ]
        raw_socket.send_multipart(rng.choice(choices))
        assert msgpack.unpackb(raw_socket.recv())["kind"] == "refused"
    assert bridge.send_step() == [1]


@pytest.mark.parametrize(
    "encode_invalid_step",
    [
        lambda bridge: bridge.encode_step(Status.RUNNING)[:-1],
        lambda bridge: bridge.encode_step(200),
        lambda bridge: bridge.encode_step(Status.RUNNING, reward=np.nan),
        lambda bridge: bridge.encode_step(Status.RUNNING, elapsed=-9),
    ],
)
def test_bad_ticks_drop_their_bridge_and_never_reach_the_agent(server, run, encode_invalid_step):
    bridge = server.connect_bridge()
    bridge.send_step(Status.FIRST)
    with pytest.raises(InputError, match="refused"):
        bridge.connection.send_request("ticks", encode_invalid_step(bridge), waited=0.0, missed=0)
    with pytest.raises(UnknownClientError):
        bridge.send_step()
    assert server.stop()["rows"] == 1
    assert [record["status"] for record in read_episodes(run)] == ["lost"]


def test_an_oversized_message_affects_only_its_sender(run, monkeypatch):
    monkeypatch.setattr(wire, "MAX_BODY_BYTES", 50_000)
    with start_server(run) as server:
        small, oversized = server.connect_bridge(), server.connect_bridge(envs=8)
        with pytest.raises(UnknownClientError):
            oversized.send_step(Status.FIRST)
        assert small.send_step(Status.FIRST) == [1]


def test_a_late_reply_is_dropped():
    with zmq.Context() as context, context.socket(zmq.ROUTER) as server:
        server.linger, server.curve_server = 0, True
        keys.set_key_pair(server, keys.ensure_user_keys(), keys.SERVER)
        port = server.bind_to_random_port("tcp://127.0.0.1")
        with ClientConnection(f"tcp://127.0.0.1:{port}", timeout_seconds=TIMEOUT_SECONDS) as connection:
            with pytest.raises(InputError, match="no answer"):
                connection.send_request("ticks", timeout_seconds=0.01)
            sender = server.recv_multipart()[0]
            for number in (1, 2):
                server.send_multipart([sender, wire.encode_message("actions", number, actions=[number])])
            assert connection.send_request("ticks").header["actions"] == [2]


def test_a_wait_for_a_missing_server_ends_and_names_it():
    address = find_free_address()
    with (
        ClientConnection(address, timeout_seconds=0.2) as connection,
        pytest.raises(InputError, match=address),
    ):
        connection.send_request("status")


def test_sockets_and_threads_are_freed(tmp_path):
    def count_resources():
        return psutil.Process().num_fds(), psutil.Process().num_threads()

    def start_and_stop(name):
        with start_server(tmp_path / name) as server:
            for _ in range(5):
                server.connect_bridge().play_episode(2, Status.TIMEOUT)
            server.stop()

    start_and_stop("first")
    before = count_resources()
    for number in range(3):
        start_and_stop(str(number))
    wait_until(lambda: all(now <= then for now, then in zip(count_resources(), before, strict=True)))
