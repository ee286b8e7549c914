"""Decides whether a player at a given position can affect a drawing.

Malmo draws a reused world while the player is still at the previous episode's final position, and moves it
several ticks later. In between, the player can press a plate, collect an item, or die and drop its inventory.
"""

import itertools
import math
from collections.abc import Iterable
from fnmatch import fnmatchcase

from env_bridge.malmo.geometry import (
    EYE_HEIGHT,
    PLAYER_HALF_WIDTH,
    PLAYER_HEIGHT,
    Cell,
    get_cell,
    iterate_cells,
)
from env_bridge.mission import Mission

# Horizontal distances, in blocks, from the player's position to the center of a cell.
CONTACT_DISTANCE = 0.5 + PLAYER_HALF_WIDTH
PICKUP_DISTANCE = PLAYER_HALF_WIDTH + 1 + 0.125
# Upper bounds on the distance moved after the last reported position: three ticks, and then deceleration.
WALKING_DRIFT = 1.0
MAX_DRIFT = 4.0  # in the air, on ice, or with discrete commands
MAX_SIGNAL_GAP = 3  # Manhattan distance: through one solid block, and into the cell above a dispenser

_TRIGGERS = "*_pressure_plate tripwire detector_rail *piston *portal end_gateway *lava fire cactus magma tnt"
_FALLING = "sand gravel anvil"
_SLIPPERY = "*ice slime"
_DISPENSERS = "dispenser dropper"
_SIGNAL_CARRIERS = "redstone_wire *_repeater *_comparator"
_SIGNAL_SOURCES = """redstone_block *redstone_torch observer daylight_detector* *_comparator
    wooden_pressure_plate *_weighted_pressure_plate tripwire_hook"""  # all can emit without a player
_SIGNAL_OFFSETS = [
    offset
    for offset in itertools.product(range(-MAX_SIGNAL_GAP, MAX_SIGNAL_GAP + 1), repeat=3)
    if sum(map(abs, offset)) <= MAX_SIGNAL_GAP
]


class ClearanceChecker:
    """`blocks` maps each drawn cell to its block type, and `enclosure` is the set of reachable cells."""

    def __init__(
        self, mission: Mission, blocks: dict[Cell, str], enclosure: set[Cell], item_cells: list[Cell]
    ) -> None:
        self._enclosure = enclosure
        reachable = {cell: blocks[cell] for cell in enclosure}
        self._non_air = {cell for cell, name in reachable.items() if name != "air"}
        self._lowest_air_y = min((y for _, y, _ in enclosure - self._non_air), default=0)
        verbs = {action.split()[0] for action in mission.actions[1:]}
        self._can_remove_blocks = "attack" in verbs or bool(_find_cells(reachable, "*piston tnt fire *lava"))
        self._only_walks = verbs <= set(mission.latching) - {"jump"} and not _find_cells(reachable, _SLIPPERY)

        falling = {(x, y, z) for x, y, z in _find_cells(reachable, _FALLING) if blocks[x, y - 1, z] == "air"}
        contact_cells = _find_cells(reachable, _TRIGGERS) | falling
        # Minimum distances by x and z. Height is ignored, since items and the player can fall.
        self._min_distances = {cell[::2]: CONTACT_DISTANCE for cell in contact_cells}
        self._min_distances |= {cell[::2]: PICKUP_DISTANCE for cell in item_cells}
        has_current = bool(_find_cells(reachable, "*water"))
        self._is_unbounded = _can_dispense_without_player(blocks) or (
            has_current and bool(self._min_distances)
        )

    def is_clear(self, position: tuple[float, ...]) -> bool:
        """Whether the drawing's result is independent of a player last reported at `position`."""
        x, y, z = position[:3]
        if self._is_unbounded or get_cell(position) not in self._enclosure:
            return False
        is_level = self._only_walks and math.floor(y) <= self._lowest_air_y
        drift = WALKING_DRIFT if is_level else MAX_DRIFT
        if any(
            max(abs(x - cell_x - 0.5), abs(z - cell_z - 0.5)) < distance + drift
            for (cell_x, cell_z), distance in self._min_distances.items()
        ):
            return False
        if self._overlaps_block(x, z, PLAYER_HALF_WIDTH, y, y + PLAYER_HEIGHT):
            return False
        # The player can enter a cell that it has just emptied, and suffocate when that is drawn again.
        return not (
            self._can_remove_blocks
            and self._overlaps_block(x, z, PLAYER_HALF_WIDTH + drift, y + 1, y + EYE_HEIGHT)
        )

    def _overlaps_block(self, x: float, z: float, half_width: float, bottom: float, top: float) -> bool:
        # Contact is no overlap, and positions in frames are rounded to float32.
        low = [value + 1e-3 for value in (x - half_width, bottom, z - half_width)]
        high = [value - 1e-3 for value in (x + half_width, top, z + half_width)]
        return not self._non_air.isdisjoint(iterate_cells(low, high))


def _find_cells(blocks: dict[Cell, str], patterns: str) -> set[Cell]:
    names = {
        name
        for name in set(blocks.values())
        if any(fnmatchcase(name, pattern) for pattern in patterns.split())
    }
    return {cell for cell, name in blocks.items() if name in names} if names else set()


def _can_dispense_without_player(blocks: dict[Cell, str]) -> bool:
    """Whether a dispenser may be wired to a signal source that needs no player."""
    carriers, sources = _find_cells(blocks, _SIGNAL_CARRIERS), _find_cells(blocks, _SIGNAL_SOURCES)
    frontier = _find_cells(blocks, _DISPENSERS)
    while frontier:
        neighbors = _find_signal_neighbors(frontier)
        if neighbors & sources:
            return True
        frontier = neighbors & carriers
        carriers -= frontier
    return False


def _find_signal_neighbors(cells: Iterable[Cell]) -> set[Cell]:
    return {(x + dx, y + dy, z + dz) for x, y, z in cells for dx, dy, dz in _SIGNAL_OFFSETS}
