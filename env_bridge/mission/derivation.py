"""Derives subgoals from a mission's rewards, for a mission whose TOML lists none."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod

from env_bridge.mission.appearance import matches_entry
from env_bridge.mission.document import Element, read_number, read_types
from env_bridge.mission.drawn_blocks import (
    DrawingIndex,
    count_placed_items,
    count_starting_items,
    list_drawn_boxes,
)
from env_bridge.mission.rewards import (
    QuitCase,
    compute_running_cost,
    find_intermediate_rewards,
    get_test_name,
)
from env_bridge.mission.subgoals import Hold, Subgoal, Success, Test, TotalReward, Touch
from env_bridge.mission.targets import TargetIndex

MAX_DERIVED_SUBGOALS = 8
MAX_COUNTED_BLOCKS = 256  # a larger drawing counts as terrain, not as blocks to collect


def derive_subgoals(root: Element, quit_cases: list[QuitCase], can_succeed: bool) -> tuple[Subgoal, ...]:
    """One subgoal per intermediate positive reward, then the success subgoal.

    The XML has no dependencies between rewards, and an infeasible order would prevent learning. So subgoal
    k requires any k rewards. A success terminates the episode, so the subgoal before it requires all.
    """
    entries = dict(_derive_reward_tests(root, quit_cases, can_succeed))
    tests = list(entries)
    copy_tests = list(_derive_copy_tests(root, tests))
    if len(tests) + len(copy_tests) <= MAX_DERIVED_SUBGOALS:
        tests += copy_tests
    if len(tests) == 1:
        subgoals = [Subgoal(get_test_name(tests[0]), (tests[0],))]
    else:
        counts = range(1, min(len(tests), MAX_DERIVED_SUBGOALS) + 1)
        subgoals = [
            Subgoal(f"reward-{required_count}", tuple(tests), required_count) for required_count in counts
        ]
    if not can_succeed:
        return tuple(subgoals)
    if subgoals:
        completion_tests = tuple(dict.fromkeys([*tests, *_derive_completion_tests(root, entries)]))
        # With one reward entry, its completion test implies the test for the first copy.
        required = completion_tests[-1:] if len(tests) == 1 else completion_tests
        subgoals[-1] = Subgoal(subgoals[-1].name, required, len(required))
    return (*subgoals, Subgoal("goal", (Success(),)))


def _derive_reward_tests(
    root: Element, quit_cases: list[QuitCase], can_succeed: bool
) -> Iterator[tuple[Test, Element]]:
    targets, drawings, starting_counts = TargetIndex(root), DrawingIndex(root), count_starting_items(root)
    for entry, test in find_intermediate_rewards(root, quit_cases):
        # A subgoal whose target is absent from an episode's world would block the success subgoal.
        if targets.is_absent(test) or (can_succeed and not targets.is_present(test)):
            continue
        if isinstance(test, Hold):
            test = replace(test, count=1 + sum(starting_counts[item] for item in test.items))
        if isinstance(test, Hold | Touch) and _is_ambiguous(drawings, entry):
            test = replace(test, requires_reward=True)
        yield test, entry


def _derive_copy_tests(root: Element, tests: list[Test]) -> Iterator[Hold]:
    """One test per additional copy of a rewarded loose item."""
    placed_counts = count_placed_items(root)
    loose_types = {item.get("type") for item in root.iter("DrawItem")}
    for test in tests:
        if isinstance(test, Hold) and not test.requires_reward and loose_types.issuperset(test.items):
            for extra_count in range(
                1, min(sum(placed_counts[item] for item in test.items), MAX_DERIVED_SUBGOALS + 1)
            ):
                yield replace(test, count=test.count + extra_count)


def _derive_completion_tests(root: Element, entries: dict[Test, Element]) -> Iterator[Test]:
    """Tests that pass once every drawn copy of each repeatable reward has been collected."""
    names = {test: _list_source_names(test) for test in entries}
    sources = _find_sources(root, set().union(*names.values()))
    total, needs_total, tick_cost = 0.0, False, compute_running_cost(root)
    for test, entry in entries.items():
        matching = [
            source for name in names[test] for source in sources[name] if _matches_drawing(entry, source)
        ]
        if isinstance(test, Touch):
            repeats = entry.get("behaviour") != "onceOnly"
            matching = [source for source in matching if repeats and source.tag != "DrawItem"]
        count = max(1, len(matching))
        total += count * read_number(entry, "reward")
        if count > 1 and isinstance(test, Hold) and not test.requires_reward:
            yield replace(test, count=test.count + count - 1)
        elif count > 1 and read_number(entry, "reward") > tick_cost:
            needs_total = True
    if needs_total:
        yield TotalReward(total, tick_cost)


def _list_source_names(test: Test) -> set[str]:
    """The types of the drawn items and blocks that can satisfy `test`."""
    if isinstance(test, Hold):
        return {name for item in test.items for name in (item, f"{item}_ore")}
    return set(test.blocks) if isinstance(test, Touch) else set()


def _find_sources(root: Element, names: set[str]) -> dict[str, list[Element]]:
    """By type in `names`: the drawing element of each loose item, and of each column of blocks.

    A column counts once, since only one of its blocks may be within reach.
    """
    blocks: dict[tuple[int, ...], Element] = {}
    items = []
    for box in list_drawn_boxes(root):
        element = box.element
        ranges = [range(low, high + 1) for low, high in zip(box.low, box.high, strict=True)]
        volume, is_source = prod(map(len, ranges)), element.get("type") in names
        if element.tag == "DrawItem":
            items.append(element)
        elif is_source and element.tag != "DrawSphere" and volume == box.volume <= MAX_COUNTED_BLOCKS:
            blocks |= dict.fromkeys(product(*ranges), element)
        else:
            for cell in list(product(*ranges) if volume < len(blocks) else blocks):
                if all(coordinate in axis_range for coordinate, axis_range in zip(cell, ranges, strict=True)):
                    blocks.pop(cell, None)
    columns = {(x, z, element.get("type")): element for (x, _, z), element in blocks.items()}
    sources = defaultdict(list)
    for element in (*items, *columns.values()):
        sources[element.get("type", "")].append(element)
    return sources


def _is_ambiguous(drawings: DrawingIndex, entry: Element) -> bool:
    """Whether a drawing differs from `entry` only in color or variant, which Malmo's observers omit."""
    has_filter = "colour" in entry.attrib or "variant" in entry.attrib
    return has_filter and not all(
        _matches_drawing(entry, drawing) for drawing in drawings.find_drawings(entry)
    )


def _matches_drawing(entry: Element, drawing: Element) -> bool:
    """An ore matches the entry of the item that it drops."""
    name = drawing.get("type", "")
    is_ore = entry.tag == "Item" and name not in read_types(entry)
    return is_ore or matches_entry(entry, name, drawing.get("variant"), drawing.get("colour"))
