"""A client's connection to the server: one request at a time, and a timeout on every wait."""

import logging
import socket
import struct
import threading
import time
from pathlib import Path
from typing import Any, Self

import zmq

from env_bridge.transport import keys as curve
from env_bridge.transport.wire import (
    PING_SECONDS,
    Endpoint,
    Message,
    decode_message,
    encode_message,
    open_socket,
    receive_frames,
)
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

BRIDGE_REQUESTS = ("hello", "ticks")
POLL_MS = 100
WARN_SECONDS = 15.0
HANDSHAKE_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
HANDSHAKE_EVENTS = HANDSHAKE_REFUSED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_SUCCEEDED
MAX_DROPPED_HANDSHAKES = 3  # consecutive; a server that is restarting may drop one
PROBE_SECONDS = 1.0
ZMTP_SIGNATURE = b"\xff"


class UnknownClientError(Exception):
    """The server no longer knows this client, because it restarted or the connection was lost."""


class StopRequestedError(Exception):
    """The stop event was set during a wait."""


class ClientConnection:
    def __init__(
        self,
        address: str,
        keys: Path | None = None,
        role: str = curve.BRIDGE,
        timeout_seconds: float = 60.0,
        stop: threading.Event | None = None,
    ) -> None:
        self.address = Endpoint.from_string(address)
        self._timeout_seconds = timeout_seconds
        self._stop = stop or threading.Event()
        self._request_id = 0
        self._context = zmq.Context()
        self._socket = open_socket(self._context, zmq.DEALER, self.address)
        self._socket.reconnect_ivl = 50
        self._socket.reconnect_ivl_max = 1000
        self._socket.rcvtimeo = POLL_MS
        self._socket.sndtimeo = 0
        self._monitor = self._socket.get_monitor_socket(HANDSHAKE_EVENTS)
        self._dropped_handshake_count = 0
        try:
            keys = keys or curve.ensure_user_keys()
            self._socket.curve_serverkey = curve.read_key(keys / f"{curve.SERVER}.key", "public")
            curve.set_key_pair(self._socket, keys, role)
            self._socket.connect(str(self.address))
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"cannot connect to {self.address}: {error.strerror}") from None
        except InputError:
            self.close()
            raise

    def send_request(
        self, kind: str, body: bytes | None = None, timeout_seconds: float | None = None, **fields: Any
    ) -> Message:
        """Send a request and wait for its reply. A `refused` reply raises InputError with its reason."""
        self._request_id += 1
        self._send_message(encode_message(kind, self._request_id, **fields), body)
        received_at = pinged_at = time.monotonic()
        has_warned = False
        while not self._stop.is_set():
            try:
                reply = decode_message(receive_frames(self._socket))
            except zmq.Again:
                pass
            else:
                received_at = time.monotonic()
                if reply.kind == "refused":
                    raise InputError(f"the server refused: {reply.get_field('reason', str)}")
                if reply.request_id == self._request_id or reply.kind == "stop":
                    if reply.kind == "stranger":
                        raise UnknownClientError
                    return reply
            now = time.monotonic()
            if kind in BRIDGE_REQUESTS and now - pinged_at > PING_SECONDS:
                # A restarted server never received the request, but answers a ping with "stranger".
                self._send_message(encode_message("ping", self._request_id))
                pinged_at = now
            if now - received_at > WARN_SECONDS and not has_warned:
                log.warning("Waiting for the server at %s.", self.address)
                has_warned = True
            self._check_connection(now - received_at, timeout_seconds or self._timeout_seconds)
        raise StopRequestedError

    def _check_connection(self, idle_seconds: float, timeout_seconds: float) -> None:
        if self._is_handshake_refused():
            raise InputError(
                f"{self.address} refused the handshake, because its keys differ. From another machine "
                "or account, give --keys with a copy of the server's; its own are in ~/.config/cairn/keys"
            )
        if idle_seconds > timeout_seconds:
            raise InputError(
                f"no answer from {self.address} in {timeout_seconds:g} s; is the server running there?"
            )

    def _is_handshake_refused(self) -> bool:
        """A server with another key closes the connection without a reason, as does a tunnel to no server."""
        event = 0
        while self._monitor.poll(0):
            (event,) = struct.unpack_from("=H", self._monitor.recv_multipart()[0])
        if event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL and _is_zeromq_listener(self.address):
            self._dropped_handshake_count += 1
        elif event:
            self._dropped_handshake_count = 0
        return bool(event & HANDSHAKE_REFUSED) or self._dropped_handshake_count >= MAX_DROPPED_HANDSHAKES

    def _send_message(self, header: bytes, body: bytes | None = None) -> None:
        try:
            if body is None:
                self._socket.send(header)
            else:
                self._socket.send(header, zmq.SNDMORE)
                self._socket.send(body, copy=False)
        except zmq.Again:
            pass  # the queue is full, so the server is down; a later ping detects that the request was lost

    def close(self) -> None:
        self._context.destroy(linger=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _is_zeromq_listener(address: Endpoint) -> bool:
    """A ZeroMQ listener sends its signature as soon as it accepts a connection."""
    try:
        with socket.create_connection((address.host.strip("[]"), address.port), PROBE_SECONDS) as probe:
            return probe.recv(1) == ZMTP_SIGNATURE
    except OSError:
        return False
