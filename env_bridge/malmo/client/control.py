"""Requests to a Minecraft client's control port: one line out and one length-prefixed reply back."""

import selectors
import threading
import time
from typing import NamedTuple

from env_bridge.malmo import messages
from env_bridge.malmo.errors import MinecraftError, UnreachableError, VersionMismatchError, WaitCanceledError
from env_bridge.malmo.framing import MessageReader, decode_text
from env_bridge.malmo.network import MinecraftAddress, open_connection, wait_until_ready
from env_bridge.malmo.timeouts import Patience
from env_bridge.malmo.traffic import traffic_log


class ControlReply(NamedTuple):
    text: str
    local_ip: str  # the client connects back to this address
    peer_ip: str


def send_request(
    address: MinecraftAddress, line: str, timeouts: Patience, cancel_event: threading.Event
) -> ControlReply:
    try:
        connection = open_connection(address, timeouts.connect, cancel_event)
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UnreachableError(
            f"cannot reach Minecraft at {address} ({reason}). Check the address, and that the client has "
            "finished starting; to test without Minecraft, run `cairn standin`"
        ) from error
    deadline = time.monotonic() + timeouts.reply
    with connection:
        try:
            local_ip, peer_ip = connection.getsockname()[0], connection.getpeername()[0]
            traffic_log.debug("> control %s", line)
            connection.setblocking(False)
            unsent = memoryview(line.encode() + b"\n")
            while unsent:  # `sendall` would ignore `cancel_event` while the client is not reading
                wait_until_ready(connection, selectors.EVENT_WRITE, deadline, cancel_event)
                unsent = unsent[connection.send(unsent) :]
            reader = MessageReader(connection)
            while not (replies := reader.read_messages()):
                if reader.at_eof:
                    raise ConnectionError("connection closed by peer")
                wait_until_ready(connection, selectors.EVENT_READ, deadline, cancel_event)
        except WaitCanceledError:  # a ValueError, as every InputError is
            raise
        except (OSError, ValueError) as error:
            raise UnreachableError(
                f"{address} accepts connections but gave no Malmo reply within {timeouts.reply:g} s "
                f"({error}). Check that this is Minecraft's Malmo port, and restart the client if it hangs"
            ) from error
    text = decode_text(replies[0])
    traffic_log.debug("< control %s", text)
    return ControlReply(text, local_ip, peer_ip)


def query_version(address: MinecraftAddress, timeouts: Patience, cancel_event: threading.Event) -> str:
    """The client's Malmo version. The request has an invalid version, so it reserves nothing."""
    reply = send_request(address, messages.format_reservation("unknown", "version"), timeouts, cancel_event)
    version = messages.parse_expected_version(reply.text)
    if version is None:
        raise MinecraftError(f"{address} sent a reply that is not Malmo's: {reply.text[:200]!r}")
    check_version(address, version)
    return version


def check_version(address: MinecraftAddress, version: str) -> None:
    if not messages.is_supported_version(version):
        raise VersionMismatchError(
            f"Minecraft at {address} runs Malmo {version}, and Cairn supports "
            f"{' and '.join(messages.SUPPORTED_VERSIONS)}. Start a client of one of those versions"
        )
