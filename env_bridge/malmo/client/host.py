"""AgentHost: reserves a client, negotiates the Malmo version and starts a mission."""

import contextlib
import threading
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace

from env_bridge.malmo import messages
from env_bridge.malmo.client.connection import MissionConnection, VideoFormat, make_no_mission_error
from env_bridge.malmo.client.control import ControlReply, check_version, send_request
from env_bridge.malmo.client.spec import MissionSpec
from env_bridge.malmo.client.state import WorldState
from env_bridge.malmo.errors import ClientBusyError, MinecraftError
from env_bridge.malmo.messages import MissionInit
from env_bridge.malmo.network import DEFAULT_PORT, MinecraftAddress
from env_bridge.malmo.timeouts import Patience


class MissionErrorCode(Enum):
    MISSION_BAD_ROLE_REQUEST = 0
    MISSION_BAD_VIDEO_REQUEST = 1
    MISSION_ALREADY_RUNNING = 2
    MISSION_INSUFFICIENT_CLIENTS_AVAILABLE = 3
    MISSION_TRANSMISSION_ERROR = 4
    MISSION_CAN_NOT_KILL_BUSY_CLIENT = 9
    MISSION_CAN_NOT_KILL_IRREPLACEABLE_CLIENT = 10


class MissionException(RuntimeError):
    def __init__(self, *args: object, code: MissionErrorCode | None = None) -> None:
        super().__init__(*args)
        self.details = SimpleNamespace(errorCode=code, message=str(self))


@dataclass(frozen=True)
class ClientInfo:
    ip_address: str = "127.0.0.1"
    control_port: int = DEFAULT_PORT
    command_port: int = 0

    @property
    def address(self) -> MinecraftAddress:
        return MinecraftAddress(self.ip_address, self.control_port)

    def __str__(self) -> str:
        return f"ClientInfo: {self.address}:{self.command_port}"


@dataclass
class ClientPool:
    clients: list[ClientInfo] = field(default_factory=list)

    def add(self, client: ClientInfo) -> None:
        self.clients.append(client)


class MissionRecordSpec:
    """Always empty: this client records nothing."""

    def setDestination(self, destination: str) -> None:
        raise NotImplementedError("Cairn's Malmo client does not record missions; see `cairn eval --video`")


