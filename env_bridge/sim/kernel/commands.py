"""Queueing and execution of Malmo's commands."""

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.block_interaction import break_block, discard_item, use_block
from env_bridge.sim.kernel.collision import move_body
from env_bridge.sim.kernel.items import press_plates
from env_bridge.sim.kernel.player_physics import ATTACK, USE, get_heading, step_cell, step_physics
from env_bridge.sim.kernel.rewards import has_quit_fired, is_at_quit_position, score_command
from env_bridge.sim.kernel.rng import advance_rng, to_unit_float
from env_bridge.sim.state import QUEUE_SIZE, Record, Verb

HEADING_X = (0.0, -1.0, 0.0, 1.0)
HEADING_Z = (1.0, 0.0, -1.0, 0.0)


@compile_inner
def apply_command(game: Record, cells: np.ndarray, verb: int, value: float, jump: bool) -> None:
    player = game.player
    if verb < Verb.STEP:
        if game.keys[verb] != value:
            game.keys[verb], game.held_ticks[verb] = value, 0
        game.attack_clicked |= verb == ATTACK and value == 1
        game.use_clicked |= verb == USE and value == 1
    elif verb <= Verb.STEP_Z:
        heading = 3 if verb == Verb.STEP_X else 0
        if verb <= Verb.SIDESTEP:
            heading = (get_heading(game) + (verb == Verb.SIDESTEP)) % 4
        step_cell(game, cells, HEADING_X[heading] * value, HEADING_Z[heading] * value, jump)
    elif verb == Verb.QUARTER_TURN:
        game.yaw = (get_heading(game) + value) % 4 * 90
    elif verb == Verb.LOOK or verb == Verb.SET_PITCH:
        game.pitch = min(90.0, max(-90.0, game.pitch + 45 * value if verb == Verb.LOOK else value))
    elif verb == Verb.HIT:
        break_block(game, cells)
    elif verb == Verb.PLACE:
        if jump:
            move_body(game, cells, player, (0.0, 1.0, 0.0), 0.0)
        use_block(game, cells, np.bool_(False))
    elif verb <= Verb.SET_Z:
        player.x = value if verb == Verb.SET_X else player.x
        player.y = value if verb == Verb.SET_Y else player.y
        player.z = value if verb == Verb.SET_Z else player.z
        player.vx = player.vy = player.vz = 0.0
    elif verb == Verb.SET_YAW:
        game.yaw = value
    elif verb == Verb.HOTBAR and value >= 0:
        game.selected_slot = int(value)
    elif verb == Verb.DISCARD:
        discard_item(game)


@compile_inner
def execute_command(game: Record, cells: np.ndarray, command: Record) -> None:
    """Execute `command`, then test the quit conditions, as Malmo does between the commands of one tick."""
    apply_command(game, cells, np.int64(command.verb), command.value, command.jump)
    score_command(game, command)
    game.quit_pending = has_quit_fired(game)
    # Other commands reach the player through Minecraft's server, after the last test of this tick.
    if Verb.STEP <= command.verb <= Verb.LOOK:
        if not game.by_cell:
            # Malmo updates the player after each of these, so two moves in one tick cannot cross a pit.
            step_physics(game, cells)
            press_plates(game, cells, game.player, np.bool_(True))
        game.quit_pending |= is_at_quit_position(game, cells)


@compile_inner
def enqueue_action(game: Record, action: int) -> None:
    """Queue the commands of `action`, delayed by `lag` ticks on average and in order."""
    game.lag_rng_state = advance_rng(game.lag_rng_state)
    due_time = game.clock + int(game.lag + to_unit_float(game.lag_rng_state))
    for line in range(game.action_length[action]):
        game.queue[game.queue_end % QUEUE_SIZE] = game.actions[2 * action + line]
        game.queue[game.queue_end % QUEUE_SIZE].due_time = due_time
        game.queue_end += 1
