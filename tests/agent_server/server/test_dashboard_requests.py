import time

import pytest

from agent_server.server.snapshots import MAX_IMAGE_BYTES, SNAPSHOT_SECONDS
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.agent_server.server.tiny_agent import TinyPlayer


def send_step(bridge, status=Status.RUNNING, **fields):
    return bridge.connection.send_request(
        "ticks", bridge.encode_step(status), waited=0.001, missed=0, **fields
    ).header


def test_an_image_is_requested_only_after_a_watch_request(server):
    bridge, control = server.connect_bridge(envs=2), server.connect_control()
    assert "picture" not in send_step(bridge, Status.FIRST)
    assert control.ask("watch", bridge=1, env=1)["glimpse"] is None
    assert send_step(bridge)["picture"] == 1
    send_step(bridge, picture=b"of tick 2")
    time.sleep(SNAPSHOT_SECONDS)
    assert not any("picture" in send_step(bridge) for _ in range(5))
    snapshot = control.ask("watch", bridge=1, env=1)["glimpse"]
    assert (snapshot["env"], snapshot["picture"], set(snapshot["frame"])) == (1, b"of tick 2", {2})


def test_images_are_rate_limited(server):
    bridge, control = server.connect_bridge(), server.connect_control()
    start_time, image_count = time.monotonic(), 0
    for _ in range(100):
        control.ask("watch", bridge=1, env=0)
        image_count += "picture" in send_step(bridge, Status.FIRST)
    assert 1 <= image_count <= 1 + (time.monotonic() - start_time) / SNAPSHOT_SECONDS


@pytest.fixture
def faulty_explain(monkeypatch):
    monkeypatch.setattr(TinyPlayer, "explain", lambda player, slot: {"values": object()}, raising=False)


def test_a_faulty_explain_does_not_end_the_run(faulty_explain, server):
    bridge, control = server.connect_bridge(), server.connect_control()
    control.ask("watch", bridge=1, env=0)
    send_step(bridge, Status.FIRST)
    send_step(bridge)
    with pytest.raises(InputError, match="`explain` failed"):
        control.ask("watch", bridge=1, env=0)
    assert bridge.send_step()


def test_bad_requests_and_images_are_refused(server):
    bridge, control = server.connect_bridge(), server.connect_control()
    for kind, fields in (
        ("watch", {"bridge": 2, "env": 0}),
        ("watch", {"bridge": 1, "env": -1}),
        ("records", {"offset": -1}),
        ("subject", {"offset": "0"}),
        ("questions", {}),
    ):
        with pytest.raises(InputError, match="refused"):
            control.ask(kind, **fields)
    control.ask("watch", bridge=1, env=0)
    send_step(bridge, Status.FIRST)
    with pytest.raises(InputError, match="a picture has at most"):
        send_step(bridge, picture=bytes(MAX_IMAGE_BYTES + 1))
