"""Determines from a mission's rewards which quit conditions are a success, and which rewards precede them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product

from env_bridge.mission.appearance import can_match_all
from env_bridge.mission.document import Element, read_number, read_point, read_types
from env_bridge.mission.drawn_blocks import DrawingIndex
from env_bridge.mission.subgoals import Hold, Near, Test, Touch

NEARBY_DISTANCE = 1.5  # in blocks: covers a marker on or in front of a block
SAME_COLUMN_DISTANCE = 1.0  # a marker on the adjacent block is farther than this
APPEARANCE_KEYS = ("colour", "variant")

_REWARD_FOR_QUIT = {
    "AgentQuitFromTouchingBlockType": "RewardForTouchingBlockType",
    "AgentQuitFromCollectingItem": "RewardForCollectingItem",
    "AgentQuitFromReachingPosition": "RewardForReachingPosition",
    "AgentQuitFromCatchingMob": "RewardForCatchingMob",
}


@dataclass(frozen=True)
class QuitCase:
    """A quit condition other than time, or the part of one to which the same rewards apply."""

    element: Element
    case: Element  # `element`, narrowed to one type and to the colors and variants of those rewards
    test: Hold | Touch | Near | None  # None if no observation precedes the quit
    reward: float  # excludes time and command rewards
    nearby_rewards: tuple[
        Element, ...
    ] = ()  # entries of another kind at its position, if it has no own reward


@dataclass(frozen=True)
class TimeReward:
    """<RewardForTimeTaken>, whose value is `initial + delta * clock`."""

    initial: float
    delta: float
    is_terminal: bool


def has_counted_dimension(handler: Element) -> bool:
    """MarLO returns reward dimension 0 only. The grammar does not normalize every handler's value."""
    return not handler.get("dimension", "").strip("+-0")


def find_reward_handlers(root: Element, *tags: str) -> list[Element]:
    """The handlers that contribute to the return: those with one of `tags`, or all."""
    handlers = root.iterfind("AgentSection/AgentHandlers/*")
    return [
        handler
        for handler in handlers
        if (handler.tag in tags if tags else handler.tag.startswith("RewardFor"))
        and has_counted_dimension(handler)
    ]


def find_quit_conditions(root: Element) -> list[Element]:
    """The elements other than time limits whose description can appear in a quit code."""
    entries = [condition for handler in root.iter(*_REWARD_FOR_QUIT) for condition in handler]
    return [*entries, *root.iter("AddQuitProducer", "AgentQuitFromReachingCommandQuota", "Quota")]


def find_quit_cases(root: Element) -> list[QuitCase]:
    quit_cases = []
    for condition in find_quit_conditions(root):
        handler, end_reward = next(condition.iterancestors()), compute_end_reward(root, condition)
        if handler.tag not in _REWARD_FOR_QUIT:
            is_completion = handler in find_reward_handlers(root, "RewardForStructureCopying")
            quit_cases.append(QuitCase(condition, condition, None, end_reward + is_completion))
            continue
        entries = _find_entries(root, _REWARD_FOR_QUIT[handler.tag])
        for name in read_types(condition) or ("",):
            matching = [entry for entry in entries if _has_same_target(entry, condition, name)]
            for case in _list_cases(condition, name, matching):
                reward = sum(read_number(entry, "reward") for entry in matching if _covers_case(entry, case))
                quit_cases.append(
                    QuitCase(condition, case, _make_test(condition, (name,)), reward + end_reward)
                )
    return list(_add_nearby_rewards(root, quit_cases))


def compute_end_reward(root: Element, condition: Element) -> float:
    """What <RewardForMissionEnd> gives for the description of `condition`. An empty one matches nothing."""
    codes = set(condition.get("description", condition.get("quitDescription", "")).lower().split(";")) - {""}
    cases = _find_entries(root, "RewardForMissionEnd")
    return sum(read_number(case, "reward") for case in cases if case.get("description", "").lower() in codes)


def read_time_reward(root: Element) -> TimeReward | None:
    for handler in find_reward_handlers(root, "RewardForTimeTaken"):
        initial, delta = read_number(handler, "initialReward"), read_number(handler, "delta")
        if handler.get("density") == "PER_TICK":
            initial, delta = delta, 0.0
        return TimeReward(initial, delta, handler.get("density") == "MISSION_END")
    return None


def compute_running_cost(root: Element) -> float:
    """The maximum cost of commands and time in one tick. The no-op is two commands."""
    commands = find_reward_handlers(root, "RewardForSendingCommand")
    timers = find_reward_handlers(root, "RewardForTimeTaken")
    costs = [2 * read_number(handler, "reward", -1) for handler in commands]
    costs += [read_number(handler, "delta") for handler in timers if handler.get("density") == "PER_TICK"]
    return -sum(min(cost, 0) for cost in costs)


