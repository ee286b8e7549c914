"""The stand-in's control port: reservations, version checks, and one mission at a time."""

import contextlib
import logging
import select
import socket
import threading
import time
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from env_bridge.malmo import messages
from env_bridge.malmo.errors import MinecraftError
from env_bridge.malmo.framing import add_length_prefix
from env_bridge.malmo.messages import MissionInit
from env_bridge.malmo.network import DEFAULT_PORT, MinecraftAddress
from env_bridge.malmo.standin.faults import Faults
from env_bridge.malmo.standin.game_cache import GameCache, warm_up_simulator
from env_bridge.malmo.standin.mission_session import InjectedCrashError, MissionSession, SessionOptions
from env_bridge.malmo.timeouts import POLL_INTERVAL_SECONDS
from env_bridge.malmo.xml_tree import parse_xml
from env_bridge.mission.limits import MAX_FILE_BYTES
from env_bridge.sim.backend import DEFAULT_LAG
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_LATE_PROBABILITY = DEFAULT_LAG - 1  # the mod itself delays every command by one tick
REQUEST_TIMEOUT_SECONDS = 60.0
MAX_REQUEST_BYTES = 2 * MAX_FILE_BYTES
MAX_CONNECTIONS = 64


class _PartialRequest(NamedTuple):
    buffer: bytearray
    deadline: float


