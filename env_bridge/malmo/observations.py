"""Parses the pose, inventory and touched blocks from Malmo's JSON observations."""

import json
import math
from collections import Counter
from dataclasses import dataclass

from env_bridge.malmo.geometry import Pose, get_cell, iterate_player_cells
from env_bridge.mission.preparation import NEAR_GRID, NEAR_HIGH, NEAR_LOW

INVENTORY_SLOT_COUNT = 41
MAX_HEALTH = 20.0
_TOUCH_MARGIN = 0.001  # Malmo expands the player's bounding box by this distance
_SLOT_KEYS = [
    (f"InventorySlot_{slot}_item", f"InventorySlot_{slot}_size") for slot in range(INVENTORY_SLOT_COUNT)
]


@dataclass(frozen=True)
class PlayerObservation:
    world_time: int
    pose: Pose
    inventory: Counter[str]
    touched_blocks: set[str]
    health: float


@dataclass(frozen=True)
class FinalPlayerState:
    """The last reported state of a mission's player."""

    poses: tuple[Pose, ...]  # of the last observation and the last frame; either can be newer
    health: float


def parse_observation(text: str, needs_grid: bool) -> PlayerObservation:
    """Raises ValueError if a key is missing, which happens while the game's server thread lags."""
    try:
        data = json.loads(text)
        pose = tuple(float(data[key]) for key in ("XPos", "YPos", "ZPos", "Yaw", "Pitch"))
        if not all(map(math.isfinite, pose)):
            raise ValueError(f"pose must be finite, got {pose}")
        touched_blocks = _find_touched_blocks(data[NEAR_GRID], pose) if needs_grid else set()
        health = float(data.get("Life", MAX_HEALTH))
        return PlayerObservation(int(data["TotalTime"]), pose, _count_items(data), touched_blocks, health)
    except KeyError as error:
        raise ValueError(f"missing key {error}") from error
    except (TypeError, IndexError) as error:
        raise ValueError(f"unexpected structure: {error}") from error


def _count_items(data: dict) -> Counter[str]:
    counts: Counter[str] = Counter()
    if "inventory" in data:
        for stack in data["inventory"]:
            if stack["inventory"] == "inventory":  # a chest under the crosshair is listed too
                counts[stack["type"]] += int(stack["quantity"])
    else:
        for item_key, size_key in _SLOT_KEYS:
            counts[data[item_key]] += int(data[size_key])
    return counts


def _find_touched_blocks(grid: list[str], pose: Pose) -> set[str]:
    """`grid` spans NEAR_LOW to NEAR_HIGH around the player's cell, ordered by y, then z, then x."""
    min_x, min_y, min_z = (center + low for center, low in zip(get_cell(pose), NEAR_LOW, strict=True))
    width, _, depth = (high - low + 1 for low, high in zip(NEAR_LOW, NEAR_HIGH, strict=True))
    return {
        grid[((y - min_y) * depth + z - min_z) * width + x - min_x]
        for x, y, z in iterate_player_cells(pose, _TOUCH_MARGIN)
    }
