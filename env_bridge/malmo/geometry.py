"""Poses, block cells and the player's bounding box, in Minecraft's coordinates."""

import itertools
import math
from collections.abc import Iterable, Iterator

Cell = tuple[int, ...]  # x, y and z of a block
Pose = tuple[float, ...]  # x, y and z of the feet, then yaw and pitch in degrees

PLAYER_HALF_WIDTH, PLAYER_HEIGHT, EYE_HEIGHT = 0.3, 1.8, 1.62


def get_cell(position: tuple[float, ...]) -> Cell:
    return tuple(math.floor(value) for value in position[:3])


def iterate_cells(low: Iterable[float], high: Iterable[float]) -> Iterator[Cell]:
    """The cells that the box from `low` to `high` intersects, both corners included."""
    spans = zip(low, high, strict=True)
    return itertools.product(*(range(math.floor(start), math.floor(end) + 1) for start, end in spans))


def iterate_player_cells(position: tuple[float, ...], margin: float) -> Iterator[Cell]:
    """The cells that the player's bounding box intersects, after each side has moved out by `margin`."""
    x, y, z = position[:3]
    radius = PLAYER_HALF_WIDTH + margin
    return iterate_cells(
        (x - radius, y - margin, z - radius), (x + radius, y + PLAYER_HEIGHT + margin, z + radius)
    )


def compute_angle_difference(start_degrees: float, end_degrees: float) -> float:
    """The shortest rotation from `start_degrees` to `end_degrees`, in [-180, 180)."""
    return (end_degrees - start_degrees + 180) % 360 - 180
