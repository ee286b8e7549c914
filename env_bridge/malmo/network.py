"""TCP sockets for both ends of Malmo's protocol. Every wait has a deadline and can be canceled."""

import contextlib
import errno
import os
import random
import selectors
import socket
import threading
import time
from ipaddress import ip_address
from typing import NamedTuple

from env_bridge.malmo.errors import MinecraftError, UnexpectedPeerError, WaitCanceledError
from env_bridge.malmo.timeouts import POLL_INTERVAL_SECONDS
from env_bridge.utils.errors import InputError

DEFAULT_PORT = 10000
LISTENER_PORTS = range(10100, 11000)
"""Inside Malmo's own range, so that one firewall rule covers both, but above the clients' control ports."""


class MinecraftAddress(NamedTuple):
    host: str
    port: int

    @classmethod
    def from_string(cls, text: str) -> MinecraftAddress:
        host, _, port = text.strip().partition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise InputError(f"a Minecraft address must be HOST:PORT, such as 127.0.0.1:10000, got {text!r}")
        return cls(host, int(port))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def open_listener(local_ip: str) -> socket.socket:
    """A non-blocking listener on a free port of LISTENER_PORTS."""
    first_index = random.SystemRandom().randrange(len(LISTENER_PORTS))
    for offset in range(len(LISTENER_PORTS)):
        with contextlib.suppress(OSError):
            listener = socket.create_server((local_ip, LISTENER_PORTS[first_index - offset]))
            listener.setblocking(False)
            return listener
    raise MinecraftError(f"no port from {LISTENER_PORTS[0]} to {LISTENER_PORTS[-1]} is free on {local_ip}")


def accept_peer(listener: socket.socket, peer_ip: str) -> socket.socket | None:
    """A pending connection from `peer_ip`, or None. Raises UnexpectedPeerError after closing any other."""
    try:
        connection, (source_ip, _) = listener.accept()
    except BlockingIOError, ConnectionError:
        return None
    # A peer that listens on any loopback address connects from 127.0.0.1.
    if source_ip != peer_ip and not (source_ip == "127.0.0.1" and ip_address(peer_ip).is_loopback):
        connection.close()
        raise UnexpectedPeerError(f"rejected a connection from {source_ip}, expected {peer_ip}")
    connection.setblocking(False)
    return connection


def open_connection(
    address: MinecraftAddress, timeout_seconds: float, cancel_event: threading.Event
) -> socket.socket:
    """`timeout_seconds` applies to connecting and to each later send. The mod supports IPv4 only."""
    with contextlib.ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket())
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            connection.connect(address)
        wait_until_ready(connection, selectors.EVENT_WRITE, time.monotonic() + timeout_seconds, cancel_event)
        if error_code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(error_code, os.strerror(error_code))
        connection.settimeout(timeout_seconds)
        on_failure.pop_all()
    return connection


def wait_until_ready(
    connection: socket.socket, event_mask: int, deadline: float, cancel_event: threading.Event
) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, event_mask)
        while True:
            is_ready = selector.select(POLL_INTERVAL_SECONDS)
            if cancel_event.is_set():
                raise WaitCanceledError("the wait for Minecraft was canceled")
            if is_ready:
                return
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, "timed out")
