"""Splits a stalled subgoal at an item gained or a reward received that no given subgoal accounts for."""

import numpy as np

from agent_server.core.types import Metadata
from agent_server.policies.model_spec import ModelSpec

UNREACHABLE_STEP_COUNT = 2_000  # decisions spent on a subgoal since it was last achieved


class SubgoalSplitter:
    def __init__(self, model_spec: ModelSpec) -> None:
        self._spec = model_spec.spec
        self._split_after = model_spec.settings.hierarchy.split_after
        self.is_enabled = bool(self._split_after)
        self.splits: list[Metadata] = []  # replaced, never modified, since the learning thread reads it
        self.steps_since_success = np.zeros(model_spec.subgoal_count, np.int64)

    def is_unreachable(self, subgoals: np.ndarray) -> np.ndarray:
        return self.steps_since_success[subgoals] > UNREACHABLE_STEP_COUNT

    def count_steps(self, subgoals: np.ndarray, achieved: np.ndarray) -> None:
        np.add.at(self.steps_since_success, subgoals, 1)
        self.steps_since_success[subgoals[achieved]] = 0

    def find_split(
        self, subgoal: int, is_gained: np.ndarray, reward_count: int, pose: np.ndarray, notes: Metadata
    ) -> bool:
        """Whether the first item in `is_gained`, or else the attempt's next reward, is a split of `subgoal`.

        If the subgoal has stalled, the event becomes one, and is added to the episode's `notes`.
        """
        name = self._spec.subgoals[subgoal]
        event = self._spec.items[is_gained.argmax()] if is_gained.any() else f"reward {reward_count + 1}"
        if any((split["subgoal"], split["at"]) == (name, event) for split in self.splits):
            return True
        if self.steps_since_success[subgoal] < self._split_after:
            return False
        split = {"subgoal": name, "at": event, "position": [round(value, 2) for value in pose[:3].tolist()]}
        self.splits = [*self.splits, split]
        notes.setdefault("splits", []).append(split)
        return True
