"""The sockets of one mission, and the receiver thread that collects their messages into a WorldState."""

import contextlib
import copy
import selectors
import socket
import threading
import time
from collections.abc import Callable

from env_bridge.malmo import messages
from env_bridge.malmo.client.control import ControlReply
from env_bridge.malmo.client.state import TimestampedString, TimestampedVideoFrame, WorldState
from env_bridge.malmo.errors import ConnectBackError, MinecraftError, UnexpectedPeerError, UnreachableError
from env_bridge.malmo.framing import MessageReader, decode_text
from env_bridge.malmo.messages import MissionEnded, MissionInit
from env_bridge.malmo.network import (
    LISTENER_PORTS,
    MinecraftAddress,
    accept_peer,
    open_connection,
    open_listener,
)
from env_bridge.malmo.timeouts import POLL_INTERVAL_SECONDS, Patience
from env_bridge.malmo.traffic import traffic_log
from env_bridge.malmo.xml_tree import parse_xml, qualify_path

VideoFormat = tuple[int, int, int]  # width, height and channel count

_CHANNELS = ("observations", "rewards", "video", "mission")
"""In the order in which the mod writes to them at the end of a tick."""


def make_no_mission_error(command: str) -> TimestampedString:
    return TimestampedString(f"cannot send {command!r}: no mission is running")