class AgentHost:
    """`failure`, `wait_for_update`, `close` and the constructor's parameters extend Malmo's interface."""

    def __init__(self, timeouts: Patience | None = None, cancel_event: threading.Event | None = None) -> None:
        self._timeouts = timeouts or Patience()
        self._cancel_event = cancel_event or threading.Event()
        self._connection: MissionConnection | None = None
        self._idle_state = WorldState()
        self._versions: dict[MinecraftAddress, str] = {}

    @property
    def failure(self) -> MinecraftError | None:
        """The exception that caused the world state's error."""
        return self._connection.failure if self._connection else None

    def startMission(
        self, mission: MissionSpec, pool: ClientPool, record: MissionRecordSpec, role: int, experiment_id: str
    ) -> None:
        """Start on the first client that accepts. The exception's `__cause__` is the last client's error."""
        if role != 0 or mission.getNumberOfAgents() != 1:
            message = (
                f"only one agent with role 0 is supported, got {mission.getNumberOfAgents()} and role {role}"
            )
            raise MissionException(message, code=MissionErrorCode.MISSION_BAD_ROLE_REQUEST)
        video_format = None
        if mission.isVideoRequested(0):
            width, height = mission.getVideoWidth(0), mission.getVideoHeight(0)
            if width % 4 or height % 2:
                message = f"video width must be a multiple of 4 and height of 2, got {width} x {height}"
                raise MissionException(message, code=MissionErrorCode.MISSION_BAD_VIDEO_REQUEST)
            video_format = width, height, mission.getVideoChannels(0)
        if self.peekWorldState().is_mission_running:
            raise MissionException(
                "a mission is already running", code=MissionErrorCode.MISSION_ALREADY_RUNNING
            )
        self.close()
        # The mod compares the ID in the reservation, decoded in its default charset, with the one in the XML.
        experiment_id = experiment_id.encode("ascii", "backslashreplace").decode()
        errors = []
        for client in pool.clients:
            try:
                self._connection = self._start_on_client(client, mission, video_format, experiment_id)
                return
            except MinecraftError as error:
                errors.append(error)
        raise MissionException(
            "; ".join(map(str, errors)) or "the client pool is empty",
            code=MissionErrorCode.MISSION_INSUFFICIENT_CLIENTS_AVAILABLE,
        ) from (errors[-1] if errors else None)

    def peekWorldState(self) -> WorldState:
        return self._connection.peek_state() if self._connection else self._idle_state

    def getWorldState(self) -> WorldState:
        if self._connection:
            return self._connection.pop_state()
        state, self._idle_state = self._idle_state, WorldState()
        return state

    def sendCommand(self, command: str) -> None:
        if self._connection:
            self._connection.send_command(command)
        else:
            self._idle_state = WorldState(errors=(make_no_mission_error(command),))

    def killClient(self, client: ClientInfo) -> bool:
        try:
            reply = self._send_request(client.address, messages.KILL).text
        except MinecraftError as error:
            raise MissionException(str(error), code=MissionErrorCode.MISSION_TRANSMISSION_ERROR) from error
        if reply == messages.BUSY:
            message = f"Minecraft at {client.address} is busy"
            raise MissionException(message, code=MissionErrorCode.MISSION_CAN_NOT_KILL_BUSY_CLIENT)
        if reply != messages.OK:
            raise MissionException(reply, code=MissionErrorCode.MISSION_CAN_NOT_KILL_IRREPLACEABLE_CLIENT)
        return True

    def wait_for_update(self, timeout_seconds: float) -> None:
        """Block until `getWorldState` has new data, or for `timeout_seconds`."""
        if self._connection:
            self._connection.wait_for_update(timeout_seconds)

    def close(self) -> None:
        """Close the mission's sockets and stop its thread. The host can then start another mission."""
        if self._connection:
            self._connection.close()
        self._connection, self._idle_state = None, WorldState()

    def _send_request(self, address: MinecraftAddress, line: str) -> ControlReply:
        return send_request(address, line, self._timeouts, self._cancel_event)

    def _reserve_client(self, address: MinecraftAddress, experiment_id: str) -> ControlReply:
        version = self._versions.setdefault(address, messages.SUPPORTED_VERSIONS[0])
        reply = self._send_request(address, messages.format_reservation(version, experiment_id))
        if expected_version := messages.parse_expected_version(reply.text):
            check_version(address, expected_version)
            self._versions[address] = expected_version
            reply = self._send_request(address, messages.format_reservation(expected_version, experiment_id))
        _check_reply(address, reply)
        return reply

    def _start_on_client(
        self, client: ClientInfo, mission: MissionSpec, video_format: VideoFormat | None, experiment_id: str
    ) -> MissionConnection:
        reservation = self._reserve_client(client.address, experiment_id)
        with contextlib.ExitStack() as on_failure:
            connection = MissionConnection(client.address, reservation, video_format, self._timeouts)
            on_failure.callback(connection.close)
            mission_init = MissionInit(
                mission=mission.root,
                version=self._versions[client.address],
                experiment_id=experiment_id,
                client_ip=reservation.peer_ip,
                client_port=client.control_port,
                commands_port=client.command_port,
                agent_ip=reservation.local_ip,
                mission_port=connection.ports["mission"],
                video_port=connection.ports.get("video", 0),
                observations_port=connection.ports["observations"],
                rewards_port=connection.ports["rewards"],
            )
            reply = self._send_request(client.address, mission_init.to_xml())
            if reply.text.startswith(messages.ERROR):
                self._send_request(client.address, messages.CANCEL)  # or it stays reserved for 20 s
            _check_reply(client.address, reply)
            connection.start_receiver()
            on_failure.pop_all()
        return connection


def _check_reply(address: MinecraftAddress, reply: ControlReply) -> None:
    if reply.text == messages.BUSY:
        raise ClientBusyError(
            f"Minecraft at {address} is busy with another mission; each client serves one bridge"
        )
    if reply.text != messages.OK:
        reason = reply.text.removeprefix(messages.ERROR)[:1000]
        raise MinecraftError(f"Minecraft at {address} rejected the mission: {reason}")
