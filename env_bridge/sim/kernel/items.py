"""Dropped items and the inventory."""

from math import floor

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import AIR, get_block, set_block, toggle_block
from env_bridge.sim.kernel.collision import Vector, move_body
from env_bridge.sim.kernel.rewards import score_item
from env_bridge.sim.kernel.rng import sample_uniform
from env_bridge.sim.state import DX, DY, DZ, MAX_ITEMS, SLOT_COUNT, Kind, Record, Trigger

ITEM_SIZE = 0.25
ITEM_LIFETIME_TICKS = 6000
PICKUP_DELAY_TICKS = 10


@compile_inner
def spawn_item(game: Record, item: int, count: int, position: Vector, velocity: Vector, delay: int) -> None:
    if game.item_count == MAX_ITEMS:
        game.overflow = True
        return
    body = game.items[game.item_count]
    game.item_count += 1
    body.x, body.y, body.z = position
    body.vx, body.vy, body.vz = velocity
    body.half_width, body.height, body.on_ground, body.resting = ITEM_SIZE / 2, ITEM_SIZE, False, False
    body.item = item
    body.count = count
    body.pickup_time = game.time + delay
    body.expiry_time = game.time + ITEM_LIFETIME_TICKS


@compile_inner
def scatter_item(game: Record, item: int, count: int, x: int, y: int, z: int) -> None:
    position = (
        x + sample_uniform(game, 0.25, 0.75),
        y + sample_uniform(game, 0.25, 0.75),
        z + sample_uniform(game, 0.25, 0.75),
    )
    velocity = (sample_uniform(game, -0.1, 0.1), 0.2, sample_uniform(game, -0.1, 0.1))
    spawn_item(game, item, count, position, velocity, np.int64(PICKUP_DELAY_TICKS))


@compile_inner
def add_to_inventory(game: Record, item: int, count: int) -> int:
    """Fill matching stacks, then the lowest empty slots. Returns the count that did not fit."""
    remaining = count
    for index in range(2 * SLOT_COUNT):
        slot = game.slots[index % SLOT_COUNT]
        if remaining > 0 and (
            slot.count > 0 and slot.item == item if index < SLOT_COUNT else slot.count == 0
        ):
            added = max(0, min(remaining, game.item_types[item].stack_size - slot.count))
            slot.item, slot.count, remaining = item, slot.count + added, remaining - added
    if remaining < count:
        score_item(game, item, count - remaining, Trigger.COLLECT)
    return remaining


@compile_inner
def release_drop(game: Record, item: int, count: int, x: int, y: int, z: int, to_inventory: bool) -> None:
    if to_inventory:
        count = add_to_inventory(game, item, count)
    if count > 0:
        scatter_item(game, item, count, x, y, z)


@compile_inner
def destroy_block(
    game: Record, cells: np.ndarray, x: int, y: int, z: int, has_drop: bool, to_inventory: bool
) -> None:
    block = get_block(game, cells, x, y, z)
    set_block(game, cells, x, y, z, AIR)
    if has_drop and block.drop >= 0:
        release_drop(game, np.int64(block.drop), np.int64(block.drop_count), x, y, z, to_inventory)
    for index in range(game.container_stack_count):
        stack = game.container_stacks[index]
        if stack.count > 0 and stack.x == x and stack.y == y and stack.z == z:
            scatter_item(game, np.int64(stack.item), np.int64(stack.count), x, y, z)
            stack.count = 0


@compile_inner
def is_on_plate(body: Record, x: int, y: int, z: int) -> bool:
    """Whether a body is on the pressure plate in a cell."""
    reach = body.half_width + 0.375
    return (
        abs(body.x - x - 0.5) < reach and abs(body.z - z - 0.5) < reach and -body.height < body.y - y < 0.25
    )


@compile_inner
def press_plates(game: Record, cells: np.ndarray, body: Record, is_player: bool) -> None:
    y = floor(body.y)
    for x in range(floor(body.x - body.half_width), floor(body.x + body.half_width) + 1):
        for z in range(floor(body.z - body.half_width), floor(body.z + body.half_width) + 1):
            block = get_block(game, cells, x, y, z)
            if (
                block.kind == Kind.PLATE
                and not block.on
                and (is_player or block.wooden)
                and is_on_plate(body, x, y, z)
            ):
                toggle_block(game, cells, x, y, z)


@compile_inner
def step_item_physics(game: Record, cells: np.ndarray, body: Record) -> None:
    x, y, z = floor(body.x), floor(body.y + ITEM_SIZE / 2), floor(body.z)
    enclosing_block = get_block(game, cells, x, y, z)
    if enclosing_block.kind == Kind.LAVA or enclosing_block.kind == Kind.FIRE or body.y < -64:
        body.count = 0
    elif enclosing_block.cube and enclosing_block.solid:
        exit_side = 1
        for side in range(5, 0, -1):
            if not get_block(game, cells, x + DX[side], y + DY[side], z + DZ[side]).solid:
                exit_side = side
        body.x = body.x + DX[exit_side] / 4
        body.y = body.y + DY[exit_side] / 4
        body.z = body.z + DZ[exit_side] / 4
    else:
        move_body(game, cells, body, (body.vx, body.vy - 0.04, body.vz), 0.0)
        drag = 0.98 * get_block(game, cells, x, floor(body.y) - 1, z).slipperiness if body.on_ground else 0.98
        body.vx, body.vz = body.vx * drag, body.vz * drag
        body.vy = 0.0 if body.on_ground else (body.vy - 0.04) * 0.98
        body.resting = body.on_ground and abs(body.vx) + abs(body.vz) < 1e-4
        press_plates(game, cells, body, np.bool_(False))


@compile_inner
def tick_items(game: Record, cells: np.ndarray) -> None:
    player = game.player
    reach = player.half_width + 1 + ITEM_SIZE / 2
    for index in range(game.item_count - 1, -1, -1):
        body = game.items[index]
        if not body.resting:
            step_item_physics(game, cells, body)
        if (
            abs(body.x - player.x) < reach
            and abs(body.z - player.z) < reach
            and -0.5 - ITEM_SIZE < body.y - player.y < player.height + 0.5
            and game.has_player
            and game.time >= body.pickup_time
        ):
            body.count = add_to_inventory(game, np.int64(body.item), np.int64(body.count))
        if body.count == 0 or game.time >= body.expiry_time:
            game.item_count -= 1
            game.items[index] = game.items[game.item_count]
