"""The player's movement: walking, swimming, climbing, flying and discrete moves."""

from math import copysign, cos, floor, radians, sin, sqrt

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block
from env_bridge.sim.kernel.collision import is_obstructed, move_body, sweep_body
from env_bridge.sim.kernel.contacts import (
    IN_LAVA,
    IN_WATER,
    IN_WEB,
    count_soul_sand,
    get_contacts,
    is_on_ladder,
)
from env_bridge.sim.kernel.rewards import score_touch
from env_bridge.sim.state import WORLD_HEIGHT, Kind, Record, Verb

STEP_HEIGHT = 0.6
EASING_TICKS = 6
JUMP_COOLDOWN_TICKS = 10
CROUCH_FACTOR = 0.3
LEDGE_DECREMENT = 0.05
MOVE, STRAFE, TURN, PITCH, JUMP, CROUCH, ATTACK, USE = range(Verb.STEP)


@compile_inner
def update_controls(game: Record) -> None:
    """Advance the view angles, the movement inputs and the flight toggle by one tick."""
    keys = game.keys
    game.yaw += keys[TURN] * game.turn_speed
    game.pitch = min(90.0, max(-90.0, game.pitch + keys[PITCH] * game.turn_speed))
    game.forward_input += (
        (keys[MOVE] - game.forward_input) * min(game.held_ticks[MOVE], EASING_TICKS) / EASING_TICKS
    )
    if game.creative and keys[JUMP] and game.held_ticks[JUMP] == 1:
        game.flying ^= game.time - game.last_jump_time < 7
        game.last_jump_time = game.time
    if keys[CROUCH] and not game.flying:
        # Malmo scales the stored strafe value, so it decays until the next `strafe` command.
        keys[STRAFE] *= CROUCH_FACTOR
    if not keys[JUMP]:
        game.next_jump_time = 0


@compile_inner
def clip_to_ledge(game: Record, cells: np.ndarray, dx: float, dz: float) -> tuple[float, float]:
    """Shorten the displacement (dx, dz) until there is ground within STEP_HEIGHT below its end."""
    player = game.player
    for clip_x, clip_z in ((1, 0), (0, 1), (1, 1)):
        while (dx != 0 or not clip_x) and (dz != 0 or not clip_z):
            position = (player.x + dx * clip_x, player.y - STEP_HEIGHT, player.z + dz * clip_z)
            if is_obstructed(game, cells, position, np.bool_(False)):
                break
            dx = copysign(max(0.0, abs(dx) - LEDGE_DECREMENT * clip_x), dx)
            dz = copysign(max(0.0, abs(dz) - LEDGE_DECREMENT * clip_z), dz)
    return dx, dz


@compile_inner
def move_player(game: Record, cells: np.ndarray, in_web: bool) -> None:
    """Displace the player by its velocity, then apply the effects of slime and soul sand to the velocity."""
    player, crouching = game.player, game.keys[CROUCH] != 0
    dx, dy, dz = player.vx, player.vy, player.vz
    if in_web:
        dx, dy, dz = dx / 4, dy / 20, dz / 4
        player.vx = player.vy = player.vz = game.fall_distance = 0.0
    if crouching and player.on_ground:
        dx, dz = clip_to_ledge(game, cells, dx, dz)
    start_y, start_vy = player.y, player.vy
    move_body(game, cells, player, (dx, dy, dz), STEP_HEIGHT)
    game.fall_distance += max(0.0, start_y - player.y)
    factor = 1.0
    if player.on_ground:
        game.flying = False
        ground = get_block(game, cells, floor(player.x), floor(player.y - 0.2), floor(player.z))
        if ground.kind == Kind.SLIME and not crouching:
            player.vy = -start_vy
            if player.vy < 0.1:
                factor = 0.4 + 0.2 * player.vy
    if player.y != floor(player.y):  # soul sand is lower than its cell
        for _ in range(count_soul_sand(game, cells)):
            factor *= 0.4
    player.vx, player.vz = player.vx * factor, player.vz * factor