class MissionConnection:
    """Each mission has its own listeners, so a delayed message cannot be attributed to the next mission."""

    def __init__(
        self,
        address: MinecraftAddress,
        reservation: ControlReply,
        video_format: VideoFormat | None,
        timeouts: Patience,
    ) -> None:
        self.failure: MinecraftError | None = None
        self._client_name = f"Minecraft at {address}"
        self._local_ip, self._peer_ip = reservation.local_ip, reservation.peer_ip
        self._video_format, self._timeouts = video_format, timeouts
        self._state = WorldState()
        self._state_condition = threading.Condition()
        self._has_update = False
        self._rejection_hint = ""  # describes the last connection from an unexpected address
        self._close_event = threading.Event()
        self._command_socket: socket.socket | UnreachableError | None = None
        self._readers: dict[str, list[MessageReader]] = {channel: [] for channel in _CHANNELS}
        self._start_time = time.monotonic()
        self._last_receive_time: float | None = None
        self._end_time: float | None = None
        self._thread = threading.Thread(target=self._run_receiver, name=f"malmo {address}", daemon=True)
        with contextlib.ExitStack() as stack:
            self._selector = stack.enter_context(selectors.DefaultSelector())
            self._listeners = {
                channel: stack.enter_context(open_listener(self._local_ip))
                for channel in _CHANNELS
                if video_format or channel != "video"
            }
            self._sockets = stack.pop_all()
        for listener in self._listeners.values():
            self._selector.register(listener, selectors.EVENT_READ)
        self.ports = {channel: listener.getsockname()[1] for channel, listener in self._listeners.items()}

    def start_receiver(self) -> None:
        """Call once the client has accepted the mission."""
        self._start_time = time.monotonic()
        self._thread.start()

    def peek_state(self) -> WorldState:
        with self._state_condition:
            return copy.copy(self._state)

    def pop_state(self) -> WorldState:
        with self._state_condition:
            state = self._state
            self._state = WorldState(state.has_mission_begun, state.is_mission_running)
            self._has_update = False
            return state

    def wait_for_update(self, timeout_seconds: float) -> None:
        with self._state_condition:
            self._state_condition.wait_for(lambda: self._has_update, timeout_seconds)

    def send_command(self, command: str) -> None:
        with self._state_condition:
            if self._command_socket is None or not self._state.is_mission_running:
                self._state.errors += (make_no_mission_error(command),)
            elif isinstance(self._command_socket, UnreachableError):
                self.failure = self._command_socket
                self._state.errors += (TimestampedString(str(self.failure)),)
            else:
                traffic_log.debug("> commands %r", command)
                # The mod closes this socket just before MissionEnded. The other sockets detect a crash.
                with contextlib.suppress(OSError):
                    self._command_socket.sendall(command.encode() + b"\n")

    def close(self) -> None:
        self._close_event.set()
        if self._thread.is_alive():
            self._thread.join()
        self._sockets.close()

    def _run_receiver(self) -> None:
        try:
            while not self._close_event.is_set() and not self._is_complete():
                self._check_timeouts()
                if self._selector.select(POLL_INTERVAL_SECONDS):
                    self._receive_messages()
            if self._end_time is not None:  # messages can be buffered when `last_reward` expires
                self._receive_messages()
        except MinecraftError as error:
            self.failure = error
        except (OSError, ValueError) as error:
            self.failure = MinecraftError(f"{self._client_name} violated Malmo's protocol: {error}")
        finally:
            with self._state_condition:
                self._sockets.close()
                self._state.is_mission_running = False
                if self.failure:
                    self._state.errors += (TimestampedString(str(self.failure)),)
                self._notify_update()

    def _is_complete(self) -> bool:
        """MissionEnded can arrive before rewards and observations, so wait for their sockets to close."""
        if self._end_time is None:
            return False
        is_open = self._readers["rewards"] or self._readers["observations"]
        return not is_open or time.monotonic() - self._end_time > self._timeouts.last_reward

    def _check_timeouts(self) -> None:
        if self._end_time is not None:
            return
        now, name, timeouts = time.monotonic(), self._client_name, self._timeouts
        if self._last_receive_time is None:
            if now - self._start_time > timeouts.dial_back:
                raise ConnectBackError(
                    f"{name} accepted the mission but cannot reach the bridge: nothing connected to "
                    f"{self._local_ip} port {self.ports['mission']} in {timeouts.dial_back:g} s"
                    f"{self._rejection_hint}. "
                    f"It connects to that address on ports {LISTENER_PORTS[0]}-{LISTENER_PORTS[-1]}: "
                    "open them, and put both hosts on one network with no NAT or published Docker port "
                    "between them"
                )
        elif not self._readers["mission"]:
            raise MinecraftError(f"{name} disconnected without ending the mission; it has probably crashed")
        elif not self._state.has_mission_begun:
            if now - self._start_time > timeouts.start:
                raise MinecraftError(
                    f"{name} accepted the mission but did not start it in {timeouts.start:g} s; "
                    "see its log, and restart it"
                )
        elif now - self._last_receive_time > timeouts.tick and not self._selector.select(0):
            raise MinecraftError(f"{name} sent nothing for {timeouts.tick:g} s; it is unresponsive")

    def _receive_messages(self) -> None:
        # Channels are read in reverse write order and published under one lock, so each message is visible
        # with all that were written before it: a frame with its tick's reward, MissionEnded with everything.
        received = {channel: self._read_channel(channel) for channel in reversed(_CHANNELS)}
        if self._last_receive_time is None:  # only the mission channel counts as the first connection
            is_active = bool(self._readers["mission"] or received["mission"])
        else:
            is_active = any(received.values())
        if is_active:
            self._last_receive_time = time.monotonic()
        if self._command_socket is None:
            for message in received["mission"]:
                self._connect_command_socket(message)
        handlers: tuple[Callable[[bytearray], None], ...] = (
            self._handle_observation,
            self._handle_reward,
            self._handle_frame,
            self._handle_mission_message,
        )
        with self._state_condition:
            for channel, handle_message in zip(_CHANNELS, handlers, strict=True):
                for message in received[channel]:
                    handle_message(message)
                    self._notify_update()

    def _read_channel(self, channel: str) -> list[bytearray]:
        readers = self._readers[channel]
        if not readers and channel in self._listeners:
            self._accept_connection(channel)
        received = []
        for reader in list(readers):
            received += reader.read_messages()
            if reader.at_eof:
                self._selector.unregister(reader.connection)
                reader.connection.close()
                readers.remove(reader)
                self._selector.register(self._listeners[channel], selectors.EVENT_READ)
        return received

    def _accept_connection(self, channel: str) -> None:
        try:
            connection = accept_peer(self._listeners[channel], self._peer_ip)
        except UnexpectedPeerError as error:
            traffic_log.debug("< %s %s", channel, error)
            self._rejection_hint = f" ({error}; if the client has both addresses, use the first)"
            return
        if connection is None:
            return
        self._sockets.enter_context(connection)
        self._selector.unregister(self._listeners[channel])
        self._selector.register(connection, selectors.EVENT_READ)
        self._readers[channel].append(MessageReader(connection))

    def _notify_update(self) -> None:
        self._has_update = True
        self._state_condition.notify_all()

    def _handle_observation(self, message: bytearray) -> None:
        text = decode_text(message)
        traffic_log.debug("< observations %s", text)
        self._state.observations = (TimestampedString(text),)
        self._state.number_of_observations_since_last_state += 1

    def _handle_reward(self, message: bytearray) -> None:
        values = messages.decode_reward(message)
        traffic_log.debug("< rewards %s", values)
        self._state.add_reward(values)

    def _handle_frame(self, message: bytearray) -> None:
        assert self._video_format is not None
        width, height, channel_count = self._video_format
        traffic_log.debug("< video %d bytes", len(message))
        # The first frames can have the window's previous size. Malmo's native library drops those too.
        if len(message) == messages.FRAME_HEADER.size + width * height * channel_count:
            self._state.video_frames = (TimestampedVideoFrame(message, width, height, channel_count),)
            self._state.number_of_video_frames_since_last_state += 1

    def _handle_mission_message(self, message: bytearray) -> None:
        text = decode_text(message)
        traffic_log.debug("< mission %s", text)
        root = parse_xml(text)
        self._state.mission_control_messages += (TimestampedString(text),)
        if root.tag == qualify_path("MissionInit"):
            self._state.has_mission_begun = self._state.is_mission_running = True
        elif root.tag == qualify_path("MissionEnded"):
            end_message = MissionEnded.from_xml(root)
            if not end_message.is_normal:
                raise MinecraftError(
                    f"{self._client_name} aborted the mission ({end_message.status}): {end_message.quit_code}"
                )
            if end_message.reward:
                self._state.add_reward(end_message.reward)
            self._end_time = time.monotonic()

    def _connect_command_socket(self, message: bytearray) -> None:
        """Does nothing unless `message` is the mod's echo of MissionInit, which has the command port."""
        root = parse_xml(decode_text(message))
        if root.tag != qualify_path("MissionInit"):
            return
        address = MinecraftAddress(self._peer_ip, MissionInit.from_xml(root).commands_port)
        try:
            self._command_socket = self._sockets.enter_context(
                open_connection(address, self._timeouts.connect, self._close_event)
            )
        except OSError as error:
            # Reported at the first command: a very short mission may already have ended.
            self._command_socket = UnreachableError(
                f"cannot reach {self._client_name} on its command port {address.port} "
                f"({error.strerror}). It selects one from 10100-11000 for each mission: open those too"
            )