def find_intermediate_rewards(root: Element, quit_cases: list[QuitCase]) -> Iterator[tuple[Element, Test]]:
    """The positive reward entries that do not end the mission, each with its test."""
    conditions = [quit_case.element for quit_case in quit_cases if quit_case.test is not None]
    terminal_entries = {entry for quit_case in quit_cases for entry in quit_case.nearby_rewards}
    for entry in _find_positive_entries(root):
        names = tuple(
            name
            for name in read_types(entry) or ("",)
            if (entry.tag == "Marker" or can_match_all(name, entry))
            and not any(_has_same_target(entry, condition, name) for condition in conditions)
        )
        if names and entry not in terminal_entries and (test := _make_test(entry, names)):
            yield entry, test


def _find_entries(root: Element, *tags: str) -> list[Element]:
    return [entry for handler in find_reward_handlers(root, *tags) for entry in handler]


def _find_positive_entries(root: Element) -> list[Element]:
    return [
        entry for entry in _find_entries(root, *_REWARD_FOR_QUIT.values()) if read_number(entry, "reward") > 0
    ]


def _list_cases(condition: Element, name: str, entries: list[Element]) -> Iterator[Element]:
    """Copies of `condition` for the type `name`, one per appearance that `entries` distinguish.

    A case without a filter matches every appearance, so it comes after those with one.
    """
    for filters in product(*(_partition_filter(condition, entries, key) for key in APPEARANCE_KEYS)):
        case = deepcopy(condition)
        for key, value in zip(("type", *APPEARANCE_KEYS), (name, *filters), strict=True):
            if value:
                case.set(key, value)
        yield case


def _partition_filter(condition: Element, entries: list[Element], key: str) -> list[str]:
    """The values of `key` that `condition` accepts, grouped by the entries that list them."""
    filters = [entry.get(key, "").split() for entry in entries]
    accepted = condition.get(key, "").split()
    groups = defaultdict(list)
    for value in dict.fromkeys(accepted or [value for values in filters for value in values]):
        groups[tuple(value in values for values in filters)].append(value)
    return [" ".join(group) for group in groups.values()] + ([] if accepted else [""])


def _covers_case(entry: Element, case: Element) -> bool:
    return has_same_appearance(entry, case) and all(
        key in case.attrib for key in APPEARANCE_KEYS if key in entry.attrib
    )


def _add_nearby_rewards(root: Element, quit_cases: list[QuitCase]) -> Iterator[QuitCase]:
    """A case without a reward takes those of another kind at its position, such as a block under a marker."""
    drawings, entries = DrawingIndex(root), _find_positive_entries(root)

    def compute_distance(entry: Element, quit_case: QuitCase) -> float:
        start, end = drawings.get_position(entry), drawings.get_position(quit_case.case)
        return math.dist(start, end) if start and end else math.inf

    def is_nearby(entry: Element, quit_case: QuitCase) -> bool:
        if (
            entry.tag == quit_case.case.tag
            or (distance := compute_distance(entry, quit_case)) > NEARBY_DISTANCE
        ):
            return False
        # Lava adjacent to a goal must not take the goal's reward.
        return (
            quit_case.case.tag == "Marker"
            or distance < SAME_COLUMN_DISTANCE
            or all(compute_distance(entry, other) >= distance for other in quit_cases)
        )

    for quit_case in quit_cases:
        nearby_rewards = (
            () if quit_case.reward else tuple(entry for entry in entries if is_nearby(entry, quit_case))
        )
        reward = quit_case.reward + sum(read_number(entry, "reward") for entry in nearby_rewards)
        yield replace(quit_case, reward=reward, nearby_rewards=nearby_rewards)


def _make_test(entry: Element, names: tuple[str, ...]) -> Hold | Touch | Near | None:
    if entry.tag == "Marker":
        return Near(read_point(entry), read_number(entry, "tolerance", 0.5))
    if entry.tag == "Item":
        return Hold(names)
    return Touch(names) if entry.tag == "Block" else None


def _has_same_target(entry: Element, condition: Element, name: str) -> bool:
    """Whether the reward `entry` has the same target as the quit `condition`, for the type `name`."""
    if entry.tag != condition.tag:
        return False
    if entry.tag == "Marker":
        tolerance = max(read_number(entry, "tolerance"), read_number(condition, "tolerance", 0.5))
        return math.dist(read_point(entry), read_point(condition)) <= tolerance
    if entry.tag in ("Block", "Item"):
        return can_match_all(name, entry, condition)
    return (
        name in read_types(entry) and name in read_types(condition) and has_same_appearance(entry, condition)
    )


def has_same_appearance(first: Element, second: Element) -> bool:
    filters = ([set(element.get(key, "").split()) for element in (first, second)] for key in APPEARANCE_KEYS)
    return all(
        not first_values or not second_values or first_values & second_values
        for first_values, second_values in filters
    )


def get_test_name(test: Test) -> str:
    if isinstance(test, Hold):
        return test.items[0]
    return test.blocks[0] if isinstance(test, Touch) else "marker"
