"""The result of one completed episode, in training or evaluation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EpisodeResult:
    """The field names are checkpoint keys."""

    won: bool
    reward: float
    met: tuple[bool, ...]  # whether each subgoal was achieved
    ticks: int = 0  # the episode's length; absent from format 1
    gain: float = 0.0  # the sum of its positive rewards
    cost: float = 0.0  # the sum of its negative rewards, as a magnitude, without a constant cost per tick
