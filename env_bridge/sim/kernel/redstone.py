"""The response of each redstone component to its input. Nothing runs while a circuit is stable."""

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block, read_cell, toggle_block
from env_bridge.sim.kernel.items import is_on_plate, spawn_item
from env_bridge.sim.kernel.pistons import extend_piston, retract_piston
from env_bridge.sim.kernel.power import ALL_SIDES, get_dust_level, get_input_power, propagate_dust_power
from env_bridge.sim.kernel.rng import sample_normal, sample_uniform
from env_bridge.sim.state import BLOCK_BITS, DX, DY, DZ, LEVEL_BITS, Kind, Record

NEVER = 2**31 - 1


@compile_inner
def read_signal(game: Record, cells: np.ndarray, x: int, y: int, z: int) -> int:
    """A component's input: the cell that an observer faces, or else 1 if it is powered."""
    block = get_block(game, cells, x, y, z)
    front = np.int64(block.facing)
    front_x, front_y, front_z = x + DX[front], y + DY[front], z + DZ[front]
    if block.kind == Kind.OBSERVER:
        return read_cell(game, cells, front_x, front_y, front_z) & (BLOCK_BITS | LEVEL_BITS)
    side_mask = ALL_SIDES
    if block.kind == Kind.TORCH:
        side_mask = 1 << (front ^ 1)
    elif block.kind == Kind.PISTON:
        side_mask &= ~(1 << front)
    elif block.kind == Kind.REPEATER:
        side_mask = 1 << front
        if get_dust_level(game, cells, front_x, front_y, front_z) > 0:
            return 1
    if get_input_power(game, cells, x, y, z, side_mask, np.bool_(True)) > 0:
        return 1
    # These kinds also respond to power in the cell above.
    if Kind.PISTON <= block.kind <= Kind.DOOR:
        return 1 if get_input_power(game, cells, x, y + 1, z, ALL_SIDES & ~1, np.bool_(True)) > 0 else 0
    return 0


@compile_inner
def is_repeater_locked(game: Record, cells: np.ndarray, x: int, y: int, z: int, facing: int) -> bool:
    """A repeater is locked while another repeater powers its side."""
    for side in range(2, 6):
        neighbor = get_block(game, cells, x + DX[side], y, z + DZ[side])
        if (
            side | 1 != facing | 1
            and neighbor.kind == Kind.REPEATER
            and neighbor.on
            and neighbor.facing == side
        ):
            return True
    return False


@compile_inner
def dispense_item(game: Record, x: int, y: int, z: int, front: int) -> None:
    chosen_index, stack_count = -1, 0
    for index in range(game.container_stack_count):
        stack = game.container_stacks[index]
        if stack.count > 0 and stack.x == x and stack.y == y and stack.z == z:
            stack_count += 1
            if sample_uniform(game, 0.0, float(stack_count)) < 1:
                chosen_index = index
    if chosen_index >= 0:
        game.container_stacks[chosen_index].count -= 1
        position = (x + 0.5 + 0.7 * DX[front], y + 0.35 + 0.7 * DY[front], z + 0.5 + 0.7 * DZ[front])
        speed = sample_uniform(game, 0.2, 0.3)
        velocity = (
            DX[front] * speed + sample_normal(game, 0.045),
            0.2 + sample_normal(game, 0.045),
            DZ[front] * speed + sample_normal(game, 0.045),
        )
        spawn_item(
            game,
            np.int64(game.container_stacks[chosen_index].item),
            np.int64(1),
            position,
            velocity,
            np.int64(0),
        )


@compile_inner
def run_component(game: Record, cells: np.ndarray, component: Record) -> None:
    """Run a due component. It uses its last signal, so that components can switch simultaneously."""
    x, y, z = np.int64(component.x), np.int64(component.y), np.int64(component.z)
    block = get_block(game, cells, x, y, z)
    powered = component.last_signal != 0
    component.due_time = NEVER
    game.redstone_dirty |= block.kind != Kind.PLATE
    should_toggle = False
    if block.kind == Kind.TORCH:
        should_toggle = block.on == powered
    elif block.kind == Kind.REPEATER:
        should_toggle = not (block.on and powered)
    elif block.kind == Kind.OBSERVER or block.kind == Kind.BUTTON:
        should_toggle = True
    elif block.kind == Kind.LAMP:
        should_toggle = block.on and not powered
    elif block.kind == Kind.DISPENSER:
        dispense_item(game, x, y, z, np.int64(block.facing))
    elif block.kind == Kind.PISTON and block.on:
        retract_piston(game, cells, x, y, z)
    elif block.kind == Kind.PISTON:
        extend_piston(game, cells, x, y, z)
    elif block.kind == Kind.PLATE:
        should_toggle = not (game.has_player and is_on_plate(game.player, x, y, z))
        for index in range(game.item_count if block.wooden else 0):
            should_toggle &= not is_on_plate(game.items[index], x, y, z)
        if not should_toggle:
            component.due_time = game.time + 20
    if should_toggle:
        toggle_block(game, cells, x, y, z)


@compile_inner
def update_component(game: Record, cells: np.ndarray, component: Record) -> None:
    """Read a component's input, then toggle it immediately or schedule it."""
    x, y, z = np.int64(component.x), np.int64(component.y), np.int64(component.z)
    block = get_block(game, cells, x, y, z)
    if block.kind <= Kind.DUST:
        return
    signal = read_signal(game, cells, x, y, z)
    has_changed, powered = signal != component.last_signal, signal != 0
    component.last_signal = signal
    delay = 0
    if block.kind == Kind.TORCH:
        delay = 2 * (block.on == powered)
    elif block.kind == Kind.REPEATER:
        delay = 2 * (
            block.on != powered and not is_repeater_locked(game, cells, x, y, z, np.int64(block.facing))
        )
    elif block.kind == Kind.OBSERVER:
        delay = 2 * (block.on or has_changed)
    elif block.kind == Kind.PISTON:
        delay = 2 * (block.on != powered)
    elif block.kind == Kind.DISPENSER:
        delay = 4 * (has_changed and powered)
    elif block.kind == Kind.PLATE or block.kind == Kind.BUTTON:
        delay = block.on * (30 if block.kind == Kind.BUTTON and block.wooden else 20)
    elif block.kind == Kind.LAMP and block.on:
        delay = 4 * (not powered)
    elif block.kind != Kind.LEVER and block.on != powered and (has_changed or block.kind == Kind.LAMP):
        toggle_block(game, cells, x, y, z)
    if delay and component.due_time == NEVER:
        component.due_time = game.time + delay
        game.next_due_time = min(game.next_due_time, component.due_time)


@compile_inner
def tick_redstone(game: Record, cells: np.ndarray) -> None:
    if game.time >= game.next_due_time:
        game.next_due_time = NEVER
        for index in range(game.component_count):
            component = game.components[index]
            if component.due_time <= game.time:
                run_component(game, cells, component)
            game.next_due_time = min(game.next_due_time, component.due_time)
    if game.redstone_dirty:
        game.redstone_dirty = False
        propagate_dust_power(game, cells)
        for index in range(game.component_count):
            update_component(game, cells, game.components[index])
