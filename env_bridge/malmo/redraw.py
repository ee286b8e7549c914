"""Decides whether a redraw of the mission resets the world, so that Minecraft need not rebuild it.

Without `forceReset`, Malmo keeps the world between missions and runs the drawing again. That restores
every drawn cell and no other. It is a full reset if bedrock confines the player to drawn cells, and
the player is clear of everything that it could trigger while the drawing runs.
"""

from lxml import etree

from env_bridge.malmo.clearance import ClearanceChecker
from env_bridge.malmo.geometry import Cell, Pose, get_cell, iterate_cells
from env_bridge.malmo.observations import MAX_HEALTH, FinalPlayerState
from env_bridge.malmo.xml_tree import add_child, parse_xml, qualify_path
from env_bridge.mission import Mission
from env_bridge.mission.document import read_point
from env_bridge.mission.drawn_blocks import Box, list_drawn_boxes
from env_bridge.mission.mission import PLACEMENT_PATH

MAX_DRAWN_CELLS = 500_000
_BOX_SHAPES = ("DrawBlock", "DrawCuboid", "DrawContainer", "DrawItem")  # each fills its bounding box
_NEIGHBOR_OFFSETS = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


class WorldRedraw:
    def __init__(self, mission: Mission) -> None:
        boxes = list(list_drawn_boxes(mission.root))
        blocks = _map_drawn_blocks(mission, boxes)
        item_cells = [box.low for box in boxes if box.element.tag == "DrawItem"]
        placement = mission.root.find(PLACEMENT_PATH)
        self._enclosure: set[Cell] = set()
        # An item that leaves the drawn cells is never removed.
        if placement is not None and (not item_cells or _find_enclosure(blocks, item_cells)):
            self._enclosure = _find_enclosure(blocks, [get_cell(read_point(placement))])
        self._clearance = ClearanceChecker(mission, blocks, self._enclosure, item_cells)
        self._boxes_to_clear = _find_outer_boxes(boxes) if self._enclosure else []

    def can_undo_episode(self, start: Pose | None) -> bool:
        """Whether a redraw undoes an episode that began at `start`, or at the XML's placement if None."""
        return bool(self._enclosure) and (start is None or get_cell(start) in self._enclosure)

    def is_unaffected_by(self, player: FinalPlayerState | None) -> bool:
        """Whether the player, still in the previous episode's final state, leaves the drawing unchanged."""
        # A damaged player may be burning or falling, and its death would drop items into the new episode.
        return (
            player is not None
            and player.health >= MAX_HEALTH
            and all(map(self._clearance.is_clear, player.poses))
        )

    def add_reset_elements(self, xml: str, force_reset: bool) -> str:
        root = parse_xml(xml)
        handlers = root.find(qualify_path("ServerSection/ServerHandlers"))
        assert handlers is not None
        if force_reset:
            handlers[0].set("forceReset", "true")
        # Malmo removes a box's dropped items before it sets the blocks, and setting them drops more, from
        # containers and broken circuits. So each box is filled with air twice before it is drawn.
        for box in self._boxes_to_clear * 2:
            drawing = handlers.findall(qualify_path("DrawingDecorator"))[0]
            corners = dict(zip(("x1", "y1", "z1", "x2", "y2", "z2"), box.low + box.high, strict=True))
            drawing.insert(0, add_child(drawing, "DrawCuboid", type="air", **corners))
        return etree.tostring(root).decode()


def _map_drawn_blocks(mission: Mission, boxes: list[Box]) -> dict[Cell, str]:
    """The block type of each drawn cell. Empty if the mission can change the world in another way."""
    root = mission.root
    world_handler_tags = {
        handler.tag
        for handler in root.iterfind("ServerSection/ServerHandlers/*")
        if "Quit" not in handler.tag
    }
    if (
        world_handler_tags != {"FlatWorldGenerator", "DrawingDecorator"}
        or root.find("AgentSection[@mode='Creative']") is not None
        or root.find("AgentSection[@mode='Spectator']") is not None
        or any(shape.tag not in _BOX_SHAPES for shape in root.iterfind(".//DrawingDecorator/*"))
        or sum(box.volume for box in boxes) > MAX_DRAWN_CELLS
    ):
        return {}
    blocks: dict[Cell, str] = {}
    for box in boxes:
        if box.element.tag != "DrawItem":
            blocks.update(dict.fromkeys(iterate_cells(box.low, box.high), box.element.get("type", "")))
    return blocks


def _find_enclosure(blocks: dict[Cell, str], origins: list[Cell]) -> set[Cell]:
    """The cells that bedrock does not separate from `origins`. Empty if one of them is not drawn."""
    visited, frontier = set(), list(origins)
    while frontier:
        cell = frontier.pop()
        if cell not in blocks:
            return set()
        if cell not in visited and blocks[cell] != "bedrock":
            visited.add(cell)
            frontier += [(cell[0] + dx, cell[1] + dy, cell[2] + dz) for dx, dy, dz in _NEIGHBOR_OFFSETS]
    return visited


def _find_outer_boxes(boxes: list[Box]) -> list[Box]:
    """The largest box, and those that it does not contain."""
    largest = max(boxes, key=lambda box: box.volume)

    def exceeds_largest(box: Box) -> bool:
        bounds = zip(largest.low, box.low, box.high, largest.high, strict=True)
        return any(low < outer_low or high > outer_high for outer_low, low, high, outer_high in bounds)

    return [largest, *filter(exceeds_largest, boxes)]
