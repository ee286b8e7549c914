"""Room worlds: missions that are a map in a TOML file, have no XML, and exist only on the grid backend."""

import hashlib
import re
from dataclasses import dataclass
from typing import ClassVar

from lxml import etree

from env_bridge.mission import limits
from env_bridge.mission.actions import NO_OP
from env_bridge.mission.mission import Mission
from env_bridge.mission.names import format_unknown_name
from env_bridge.mission.sidecar import SuccessRule
from env_bridge.mission.subgoals import Hold, Region, Subgoal, Success, Test
from env_bridge.mission.toml_table import TomlTable, parse_root_table
from env_bridge.utils.errors import InputError

Cell = tuple[int, int]  # x to the east and z to the south, from the top left

WALL, FLOOR, START = "#", ".", "S"
MOVES = {"movenorth 1": (0, -1), "movesouth 1": (0, 1), "moveeast 1": (1, 0), "movewest 1": (-1, 0)}
MS_PER_TICK = 125  # slow enough for a person to watch or play
VIDEO_SIZE = (320, 320)


@dataclass(frozen=True)
class Thing:
    """A room object. The class and field names are input to the mission hash, through `repr`."""

    name: str
    kind: str  # key, door or goal
    cell: Cell
    reward: float  # given once per episode
    needs: str | None  # the required key: without it a door is solid, and any other object is inactive


@dataclass(frozen=True, eq=False)
class RoomWorld(Mission):
    default_backend: ClassVar[str] = "grid"

    shape: tuple[int, int]  # width and height in cells
    floor: frozenset[Cell]
    starts: tuple[Cell, ...]
    things: tuple[Thing, ...]
    bump_cost: float

    def require_grid(self, backend: str) -> None:
        if backend != self.default_backend:
            raise InputError(
                f"{self.name} is a room world, which has no Malmo XML: "
                f"only the grid backend plays it, not {backend}"
            )

    def build_malmo_xml(self, start: tuple[float, ...] | None = None) -> str:
        raise InputError(f"{self.name} is a room world, which has no Malmo XML")


def is_room_world(toml: str | None) -> bool:
    return bool(re.search(r"^[ \t]*map[ \t]*=", toml or "", re.MULTILINE))


def read_room_world(toml: str, name: str, source: str) -> RoomWorld:
    root_table = parse_root_table(toml, ("map", "max_ticks", "bump_cost", "things"), source)
    _require_keys(root_table, "map", "max_ticks", "things")
    cells = _parse_map(root_table)
    objects = _parse_objects(root_table, cells)
    floor = frozenset(cell for cell, symbol in cells.items() if symbol != WALL)
    starts = [cell for cell, symbol in cells.items() if symbol == START] or [
        cell for cell, symbol in cells.items() if symbol == FLOOR and not _is_hallway(cell, floor)
    ]
    if not starts:
        raise root_table.make_error("map", f"there is no start cell; mark one with {START}")
    max_ticks = root_table.read_count("max_ticks", limits.MAX_EPISODE_TICKS)
    bump_cost = root_table.read_number("bump_cost", 0, 1e6) if "bump_cost" in root_table.values else 0.0
    content = repr((sorted(floor), starts, objects, max_ticks, bump_cost))
    last_x, last_z = max(cells)
    return RoomWorld(
        name=name,
        source=source,
        toml_source=source,
        hash=hashlib.sha256(content.encode()).hexdigest()[:16],
        xml_text="",
        toml_text=toml,
        root=etree.Element("Mission"),
        actions=(NO_OP, *MOVES),
        latching=(),
        items=tuple(room_object.name for room_object in objects if room_object.kind == "key"),
        watched_blocks=(),
        subgoals=tuple(Subgoal(room_object.name, (_make_test(room_object),)) for room_object in objects),
        subgoals_are_derived=False,
        success_rule=SuccessRule.REWARD,
        can_succeed=True,
        quit_condition_count=0,
        rewarded_conditions=(),
        time_reward=None,
        success_tests=(),
        tick_cost=0.0,
        max_ticks=max_ticks,
        truncation_tick=max_ticks,
        ms_per_tick=MS_PER_TICK,
        video_size=VIDEO_SIZE,
        start_area=None,
        shape=(last_x + 1, last_z + 1),
        floor=floor,
        starts=tuple(starts),
        things=objects,
        bump_cost=bump_cost,
    )


def _require_keys(toml_table: TomlTable, *keys: str) -> None:
    for key in keys:
        if key not in toml_table.values:
            raise toml_table.make_error(key, "this key is required")


def _parse_map(root_table: TomlTable) -> dict[Cell, str]:
    rows = root_table.values["map"].split() if isinstance(root_table.values["map"], str) else []
    if len(set(map(len, rows))) != 1:
        raise root_table.make_error(
            "map", 'expected rows of equal length, with no spaces, between """ and """'
        )
    if max(len(rows), len(rows[0])) > limits.MAX_ROOM_SIDE:
        raise root_table.make_error("map", f"the limit is {limits.MAX_ROOM_SIDE} cells per side")
    return {(x, z): symbol for z, row in enumerate(rows) for x, symbol in enumerate(row)}


def _parse_objects(root_table: TomlTable, cells: dict[Cell, str]) -> tuple[Thing, ...]:
    symbols = sorted(set(cells.values()) - {WALL, FLOOR, START})
    if not 1 <= len(symbols) <= limits.MAX_ROOM_OBJECTS:
        raise root_table.make_error(
            "map", f"expected 1 to {limits.MAX_ROOM_OBJECTS} objects, got {len(symbols)}"
        )
    legend = root_table.read_table("things", tuple(symbols))
    _require_keys(legend, *symbols)
    objects: dict[str, Thing] = {}
    for symbol in legend.values:
        entry = legend.read_table(symbol, ("name", "kind", "reward", "needs"))
        _require_keys(entry, "name", "kind", "reward")
        cell, *duplicates = (cell for cell in cells if cells[cell] == symbol)
        if duplicates:
            raise legend.make_error(
                symbol, "occurs on the map more than once; each object needs a unique letter"
            )
        if (name := entry.read_string("name")) in objects or len(name) > 40:
            raise entry.make_error("name", "must be unique and at most 40 characters long")
        required_key = entry.read_string("needs") if "needs" in entry.values else None
        keys = [room_object.name for room_object in objects.values() if room_object.kind == "key"]
        if required_key and required_key not in keys:
            raise entry.make_error(
                "needs",
                f"{format_unknown_name('key', required_key, keys)} (list keys first)",
            )
        kind = entry.read_choice("kind", ["key", "door", "goal"])
        objects[name] = Thing(
            name, kind, cell, entry.read_number("reward", 1e-6 * (kind == "goal"), 1e6), required_key
        )
    if [room_object.kind == "goal" for room_object in objects.values()] != [False] * (len(objects) - 1) + [
        True
    ]:
        raise root_table.make_error("things", "exactly one must be a goal, and it must be listed last")
    return tuple(objects.values())


def _is_hallway(cell: Cell, floor: frozenset[Cell]) -> bool:
    x, z = cell
    return floor.isdisjoint({(x - 1, z), (x + 1, z)}) or floor.isdisjoint({(x, z - 1), (x, z + 1)})


def _make_test(room_object: Thing) -> Test:
    if room_object.kind == "door":
        cell = (room_object.cell[0], 0, room_object.cell[1])
        return Region(cell, cell)
    return Hold((room_object.name,)) if room_object.kind == "key" else Success()
