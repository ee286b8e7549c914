"""The player's health: falls, burning, drowning and contact damage."""

from math import ceil, floor

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block
from env_bridge.sim.kernel.contacts import IN_CACTUS, IN_FIRE, IN_LAVA, IN_WATER, get_contacts
from env_bridge.sim.kernel.player_physics import CROUCH
from env_bridge.sim.state import EYE_HEIGHT, Kind, Record

FULL_LIFE = 20.0
FULL_AIR = 300
IGNITION_TICKS = 20  # of fire contact before the player burns; `game.fire_ticks` counts up from -20
VOID_Y = -64


@compile_inner
def apply_damage(game: Record, cells: np.ndarray) -> None:
    """Apply this tick's largest damage. Malmo shortens the immunity after damage to one tick."""
    player = game.player
    x, z = floor(player.x), floor(player.z)
    contacts = get_contacts(game, cells)
    head = get_block(game, cells, x, floor(player.y + EYE_HEIGHT), z)
    ground = get_block(game, cells, x, floor(player.y - 0.2), z)
    crouching = game.keys[CROUCH] != 0
    damage = 0.0
    if contacts & IN_WATER:
        game.fall_distance, game.fire_ticks = 0.0, -IGNITION_TICKS
    if player.on_ground:
        if ground.kind != Kind.SLIME or crouching:
            damage = max(0.0, ceil(game.fall_distance - 3 - 1e-6))
        game.fall_distance = 0.0
    if contacts & IN_LAVA:
        damage, game.fire_ticks, game.fall_distance = max(damage, 4.0), 300, game.fall_distance / 2
    if (
        contacts & (IN_FIRE | IN_CACTUS)
        or (game.fire_ticks > 0 and game.fire_ticks % 20 == 0)
        or (head.conducts and head.solid)
        or (ground.kind == Kind.MAGMA and player.on_ground and not crouching)
    ):
        damage = max(damage, 1.0)
    if not contacts & IN_FIRE:
        game.fire_ticks = game.fire_ticks - 1 if game.fire_ticks > 1 else -IGNITION_TICKS
    elif game.fire_ticks < 0:
        game.fire_ticks = game.fire_ticks + 1 if game.fire_ticks < -1 else 160
    game.air = game.air - 1 if head.kind == Kind.WATER else FULL_AIR
    if game.air <= -20:
        damage, game.air = max(damage, 2.0), 0
    if game.creative:
        damage = 0.0
    if player.y < VOID_Y:
        damage = max(damage, 4.0)
    if game.time % 80 == 0:
        game.life = min(FULL_LIFE, game.life + 1)
    game.life = max(0.0, game.life - damage)
