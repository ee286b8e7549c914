"""The expert of hg-DAgger: a function from an expert observation to the name of the correct subgoal."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agent_server.agents import import_object
from env_bridge.utils.errors import InputError


@dataclass(frozen=True)
class Situation:
    """The expert's observation at a choice of subgoal."""

    frame: np.ndarray  # at the task's size
    met: dict[str, bool]  # each subgoal, in the mission's order
    inventory: dict[str, int]
    position: tuple[float, ...]  # x, y, z, yaw, pitch


def select_first_unmet(situation: Situation) -> str:
    """The expert `rule`."""
    return next(name for name, is_met in situation.met.items() if not is_met)


def load_expert(name: str, subgoals: tuple[str, ...]) -> Callable[[Situation], int]:
    """The returned function gives an index into `subgoals`."""
    if name != "rule" and ":" not in name:
        raise InputError(f"unknown expert {name!r}; expected rule, human or module:function")
    select_subgoal = select_first_unmet if name == "rule" else import_object(name)
    if not callable(select_subgoal):
        raise InputError(f"the expert {name} is not a function")

    def compute_label(situation: Situation) -> int:
        subgoal = select_subgoal(situation)
        if subgoal not in subgoals:
            raise InputError(f"the expert {name} returned {subgoal!r}; expected one of {', '.join(subgoals)}")
        return subgoals.index(subgoal)

    return compute_label
