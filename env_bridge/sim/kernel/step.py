"""Steps a batch of games by one tick."""

import numpy as np

from env_bridge.backend import NO_ACTION, RESET
from env_bridge.sim.jit import compile_entry_point, compile_inner
from env_bridge.sim.kernel.block_interaction import handle_buttons
from env_bridge.sim.kernel.collision import move_body
from env_bridge.sim.kernel.commands import apply_command, enqueue_action, execute_command
from env_bridge.sim.kernel.damage import apply_damage
from env_bridge.sim.kernel.items import press_plates, tick_items
from env_bridge.sim.kernel.player_physics import (
    JUMP,
    MOVE,
    PITCH,
    USE,
    step_cell,
    step_physics,
    update_controls,
)
from env_bridge.sim.kernel.raycast import Hit, cast_view_ray
from env_bridge.sim.kernel.redstone import tick_redstone
from env_bridge.sim.kernel.rewards import score_tick, score_touch
from env_bridge.sim.kernel.updates import tick_updates
from env_bridge.sim.state import QUEUE_SIZE, SLOT_COUNT, Record, Verb

# Special actions, distinct from RESET and NO_ACTION.
TICK_ONLY = -3
COMMANDS_ONLY = -4

TICKS_PER_CELL = 4
CELL_VERBS = (Verb.STEP.value, Verb.SIDESTEP.value, Verb.QUARTER_TURN.value, Verb.LOOK.value)


@compile_inner
def tick_player(game: Record, cells: np.ndarray) -> None:
    """Apply the player's inputs, physics, block interaction and damage."""
    for key in range(USE + 1):
        game.held_ticks[key] += 1
    if game.by_cell:
        # A key acts on its second tick, so one released a tick into the next decision acts once.
        for key in range(PITCH, MOVE - 1, -1):
            if game.keys[key] != 0 and game.held_ticks[key] % TICKS_PER_CELL == 2:
                apply_command(
                    game, cells, CELL_VERBS[key], 1.0 if game.keys[key] > 0 else -1.0, game.keys[JUMP] != 0
                )
        step_cell(game, cells, 0.0, 0.0, np.bool_(False))
    else:
        update_controls(game)
        step_physics(game, cells)
    handle_buttons(game, cells)
    press_plates(game, cells, game.player, np.bool_(True))
    apply_damage(game, cells)


@compile_inner
def reset_game(games: np.ndarray, index: int, cells: np.ndarray) -> None:
    """Copy the template, which is the last row of `games`, and release the private columns."""
    game, template = games[index], games[-1]
    for change_index in range(game.changed_count):
        table_index = game.changed_indices[change_index]
        cells[game.table_offset + table_index] = cells[template.table_offset + table_index]
    memory_layout = game.table_offset, game.private_offset, game.private_stride
    rng_states = game.world_rng_state, game.lag_rng_state
    games[index] = games[-1]
    game.table_offset, game.private_offset, game.private_stride = memory_layout
    game.world_rng_state, game.lag_rng_state = rng_states
    game.changed_count, game.has_player = 0, True


@compile_entry_point
def step_games(
    games: np.ndarray,
    cells: np.ndarray,
    actions: np.ndarray,
    starts: np.ndarray,
    reward: np.ndarray,
    pose: np.ndarray,
    inventory: np.ndarray,
    touching: np.ndarray,
    clock: np.ndarray,
    ending: np.ndarray,
) -> None:
    """Apply each game's action and write its report. A game that has ended does not change."""
    for index in range(len(actions)):
        game, action = games[index], actions[index]
        if action == NO_ACTION:
            continue
        player = game.player
        if action == RESET:
            reset_game(games, index, cells)
            player.x, player.y, player.z = starts[index, 0], starts[index, 1], starts[index, 2]
            game.yaw, game.pitch = starts[index, 3], starts[index, 4]
            move_body(game, cells, player, (0.0, -1e-3, 0.0), 0.0)
            player.vy = -0.08 * 0.98
        elif not game.ending:
            if action >= 0:
                enqueue_action(game, action)
            while (
                game.queue_start < game.queue_end
                and game.queue[game.queue_start % QUEUE_SIZE].due_time <= game.clock
            ):
                command = game.queue[game.queue_start % QUEUE_SIZE]
                game.queue_start += 1
                if not game.quit_pending:
                    execute_command(game, cells, command)
            if action != COMMANDS_ONLY:
                game.time += 1
                game.quit_pending = False
                if game.has_player:
                    tick_player(game, cells)
                tick_updates(game, cells)
                tick_redstone(game, cells)
                tick_items(game, cells)
                if game.has_player:
                    game.clock += 1
                    score_touch(game, cells)
                    score_tick(game)

        pose[index, 0], pose[index, 1], pose[index, 2] = player.x, player.y, player.z
        pose[index, 3], pose[index, 4] = game.yaw, game.pitch
        clock[index], ending[index] = game.clock, game.ending
        for item in range(inventory.shape[1]):
            inventory[index, item] = 0
        for slot_index in range(SLOT_COUNT):
            slot = game.slots[slot_index]
            if slot.count > 0 and game.item_types[slot.item].report_index >= 0:
                inventory[index, game.item_types[slot.item].report_index] += slot.count
        if action != COMMANDS_ONLY:
            for block_index in range(touching.shape[1]):
                touching[index, block_index] = game.touch_mask >> block_index & 1
            reward[index], game.reward, game.touch_mask = game.reward, 0.0, 0


@compile_entry_point
def find_line_of_sight(games: np.ndarray, cells: np.ndarray, reach: float) -> Hit:
    return cast_view_ray(games[0], cells, reach)
