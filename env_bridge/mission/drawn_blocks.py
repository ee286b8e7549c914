"""The blocks and items that a mission's XML draws, read without building the world."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from env_bridge.mission.document import Element, read_number, read_point, read_types

DRAWINGS_PATH = "ServerSection/ServerHandlers/DrawingDecorator/*"
MAX_TARGET_EXTENT = 3


@dataclass(frozen=True)
class Box:
    """The bounding box of one drawing element, with inclusive bounds."""

    element: Element
    low: tuple[int, ...]
    high: tuple[int, ...]

    @property
    def volume(self) -> int:
        sizes = [high - low + 1 for low, high in zip(self.low, self.high, strict=True)]
        return max(sizes) if self.element.tag == "DrawLine" else math.prod(sizes)


def list_drawn_boxes(root: Element) -> Iterator[Box]:
    return (_read_box(element) for element in root.iterfind(DRAWINGS_PATH) if element.tag != "DrawEntity")


def _read_box(element: Element) -> Box:
    if element.tag in ("DrawCuboid", "DrawLine"):
        bounds = list(zip(read_point(element, "1"), read_point(element, "2"), strict=True))
    else:
        radius = read_number(element, "radius")
        bounds = [(center - radius, center + radius) for center in read_point(element)]
    return Box(
        element,
        tuple(int(min(axis_bounds)) for axis_bounds in bounds),
        tuple(int(max(axis_bounds)) for axis_bounds in bounds),
    )


class DrawingIndex:
    """The drawing elements, indexed by type for lookup from a reward or quit entry."""

    def __init__(self, root: Element) -> None:
        self._by_type: defaultdict[str, list[Element]] = defaultdict(list)
        for element in (*root.iterfind(DRAWINGS_PATH), *root.iterfind(f"{DRAWINGS_PATH}/Object")):
            if element.tag != "DrawEntity":
                self._by_type[element.get("type", "")].append(element)
        self._positions: dict[Element, tuple[float, ...] | None] = {}

    def find_drawings(self, entry: Element) -> Iterator[Element]:
        return (element for name in read_types(entry) for element in self._by_type[name])

    def get_position(self, entry: Element) -> tuple[float, ...] | None:
        """The position of `entry`, or None unless its drawings fit in MAX_TARGET_EXTENT cells per axis."""
        if entry not in self._positions:
            self._positions[entry] = (
                read_point(entry) if entry.tag == "Marker" else self._compute_center(entry)
            )
        return self._positions[entry]

    def _compute_center(self, entry: Element) -> tuple[float, ...] | None:
        bounds: list[tuple[int, int]] = []
        for element in self.find_drawings(entry):
            if element.tag != "Object" and (element.tag == "DrawItem") == (entry.tag == "Item"):
                box = _read_box(element)
                corners = (box.low, box.high, *zip(*bounds, strict=True))
                bounds = [(min(axis), max(axis)) for axis in zip(*corners, strict=True)]
                if any(high - low >= MAX_TARGET_EXTENT for low, high in bounds):
                    return None
        return tuple((low + high + 1) / 2 for low, high in bounds) or None


def count_placed_items(root: Element) -> Counter[str]:
    """The counts of loose items and of items in containers."""
    return _count_items([*root.iter("DrawItem"), *root.iterfind(".//DrawContainer/Object")])


def count_starting_items(root: Element) -> Counter[str]:
    return _count_items(root.findall("AgentSection/AgentStart/Inventory/*"))


def _count_items(stacks: list[Element]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for stack in stacks:
        counts[stack.get("type", "")] += int(read_number(stack, "quantity", 1))
    return counts
