"""WorldState, which `getWorldState` returns, and its timestamped entries."""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from env_bridge.malmo.geometry import Pose
from env_bridge.malmo.messages import FRAME_HEADER, decode_pixels

_CLOCK_ORIGIN = datetime.now() - timedelta(seconds=time.monotonic())


def get_timestamp() -> datetime:
    """A monotonic time of day, so that timestamps give the order of arrival."""
    return _CLOCK_ORIGIN + timedelta(seconds=time.monotonic())


@dataclass(frozen=True)
class TimestampedString:
    text: str
    timestamp: datetime = field(default_factory=get_timestamp)


@dataclass(frozen=True)
class TimestampedReward:
    values: dict[int, float]
    timestamp: datetime = field(default_factory=get_timestamp)

    def hasValueOnDimension(self, dimension: int) -> bool:
        return dimension in self.values

    def getValueOnDimension(self, dimension: int) -> float:
        return self.values[dimension]

    def getValue(self) -> float:
        return self.values[0]


class TimestampedVideoFrame:
    def __init__(self, message: bytearray, width: int, height: int, channels: int) -> None:
        self.timestamp = get_timestamp()
        self.width, self.height, self.channels = width, height, channels
        self.pose: Pose = FRAME_HEADER.unpack_from(message)
        self.xPos, self.yPos, self.zPos, self.yaw, self.pitch = self.pose
        self._message = message

    @cached_property
    def pixels(self) -> bytearray:
        # Decoded lazily: Minecraft sends up to six frames per tick, and most are never read.
        return decode_pixels(self._message, self.height)


@dataclass
class WorldState:
    """Keeps the latest frame, the latest observation and the reward sum. The counters count all messages."""

    has_mission_begun: bool = False
    is_mission_running: bool = False
    number_of_observations_since_last_state: int = 0
    number_of_rewards_since_last_state: int = 0
    number_of_video_frames_since_last_state: int = 0
    observations: tuple[TimestampedString, ...] = ()
    rewards: tuple[TimestampedReward, ...] = ()
    video_frames: tuple[TimestampedVideoFrame, ...] = ()
    mission_control_messages: tuple[TimestampedString, ...] = ()
    errors: tuple[TimestampedString, ...] = ()

    def add_reward(self, values: dict[int, float]) -> None:
        total = dict(self.rewards[0].values) if self.rewards else {}
        for dimension, value in values.items():
            total[dimension] = total.get(dimension, 0.0) + value
        self.rewards = (TimestampedReward(total),)
        self.number_of_rewards_since_last_state += 1
