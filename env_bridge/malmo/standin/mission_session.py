"""Serves one mission on the stand-in, from connecting to the agent to MissionEnded, in the mod's order."""

import contextlib
import json
import math
import select
import socket
import threading
import time
from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from lxml import etree

from env_bridge.backend import Ending
from env_bridge.malmo import messages
from env_bridge.malmo.errors import UnexpectedPeerError
from env_bridge.malmo.framing import add_length_prefix
from env_bridge.malmo.messages import MissionEnded, MissionInit
from env_bridge.malmo.network import MinecraftAddress, accept_peer, open_connection, open_listener
from env_bridge.malmo.standin.faults import Faults
from env_bridge.malmo.standin.game_cache import GameCache
from env_bridge.malmo.timeouts import POLL_INTERVAL_SECONDS
from env_bridge.malmo.xml_tree import parse_xml
from env_bridge.mission.quits import DEATH_CODE

CONNECT_DELAY_SECONDS = 0.05  # Malmo's native library is not ready for a connection right after MALMOOK
SEND_TIMEOUT_SECONDS = 5.0
PING_INTERVAL_SECONDS = 1.0
LATE_REWARD_DELAY_SECONDS = 0.2
STALL_TICKS = 3
MAX_CATCH_UP_TICKS = 10  # as in Minecraft, which skips the rest
FAULT_WINDOW_TICKS = 30
MAX_COMMAND_BYTES = 1 << 16
# The status and quit code of each ending that no quit condition causes.
_END_STATUSES = {
    Ending.DEATH: ("PLAYER_DIED", DEATH_CODE),
    Ending.ABORTED: ("MOD_CRASHED", "the changes to the world exceeded the simulator's capacity"),
}


class InjectedCrashError(Exception):
    """Raised by the `crash` fault."""


@dataclass(frozen=True)
class SessionOptions:
    lockstep: bool
    late_probability: float  # that a tick's commands are deferred to the next tick
    faults: Faults


