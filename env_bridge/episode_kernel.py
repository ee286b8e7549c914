"""The numba kernels of `EpisodeTracker`."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from env_bridge.backend import NO_ACTION, RESET, Ending
from env_bridge.episode_tables import ConditionKind
from env_bridge.ticks import Status
from env_bridge.utils.jit import compile_entry_point, compile_inner

TIME_REWARD_TOLERANCE = 1e-6  # relative; rewards are float32
INVALID_ACTIONS = -1

Record = Any  # one row of a structured array, in compiled code


def _compile_kernel(function: Any) -> Any:
    """Compiled code contains the constants of these modules."""
    return compile_entry_point(
        function,
        [Path(__file__).with_name(name) for name in ("backend.py", "episode_tables.py", "ticks.py")],
        allocates=False,
    )


@_compile_kernel
def schedule_actions(
    actions: np.ndarray,
    action_count: int,
    status: np.ndarray,
    pose: np.ndarray,
    schedule: np.ndarray,
    step_reward: np.ndarray,
    tick_rewards: np.ndarray,
    tick_poses: np.ndarray,
) -> int:
    active_count = 0
    for env_index in range(actions.shape[0]):
        is_playing = status[env_index] <= Status.RUNNING.value
        step_reward[env_index] = 0
        for tick in range(actions.shape[1]):
            action = actions[env_index, tick]
            if not NO_ACTION <= action < action_count:
                return INVALID_ACTIONS
            is_playing = is_playing and action >= 0
            schedule[tick, env_index] = action if is_playing else NO_ACTION
            tick_rewards[env_index, tick] = 0
            for axis in range(5):
                tick_poses[env_index, tick, axis] = pose[env_index, axis]
        if actions[env_index, 0] != NO_ACTION:
            active_count += 1
            if schedule[0, env_index] == NO_ACTION:
                schedule[0, env_index] = RESET
    return active_count


@compile_inner
def _subtract_time_reward(
    rules: Record, reward: float, previous_clock: int, clock: int, ending: int
) -> float:
    """A positive <RewardForTimeTaken> must not satisfy a condition that needs a reward."""
    initial, delta = rules.time_reward_initial, rules.time_reward_delta
    if rules.time_reward_at_end:
        time_reward = initial + delta * clock if ending else 0.0
    else:
        time_reward = (clock - previous_clock) * (initial + delta * (previous_clock + 1 + clock) / 2)
    return reward - max(time_reward, 0.0) * (1 + TIME_REWARD_TOLERANCE)


@compile_inner
def _sum_members(counts: np.ndarray, members: np.ndarray) -> int:
    total = 0
    for index in range(len(counts)):
        total += counts[index] * members[index]
    return total


@compile_inner
def _compute_progress(
    condition: Record,
    members: np.ndarray,
    reward: float,
    pose: np.ndarray,
    inventory: np.ndarray,
    touching: np.ndarray,
) -> float:
    """The progress that one tick adds to `condition`."""
    kind, parameter, low, high = condition.kind, condition.parameter, condition.low, condition.high
    if kind == ConditionKind.HOLD:
        return _sum_members(inventory, members) >= parameter
    if kind == ConditionKind.TOUCH:
        return _sum_members(touching, members) >= parameter
    if kind == ConditionKind.REGION:
        return low[0] <= pose[0] < high[0] and low[1] <= pose[1] < high[1] and low[2] <= pose[2] < high[2]
    if kind == ConditionKind.NEAR:
        dx, dy, dz = pose[0] - low[0], pose[1] - low[1], pose[2] - low[2]
        return math.sqrt(dx * dx + dy * dy + dz * dz) <= parameter
    if kind == ConditionKind.REWARD:
        return reward > 0 and reward >= parameter
    if kind == ConditionKind.TOTAL_REWARD and reward > 0:
        return reward + parameter
    return 0.0


@compile_inner
def _compute_status(
    rules: Record, is_first: bool, clock: int, ending: int, is_last_subgoal_met: bool, is_quit_rewarded: bool
) -> int:
    if not rules.can_succeed or ending == Ending.DEATH.value:
        is_success = False
    elif rules.success_by_survival:
        # A real-time backend can miss the tick `truncation_tick` and report the time limit after it.
        is_success = ending == Ending.TIME.value and not rules.truncation_tick
    elif rules.success_by_last_subgoal:
        is_success = is_last_subgoal_met and (not is_first or ending != Ending.NONE.value)
    else:
        is_success = ending == Ending.QUIT.value and is_quit_rewarded
    if is_success:
        return Status.SUCCESS.value
    if ending:
        return Status.TIMEOUT.value if ending == Ending.TIME.value else Status.FAILURE.value
    if 0 < rules.truncation_tick <= clock:
        return Status.CUT.value
    return Status.FIRST.value if is_first else Status.RUNNING.value


@_compile_kernel
def update_episodes(
    rules_table: np.ndarray,
    conditions: np.ndarray,
    members: np.ndarray,
    rewarded_conditions: np.ndarray,
    schedule: np.ndarray,
    tick: int,
    new_reward: np.ndarray,
    new_pose: np.ndarray,
    new_inventory: np.ndarray,
    touching: np.ndarray,
    new_clock: np.ndarray,
    endings: np.ndarray,
    fired_conditions: np.ndarray,
    progress: np.ndarray,
    reward_counts: np.ndarray,
    status: np.ndarray,
    clock: np.ndarray,
    pose: np.ndarray,
    inventory: np.ndarray,
    met: np.ndarray,
    met_clock: np.ndarray,
    step_reward: np.ndarray,
    tick_rewards: np.ndarray,
    tick_poses: np.ndarray,
) -> int:
    rules, tick_count, last_subgoal = rules_table[0], len(schedule), met.shape[1] - 1
    active_count = 0
    for env_index in range(len(status)):
        if schedule[tick, env_index] == NO_ACTION:
            continue
        is_first, ending = schedule[tick, env_index] == RESET, endings[env_index]
        if is_first:
            clock[env_index] = reward_counts[env_index] = 0
            progress[env_index], met[env_index], met_clock[env_index] = 0.0, False, -1
        if ending == Ending.ABORTED.value:
            status[env_index] = Status.ABORTED.value
            schedule[tick + 1 :, env_index] = NO_ACTION
            continue

        reward, previous_clock = np.float64(new_reward[env_index]), clock[env_index]
        clock[env_index] = new_clock[env_index]
        tick_rewards[env_index, tick] = reward - rules.tick_cost * (clock[env_index] - previous_clock)
        step_reward[env_index] += tick_rewards[env_index, tick]
        reward_counts[env_index] += reward > 0
        for axis in range(5):
            pose[env_index, axis] = new_pose[env_index, axis]
            tick_poses[env_index, tick:, axis] = pose[env_index, axis]
        for item in range(inventory.shape[1]):
            inventory[env_index, item] = new_inventory[env_index, item]

        has_reward = _subtract_time_reward(rules, reward, previous_clock, clock[env_index], ending) > 0
        is_quit_rewarded, passed_count = has_reward, 0
        for index in range(len(conditions)):
            condition = conditions[index]
            subgoal = condition.subgoal
            if subgoal < 0 and condition.kind < ConditionKind.REWARD:
                progress[env_index, index] = 0  # a finish must hold on the last tick
            if has_reward or not condition.needs_reward:
                progress[env_index, index] += _compute_progress(
                    condition,
                    members[index],
                    reward,
                    pose[env_index],
                    inventory[env_index],
                    touching[env_index],
                )
            has_passed = progress[env_index, index] >= condition.threshold
            if subgoal < 0:
                is_quit_rewarded |= has_passed
                continue
            is_same_subgoal = index > 0 and conditions[index - 1].subgoal == subgoal
            passed_count = passed_count * is_same_subgoal + has_passed
            if passed_count >= condition.required_count and not met[env_index, subgoal]:
                met[env_index, subgoal], met_clock[env_index, subgoal] = True, clock[env_index]
        if len(fired_conditions):  # exact, so it replaces the inference from reward and pose
            is_quit_rewarded = False
            for index in rewarded_conditions:
                is_quit_rewarded |= fired_conditions[env_index, index]

        is_last_met = last_subgoal >= 0 and met[env_index, last_subgoal]
        status[env_index] = _compute_status(
            rules, is_first, clock[env_index], ending, is_last_met, is_quit_rewarded
        )
        if status[env_index] == Status.SUCCESS.value and last_subgoal >= 0 and not is_last_met:
            met[env_index, last_subgoal], met_clock[env_index, last_subgoal] = True, clock[env_index]
        if status[env_index] > Status.RUNNING.value:
            schedule[tick + 1 :, env_index] = NO_ACTION
        active_count += tick + 1 < tick_count and schedule[tick + 1, env_index] != NO_ACTION
    return active_count
