"""The kinds of block that the player's bounding box overlaps."""

from math import floor

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.kernel.cells import get_block
from env_bridge.sim.state import Kind, Record

IN_WATER, IN_LAVA, IN_FIRE, IN_CACTUS, IN_WEB = (
    1 << kind for kind in (Kind.WATER, Kind.LAVA, Kind.FIRE, Kind.CACTUS, Kind.WEB)
)
CONTACT_INSET = 0.001
LIQUID_VERTICAL_INSET = 0.4
LAVA_HORIZONTAL_INSET = 0.1


@compile_inner
def get_contacts(game: Record, cells: np.ndarray) -> int:
    """A bit mask of the overlapped block kinds. Liquids are tested against a smaller box."""
    player = game.player
    radius, contacts = player.half_width - CONTACT_INSET, 0
    for x in range(floor(player.x - radius), floor(player.x + radius) + 1):
        for z in range(floor(player.z - radius), floor(player.z + radius) + 1):
            for y in range(floor(player.y + CONTACT_INSET), floor(player.y + player.height) + 1):
                kind = get_block(game, cells, x, y, z).kind
                overlaps = True
                if kind == Kind.WATER or kind == Kind.LAVA:
                    inset = LIQUID_VERTICAL_INSET + CONTACT_INSET * (kind == Kind.WATER)
                    overlaps = player.y + inset < y + 1 and y < player.y + player.height - inset
                if kind == Kind.LAVA:
                    contacts |= IN_FIRE  # outside the smaller box, a lava cell acts as fire
                    offset = max(abs(player.x - x - 0.5), abs(player.z - z - 0.5))
                    overlaps &= offset < 0.5 + player.half_width - LAVA_HORIZONTAL_INSET
                if overlaps:
                    contacts |= 1 << kind
    return contacts


@compile_inner
def count_soul_sand(game: Record, cells: np.ndarray) -> int:
    """The number of soul sand cells that the player's feet overlap."""
    player = game.player
    radius, y, count = player.half_width - CONTACT_INSET, floor(player.y + CONTACT_INSET), 0
    for x in range(floor(player.x - radius), floor(player.x + radius) + 1):
        for z in range(floor(player.z - radius), floor(player.z + radius) + 1):
            count += get_block(game, cells, x, y, z).kind == Kind.SOUL_SAND
    return count


@compile_inner
def is_on_ladder(game: Record, cells: np.ndarray) -> bool:
    """Whether the feet are in a ladder, a vine, or an open trapdoor that continues a ladder."""
    player = game.player
    x, y, z = floor(player.x), floor(player.y), floor(player.z)
    block = get_block(game, cells, x, y, z)
    if block.kind == Kind.GATE and block.on and block.solid:  # open gates and vines are not solid
        below = get_block(game, cells, x, y - 1, z)
        return below.kind == Kind.LADDER and below.solid and below.facing == block.facing
    return block.kind == Kind.LADDER