class StandIn:
    """Serves from its own threads until closed. `faults` may be changed between missions."""

    def __init__(
        self,
        port: int = DEFAULT_PORT,
        host: str = "127.0.0.1",
        *,
        seed: int = 0,
        lockstep: bool = False,
        late: float = DEFAULT_LATE_PROBABILITY,
        version: str = messages.SUPPORTED_VERSIONS[0],
        faults: Faults | None = None,
    ) -> None:
        self.faults = faults or Faults()
        if lockstep and self.faults.needs_real_time:
            raise InputError("--lag, --observation-delay and frame faults need real time; omit --lockstep")
        if not 0 <= port < 65536:
            raise InputError(f"--port must be from 0 to 65535, got {port}")
        if not 0 <= late <= 1:
            raise InputError(f"--late must be from 0 to 1, got {late}")
        if seed < 0:
            raise InputError(f"--seed must be >= 0, got {seed}")
        warm_up_simulator()
        self.started_mission_count = 0
        self._lockstep, self._late_probability, self._version = lockstep, late, version
        self._rng = np.random.default_rng(seed)
        self._cache = GameCache(seed)
        self._stop_event, self._crash_event = threading.Event(), threading.Event()
        self._requests: dict[socket.socket, _PartialRequest] = {}
        self._mission_thread: threading.Thread | None = None
        self._reserved_experiment_id, self._reserved_until = "", 0.0
        self._busy_until: float | None = None
        try:
            self._listener = socket.create_server((host, port))
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        self.address = MinecraftAddress(*self._listener.getsockname())
        self._control_thread = threading.Thread(
            target=self._serve_requests, name=f"stand-in {self.address}", daemon=True
        )
        self._control_thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._control_thread.join()
        if self._mission_thread:
            self._mission_thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _serve_requests(self) -> None:
        while not self._stop_event.is_set():
            if self._crash_event.is_set():
                self._simulate_restart()
            for readable in select.select([self._listener, *self._requests], [], [], POLL_INTERVAL_SECONDS)[
                0
            ]:
                if readable is self._listener:
                    self._accept_connection()
                else:
                    self._read_request(readable)
            for connection, request in list(self._requests.items()):  # oldest first
                if time.monotonic() > request.deadline or len(self._requests) > MAX_CONNECTIONS:
                    self._close_connection(connection)
        self._close_sockets()

    def _close_sockets(self) -> None:
        self._listener.close()
        for connection in list(self._requests):
            self._close_connection(connection)

    def _simulate_restart(self) -> None:
        self._close_sockets()
        self._listener = socket.socket()  # bound without listening, so that no other socket takes the port
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind(self.address)
        self._stop_event.wait(self.faults.outage)
        self._listener.listen()
        self._crash_event.clear()

    def _accept_connection(self) -> None:
        with contextlib.suppress(ConnectionError):
            connection, _ = self._listener.accept()
            connection.settimeout(REQUEST_TIMEOUT_SECONDS)
            self._requests[connection] = _PartialRequest(
                bytearray(), time.monotonic() + REQUEST_TIMEOUT_SECONDS
            )

    def _close_connection(self, connection: socket.socket) -> None:
        del self._requests[connection]
        connection.close()

    def _read_request(self, connection: socket.socket) -> None:
        buffer = self._requests[connection].buffer
        with contextlib.suppress(OSError):
            data = connection.recv(1 << 16)
            buffer += data
            if data and b"\n" not in data and len(buffer) <= MAX_REQUEST_BYTES:
                return
            if b"\n" in data:
                if self._rng.random() < self.faults.no_reply:
                    return
                line = buffer.partition(b"\n")[0].decode(errors="replace").strip()
                if reply := self._handle_request(line, connection):
                    # The mod sends one byte per character.
                    connection.sendall(add_length_prefix(reply.encode("latin-1", "replace")))
        self._close_connection(connection)

    def _handle_request(self, line: str, connection: socket.socket) -> str | None:
        if line.startswith(messages.RESERVE):
            return self._handle_reservation(line)
        if line == messages.CANCEL:
            was_reserved, self._reserved_until = self._is_reserved(), 0.0
            return messages.OK if was_reserved else f"{messages.ERROR}there is no reservation to cancel"
        if line == messages.KILL:
            return messages.BUSY if self._is_mission_running() else f"{messages.ERROR}NOTKILLABLE"
        if line.startswith(messages.FIND_SERVER):
            return messages.NO_SERVER
        if "<MissionInit" in line:
            try:
                return self._handle_mission_init(MissionInit.from_xml(parse_xml(line)), connection)
            except ValueError as error:
                log.warning("Rejected a mission: %s", error)
                return f"{messages.ERROR}{error}"[:1000]
        return None

    def _is_mission_running(self) -> bool:
        return self._mission_thread is not None and self._mission_thread.is_alive()

    def _is_reserved(self) -> bool:
        return time.monotonic() < self._reserved_until

    def _handle_reservation(self, line: str) -> str:
        prefix = f"{messages.RESERVE}:{self._version}:"
        if not line.startswith(prefix):
            return f"{messages.VERSION_MISMATCH} in reservation string {_format_mismatch(line, prefix)}"
        milliseconds, _, experiment_id = line.removeprefix(prefix).partition(":")
        if not (milliseconds.isdecimal() and len(milliseconds) < 10):
            return f"{messages.ERROR}the reservation's duration must be a number of milliseconds"
        if self._is_mission_running() or self._is_reserved():
            return messages.BUSY
        if self._busy_until is None:
            self._busy_until = time.monotonic() + self.faults.outage * (self._rng.random() < self.faults.busy)
        if time.monotonic() < self._busy_until:
            return messages.BUSY
        self._reserved_experiment_id = experiment_id
        self._reserved_until = time.monotonic() + int(milliseconds) / 1000
        return messages.OK

    def _handle_mission_init(self, mission_init: MissionInit, connection: socket.socket) -> str:
        if mission_init.experiment_id == self._reserved_experiment_id:
            self._reserved_until = 0.0  # whether or not the mission is accepted
        if mission_init.version != self._version:
            return f"{messages.VERSION_MISMATCH} {_format_mismatch(mission_init.version, self._version)}"
        if self._is_mission_running() or self._is_reserved():
            return messages.BUSY
        self._cache.reset_game(mission_init.mission)
        # Like the mod, connect to the request's source address and ignore <AgentIPAddress>.
        mission_init = replace(
            mission_init, agent_ip=connection.getpeername()[0], client_ip=connection.getsockname()[0]
        )
        options = SessionOptions(self._lockstep, self._late_probability, self.faults)
        session = MissionSession(mission_init, self._cache, options, self._rng.spawn(1)[0], self._stop_event)
        self._busy_until = None
        self.started_mission_count += 1
        self._mission_thread = threading.Thread(
            target=self._run_session, args=(session,), name="stand-in mission", daemon=True
        )
        self._mission_thread.start()
        return messages.OK

    def _run_session(self, session: MissionSession) -> None:
        try:
            session.serve_mission()
        except InjectedCrashError:
            log.info("Injected a crash.")
            self._cache.discard_world()
            self._crash_event.set()
        except (OSError, MinecraftError) as error:
            log.debug("Lost the connection to the agent: %s", error)


def _format_mismatch(actual: str, expected: str) -> str:
    return f"(Got {actual[:200]}, expected {expected} - this is Cairn's stand-in)"
