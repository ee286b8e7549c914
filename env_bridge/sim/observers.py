"""Malmo's observation handlers, evaluated on game 0 of a GameBuffers."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from env_bridge.mission.document import Element, read_point
from env_bridge.sim.buffers import GameBuffers
from env_bridge.sim.catalog import Item
from env_bridge.sim.kernel.step import find_line_of_sight
from env_bridge.sim.state import EYE_HEIGHT, SLOT_COUNT

Fields = Iterator[tuple[str, Any]]

INVENTORY_SLOTS = 41
HOTBAR_SLOTS = 9
RAY_LENGTH = 50.0
NOON = 6000


def build_observation(buffers: GameBuffers) -> dict[str, Any]:
    handlers = buffers.world.rules.handlers.iterchildren(*_OBSERVERS)
    return dict(field for handler in handlers for field in _OBSERVERS[handler.tag](buffers, handler))


def _get_position(buffers: GameBuffers) -> list[float]:
    return [float(buffers.games[0]["player"][axis]) for axis in "xyz"]


def _observe_stats(buffers: GameBuffers, _: Element) -> Fields:
    game, root = buffers.games[0], buffers.world.mission.root
    yield from zip(("XPos", "YPos", "ZPos"), _get_position(buffers), strict=True)
    yield from {
        "Yaw": float(game["yaw"]),
        "Pitch": float(game["pitch"]),
        "Life": float(game["life"]),
        "IsAlive": bool(game["life"] > 0),
        "Air": int(game["air"]),
        "Food": 20,
        "Name": root.findtext("AgentSection/Name"),
        "TimeAlive": int(game["clock"]),
        "WorldTime": int(root.findtext(".//StartTime") or NOON),
        "TotalTime": int(game["time"]),
    }.items()


def _list_stacks(buffers: GameBuffers, count: int) -> list[tuple[Item, int]]:
    items = list(buffers.world.palette.items)
    slots = buffers.games[0]["slots"].tolist() + [(0, 0)] * (INVENTORY_SLOTS - SLOT_COUNT)
    return [(items[item] if size else Item("air"), size) for item, size in slots[:count]]


def _get_appearance(item: Item, prefix: str = "") -> dict[str, str]:
    return {
        prefix + key: value for key, value in (("variant", item.variant), ("colour", item.color)) if value
    }


def _observe_slots(buffers: GameBuffers, prefix: str, count: int) -> Fields:
    for slot, (item, size) in enumerate(_list_stacks(buffers, count)):
        yield f"{prefix}_{slot}_size", size
        yield f"{prefix}_{slot}_item", item.name
        yield from _get_appearance(item, f"{prefix}_{slot}_").items()


def _observe_inventory(buffers: GameBuffers, handler: Element) -> Fields:
    if handler.get("flat") == "false":
        stacks = [
            {"type": item.name, "index": slot, "quantity": size, "inventory": "inventory"}
            | _get_appearance(item)
            for slot, (item, size) in enumerate(_list_stacks(buffers, INVENTORY_SLOTS))
            if size
        ]
        yield "inventory", stacks
    else:
        yield from _observe_slots(buffers, "InventorySlot", INVENTORY_SLOTS)
    yield "currentItemIndex", int(buffers.games[0]["selected_slot"])
    yield "inventoriesAvailable", [{"name": "inventory", "size": INVENTORY_SLOTS}]


def _observe_grids(buffers: GameBuffers, handler: Element) -> Fields:
    for grid in handler:
        origin = (
            (0, 0, 0) if grid.get("absoluteCoords") == "true" else map(math.floor, _get_position(buffers))
        )
        low, high = (read_point(grid.findall(corner)[0]) for corner in ("min", "max"))
        xs, ys, zs = (
            range(offset + int(first), offset + int(last) + 1)
            for offset, first, last in zip(origin, low, high, strict=True)
        )
        yield grid.get("name", ""), [buffers.get_block(x, y, z).name for y, z, x in product(ys, zs, xs)]


def _observe_distances(buffers: GameBuffers, handler: Element) -> Fields:
    for marker in handler:
        yield (
            f"distanceFrom{marker.get('name', '').replace(' ', '_')}",
            math.dist(_get_position(buffers), read_point(marker)),
        )


def _observe_ray(buffers: GameBuffers, _: Element) -> Fields:
    distance, *cell, _face = find_line_of_sight(buffers.games, buffers.cells, RAY_LENGTH)
    if math.isinf(distance):
        return
    game, block = buffers.games[0], buffers.get_block(*cell)
    (x, y, z), yaw, pitch = _get_position(buffers), math.radians(game["yaw"]), math.radians(game["pitch"])
    horizontal_distance = distance * math.cos(pitch)
    hit = {
        "hitType": "block",
        "type": block.name,
        "x": x - horizontal_distance * math.sin(yaw),
        "y": y + EYE_HEIGHT - distance * math.sin(pitch),
        "z": z + horizontal_distance * math.cos(yaw),
        "distance": distance,
        "inRange": bool(distance <= game["reach"]),
    }
    yield "LineOfSight", hit | _get_appearance(block) | ({"prop_open": block.on} if block.is_openable else {})


_OBSERVERS = {
    "ObservationFromFullStats": _observe_stats,
    "ObservationFromFullInventory": _observe_inventory,
    "ObservationFromHotBar": lambda buffers, _: _observe_slots(buffers, "Hotbar", HOTBAR_SLOTS),
    "ObservationFromGrid": _observe_grids,
    "ObservationFromDistance": _observe_distances,
    "ObservationFromRay": _observe_ray,
}
