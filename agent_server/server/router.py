"""The ROUTER socket that bridges and controllers share, and its authentication."""

import logging
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import zmq
from zmq.auth.thread import ThreadAuthenticator

from env_bridge.transport import keys as curve
from env_bridge.transport.wire import (
    LOOPBACK_BY_WILDCARD,
    Endpoint,
    encode_message,
    open_socket,
    receive_frames,
)
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

LINGER_MS = 500


class RoutedMessage(NamedTuple):
    sender: bytes
    parts: list[zmq.Frame]


class _KeyRoles(dict[str, str]):
    """The role of each known public key, as a credentials provider for pyzmq."""

    def callback(self, domain: str, key: bytes) -> bool:
        return key.decode() in self


class RouterSocket:
    """Only `interrupt_receive` may be called from a thread other than the acting thread."""

    def __init__(self, bind: str, keys: Path | None) -> None:
        address = Endpoint.from_string(bind)
        if keys is None and not address.is_loopback:
            raise InputError(
                f"{address} can be reached from other machines, so it needs keys to distribute: "
                "run `cairn keys DIR` and add --keys DIR, or bind to 127.0.0.1"
            )
        self._context = zmq.Context()
        self._socket = open_socket(self._context, zmq.ROUTER, address)
        self._socket.router_mandatory = True
        self._socket.sndtimeo = 0
        self._interrupt_writer, self._interrupt_reader = socket.socketpair()
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._interrupt_reader.fileno(), zmq.POLLIN)
        self._exit_stack = ExitStack()
        self._roles = _KeyRoles()
        try:
            self.keys = keys or self._ensure_default_keys()
            self._enable_authentication(self.keys)
            self._socket.bind(f"tcp://{address.host}:{address.port or '*'}")
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"cannot listen on {address}: {error.strerror}; choose another --bind") from None
        except InputError:
            self.close()
            raise
        self.address = Endpoint.from_string(self._socket.getsockopt_string(zmq.LAST_ENDPOINT))

    def _ensure_default_keys(self) -> Path:
        try:
            return curve.ensure_user_keys()
        except InputError as error:  # training itself must not need a writable home directory
            keys = Path(self._exit_stack.enter_context(TemporaryDirectory(prefix="cairn-keys-")))
            curve.create_keys(keys)
            log.warning("%s. Until this server stops, its clients need --keys %s.", error, keys)
            return keys

    def _enable_authentication(self, key_directory: Path) -> None:
        curve.set_key_pair(self._socket, key_directory, curve.SERVER)
        self._socket.curve_server = True
        self._roles.update(curve.read_client_roles(key_directory))
        authenticator = ThreadAuthenticator(self._context)
        authenticator.configure_curve_callback(credentials_provider=self._roles)
        authenticator.start()
        self._exit_stack.callback(authenticator.stop)

    @property
    def local_address(self) -> str:
        """The address for a client on this machine."""
        host = LOOPBACK_BY_WILDCARD.get(self.address.host, self.address.host)
        return str(Endpoint(host, self.address.port))

    def receive_message(self, timeout_ms: int) -> RoutedMessage | None:
        """The next message, or None after `timeout_ms` or a call to `interrupt_receive`."""
        routed = None
        for source, _ in self._poller.poll(timeout_ms):
            if source is self._socket:
                sender, *parts = receive_frames(self._socket)
                routed = RoutedMessage(sender.bytes, parts)
            else:
                self._interrupt_reader.recv(4096)
        return routed

    def has_control_role(self, routed: RoutedMessage) -> bool:
        return self._roles.get(str(routed.parts[0].get("User-Id"))) == curve.CONTROL

    def send_message(
        self, receiver: bytes, kind: str, number: int = 0, body: bytes | None = None, /, **fields: Any
    ) -> bool:
        """Never blocks. Returns False if the receiver has disconnected."""
        header = encode_message(kind, number, **fields)
        try:
            self._socket.send(receiver, zmq.SNDMORE)
            self._socket.send(header, 0 if body is None else zmq.SNDMORE)
            if body is not None:
                self._socket.send(body)
        except zmq.Again:
            return True  # connected, but not reading
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            return False
        return True

    def interrupt_receive(self) -> None:
        with suppress(OSError):
            self._interrupt_writer.send(b"!")

    def close(self) -> None:
        self._socket.close(linger=LINGER_MS)
        self._exit_stack.close()
        self._context.term()
        self._interrupt_writer.close()
        self._interrupt_reader.close()
