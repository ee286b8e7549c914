"""Who may connect, and what each key may do."""

import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from socketserver import BaseRequestHandler, TCPServer

import pytest
import zmq

from agent_server.server import launch
from agent_server.server.client import Control
from agent_server.server.router import RouterSocket
from env_bridge.ticks import Status
from env_bridge.transport.keys import create_keys, ensure_user_keys
from env_bridge.transport.wire import Endpoint, encode_message
from env_bridge.utils.errors import InputError
from tests.agent_server.server.harness import make_tiny_settings, start_server, write_policy
from tests.support import TIMEOUT_SECONDS


@pytest.fixture
def keys(tmp_path):
    create_keys(tmp_path / "keys")
    return tmp_path / "keys"


def test_secrets_are_private_and_never_replaced(keys):
    before = {path: path.read_bytes() for path in keys.iterdir()}
    assert create_keys(keys) == []
    assert {path: path.read_bytes() for path in keys.iterdir()} == before
    assert [stat.S_IMODE(path.stat().st_mode) for path in keys.glob("*.key_secret")] == [0o600] * 3


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "[::]", "lo", "127.0.0.1.invalid"])
def test_only_a_loopback_address_may_go_without_keys(host):
    assert not Endpoint.from_string(f"tcp://{host}:5555").is_loopback


def test_binding_beyond_loopback_needs_keys():
    with pytest.raises(InputError, match="cairn keys"):
        RouterSocket("tcp://0.0.0.0:0", None)


@pytest.mark.parametrize(
    "text", ["", "127.0.0.1:5555", "ipc:///tmp/x", "tcp://host", "tcp://host:70000", "tcp://a;b:1"]
)
def test_other_addresses_are_refused(text):
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        Endpoint.from_string(text)


def test_a_bridges_key_plays_and_reads_but_cannot_swap(run, keys, tmp_path):
    bridge_keys = tmp_path / "bridge_keys"
    bridge_keys.mkdir()
    for name in ("server.key", "bridge.key_secret"):
        shutil.copy(keys / name, bridge_keys)
    policy = write_policy(tmp_path / "policy", action=3)
    with start_server(run, keys=keys) as server:
        bridge, read_only = server.connect_bridge(keys=bridge_keys), server.connect_control(bridge_keys)
        for change in (
            lambda: read_only.push(policy),
            lambda: read_only.use(1),
            read_only.follow,
            read_only.rollback,
        ):
            with pytest.raises(InputError, match="bridge's key cannot"):
                change()
        assert read_only.status()["live"]["mode"] == "follow"
        assert bridge.send_step(Status.FIRST) == [1]
        server.connect_control(keys).push(policy)
        assert bridge.send_step() == [3]


@pytest.mark.parametrize("knows_server_key", [True, False])
@pytest.mark.parametrize("uses_default_keys", [True, False])
def test_other_keys_are_refused_without_waiting(run, keys, tmp_path, knows_server_key, uses_default_keys):
    server_keys = None if uses_default_keys else keys
    create_keys(other_keys := tmp_path / "other_keys")
    if knows_server_key:
        shutil.copy((server_keys or ensure_user_keys()) / "server.key", other_keys)
    with start_server(run, keys=server_keys) as server:
        with pytest.raises(InputError, match="refused the handshake"):
            server.connect_control(other_keys).push(write_policy(tmp_path / "policy"))
        with pytest.raises(InputError, match="refused the handshake"):
            server.connect_bridge(keys=other_keys)
        status = server.connect_control(server_keys).status()
    assert status["bridges"] == [] and status["live"]["mode"] == "follow"


def test_a_client_without_keys_gets_no_reply(server):
    with zmq.Context() as context, context.socket(zmq.DEALER) as client:
        client.linger = 0
        with client.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            client.connect(server.address)
            client.send(encode_message("use", 1, version=1))
            assert monitor.poll(TIMEOUT_SECONDS * 1000) and not client.poll(0)
    assert server.connect_control().status()["live"]["mode"] == "follow"


def test_a_tunnel_to_no_server_is_not_reported_as_wrong_keys():
    with TCPServer(("127.0.0.1", 0), BaseRequestHandler) as tunnel:  # accepts, then closes
        threading.Thread(target=tunnel.serve_forever).start()
        with (
            Control(f"tcp://127.0.0.1:{tunnel.server_address[1]}", patience=1.5) as control,
            pytest.raises(InputError, match="no answer"),
        ):
            try:
                control.status()
            finally:
                tunnel.shutdown()


def test_user_keys_are_private_and_the_same_for_concurrent_callers(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with ThreadPoolExecutor(8) as executor:
        secrets = set(
            executor.map(lambda _: (ensure_user_keys() / "server.key_secret").read_text(), range(8))
        )
    (directory,) = (tmp_path / "cairn").iterdir()
    assert len(secrets) == 1 and stat.S_IMODE(directory.stat().st_mode) == 0o700


def test_a_server_without_a_writable_home_uses_temporary_keys(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "file"))
    assert (
        launch.train("two-room", make_tiny_settings(ticks=5), out=tmp_path / "run", backend="grid")["ticks"]
        == 5
    )


def test_a_missing_or_damaged_key_is_named(keys):
    (keys / "server.key_secret").write_text('secret-key = "short"\npublic-key = "short"\n')
    with pytest.raises(InputError, match=r"server\.key_secret does not contain"):
        RouterSocket("tcp://127.0.0.1:0", keys)
    with pytest.raises(InputError, match=r"server\.key is missing"):
        Control(keys=keys / "nowhere")
