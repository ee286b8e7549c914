"""Mining, using and placing."""

from math import inf

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block, set_block, toggle_block
from env_bridge.sim.kernel.items import destroy_block, release_drop, spawn_item
from env_bridge.sim.kernel.player_physics import ATTACK, USE
from env_bridge.sim.kernel.raycast import cast_view_ray, get_view_direction
from env_bridge.sim.kernel.rewards import score_item
from env_bridge.sim.kernel.updates import is_replaceable
from env_bridge.sim.state import DX, DY, DZ, EYE_HEIGHT, WORLD_HEIGHT, Kind, Record, Tool, Trigger

NO_TARGET = -1
TICKS_AFTER_BREAK = 5
TICKS_AFTER_MISS = 10
TICKS_AFTER_USE = 4


@compile_inner
def mine_block(game: Record, cells: np.ndarray) -> None:
    """One tick with the attack key down or a click pending. A click keeps the progress on the same block."""
    if game.time < game.next_attack_time:
        return
    distance, x, y, z, _ = cast_view_ray(game, cells, game.reach)
    if distance == inf:
        game.mining_target = NO_TARGET
        if game.attack_clicked and not game.creative:
            game.next_attack_time = game.time + TICKS_AFTER_MISS
        return
    target = ((x - game.origin_x) * game.depth + z - game.origin_z) * WORLD_HEIGHT + y
    if target != game.mining_target:
        game.mining_target, game.mining_progress = target, 0.0

    block = get_block(game, cells, x, y, z)
    slot = game.slots[game.selected_slot]
    tool = game.item_types[slot.item]
    speed_factor = block.speed_factors[tool.tool] if slot.count > 0 else 0.0
    is_effective = speed_factor > 0
    can_harvest = block.tier < 0 or (is_effective and tool.tier >= block.tier)
    progress_per_tick = 0.0
    if game.creative:
        progress_per_tick = 1.0
    elif block.hardness >= 0:
        speed = (tool.speed * speed_factor if is_effective else 1.0) / (1 if game.player.on_ground else 5)
        progress_per_tick = speed / block.hardness / (30 if can_harvest else 100)
    # A click by itself breaks only a block that takes one tick, but does so during the delay after a break.
    if (game.attack_clicked and progress_per_tick >= 1) or (
        game.keys[ATTACK] and game.time >= game.next_break_time
    ):
        game.mining_progress += progress_per_tick
    if game.mining_progress >= 1 - 1e-6:
        is_sheared = slot.count > 0 and tool.tool == Tool.SHEARS and block.shears_drop >= 0
        destroy_block(game, cells, x, y, z, can_harvest and not (game.creative or is_sheared), game.by_cell)
        if is_sheared and not game.creative:
            release_drop(game, np.int64(block.shears_drop), np.int64(1), x, y, z, game.by_cell)
        game.mining_target = NO_TARGET
        if game.creative or progress_per_tick < 1:
            game.next_break_time = game.time + 1 + TICKS_AFTER_BREAK


@compile_inner
def break_block(game: Record, cells: np.ndarray) -> None:
    """Malmo's discrete attack: any block breaks at once, and its drop goes straight to the inventory."""
    distance, x, y, z, _ = cast_view_ray(game, cells, game.reach)
    if distance < inf:
        destroy_block(game, cells, x, y, z, np.bool_(True), np.bool_(True))


@compile_inner
def use_block(game: Record, cells: np.ndarray, can_activate: bool) -> None:
    """Activate the targeted switch or door, or else place the held block against the target."""
    distance, x, y, z, face = cast_view_ray(game, cells, game.reach)
    game.next_use_time = game.time + TICKS_AFTER_USE
    if distance == inf:
        return
    block = get_block(game, cells, x, y, z)
    can_open = block.wooden and (
        block.kind == Kind.DOOR or block.kind == Kind.DOOR_TOP or block.kind == Kind.GATE
    )
    if can_activate and (can_open or block.kind == Kind.LEVER or block.kind == Kind.BUTTON):
        if not (block.kind == Kind.BUTTON and block.on):
            toggle_block(game, cells, x, y - (block.kind == Kind.DOOR_TOP), z)
        return

    player, slot = game.player, game.slots[game.selected_slot]
    placed_block = np.int64(game.item_types[slot.item].placed_block)
    x, y, z = x + DX[face], y + DY[face], z + DZ[face]
    overlap_distance = 0.5 + player.half_width - 1e-6
    overlaps_player = (
        abs(player.x - x - 0.5) < overlap_distance
        and abs(player.z - z - 0.5) < overlap_distance
        and -player.height < player.y - y < 1
    )
    if (
        slot.count > 0
        and placed_block
        and game.can_build
        and not overlaps_player
        and is_replaceable(get_block(game, cells, x, y, z))
    ):
        set_block(game, cells, x, y, z, placed_block)
        slot.count -= not game.creative
        score_item(game, np.int64(slot.item), np.int64(1), Trigger.DISCARD)


@compile_inner
def handle_buttons(game: Record, cells: np.ndarray) -> None:
    """Act on the pending clicks and the held state of `attack` and `use_block`."""
    if (game.attack_clicked or game.keys[ATTACK]) and game.can_build:
        mine_block(game, cells)
    if not game.keys[ATTACK]:
        game.mining_target, game.next_attack_time = NO_TARGET, 0
    if game.use_clicked or (game.keys[USE] and game.time >= game.next_use_time):
        use_block(game, cells, np.bool_(True))
    game.attack_clicked = game.use_clicked = False


@compile_inner
def discard_item(game: Record) -> None:
    player, slot = game.player, game.slots[game.selected_slot]
    if slot.count > 0:
        direction, item = get_view_direction(game), np.int64(slot.item)
        position = (player.x, player.y + EYE_HEIGHT - 0.3, player.z)
        spawn_item(
            game,
            item,
            np.int64(1),
            position,
            (0.3 * direction[0], 0.3 * direction[1] + 0.1, 0.3 * direction[2]),
            np.int64(40),
        )
        slot.count -= 1
        score_item(game, item, np.int64(1), Trigger.DISCARD)
