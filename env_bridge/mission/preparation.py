"""Adds the elements that Cairn requires to a mission's tree. Every function is idempotent."""

from lxml import etree

from env_bridge.mission.document import Element
from env_bridge.mission.grammar import GENERATORS, RULES

NEAR_GRID = "cairn_near"
NEAR_LOW, NEAR_HIGH = (-1, -1, -1), (1, 2, 1)  # offsets from the feet's cell; covers every touchable cell
DEFAULT_VIDEO = {"Width": "320", "Height": "240"}


def add_required_elements(root: Element) -> None:
    _find_or_create(root, "About/Summary")
    name = _find_or_create(root, "AgentSection/Name")
    name.text = name.text or "Cairn"
    _find_or_create(
        root, "AgentSection/AgentStart/Inventory"
    )  # else Minecraft keeps the last episode's items
    _find_or_create(root, "ServerSection/ServerHandlers/ServerQuitWhenAnyAgentFinishes")

    handlers = _find_or_create(root, "AgentSection/AgentHandlers")
    for dimension, pixels in DEFAULT_VIDEO.items():
        size = _find_or_create(handlers, f"VideoProducer/{dimension}")
        size.text = size.text or pixels
    _find_or_create(handlers, "ObservationFromFullStats")
    _find_or_create(handlers, "ObservationFromFullInventory")
    del _find_or_create(handlers, "MissionQuitCommands")[:]  # a reset sends `quit`, so no list may deny it
    for commands in handlers.iter("ModifierList"):
        commands.set("type", commands.get("type", "deny-list"))  # MarLO requires an explicit type
        commands[:] = list({command.text: command for command in commands}.values())

    for section in list(root.iter("Mission", "About", "ServerSection", "AgentSection", "VideoProducer")):
        order = RULES[section.tag].children
        section[:] = sorted(section, key=lambda child: order.index(child.tag))
    server = _find_or_create(root, "ServerSection/ServerHandlers")
    server[:] = sorted(server, key=lambda child: (child.tag not in GENERATORS, "Quit" in child.tag))


def add_near_grid(root: Element) -> None:
    """Add the observation grid around the player that touch tests read."""
    grids = _find_or_create(root, "AgentSection/AgentHandlers/ObservationFromGrid")
    if grids.find(f"Grid[@name='{NEAR_GRID}']") is None:
        grid = etree.SubElement(grids, "Grid", name=NEAR_GRID)
        for tag, corner in (("min", NEAR_LOW), ("max", NEAR_HIGH)):
            etree.SubElement(grid, tag, dict(zip("xyz", map(str, corner), strict=True)))


def set_placement(root: Element, start: dict[str, str]) -> None:
    placement = _find_or_create(root, "AgentSection/AgentStart/Placement")
    for attribute, value in start.items():
        placement.set(attribute, value)


def _find_or_create(element: Element, path: str) -> Element:
    for tag in path.split("/"):
        child = element.find(tag)
        element = etree.SubElement(element, tag) if child is None else child
    return element
