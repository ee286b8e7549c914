"""The per-environment state that a slot-based agent or policy receives."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

HISTORY_TICKS = 33


@dataclass(eq=False)
class Slot:
    """One episode of one environment. A policy swap resets `memory` and keeps the other fields."""

    realtime: bool = False
    frames: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=HISTORY_TICKS))
    met: np.ndarray | None = None  # the subgoal tests, if the task's subgoals are the policy's own
    facts: tuple[Sequence[float], Sequence[int]] | None = None  # pose and inventory, with `reads_facts`
    memory: Any = None  # owned by the acting policy
    episode: Any = None  # owned by the learning agent
    notes: dict[str, Any] = field(default_factory=dict)  # the agent's additions to the episode record
