"""Converts a mission's rules and subgoal tests to structured arrays for `episode_kernel`."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from env_bridge.mission import Mission
from env_bridge.mission.sidecar import SuccessRule
from env_bridge.mission.subgoals import Hold, Near, Region, Reward, Success, Test, TotalReward, Touch

POSE_LAG_BLOCKS = 0.25  # a pose that Minecraft reports may be one tick old
# Poses and rewards are float32. The reward tolerance is relative.
DISTANCE_TOLERANCE = 1e-4
REWARD_TOLERANCE = 1e-5


class ConditionKind(IntEnum):
    HOLD = 0
    TOUCH = 1
    REGION = 2
    NEAR = 3
    SUCCESS = 4  # never passes: the success rule sets the last subgoal
    REWARD = 5
    TOTAL_REWARD = 6


# One row per subgoal test. A test has passed once its progress, summed over the episode, reaches `threshold`.
CONDITION = np.dtype(
    [
        ("kind", "i8"),
        ("subgoal", "i8"),  # an index, or -1 for one of `mission.success_tests`
        ("required_count", "i8"),  # of that subgoal
        ("needs_reward", "?"),
        ("parameter", "f8"),  # an item count, a radius, a minimum reward or a running_cost
        ("threshold", "f8"),
        ("low", "f8", 3),  # of a region, or the center of a sphere
        ("high", "f8", 3),
    ],
    align=True,
)
RULES = np.dtype(
    [
        ("tick_cost", "f8"),
        ("truncation_tick", "i8"),  # 0 if the episode is never truncated
        ("time_reward_initial", "f8"),
        ("time_reward_delta", "f8"),
        ("time_reward_at_end", "?"),
        ("can_succeed", "?"),
        ("success_by_survival", "?"),
        ("success_by_last_subgoal", "?"),
    ],
    align=True,
)


def compile_rules(mission: Mission) -> np.ndarray:
    rules = np.zeros(1, RULES)
    rules["tick_cost"], rules["truncation_tick"] = mission.tick_cost, mission.truncation_tick or 0
    if time_reward := mission.time_reward:
        rules["time_reward_initial"], rules["time_reward_delta"] = time_reward.initial, time_reward.delta
        rules["time_reward_at_end"] = time_reward.is_terminal
    rules["can_succeed"] = mission.can_succeed
    rules["success_by_survival"] = mission.success_rule is SuccessRule.SURVIVAL
    rules["success_by_last_subgoal"] = mission.success_rule is SuccessRule.LAST_SUBGOAL
    return rules


def compile_conditions(mission: Mission) -> tuple[np.ndarray, np.ndarray]:
    """The CONDITION table, sorted by subgoal, and for each row a mask of its items or blocks."""
    tests: list[tuple[Test, int, int]] = [
        (replace(test, radius=test.radius + POSE_LAG_BLOCKS) if isinstance(test, Near) else test, -1, 0)
        for test in mission.success_tests
    ]
    for index, subgoal in enumerate(mission.subgoals):
        # A subgoal with no test needs a row too: with `required_count` 0, the first report achieves it.
        tests += [(test, index, subgoal.required_count) for test in subgoal.tests or (Success(),)]
    conditions = np.zeros(len(tests), CONDITION)
    members = np.zeros((len(tests), max(len(mission.items), len(mission.watched_blocks))), bool)
    for row, mask, (test, subgoal_index, required_count) in zip(conditions, members, tests, strict=True):
        row["subgoal"], row["required_count"], row["threshold"] = subgoal_index, required_count, 1
        match test:
            case Hold(items, count, requires_reward):
                row["kind"], row["parameter"], row["needs_reward"] = (
                    ConditionKind.HOLD,
                    count,
                    requires_reward,
                )
                mask[: len(mission.items)] = [item in items for item in mission.items]
            case Touch(blocks, requires_reward):
                row["kind"], row["parameter"], row["needs_reward"] = ConditionKind.TOUCH, 1, requires_reward
                mask[: len(mission.watched_blocks)] = [block in blocks for block in mission.watched_blocks]
            case Region(low, high):
                row["kind"], row["low"], row["high"] = ConditionKind.REGION, low, np.add(high, 1)
            case Near(center, radius):
                row["kind"], row["low"] = ConditionKind.NEAR, center
                row["parameter"] = radius + DISTANCE_TOLERANCE
            case Reward(amount, count, running_cost):
                row["kind"], row["threshold"] = ConditionKind.REWARD, count
                row["parameter"] = (amount - running_cost) * (1 - REWARD_TOLERANCE)
            case TotalReward(amount, running_cost):
                row["kind"], row["parameter"] = ConditionKind.TOTAL_REWARD, running_cost
                row["threshold"] = amount * (1 - REWARD_TOLERANCE)
            case Success():
                row["kind"] = ConditionKind.SUCCESS
    return conditions, members
