"""Locates a mission's files and builds a Mission from them."""

import hashlib
import io
import json
import logging
import math
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from lxml import etree

from env_bridge.mission import limits
from env_bridge.mission.actions import list_actions, list_latching_verbs
from env_bridge.mission.derivation import derive_subgoals
from env_bridge.mission.document import Element, normalize_tree, parse_xml, read_point, read_types
from env_bridge.mission.drawn_blocks import count_placed_items
from env_bridge.mission.mission import PLACEMENT_PATH, Mission
from env_bridge.mission.names import format_unknown_name
from env_bridge.mission.preparation import add_near_grid, add_required_elements
from env_bridge.mission.quits import split_quit_conditions
from env_bridge.mission.rewards import (
    QuitCase,
    compute_running_cost,
    find_quit_cases,
    find_quit_conditions,
    read_time_reward,
)
from env_bridge.mission.rooms import is_room_world, read_room_world
from env_bridge.mission.sidecar import Sidecar, StartArea, SuccessRule, read_sidecar
from env_bridge.mission.subgoals import Hold, Near, Region, Reward, Subgoal, Success, Test, Touch
from env_bridge.mission.validation import TICK_MS, find_time_limits, validate_mission
from env_bridge.utils.errors import InputError

# pyproject.toml installs the checkout's missions/ directory as data of this package.
_INSTALLED_DIRECTORY = Path(__file__).with_name("built_in")
_CHECKOUT_DIRECTORY = Path(__file__).parents[2] / "missions"
BUILT_IN_DIRECTORY = _INSTALLED_DIRECTORY if _INSTALLED_DIRECTORY.is_dir() else _CHECKOUT_DIRECTORY
DEFAULT_MAX_TICKS = 6000  # the truncation tick of a mission without a time limit
# Rewards that belong to no quit condition. Stored runs have missions whose `finish` relies on one.
_IGNORED_REWARDS = "//*[@dimension != 0] | //*[@density = 'MISSION_END'] | //Reward[@description = '']"

logger = logging.getLogger(__name__)


def list_built_in_missions() -> list[str]:
    return sorted(path.stem for path in BUILT_IN_DIRECTORY.glob("*.toml"))


def load_mission(name_or_path: str | Path) -> Mission:
    """Load a built-in mission, an XML file with its optional sidecar, or a TOML file."""
    path = _resolve_path(name_or_path)
    toml_path = path if path.suffix.lower() == ".toml" else _find_sibling(path, ".toml")
    toml, sidecar = None, Sidecar()
    if toml_path == path or toml_path.exists():
        toml = _read_text(toml_path)
        if path == toml_path and is_room_world(toml):
            return read_room_world(toml, path.stem, _format_path(path))
        sidecar = read_sidecar(toml, _format_path(toml_path))
    xml_path = path
    if path == toml_path:
        xml_path = path.parent / sidecar.world if sidecar.world else _find_sibling(path, ".xml")
    elif sidecar.world and (path.parent / sidecar.world).resolve() != path.resolve():
        raise InputError(f"{toml_path}: world is {sidecar.world}, not {path.name}; load the TOML instead")
    mission = _build_mission(
        _read_bytes(xml_path), toml, sidecar, path.stem, _format_path(xml_path), _format_path(toml_path)
    )
    # Not an error, since stored runs hold such missions and must still open.
    if reason := mission.explain_impossible_success():
        logger.warning("%s: %s", mission.toml_source, reason)
    return mission


def parse_mission(xml: str | bytes, toml: str | None = None, name: str = "mission") -> Mission:
    source, toml_source = f"{name}.xml", f"{name}.toml"
    _check_size(xml, source)
    _check_size(toml or "", toml_source)
    if not xml and toml and is_room_world(toml):
        return read_room_world(toml, name, toml_source)
    return _build_mission(xml, toml, read_sidecar(toml or "", toml_source), name, source, toml_source)


