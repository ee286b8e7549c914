"""Diagnostics that need the built world: the start position, buried targets and overwritten targets."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import chain, islice, product

from env_bridge.malmo.geometry import PLAYER_HALF_WIDTH, PLAYER_HEIGHT, iterate_cells
from env_bridge.mission import Mission
from env_bridge.mission.document import read_point
from env_bridge.mission.drawn_blocks import DRAWINGS_PATH
from env_bridge.mission.lint import Diagnostic, make_subgoal_diagnostic, make_xml_diagnostic
from env_bridge.mission.mission import PLACEMENT_PATH
from env_bridge.mission.rewards import find_quit_cases
from env_bridge.mission.rooms import RoomWorld
from env_bridge.mission.subgoals import Hold, Near, Point, Region, Test, Touch
from env_bridge.mission.targets import TargetIndex
from env_bridge.mission.toml_table import find_key_line
from env_bridge.sim.build.forms import get_form
from env_bridge.sim.build.support import find_unsupported
from env_bridge.sim.build.terrain import Terrain
from env_bridge.sim.state import WORLD_HEIGHT

CONTACT_TOLERANCE = 0.001  # the player may touch a block
STEP_HEIGHT = 0.6
MAX_SAFE_FALL_BLOCKS = 3
MAX_CHECKED_CELLS = 4096  # for one start area or subgoal


def lint_layout(mission: Mission) -> list[Diagnostic]:
    if isinstance(mission, RoomWorld):
        return []
    for element, feature in find_unsupported(mission):
        if element is mission.root or element in mission.root.findall("ServerSection/ServerHandlers/*"):
            return [
                make_xml_diagnostic(
                    mission,
                    element,
                    f"the start and the layout are not checked, because of {feature}",
                    "note",
                )
            ]
    blocks_only = replace(mission, root=deepcopy(mission.root))
    for entity in blocks_only.root.findall(".//DrawingDecorator/DrawEntity"):
        next(entity.iterancestors()).remove(entity)
    terrain = Terrain(blocks_only)
    return [
        *_check_start(mission, terrain),
        *_check_buried_targets(mission, terrain),
        *_check_overwritten_targets(blocks_only, terrain),
    ]


def _check_start(mission: Mission, terrain: Terrain) -> Iterator[Diagnostic]:
    placement = mission.root.find(PLACEMENT_PATH)
    if placement is None:
        return
    x, y, z = read_point(placement)
    if area := mission.start_area:
        x_values, z_values = (
            [cell + 0.5 for cell in range(int(span[0]), int(span[1]) + 1)] if span else [default]
            for span, default in ((area.x, x), (area.z, z))
        )
        avoided = set(area.avoid)
        for x, z in islice(product(x_values, z_values), MAX_CHECKED_CELLS):
            cell = [math.floor(x), math.floor(z)]
            if tuple(cell) not in avoided and (block := _find_overlapping_block(terrain, (x, y, z))):
                message = f"[start] includes {cell}, which is inside {block}; add it to avoid"
                yield Diagnostic(
                    "error", mission.toml_source, find_key_line(mission.toml_text or "", "start"), message
                )
                return
        return
    start_label = f"the start ({x:g}, {y:g}, {z:g})"
    ground_y = math.ceil(y) - 1
    while ground_y >= 0 and not get_form(terrain.get_block(x, min(ground_y, WORLD_HEIGHT), z)).boxes:
        ground_y = min(ground_y, WORLD_HEIGHT) - 1
    ground_block = terrain.get_block(x, ground_y, z).name
    if block := _find_overlapping_block(terrain, (x, y, z)):
        heights = range(math.floor(y) + 1, WORLD_HEIGHT + 1)
        free_y = next(height for height in heights if not _find_overlapping_block(terrain, (x, height, z)))
        yield make_xml_diagnostic(
            mission,
            placement,
            f"{start_label} is inside {block}; there is room above, at y={free_y}",
            "error",
        )
    elif block := _find_overlapping_block(terrain, (x, y, z), PLAYER_HALF_WIDTH - CONTACT_TOLERANCE):
        yield make_xml_diagnostic(
            mission, placement, f"{start_label} is partly inside {block}; a cell's center ends in .5"
        )
    elif ground_y < 0:
        yield make_xml_diagnostic(mission, placement, f"{start_label} has no ground below it")
    elif "lava" in ground_block or "lava" in terrain.get_block(x, y, z).name:
        yield make_xml_diagnostic(mission, placement, f"{start_label} is in or over lava")
    elif y - ground_y - 1 > MAX_SAFE_FALL_BLOCKS and "water" not in ground_block:
        yield make_xml_diagnostic(
            mission, placement, f"{start_label} is in mid-air; the ground is at y={ground_y + 1}"
        )


def _find_overlapping_block(terrain: Terrain, position: Point, half_width: float = 0.0) -> str | None:
    """The name of a solid block that overlaps a player at `position`, above STEP_HEIGHT."""
    x, y, z = position
    low = x - half_width, y + STEP_HEIGHT, z - half_width
    high = x + half_width, y + PLAYER_HEIGHT - CONTACT_TOLERANCE, z + half_width
    for cell in iterate_cells(low, high):
        form = get_form(block := terrain.get_block(*cell))
        for box in form.boxes if form.solid else ():
            if all(
                cell[axis] + box[axis] / 16 <= high[axis] and low[axis] < cell[axis] + box[axis + 3] / 16
                for axis in range(3)
            ):
                return block.name
    return None


def _check_buried_targets(mission: Mission, terrain: Terrain) -> Iterator[Diagnostic]:
    """Without `attack`, a target volume of only solid blocks is unreachable."""
    if any(action.startswith("attack") for action in mission.actions):
        return
    for mission_exit in find_quit_cases(mission.root):
        if mission_exit.reward > 0 and mission_exit.test and _is_buried(mission_exit.test, terrain):
            yield make_xml_diagnostic(
                mission,
                mission_exit.element,
                f"success requires the agent to {mission_exit.test}, and that volume is all solid blocks",
            )
    reported = set()
    for subgoal in mission.subgoals:
        for test in subgoal.tests:
            if test not in reported and _is_buried(test, terrain):
                reported.add(test)
                yield make_subgoal_diagnostic(
                    mission, subgoal, f"requires the agent to {test}, and that volume is all solid blocks"
                )


def _is_buried(test: Test, terrain: Terrain) -> bool:
    match test:
        case Near(center, radius):
            low, high = (tuple(value + offset for value in center) for offset in (-radius, radius))
        case Region(low, high):
            pass
        case _:
            return False
    if not math.prod(end - start + 1 for start, end in zip(low, high, strict=True)) <= MAX_CHECKED_CELLS:
        return False
    return all(get_form(terrain.get_block(*cell)).conducts for cell in iterate_cells(low, high))


def _check_overwritten_targets(mission: Mission, terrain: Terrain) -> Iterator[Diagnostic]:
    """Removes the fully overwritten elements from `mission.root`, and reports the targets that they drew."""
    blocks, items = {block.name for block in terrain.blocks}, set(chain(*terrain.loose_items.values()))
    required_tests = [test for subgoal in mission.subgoals for test in subgoal.tests]
    required_tests += [
        mission_exit.test
        for mission_exit in find_quit_cases(mission.root)
        if mission_exit.reward > 0 and mission_exit.test
    ]
    overwritten = {}
    for element in mission.root.findall(DRAWINGS_PATH):
        if element not in items if element.tag == "DrawItem" else element.get("type") not in blocks:
            overwritten[element.get("type")] = element
            next(element.iterancestors()).remove(element)
    targets = TargetIndex(mission.root)
    for test in dict.fromkeys(required_tests):
        if isinstance(test, Hold | Touch) and targets.is_absent(test):
            for name in overwritten.keys() & (test.items if isinstance(test, Hold) else test.blocks):
                message = f"the agent must {test}, but a later element draws over this {name}; draw it last"
                yield make_xml_diagnostic(mission, overwritten[name], message, "error")
