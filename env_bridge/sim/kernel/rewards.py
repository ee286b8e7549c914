"""Malmo's reward and quit handlers."""

from math import floor, sqrt

import numpy as np

from env_bridge.backend import Ending
from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block, read_cell, write_cell
from env_bridge.sim.state import (
    BLOCK_BITS,
    MAX_MATCHING_RULES,
    MAX_QUIT_HANDLERS,
    Record,
    RepeatMode,
    Trigger,
)

TOUCH_MARGIN = 0.001


@compile_inner
def fire_rule(game: Record, index: int, count: int) -> None:
    rule = game.rules[index]
    if rule.handler >= 0:
        if game.fired_quit_rules[rule.handler] < 0:
            game.fired_quit_rules[rule.handler] = index
    elif not (
        rule.count > 0
        and (
            rule.repeat == RepeatMode.ONCE
            or (rule.repeat == RepeatMode.AFTER_COOLDOWN and game.clock - rule.last_clock <= rule.limit)
        )
    ):
        game.reward += rule.reward * count
        rule.count += 1
        rule.last_clock = game.clock


@compile_inner
def score_item(game: Record, item: int, count: int, trigger: Trigger) -> None:
    for index in range(min(game.rule_count, MAX_MATCHING_RULES)):
        if game.item_types[item].rule_mask >> index & 1 and game.rules[index].trigger == trigger:
            fire_rule(game, index, count)


@compile_inner
def score_command(game: Record, command: Record) -> None:
    game.reward += game.command_reward
    for index in range(min(game.rule_count, MAX_MATCHING_RULES)):
        if command.quota_mask >> index & 1:
            rule = game.rules[index]
            rule.count += 1
            if rule.count >= rule.limit:
                fire_rule(game, index, np.int64(1))


@compile_inner
def get_touched_range(game: Record) -> tuple[int, int, int, int, int, int]:
    """Start and stop on x, y and z of the cells that Malmo counts as touched, whatever a block's shape."""
    player = game.player
    radius = player.half_width + TOUCH_MARGIN
    return (
        floor(player.x - radius),
        floor(player.x + radius) + 1,
        floor(player.y - TOUCH_MARGIN),
        floor(player.y + player.height + TOUCH_MARGIN) + 1,
        floor(player.z - radius),
        floor(player.z + radius) + 1,
    )


@compile_inner
def is_at_marker(player: Record, rule: Record) -> bool:
    dx, dy, dz = player.x - rule.x, player.y - rule.y, player.z - rule.z
    return bool(np.float32(sqrt(dx * dx + dy * dy + dz * dz)) <= np.float32(rule.tolerance))


@compile_inner
def has_quit_fired(game: Record) -> bool:
    fired = False
    for handler in range(MAX_QUIT_HANDLERS):
        fired |= game.fired_quit_rules[handler] >= 0
    return fired


@compile_inner
def is_at_quit_position(game: Record, cells: np.ndarray) -> bool:
    """Whether a touch or marker quit rule matches now. It fires only if it also matches after the tick."""
    x_start, x_stop, y_start, y_stop, z_start, z_stop = get_touched_range(game)
    touched_rules = 0
    for x in range(x_start, x_stop):
        for y in range(y_start, y_stop):
            for z in range(z_start, z_stop):
                touched_rules |= get_block(game, cells, x, y, z).rule_mask
    for index in range(game.rule_count):
        rule = game.rules[index]
        if rule.handler >= 0 and (
            (rule.trigger == Trigger.TOUCH and touched_rules >> index & 1)
            or (rule.trigger == Trigger.REACH and is_at_marker(game.player, rule))
        ):
            return True
    return False


@compile_inner
def score_touch(game: Record, cells: np.ndarray) -> None:
    x_start, x_stop, y_start, y_stop, z_start, z_stop = get_touched_range(game)
    for x in range(x_start, x_stop):
        for y in range(y_start, y_stop):
            for z in range(z_start, z_stop):
                cell = read_cell(game, cells, x, y, z)
                block = game.blocks[cell & BLOCK_BITS]
                game.touch_mask |= block.watched_mask
                for index in range(min(game.rule_count, MAX_MATCHING_RULES) if block.rule_mask else 0):
                    rewarded_bit = game.rules[index].rewarded_bit
                    if block.rule_mask >> index & 1 and not cell & rewarded_bit:
                        fire_rule(game, index, np.int64(1))
                        if rewarded_bit:
                            cell |= rewarded_bit
                            write_cell(game, cells, x, y, z, cell)


@compile_inner
def score_tick(game: Record) -> None:
    """Evaluate the position and time rules, and end the episode if a quit rule has fired."""
    for index in range(game.rule_count):
        rule = game.rules[index]
        if rule.trigger == Trigger.REACH:
            is_triggered = is_at_marker(game.player, rule)
        else:
            is_triggered = rule.trigger == Trigger.TIME and game.clock >= rule.limit
        if is_triggered:
            fire_rule(game, index, np.int64(1))

    if game.overflow:
        game.ending = Ending.ABORTED.value
    elif game.life <= 0:
        game.ending = Ending.DEATH.value
        game.reward += game.death_reward
    else:
        for handler in range(MAX_QUIT_HANDLERS):
            # The last handler is the server's time limit, which applies only if no other has fired.
            if handler == MAX_QUIT_HANDLERS - 1 and game.ending:
                game.fired_quit_rules[handler] = -1
            if game.fired_quit_rules[handler] >= 0:
                rule = game.rules[game.fired_quit_rules[handler]]
                game.reward += rule.reward
                if game.ending != Ending.QUIT:
                    game.ending = Ending.TIME.value if rule.trigger == Trigger.TIME else Ending.QUIT.value

    game.time_reward += game.time_reward_step
    if game.ending or not game.time_reward_at_end:
        game.reward += game.time_reward
