"""The stand-in's fault injection settings."""

from dataclasses import dataclass, fields

from env_bridge.utils.errors import InputError

_DURATION_FIELDS = ("slow_reset", "outage", "observation_delay")


@dataclass(frozen=True)
class Faults:
    """Faults to inject. Each value is a probability from 0 to 1, unless it is in seconds or ticks."""

    lag: float = 0.0
    """Probability per tick of stalling for three ticks, and then catching up."""
    drop_frames: float = 0.0
    """Probability per tick of sending no frame."""
    repeat_frames: float = 0.0
    """Probability per tick of sending the previous image again."""
    black_frames: float = 0.0
    """Probability per tick of sending a black image."""
    late_reward: float = 0.0
    """Probability per mission that the last reward is sent after MissionEnded."""
    busy: float = 0.0
    """Probability per mission of first replying busy for --outage seconds."""
    no_reply: float = 0.0
    """Probability per request of sending no reply."""
    no_dial_back: float = 0.0
    """Probability per mission of accepting it and never connecting to the agent."""
    never_start: float = 0.0
    """Probability per mission that loading never finishes."""
    silent: float = 0.0
    """Probability per mission of hanging, with its connections open, within the first 30 ticks."""
    crash: float = 0.0
    """Probability per mission of crashing within the first 30 ticks, and restarting after --outage."""
    slow_reset: float = 0.0
    """Seconds that each mission takes to load."""
    outage: float = 1.0
    """Duration of --busy and --crash, in seconds."""
    observation_delay: int = 0
    """Ticks by which each observation is sent after its frame."""
    cp1252: float = 0.0
    """Probability per mission of sending text in cp1252, as a client on Windows does."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, maximum = getattr(self, field.name), 3600 if field.name in _DURATION_FIELDS else 1
            if not 0 <= value <= maximum:
                raise InputError(f"{field.name.replace('_', '-')} must be from 0 to {maximum}, got {value}")

    @property
    def needs_real_time(self) -> bool:
        """An agent sends no command for a tick with a bad frame, which would deadlock lockstep mode."""
        has_frame_faults = self.drop_frames or self.repeat_frames or self.black_frames
        return bool(self.lag or self.observation_delay or has_frame_faults)
