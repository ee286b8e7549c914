"""The sidecar: a TOML file beside the XML, with the settings that Malmo's XML cannot express."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum

from env_bridge.mission import limits
from env_bridge.mission.names import BLOCKS, INVENTORY_ITEMS
from env_bridge.mission.subgoals import Hold, Near, Region, Reward, Subgoal, Success, Test, Touch
from env_bridge.mission.toml_table import (
    SIDECAR_KEYS,
    Interval,
    TomlTable,
    parse_root_table,
)
from env_bridge.utils.errors import InputError, format_location

_TEST_KINDS = ("hold", "touch", "region", "near", "reward", "finish")
_UNBOUNDED = (-math.inf, math.inf)


class SuccessRule(StrEnum):
    REWARD = "reward"  # a quit condition fires whose own reward is positive
    LAST_SUBGOAL = "last-subgoal"  # the last subgoal is achieved, which terminates the episode
    SURVIVAL = "survival"  # the player is alive at the time limit of the XML


@dataclass(frozen=True)
class StartArea:
    """Inclusive ranges from which a start cell and yaw are sampled."""

    x: Interval | None
    z: Interval | None
    yaw: Interval | None
    avoid: tuple[tuple[float, ...], ...]  # (x, z)


@dataclass(frozen=True)
class Sidecar:
    """The field names and defaults, here and in nested records, are input to the mission hash."""

    world: str | None = None
    tick_cost: float = 0.0
    max_ticks: int | None = None
    items: tuple[str, ...] | None = None
    success: SuccessRule = SuccessRule.REWARD
    start: StartArea | None = None
    subgoals: tuple[Subgoal, ...] | None = None


def find_subgoal_lines(text: str) -> list[int]:
    return [
        line_number
        for line_number, line in enumerate(text.split("\n"), 1)
        if re.match(r"\s*\[\[\s*subgoals\s*]]", line)
    ]


def read_sidecar(text: str, source: str) -> Sidecar:
    root_table = parse_root_table(text, SIDECAR_KEYS, source)
    table = root_table.values
    rules = [rule.value for rule in SuccessRule]
    sidecar = Sidecar(
        world=root_table.read_string("world") if "world" in table else None,
        tick_cost=root_table.read_number("tick_cost", 0, 1e6) if "tick_cost" in table else 0.0,
        max_ticks=root_table.read_count("max_ticks", limits.MAX_EPISODE_TICKS)
        if "max_ticks" in table
        else None,
        items=root_table.read_names("items", "item", INVENTORY_ITEMS) if "items" in table else None,
        success=SuccessRule(root_table.read_choice("success", rules))
        if "success" in table
        else SuccessRule.REWARD,
        start=_read_start_area(root_table.read_table("start", ("x", "z", "yaw", "avoid")))
        if "start" in table
        else None,
        subgoals=_read_subgoals(root_table) if "subgoals" in table else None,
    )
    last_is_testable = sidecar.subgoals and Success() not in sidecar.subgoals[-1].tests
    if sidecar.success is SuccessRule.LAST_SUBGOAL and not last_is_testable:
        raise root_table.make_error(
            "success", "this rule needs [[subgoals]], the last with a test other than finish"
        )
    return sidecar


def _read_start_area(start: TomlTable) -> StartArea:
    avoid = start.values.get("avoid", [])
    cells = [
        start.read_numbers("avoid", cell, "[x, z]")
        for cell in (avoid if isinstance(avoid, list) else [avoid])
    ]
    avoided = sorted({(float(math.floor(x)), float(math.floor(z))) for x, z in cells})
    return StartArea(
        start.read_cell_interval("x"),
        start.read_cell_interval("z"),
        start.read_interval("yaw"),
        tuple(avoided),
    )


def _read_subgoals(root_table: TomlTable) -> tuple[Subgoal, ...]:
    tables = root_table.values["subgoals"]
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise root_table.make_error("subgoals", "start each subgoal with [[subgoals]], in double brackets")
    if len(tables) > limits.MAX_SUBGOALS:
        raise root_table.make_error(
            "subgoals", f"got {len(tables)} subgoals; the limit is {limits.MAX_SUBGOALS}"
        )
    lines = find_subgoal_lines(root_table.file_text) + [1] * len(tables)
    subgoals: dict[str, Subgoal] = {}
    for table, line in zip(tables, lines, strict=False):
        subgoal_table = TomlTable(
            table, ("name", "count", *_TEST_KINDS), root_table.file_text, root_table.source, line
        )
        kinds = [kind for kind in _TEST_KINDS if kind in table]
        if "name" not in table or len(kinds) != 1:
            message = f"a subgoal needs a name and exactly one of {', '.join(_TEST_KINDS)}"
            raise InputError(format_location(root_table.source, line, message))
        if (name := subgoal_table.read_string("name")) in subgoals or len(name) > 40:
            raise subgoal_table.make_error("name", "must be unique and at most 40 characters long")
        if kinds == ["finish"] and (table["finish"] is not True or table is not tables[-1]):
            raise subgoal_table.make_error("finish", "allowed only in the last subgoal, as finish = true")
        subgoals[name] = Subgoal(name, (_read_test(subgoal_table, kinds[0]),))
    return tuple(subgoals.values())


def _read_test(subgoal: TomlTable, kind: str) -> Test:
    count = subgoal.read_count("count", 10_000) if "count" in subgoal.values else 1
    if "count" in subgoal.values and kind not in ("hold", "reward"):
        raise subgoal.make_error("count", "applies only to hold and reward")
    if str(subgoal.values[kind]).strip() in ("", "[]", "{}"):
        raise subgoal.make_error(kind, "must not be empty")
    match kind:
        case "hold":
            return Hold(subgoal.read_names(kind, "item", INVENTORY_ITEMS), count)
        case "touch":
            return Touch(subgoal.read_names(kind, "block", BLOCKS))
        case "reward":
            return Reward(subgoal.read_number(kind, 1e-6, 1e15), count)
        case "near":
            x, y, z, radius = subgoal.read_numbers(kind, subgoal.values[kind], "[x, y, z, distance]")
            return Near((x, y, z), radius)
        case "region":
            region = subgoal.read_table(kind, ("x", "y", "z"))
            xs, ys, zs = (region.read_cell_interval(axis) or _UNBOUNDED for axis in "xyz")
            return Region((xs[0], ys[0], zs[0]), (xs[1], ys[1], zs[1]))
    return Success()
