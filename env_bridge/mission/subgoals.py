"""Subgoals and their tests, which `EpisodeTracker` evaluates on Malmo's observations.

Field names and defaults are input to the mission hash.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Hold:
    items: tuple[str, ...]  # any of them
    count: int = 1
    requires_reward: bool = (
        False  # also requires a reward on that tick, which distinguishes colors and variants
    )

    def __str__(self) -> str:
        return f"hold {f'{self.count} x ' if self.count > 1 else ''}{' or '.join(self.items)}"


@dataclass(frozen=True)
class Touch:
    blocks: tuple[str, ...]  # any of them
    requires_reward: bool = False

    def __str__(self) -> str:
        return f"touch {' or '.join(self.blocks)}"


@dataclass(frozen=True)
class Region:
    """The feet are in a cell from `low` to `high`, inclusive."""

    low: Point
    high: Point

    def contains_point(self, position: Sequence[float]) -> bool:
        (x, y, z), low, high = position, self.low, self.high
        return low[0] <= x < high[0] + 1 and low[2] <= z < high[2] + 1 and low[1] <= y < high[1] + 1

    def __str__(self) -> str:
        bounds = zip("xyz", self.low, self.high, strict=True)
        return "enter " + ", ".join(
            f"{axis} {low:g} to {high:g}" for axis, low, high in bounds if math.isfinite(low)
        )


@dataclass(frozen=True)
class Near:
    centre: Point
    radius: float

    def __str__(self) -> str:
        return f"come within {self.radius:g} of ({', '.join(f'{value:g}' for value in self.centre)})"


@dataclass(frozen=True)
class Reward:
    amount: float
    count: int = 1
    running_cost: float = 0.0  # the maximum cost of commands and time in one tick

    def __str__(self) -> str:
        return f"receive {self.amount:g} or more{f', {self.count} times' if self.count > 1 else ''}"


@dataclass(frozen=True)
class TotalReward:
    """The episode's positive rewards add up to `amount`. Two rewards in one tick both count."""

    amount: float
    running_cost: float = 0.0  # as for `Reward`

    def __str__(self) -> str:
        return f"receive {self.amount:g} in total"


@dataclass(frozen=True)
class Success:
    def __str__(self) -> str:
        return "finish the mission with success"


Test = Hold | Touch | Region | Near | Reward | TotalReward | Success


@dataclass(frozen=True)
class Subgoal:
    """Achieved once `required_count` of its tests have each passed at some tick of the episode."""

    name: str
    tests: tuple[Test, ...]
    required_count: int = 1

    def __str__(self) -> str:
        tests = "; ".join(map(str, self.tests))
        if len(self.tests) == 1:
            return tests
        return (
            f"{'all' if self.required_count == len(self.tests) else f'any {self.required_count}'} of: {tests}"
        )
