"""Encodes and decodes the messages of Malmo's protocol, for both the client and the stand-in."""

import copy
import math
import re
import struct
from dataclasses import dataclass

import numpy as np
from lxml import etree

from env_bridge.malmo.geometry import Pose
from env_bridge.malmo.xml_tree import add_child, create_root, qualify_path

SUPPORTED_VERSIONS = ("0.36.0", "0.37.0")
"""The mod requires its exact version string, but all 0.36 and 0.37 releases exchange the same messages."""

OK = "MALMOOK"
BUSY = "MALMOBUSY"
ERROR = "MALMOERROR"
VERSION_MISMATCH = "MALMOERRORVERSIONMISMATCH"
RESERVE = "MALMO_REQUEST_CLIENT"
CANCEL = "MALMO_CANCEL_REQUEST"
KILL = "MALMO_KILL_CLIENT"
FIND_SERVER = "MALMO_FIND_SERVER"
NO_SERVER = "MALMONOSERVER"
XML_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>'
PING = b'<?xml version="1.0" encoding="UTF-8"?><ping/>'
AGENT_NOT_RESPONDING = "MALMO_AGENT_NOT_RESPONDING"
FRAME_HEADER = struct.Struct(">5f")  # a Pose

# The field of MissionInit for each child of <ClientAgentConnection>. None marks an unused port.
_CONNECTION_FIELDS = {
    "ClientIPAddress": "client_ip",
    "ClientMissionControlPort": "client_port",
    "ClientCommandsPort": "commands_port",
    "AgentIPAddress": "agent_ip",
    "AgentMissionControlPort": "mission_port",
    "AgentVideoPort": "video_port",
    "AgentDepthPort": None,
    "AgentLuminancePort": None,
    "AgentObservationsPort": "observations_port",
    "AgentRewardsPort": "rewards_port",
    "AgentColourMapPort": None,
}


def format_reservation(version: str, experiment_id: str) -> str:
    return f"{RESERVE}:{version}:20000:{experiment_id}"


def parse_expected_version(reply: str) -> str | None:
    """The mod's version, which only a version mismatch reply contains. None for any other reply."""
    match = re.search(rf", expected (?:{RESERVE}:)?([^\s:]+)", reply)
    return match[1] if match and reply.startswith(VERSION_MISMATCH) else None


def is_supported_version(version: str) -> bool:
    return any(version.split(".")[:2] == supported.split(".")[:2] for supported in SUPPORTED_VERSIONS)


@dataclass
class MissionInit:
    mission: etree._Element
    version: str
    experiment_id: str
    client_ip: str
    client_port: int
    commands_port: int
    agent_ip: str
    mission_port: int
    video_port: int  # 0 without video
    observations_port: int
    rewards_port: int

    def to_xml(self) -> str:
        root = create_root("MissionInit", SchemaVersion="", PlatformVersion=self.version)
        add_child(root, "Mission").extend(copy.deepcopy(section) for section in self.mission)
        add_child(root, "ExperimentUID", self.experiment_id)
        add_child(root, "ClientRole", 0)
        connection = add_child(root, "ClientAgentConnection")
        for tag, field_name in _CONNECTION_FIELDS.items():
            add_child(connection, tag, getattr(self, field_name) if field_name else 0)
        return _serialize_line(root)

    @classmethod
    def from_xml(cls, root: etree._Element) -> MissionInit:
        mission = root.find(qualify_path("Mission"))
        if root.tag != qualify_path("MissionInit") or mission is None:
            raise ValueError("expected a <MissionInit> that contains a <Mission>")
        fields: dict = {}
        for tag, field_name in _CONNECTION_FIELDS.items():
            text = root.findtext(qualify_path(f"ClientAgentConnection/{tag}")) or ""
            if field_name and field_name.endswith("_port"):
                if not (text.strip().isdecimal() and int(text) < 65536):
                    raise ValueError(f"{tag} must be a port from 0 to 65535, got {text[:20]!r}")
                fields[field_name] = int(text)
            elif field_name:
                fields[field_name] = text
        experiment_id = root.findtext(qualify_path("ExperimentUID")) or ""
        return cls(mission, root.get("PlatformVersion", ""), experiment_id, **fields)


@dataclass(frozen=True)
class MissionEnded:
    status: str
    quit_code: str
    reward: dict[int, float]  # of the last tick, by dimension

    @property
    def is_normal(self) -> bool:
        return self.status in ("ENDED", "PLAYER_DIED")

    def to_xml(self, frame_count: int, frames_per_second: float) -> str:
        root = create_root("MissionEnded")
        add_child(root, "Status", self.status)
        add_child(root, "HumanReadableStatus", self.quit_code)
        if self.reward:
            reward = add_child(root, "Reward")
            for dimension, value in self.reward.items():
                add_child(reward, "Value", dimension=dimension, value=_format_decimal(value))
        diagnostics = add_child(root, "MissionDiagnostics")
        if frame_count:
            rate = _format_decimal(round(frames_per_second, 2))
            add_child(
                diagnostics, "VideoData", frameType="VIDEO", framesSent=frame_count, averageFpsSent=rate
            )
        return _serialize_line(root)

    @classmethod
    def from_xml(cls, root: etree._Element) -> MissionEnded:
        return cls(
            status=root.findtext(qualify_path("Status")) or "",
            quit_code=root.findtext(qualify_path("HumanReadableStatus")) or "",
            reward={
                int(element.get("dimension", "")): _parse_reward_value(element.get("value", ""))
                for element in root.iterfind(qualify_path("Reward/Value"))
            },
        )


def encode_reward(value: float) -> bytes:
    return f"0:{float(value)}".encode()


def decode_reward(message: bytes | bytearray) -> dict[int, float]:
    pairs = (entry.split(":") for entry in message.decode().split(","))
    return {int(dimension): _parse_reward_value(value) for dimension, value in pairs}


def encode_frame(pose: Pose, image: np.ndarray) -> bytes:
    return FRAME_HEADER.pack(*pose) + image[::-1].tobytes()


def decode_pixels(message: bytes | bytearray, height: int) -> bytearray:
    """A frame's pixels with the top row first. The message has the bottom row first."""
    rows = np.frombuffer(message, np.uint8, offset=FRAME_HEADER.size).reshape(height, -1)
    pixels = bytearray(rows.size)
    np.frombuffer(pixels, np.uint8).reshape(rows.shape)[:] = rows[::-1]
    return pixels


def _serialize_line(root: etree._Element) -> str:
    """One line of ASCII with character references, since the mod decodes it in Java's default charset."""
    return XML_DECLARATION + etree.tostring(root, encoding="ascii").decode().replace("\n", " ")


def _format_decimal(value: float) -> str:
    return np.format_float_positional(value, trim="-")  # xs:decimal has no exponent


def _parse_reward_value(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"reward must be finite, got {text}")
    return value
