"""The messages between a server and its clients: a msgpack header, then an optional raw body."""

import ipaddress
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack
import zmq

from env_bridge.utils.errors import InputError

WIRE_VERSION = 2
DEFAULT_ADDRESS = "tcp://127.0.0.1:5555"
MAX_HEADER_BYTES = 2**20
MAX_BODY_BYTES = 256 * 2**20
MAX_ENVS = 1024
PING_SECONDS = 1.0
HEARTBEAT_TIMEOUT_SECONDS = 10.0


class BadMessageError(InputError):
    """A message that violates the wire format."""


class Message(NamedTuple):
    header: dict[str, Any]
    body: memoryview

    @property
    def kind(self) -> str:
        return self.header["kind"]

    @property
    def request_id(self) -> int:
        """A reply repeats its request's number, so that a late reply can be discarded."""
        return self.header["number"]

    def get_field[T](self, name: str, expected_type: type[T]) -> T:
        value = self.header.get(name)
        if type(value) is not expected_type:
            raise BadMessageError(f"the message's {name!r} must be of type {expected_type.__name__}")
        return value


def encode_message(kind: str, number: int, **fields: Any) -> bytes:
    return msgpack.packb({"wire": WIRE_VERSION, "kind": kind, "number": number, **fields})


def decode_message(frames: Sequence[zmq.Frame]) -> Message:
    if not 1 <= len(frames) <= 2 or len(frames[0]) > MAX_HEADER_BYTES:
        raise BadMessageError(
            f"a message is one header of at most {MAX_HEADER_BYTES} bytes and at most one body"
        )
    try:
        header = msgpack.unpackb(frames[0].buffer)
    except ValueError, TypeError:
        raise BadMessageError("the message's header is not msgpack") from None
    if not isinstance(header, dict):
        raise BadMessageError("the message's header is not a map")
    message = Message(header, frames[1].buffer if len(frames) == 2 else memoryview(b""))
    if (version := message.get_field("wire", int)) != WIRE_VERSION:
        raise BadMessageError(
            f"a message in wire version {version} reached a Cairn that uses version {WIRE_VERSION}; "
            "install the same Cairn release on both sides"
        )
    message.get_field("kind", str)
    message.get_field("number", int)
    return message


def receive_frames(socket: zmq.Socket) -> list[zmq.Frame]:
    """The frames of the next message, without a copy. Faster than pyzmq's `recv_multipart`."""
    frames = [socket.recv(copy=False)]
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return frames


LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


class Endpoint(NamedTuple):
    host: str
    port: int

    @classmethod
    def from_string(cls, text: str) -> Endpoint:
        match = re.fullmatch(r"tcp://(\*|[\w.-]+|\[[0-9a-f:.]+\]):([0-9]{1,5})", text.strip().lower())
        if not match or int(match[2]) > 65535:
            raise InputError(f"{text!r} is not an address of the form tcp://HOST:PORT")
        return cls("127.0.0.1" if match[1] == "localhost" else match[1], int(match[2]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"tcp://{self.host}:{self.port}"


def open_socket(context: zmq.Context, socket_type: int, address: Endpoint) -> zmq.Socket:
    """A socket that disconnects a peer whose heartbeats stop, or whose frame exceeds MAX_BODY_BYTES."""
    socket = context.socket(socket_type)
    socket.linger = 0
    socket.ipv6 = address.host.startswith("[")
    socket.maxmsgsize = MAX_BODY_BYTES
    socket.rcvhwm = 0  # a full queue would stop the socket from reading heartbeats too
    socket.heartbeat_ivl = int(PING_SECONDS * 1000)
    socket.heartbeat_timeout = int(HEARTBEAT_TIMEOUT_SECONDS * 1000)
    return socket
