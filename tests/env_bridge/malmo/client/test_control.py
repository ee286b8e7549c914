"""Timeouts and cancellation of control requests."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from env_bridge.malmo import Patience
from env_bridge.malmo.client.control import send_request
from env_bridge.malmo.errors import UnreachableError, WaitCanceledError
from env_bridge.malmo.framing import add_length_prefix
from env_bridge.malmo.network import MinecraftAddress


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def send_to_listener(listener, line="request", cancel_event=None, **timeouts):
    return send_request(
        MinecraftAddress(*listener.getsockname()),
        line,
        Patience(**timeouts),
        cancel_event or threading.Event(),
    )


def test_a_reply_may_take_longer_than_the_connect_timeout(listener):
    assert Patience().reply == 60 and Patience().connect <= 5
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(send_to_listener, listener, connect=0.1)
        with listener.accept()[0] as connection:
            with pytest.raises(TimeoutError):
                future.result(0.4)
            connection.sendall(add_length_prefix(b"MALMOERRORd\xe9j\xe0"))
            assert future.result(60).text == "MALMOERRORdéjà"


def test_an_unanswered_connect_fails_after_the_connect_timeout():
    # With its accept queue full, a listener drops connection attempts as an unreachable host does.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as server,
        socket.create_connection(server.getsockname()),
        pytest.raises(UnreachableError, match=r"cannot reach.*timed out"),
    ):
        send_to_listener(server, connect=0.1, reply=3600)


@pytest.mark.parametrize("line_length", [1, 30_000_000], ids=["receiving", "sending"])
def test_the_cancel_event_interrupts_a_request(listener, line_length):
    cancel_event = threading.Event()
    threading.Timer(0.2, cancel_event.set).start()
    with pytest.raises(WaitCanceledError):
        send_to_listener(listener, "x" * line_length, cancel_event, connect=3600, reply=3600)


def test_sigint_interrupts_a_request(listener):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            send_to_listener(listener, reply=3600)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