@compile_inner
def step_physics(game: Record, cells: np.ndarray) -> None:
    """Accelerate the player by its inputs, move it, then apply drag and gravity."""
    player, keys = game.player, game.keys
    contacts = get_contacts(game, cells)
    jumping, crouching = keys[JUMP] != 0, keys[CROUCH] != 0
    swimming = contacts & (IN_WATER | IN_LAVA) != 0 and not game.flying

    vx = player.vx if abs(player.vx) >= 0.003 else 0.0
    vy = player.vy if abs(player.vy) >= 0.003 else 0.0
    vz = player.vz if abs(player.vz) >= 0.003 else 0.0
    drag, acceleration, vertical_drag, gravity = 0.91, 0.02, 0.98, 0.08 * 0.98
    if game.flying:
        acceleration, vertical_drag, gravity = 0.05, 0.6, 0.0
        vy += 0.15 * (int(jumping) - int(crouching))
    elif swimming:
        drag = vertical_drag = 0.8 if contacts & IN_WATER else 0.5
        gravity = 0.02
        vy += 0.04 * jumping
    elif player.on_ground:
        ground = get_block(game, cells, floor(player.x), floor(player.y) - 1, floor(player.z))
        drag = 0.91 * ground.slipperiness
        acceleration = 0.1 * 0.16277136 / (drag * drag * drag)
        if jumping and game.time >= game.next_jump_time:
            vy, game.next_jump_time = 0.42, game.time + JUMP_COOLDOWN_TICKS

    forward = 0.98 * game.forward_input * (CROUCH_FACTOR if crouching and not game.flying else 1.0)
    right = 0.98 * keys[STRAFE]
    magnitude = sqrt(forward * forward + right * right)
    if magnitude >= 0.01:
        acceleration /= max(1.0, magnitude)
        sine, cosine = sin(radians(game.yaw)), cos(radians(game.yaw))
        vx -= acceleration * (forward * sine + right * cosine)
        vz += acceleration * (forward * cosine - right * sine)
    if not swimming and is_on_ladder(game, cells):
        vx, vz = min(0.15, max(-0.15, vx)), min(0.15, max(-0.15, vz))
        vy, game.fall_distance = max(vy, 0.0 if crouching else -0.15), 0.0
    player.vx, player.vy, player.vz = vx, vy, vz

    start_y = player.y
    move_player(game, cells, contacts & IN_WEB != 0)
    if player.hit_wall and not swimming and is_on_ladder(game, cells):
        player.vy = 0.2
    player.vx, player.vy, player.vz = player.vx * drag, player.vy * vertical_drag - gravity, player.vz * drag
    if player.hit_wall and swimming:
        exit_position = (player.x + player.vx, start_y + player.vy + STEP_HEIGHT, player.z + player.vz)
        if not is_obstructed(game, cells, exit_position, np.bool_(True)):
            player.vy = 0.3


@compile_inner
def get_heading(game: Record) -> int:
    """The nearest quarter turn: 0 is south, 1 west, 2 north and 3 east."""
    return floor((game.yaw + 45) / 90) % 4


@compile_inner
def step_cell(game: Record, cells: np.ndarray, dx: float, dz: float, jump: bool) -> None:
    """A discrete move. If it ends off a cell's center, it touches the obstacle and is reverted."""
    player = game.player
    x, z = player.x, player.z
    if game.auto_jump and not jump:
        jump = sweep_body(game, cells, player, (x, player.y, z), (dx, 0.0, dz)) != dx + dz
    move_body(game, cells, player, (dx, 1.0 * jump, dz), STEP_HEIGHT)
    if game.auto_fall and not game.flying:
        height = player.y
        move_body(game, cells, player, (0.0, -float(WORLD_HEIGHT), 0.0), 0.0)
        game.fall_distance += height - player.y
    if abs(player.x % 1 - 0.5) + abs(player.z % 1 - 0.5) > 0.01:
        score_touch(game, cells)
        move_body(game, cells, player, (x - player.x, 0.0, z - player.z), 0.0)
        if game.by_cell:
            player.x, player.z = x, z