def _resolve_path(name_or_path: str | Path) -> Path:
    if isinstance(name_or_path, str) and name_or_path.lower() in list_built_in_missions():
        return BUILT_IN_DIRECTORY / f"{name_or_path.lower()}.toml"
    path = Path(name_or_path).expanduser()
    if not path.suffix and len(path.parts) <= 1 and not path.exists():
        message = format_unknown_name("mission", str(name_or_path), list_built_in_missions())
        raise InputError(f"{message} (give a built-in name, or the path of an XML file)")
    return path


def _find_sibling(path: Path, suffix: str) -> Path:
    lower, upper = (path.parent / (path.stem + spelling) for spelling in (suffix, suffix.upper()))
    return upper if upper.exists() and not lower.exists() else lower


def _format_path(path: Path) -> str:
    return path.name if path.parent == BUILT_IN_DIRECTORY else str(path)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    _check_size(data, str(path))
    return data


def _read_text(path: Path) -> str:
    data = _read_bytes(path)
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: save this file as UTF-8 ({error.reason} at byte {error.start})") from None


def _check_size(content: str | bytes, source: str) -> None:
    if len(content) > limits.MAX_FILE_BYTES:
        raise InputError(f"{source}: the file size exceeds the limit of {limits.MAX_FILE_BYTES >> 20} MiB")


def _build_mission(
    xml: str | bytes, toml: str | None, sidecar: Sidecar, name: str, source: str, toml_source: str
) -> Mission:
    root = parse_xml(xml, source)
    xml_text = etree.tostring(root.getroottree(), encoding="unicode")
    normalize_tree(root)
    validate_mission(root, source)
    content_hash = _compute_hash(root, sidecar)
    add_required_elements(root)
    if sidecar.start:
        _check_start_area(sidecar.start, root, toml_source)

    quit_cases = find_quit_cases(root)
    success_cases = [quit_case for quit_case in quit_cases if quit_case.reward > 0]
    can_succeed = bool(success_cases) or sidecar.success is not SuccessRule.REWARD
    if sidecar.subgoals is None:
        subgoals = derive_subgoals(root, quit_cases, can_succeed)
    else:
        subgoals = _complete_subgoals(sidecar, success_cases, compute_running_cost(root))
    tests = [test for subgoal in subgoals for test in subgoal.tests]
    if Success() in tests and not can_succeed and not (quit_cases and root.xpath(_IGNORED_REWARDS)):
        raise InputError(f"{toml_source}: a subgoal with finish needs a rewarded quit condition in the XML")
    success_tests = tuple(
        quit_case.test
        for quit_case in success_cases
        if quit_case.test and (quit_case.nearby_rewards or isinstance(quit_case.test, Near))
    )
    tests += success_tests
    blocks = tuple(dict.fromkeys(block for test in tests if isinstance(test, Touch) for block in test.blocks))
    if blocks:
        add_near_grid(root)
    items = _list_items(root, sidecar, tests, toml_source)
    rewarded_conditions = split_quit_conditions(root, quit_cases)

    xml_tick_limit = min(find_time_limits(root).values(), default=None)
    max_ticks = min(filter(None, (xml_tick_limit, sidecar.max_ticks)), default=DEFAULT_MAX_TICKS)
    width, height = (
        int(root.findtext(f".//VideoProducer/{dimension}", "")) for dimension in ("Width", "Height")
    )
    return Mission(
        name=name,
        source=source,
        toml_source=toml_source,
        hash=content_hash,
        xml_text=xml_text,
        toml_text=toml,
        root=root,
        actions=list_actions(root),
        latching=list_latching_verbs(root),
        items=items,
        watched_blocks=blocks,
        subgoals=subgoals,
        subgoals_are_derived=sidecar.subgoals is None,
        success_rule=sidecar.success,
        can_succeed=can_succeed,
        quit_condition_count=len(find_quit_conditions(root)),
        rewarded_conditions=rewarded_conditions,
        time_reward=read_time_reward(root),
        success_tests=success_tests,
        tick_cost=sidecar.tick_cost,
        max_ticks=max_ticks,
        truncation_tick=None if max_ticks == xml_tick_limit else max_ticks,
        ms_per_tick=int(root.findtext("ModSettings/MsPerTick") or TICK_MS),
        video_size=(width, height),
        start_area=sidecar.start,
    )


