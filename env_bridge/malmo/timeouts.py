"""The timeout of each wait in Malmo's protocol."""

from dataclasses import dataclass

POLL_INTERVAL_SECONDS = 0.05
"""The longest time that a blocking call runs between two checks for cancellation."""


@dataclass(frozen=True)
class Patience:
    """Timeouts, in seconds."""

    reply: float = 60.0  # for the reply to a control request, as in Malmo's native library
    busy: float = 25.0  # for a busy client to become free; an unused reservation expires after 20 s
    dial_back: float = 15.0  # for the client's first connection to the bridge
    start: float = 120.0  # for the world to load
    tick: float = 10.0  # for a valid tick, or any message, during an episode
    last_reward: float = 1.0  # for rewards and observations that arrive after MissionEnded
    longest_back_off: float = 10.0  # the maximum delay between retries on a failing client
    connect: float = 5.0  # for a TCP connection; short, so that an unreachable pool entry is skipped quickly