class MissionSession:
    def __init__(
        self,
        mission_init: MissionInit,
        cache: GameCache,
        options: SessionOptions,
        rng: np.random.Generator,
        stop_event: threading.Event,
    ) -> None:
        self._mission_init, self._cache, self._options = mission_init, cache, options
        self._rng, self._stop_event = rng, stop_event
        self._game, self._faults = cache.game, options.faults
        self._sockets = contextlib.ExitStack()
        self._command_socket: socket.socket | None = None
        self._command_buffer = b""
        self._last_ping_time = 0.0
        self._last_image: np.ndarray | None = None
        self._sent_frame_count = 0
        self._delayed_observations: deque[bytes] = deque()
        self._charset = "cp1252" if self._sample_fault(self._faults.cp1252) else "utf-8"

    def serve_mission(self) -> None:
        """Raises OSError if the agent disconnects, and WaitCanceledError if stopped while connecting."""
        with self._sockets:
            self._stop_event.wait(CONNECT_DELAY_SECONDS)
            if self._sample_fault(self._faults.no_dial_back):
                return
            self._mission_socket = self._connect_to_agent(self._mission_init.mission_port)
            never_starts = self._sample_fault(self._faults.never_start)
            self._wait_while_connected(math.inf if never_starts else self._faults.slow_reset)
            self._start_mission()
            start_time = time.monotonic()
            last_reward = self._run_ticks()
            self._end_mission(last_reward, time.monotonic() - start_time)

    def _sample_fault(self, probability: float) -> bool:
        return probability > 0 and self._rng.random() < probability

    def _connect_to_agent(self, port: int) -> socket.socket:
        address = MinecraftAddress(self._mission_init.agent_ip, port)
        return self._sockets.enter_context(open_connection(address, SEND_TIMEOUT_SECONDS, self._stop_event))

    def _wait_while_connected(
        self, seconds: float, send_pings: bool = True, until_command: bool = False
    ) -> None:
        """The agent never writes to the mission socket, so it is readable only after a disconnect."""
        deadline = time.monotonic() + seconds
        while True:
            if send_pings and time.monotonic() - self._last_ping_time > PING_INTERVAL_SECONDS:
                self._mission_socket.sendall(add_length_prefix(messages.PING))
                self._last_ping_time = time.monotonic()
            sockets = [self._mission_socket]
            if until_command:
                sockets.append(self._command_socket or self._command_listener)
            timeout_seconds = min(max(deadline - time.monotonic(), 0), POLL_INTERVAL_SECONDS)
            readable = select.select(sockets, [], [], timeout_seconds)[0]
            if self._mission_socket in readable or self._stop_event.is_set():
                raise ConnectionAbortedError("the agent disconnected")
            if readable or time.monotonic() >= deadline:
                return

    def _start_mission(self) -> None:
        mission_init = self._mission_init
        listener = (
            socket.create_server((mission_init.client_ip, mission_init.commands_port))
            if mission_init.commands_port
            else open_listener(mission_init.client_ip)
        )
        self._command_listener = self._sockets.enter_context(listener)
        listener.setblocking(False)
        self._send_xml(replace(mission_init, commands_port=listener.getsockname()[1]).to_xml())
        self._observation_socket = self._connect_to_agent(mission_init.observations_port)
        self._reward_socket = self._connect_to_agent(mission_init.rewards_port)
        has_video = mission_init.video_port and self._cache.video_size
        self._video_socket = self._connect_to_agent(mission_init.video_port) if has_video else None
        if not self._options.lockstep:  # the mod sends frames while it waits for its server thread
            self._send_frame(self._render_frame())
            self._wait_while_connected(self._cache.tick_seconds)

    def _run_ticks(self) -> float:
        """Returns the last tick's reward, which is sent in MissionEnded."""
        game, faults, tick_seconds = self._game, self._faults, self._cache.tick_seconds
        hang_tick, crash_tick = (
            self._rng.integers(1, FAULT_WINDOW_TICKS) if self._sample_fault(probability) else None
            for probability in (faults.silent, faults.crash)
        )
        deferred: list[str] = []
        is_quitting = False
        self._send_tick(0.0, self._render_frame())
        tick_time = time.monotonic()
        while True:
            if self._options.lockstep:
                received = self._read_commands()
                while not (received or is_quitting):
                    self._wait_while_connected(math.inf, until_command=True)
                    received = self._read_commands()
            else:
                tick_time = max(
                    tick_time + tick_seconds, time.monotonic() - MAX_CATCH_UP_TICKS * tick_seconds
                )
                stall_seconds = STALL_TICKS * tick_seconds * self._sample_fault(faults.lag)
                self._wait_while_connected(tick_time - time.monotonic() + stall_seconds)
                received = []
            sample_delay = game.sample_delay(self._options.late_probability)
            reward = game.step_tick()
            if game.ending != Ending.NONE:
                return reward
            if game.clock == crash_tick:
                raise InjectedCrashError
            if game.clock == hang_tick:
                self._wait_while_connected(math.inf, send_pings=False)
            frame = self._render_frame()
            # Read before sending: in Minecraft, the response to a tick never arrives within that tick.
            if not self._options.lockstep:
                received = self._read_commands()
            self._send_tick(reward, frame)
            is_quitting |= any(line.lower() == "quit" for line in received) and self._cache.accepts_quit
            commands, deferred = (deferred, received) if sample_delay else (deferred + received, [])
            for line in commands:
                game.execute_command(line)

    def _read_commands(self) -> list[str]:
        with contextlib.suppress(BlockingIOError, ConnectionError, UnexpectedPeerError):
            if self._command_socket is None:
                if (connection := accept_peer(self._command_listener, self._mission_init.agent_ip)) is None:
                    return []
                self._command_socket = self._sockets.enter_context(connection)
            data = self._command_socket.recv(MAX_COMMAND_BYTES)
            if not data:
                self._command_socket.close()
                self._command_socket = None
            self._command_buffer = self._command_buffer[-MAX_COMMAND_BYTES:] + data
        *lines, self._command_buffer = self._command_buffer.split(b"\n")
        return [line.decode(errors="replace").strip() for line in lines]

    def _render_frame(self) -> bytes | None:
        faults, video_size = self._faults, self._cache.video_size
        if video_size is None or self._sample_fault(faults.drop_frames):
            return None
        if self._last_image is None or not self._sample_fault(faults.repeat_frames):
            self._last_image = self._game.render_rgb(*video_size)
        image = (
            np.zeros_like(self._last_image) if self._sample_fault(faults.black_frames) else self._last_image
        )
        return add_length_prefix(messages.encode_frame(tuple(self._game.pose), image))

    def _send_tick(self, reward: float, frame: bytes | None) -> None:
        if observation := self._game.get_observation():
            text = json.dumps(observation, separators=(",", ":"), ensure_ascii=False)
            self._delayed_observations.append(self._encode_text(text))
        if len(self._delayed_observations) > self._faults.observation_delay:
            self._observation_socket.sendall(self._delayed_observations.popleft())
        if reward:
            self._send_reward(reward)
        self._send_frame(frame)

    def _encode_text(self, text: str) -> bytes:
        return add_length_prefix(text.encode(self._charset, "replace"))

    def _send_xml(self, xml: str) -> None:
        """Like the mod, declare UTF-8 whatever the charset, and use no character references."""
        text = messages.XML_DECLARATION + etree.tostring(parse_xml(xml), encoding="unicode")
        self._mission_socket.sendall(self._encode_text(text))

    def _send_reward(self, reward: float) -> None:
        self._reward_socket.sendall(add_length_prefix(messages.encode_reward(reward)))

    def _send_frame(self, frame: bytes | None) -> None:
        if frame and self._video_socket:
            self._video_socket.sendall(frame)
            self._sent_frame_count += 1

    def _end_mission(self, reward: float, elapsed_seconds: float) -> None:
        is_reward_late = self._sample_fault(self._faults.late_reward)
        self._observation_socket.sendall(b"".join(self._delayed_observations))
        self._observation_socket.close()
        if self._video_socket:
            self._video_socket.close()
        if not is_reward_late:
            self._reward_socket.close()
        status, quit_code = _END_STATUSES.get(self._game.ending, ("ENDED", self._game.quit_code))
        end_message = MissionEnded(status, quit_code, {0: reward} if reward and not is_reward_late else {})
        self._send_xml(end_message.to_xml(self._sent_frame_count, self._sent_frame_count / elapsed_seconds))
        if is_reward_late:
            self._stop_event.wait(LATE_REWARD_DELAY_SECONDS)
            self._send_reward(reward)