def _compute_hash(root: Element, sidecar: Sidecar) -> str:
    """Stored policies refer to this hash, so it excludes <About> and fields at their default value."""

    def get_non_default_fields(record: Any) -> dict[str, Any]:
        values = ((field, getattr(record, field.name)) for field in fields(record))
        return {field.name: value for field, value in values if value != field.default}

    xml = b"".join(etree.tostring(section) for section in root if section.tag != "About")
    settings = json.dumps(replace(sidecar, world=None), default=get_non_default_fields)
    return hashlib.sha256(xml + settings.encode()).hexdigest()[:16]


def _complete_subgoals(
    sidecar: Sidecar, success_cases: list[QuitCase], running_cost: float
) -> tuple[Subgoal, ...]:
    """The sidecar's subgoals, plus a success subgoal unless the last one already implies success."""
    subgoals = [
        replace(subgoal, tests=(replace(test, running_cost=running_cost),))
        if isinstance(test, Reward)
        else subgoal
        for subgoal in sidecar.subgoals or ()
        for test in subgoal.tests
    ]
    if not subgoals or subgoals[-1].tests == (Success(),):
        return tuple(subgoals)
    if sidecar.success is SuccessRule.SURVIVAL or (
        sidecar.success is SuccessRule.REWARD
        and success_cases
        and not any(_implies_quit_case(subgoals[-1].tests[0], quit_case) for quit_case in success_cases)
    ):
        name = "success"
        while any(subgoal.name == name for subgoal in subgoals):
            name += "+"
        subgoals.append(Subgoal(name, (Success(),)))
    return tuple(subgoals)


def _implies_quit_case(test: Test, quit_case: QuitCase) -> bool:
    match test, quit_case.test:
        case Touch(blocks), Touch(quit_target):
            return blocks == quit_target
        case Hold(items, 1), Hold(quit_target):
            return items == quit_target
        case Near(center, radius), Near(quit_target, tolerance):
            return math.dist(center, quit_target) + radius <= tolerance
        case Region(low, high), Near(quit_target):
            return low[::2] == high[::2] and Region(low, high).contains_point(quit_target)
    return False


def _list_items(root: Element, sidecar: Sidecar, tests: list[Test], toml_source: str) -> tuple[str, ...]:
    """The items that subgoals name, then the sidecar's or, by default, all that the XML rewards or places."""
    items = dict.fromkeys(item for test in tests if isinstance(test, Hold) for item in test.items)
    items |= dict.fromkeys(sidecar.items or ())
    if len(items) > limits.MAX_ITEMS:
        raise InputError(
            f"{toml_source}: the frame shows at most {limits.MAX_ITEMS} items, got {len(items)}; "
            "list fewer in this file's subgoals and items"
        )
    if sidecar.items is None:
        rewarded = [item for entry in root.iterfind("AgentSection//Item") for item in read_types(entry)]
        items |= dict.fromkeys([*rewarded, *count_placed_items(root)])
    return tuple(items)[: limits.MAX_ITEMS]


def _check_start_area(area: StartArea, root: Element, toml_source: str) -> None:
    placement = root.find(PLACEMENT_PATH)
    if placement is None:
        raise InputError(f"{toml_source}: [start] takes its height from <Placement>, which the XML lacks")
    x, _, z = map(math.floor, read_point(placement))
    (west, east), (north, south) = area.x or (x, x), area.z or (z, z)
    avoided_count = sum(west <= x <= east and north <= z <= south for x, z in area.avoid)
    if avoided_count == (east - west + 1) * (south - north + 1):
        raise InputError(f"{toml_source}: [start] has no cell left: avoid covers the whole x and z range")
