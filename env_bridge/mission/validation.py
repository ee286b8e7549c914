"""Validates a mission against the grammar and the limits, and normalizes its names and numbers."""

import math
from collections.abc import Iterator
from itertools import islice

from env_bridge.mission import limits
from env_bridge.mission.document import Element, get_attributes, get_line_number, read_number, read_types
from env_bridge.mission.drawn_blocks import list_drawn_boxes
from env_bridge.mission.grammar import CHOICES, GENERATORS, ElementRule, find_rule
from env_bridge.mission.names import format_unknown_name, normalize_name
from env_bridge.utils.errors import InputError, format_location

Violation = tuple[Element, str]

MAX_REPORTED_ERRORS = 20
TICK_MS = 50  # in game time, independent of MsPerTick

_SPELLINGS = {kind: {name.lower(): name for name in choices} for kind, choices in CHOICES.items()}
_SPELLINGS["flag"] |= {"1": "true", "0": "false"}


def validate_mission(root: Element, source: str) -> None:
    """Raise one InputError that lists the violations with their line numbers."""
    for violations in (_check_root(root), _check_grammar(root, ("Mission",)), _check_limits(root)):
        if reported := list(islice(violations, MAX_REPORTED_ERRORS)):
            raise InputError(
                "\n".join(
                    format_location(source, get_line_number(element), message)
                    for element, message in reported
                )
            )


def find_time_limits(root: Element) -> dict[Element, int]:
    timers = root.iter("ServerQuitFromTimeUp", "AgentQuitFromTimeUp")
    return {timer: math.ceil(read_number(timer, "timeLimitMs") / TICK_MS) for timer in timers}


def format_decimal(value: float) -> str:
    """Format without an exponent, which Malmo rejects."""
    return f"{value:.12f}".rstrip("0").rstrip(".")


def _check_root(root: Element) -> Iterator[Violation]:
    if root.tag != "Mission":
        yield root, f"a mission starts with <Mission>, not <{root.tag}>"
    elif len(agents := root.findall("AgentSection")) > 1:
        yield agents[1], f"this mission has {len(agents)} agents; Cairn supports only one"


def _check_grammar(element: Element, path: tuple[str, ...]) -> Iterator[Violation]:
    rule = find_rule(path)
    if rule is None:
        return
    yield from ((element, message) for message in _normalize_values(element, rule))
    seen_tags = set()
    for child in element:
        if child.tag not in rule.children:
            yield child, f"in <{element.tag}>: {format_unknown_name('element', child.tag, rule.children)}"
            continue
        if child.tag in seen_tags and child.tag not in rule.repeatable:
            yield child, f"<{element.tag}> takes one <{child.tag}>; merge this one into the first"
        seen_tags.add(child.tag)
        yield from _check_grammar(child, (*path, child.tag))
    for name in rule.required:
        if name not in seen_tags and name not in element.attrib:
            requirement = f"a <{name}>" if name in rule.children else f"the attribute {name}"
            yield element, f"<{element.tag}> needs {requirement}"
    if element.tag == "ServerHandlers" and len(seen_tags.intersection(GENERATORS)) != 1:
        yield element, "<ServerHandlers> needs exactly one world generator, such as <FlatWorldGenerator/>"


def _normalize_values(element: Element, rule: ElementRule) -> Iterator[str]:
    for name, value in get_attributes(element).items():
        if name not in rule.attributes:
            yield f"in <{element.tag}>: {format_unknown_name('attribute', name, rule.attributes)}"
            continue
        try:
            element.set(name, _normalize_value(value, rule.attributes[name]))
        except ValueError as error:
            yield f"in <{element.tag} {name}>: {error}"
    if rule.text:
        try:
            element.text = _normalize_value(element.text or "", rule.text)
        except ValueError as error:
            yield f"in <{element.tag}>: {error}"


def _normalize_value(value: str, kind: str) -> str:
    if kind == "text":
        return value
    if kind.endswith("+"):
        return " ".join(_normalize_value(word, kind[:-1]) for word in value.split() or [""])
    if kind in CHOICES:
        if value in CHOICES[kind]:
            return value
        if spelling := _SPELLINGS[kind].get(normalize_name(value)):
            return spelling
        raise ValueError(format_unknown_name(kind.replace("_", " "), value, CHOICES[kind]))
    try:
        number = float(value)
    except ValueError:
        raise ValueError(f"{value[:60]!r} is not a number") from None
    if not abs(number) < 1e15:
        raise ValueError(f"{value[:60]!r} is out of range")
    if kind != "number" and not (number.is_integer() and abs(number) < 2**31):
        raise ValueError(f"{value[:60]!r} is not an integer of at most nine digits")
    if kind == "count" and number < 1:
        raise ValueError(f"{value[:60]!r} is less than 1")
    return format_decimal(number)


def _check_limits(root: Element) -> Iterator[Violation]:
    for timer, tick_count in find_time_limits(root).items():
        if not 1 <= tick_count <= limits.MAX_EPISODE_TICKS:
            yield (
                timer,
                f"an episode lasts 1 to {limits.MAX_EPISODE_TICKS:,} ticks of 50 ms, not {tick_count:,}",
            )
    for dimension in root.iterfind(".//VideoProducer/*"):
        if dimension.tag in ("Width", "Height") and int(dimension.text or 0) > limits.MAX_VIDEO_SIDE:
            yield (
                dimension,
                f"the video's {dimension.tag.lower()} exceeds the limit of {limits.MAX_VIDEO_SIDE}",
            )
    for start in root.iterfind("AgentSection/AgentStart/Placement"):
        if max(abs(read_number(start, axis)) for axis in "xyz") > limits.MAX_COORDINATE:
            yield start, f"the start position is outside the world, which ends at {limits.MAX_COORDINATE:,}"
    for stack in root.iterfind("AgentSection/AgentStart/Inventory/*"):
        if not (0 <= read_number(stack, "slot") <= 40 and 0 <= read_number(stack, "quantity", 1) <= 64):
            yield stack, "the inventory has slots 0 to 40, and a slot holds up to 64 items"
    for handlers in root.iter("AgentHandlers"):
        entry_count = sum(max(1, len(read_types(entry))) for entry in handlers.iterdescendants())
        if entry_count > limits.MAX_HANDLER_ENTRIES:
            yield (
                handlers,
                f"the handlers have {entry_count:,} entries; the limit is {limits.MAX_HANDLER_ENTRIES:,}",
            )
    volume = line_volume = 0
    for box in list_drawn_boxes(root):
        volume += box.volume
        line_volume += box.volume if box.element.tag == "DrawLine" else 0
        if max(map(abs, box.low + box.high)) > limits.MAX_COORDINATE:
            yield box.element, f"this drawing is outside the world, which ends at {limits.MAX_COORDINATE:,}"
        elif volume > limits.MAX_DRAWN_BLOCKS:
            yield (
                box.element,
                f"{volume:,} blocks drawn so far; the limit is {limits.MAX_DRAWN_BLOCKS:,}",
            )
            return
        elif line_volume > limits.MAX_LINE_BLOCKS:
            yield (
                box.element,
                f"{line_volume:,} blocks in lines so far; the limit is {limits.MAX_LINE_BLOCKS:,}",
            )
            return
