"""The displacement and rotation of each macro-action, measured from experience."""

import math
from typing import NamedTuple

import numpy as np

from agent_server.policies.macro_actions import MacroAction, MacroActionSet
from env_bridge.ticks import TaskSpec
from env_bridge.utils.jit import compile_entry_point

WALK, JUMP, USE, ATTACK = range(4)  # probe types: the ways to get past an obstacle
NO_PROBE = -1
COMPASS_DIRECTIONS = ("north", "south", "east", "west")
MIN_WALK_DISTANCE = 0.35  # blocks per decision
STORED_STATS_KEYS = ("tries", "turn", "longest", "walks", "walked")  # of the fields of `MotionStats`


class MotionStats(NamedTuple):
    """Indexed by the previous and the current macro-action. A displacement is (forward, right) in blocks."""

    counts: np.ndarray
    rotation_sums: np.ndarray  # degrees
    max_displacements: np.ndarray
    unobstructed_counts: np.ndarray
    unobstructed_displacement_sums: np.ndarray

    def copy(self) -> MotionStats:
        return MotionStats(*(array.copy() for array in self))


class MotionTable(NamedTuple):
    """The input to planning. All fields but the first have one entry per macro-action."""

    displacements: np.ndarray  # (previous macro-action, macro-action, 3): blocks forward and right, degrees
    is_absolute: np.ndarray  # the displacement does not rotate with the agent
    gaits: np.ndarray  # WALK, JUMP or USE, each of which may pass different obstacles
    probe_types: np.ndarray  # or NO_PROBE
    discounts: np.ndarray  # lower for keys that are seldom needed, and 0 outside the action mask


class MotionModel:
    def __init__(self, spec: TaskSpec, macro_actions: MacroActionSet, discount: float) -> None:
        names, key_sets = macro_actions.names, [macro_action.keys for macro_action in macro_actions]
        # `look` changes the view but not the pose in the graph, so the planner cannot evaluate it.
        self.action_mask = np.array([not name.startswith("look") for name in names])
        self.action_mask[macro_actions.basic_count :] = False
        # Macro-actions that differ only in `attack` or `use` move alike, and share their statistics.
        movements = [(item.action, *map(item.keys.get, ("move", "turn", "jump"))) for item in macro_actions]
        self._stats_columns = np.array([movements.index(movement) for movement in movements])
        self._stats_rows = np.where([item.action is None for item in macro_actions], self._stats_columns, 0)
        self._is_absolute = np.array([any(word in name for word in COMPASS_DIRECTIONS) for name in names])
        self._probe_types = np.array([_get_probe_type(spec, item, macro_actions) for item in macro_actions])
        self._gaits = np.where(np.isin(self._probe_types, (JUMP, USE)), self._probe_types, WALK)
        releases_attack = np.array([bool(keys) and "attack" not in keys for keys in key_sets])
        extra_costs = 0.5 * (releases_attack & ("attack" in spec.latching)) + 0.5 * (self._gaits != WALK)
        extra_costs += 0.1 * np.array(["turn" in keys for keys in key_sets])  # a turn loses the aim
        self._discounts = self.action_mask * discount ** (1 + extra_costs)
        shape = (len(macro_actions), len(macro_actions))
        self.stats = MotionStats(
            np.zeros(shape), np.zeros(shape), np.zeros((*shape, 2)), np.zeros(shape), np.zeros((*shape, 2))
        )

    def add_measurements(
        self,
        previous_macro_actions: np.ndarray,
        macro_actions: np.ndarray,
        paths: np.ndarray,
        is_unobstructed: np.ndarray,
    ) -> None:
        rows, columns = self._stats_rows[previous_macro_actions], self._stats_columns[macro_actions]
        _update_stats(self.stats, rows, columns, paths, self._is_absolute[macro_actions], is_unobstructed)

    def count_measurements(self, previous_macro_actions: np.ndarray) -> np.ndarray:
        """Per macro-action after each of `previous_macro_actions`; infinite outside the action mask."""
        counts = self.stats.counts[self._stats_rows[previous_macro_actions, None], self._stats_columns]
        return np.where(self.action_mask, counts, np.inf)

    def build_table(self, stats: MotionStats) -> MotionTable:
        """Takes a copy of `self.stats`, so that it can run on another thread."""
        counts = stats.unobstructed_counts[..., None]
        means = stats.unobstructed_displacement_sums / np.maximum(1, counts)
        translations = np.where(counts > 0, means, stats.max_displacements)
        # A repeated walk reaches its top speed, which the mean underestimates.
        walks = np.flatnonzero(np.hypot(*np.diagonal(translations)) > MIN_WALK_DISTANCE)
        translations[walks, walks] = stats.max_displacements[walks, walks]
        displacements = np.dstack([translations, stats.rotation_sums / np.maximum(1, stats.counts)])
        is_measured = (stats.counts > 0)[..., None]
        defaults = (displacements * is_measured).sum(0) / np.maximum(1, is_measured.sum(0))
        displacements = np.where(is_measured, displacements, defaults)[self._stats_rows][
            :, self._stats_columns
        ]
        return MotionTable(
            np.ascontiguousarray(displacements),
            self._is_absolute,
            self._gaits,
            self._probe_types,
            self._discounts,
        )


@compile_entry_point
def _update_stats(
    stats: MotionStats,
    rows: np.ndarray,
    columns: np.ndarray,
    paths: np.ndarray,
    is_absolute: np.ndarray,
    is_unobstructed: np.ndarray,
) -> None:
    for index in range(len(paths)):
        row, column, start, end = rows[index], columns[index], paths[index, 0], paths[index, -1]
        east, south = end[0] - start[0], end[2] - start[2]
        yaw = 0.0 if is_absolute[index] else math.radians(np.float64(start[3]))
        sin, cos = math.sin(yaw), math.cos(yaw)
        forward, right = south * cos - east * sin, -south * sin - east * cos
        stats.counts[row, column] += 1
        stats.rotation_sums[row, column] += (np.float64(end[3] - start[3]) + 180) % 360 - 180
        maximum = stats.max_displacements[row, column]
        if math.hypot(forward, right) > math.hypot(maximum[0], maximum[1]):
            maximum[0], maximum[1] = forward, right
        if is_unobstructed[index]:
            stats.unobstructed_counts[row, column] += 1
            stats.unobstructed_displacement_sums[row, column, 0] += forward
            stats.unobstructed_displacement_sums[row, column, 1] += right


def _get_probe_type(spec: TaskSpec, macro_action: MacroAction, macro_actions: MacroActionSet) -> int:
    verbs = [command.split()[0] for command in macro_action.get_commands(spec)]
    if any("use" in verb for verb in verbs):
        return USE
    if any(verb.startswith("jump") for verb in verbs):
        return JUMP
    if macro_action.action is None:
        forward = next((other for other in macro_actions if other.keys.get("move") == "1"), None)
        return WALK if macro_action is forward else NO_PROBE
    if verbs == ["attack"]:
        return ATTACK
    command = spec.actions[macro_action.action]
    return WALK if command.startswith(("move", "strafe")) else NO_PROBE
