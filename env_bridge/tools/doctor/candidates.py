"""Generates the successors in the route search: paths to reachable cells, and interactions at their ends."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from env_bridge.malmo.geometry import EYE_HEIGHT, Cell, get_cell
from env_bridge.mission import Mission
from env_bridge.mission.document import read_types
from env_bridge.mission.subgoals import Near, Region
from env_bridge.sim import Game
from env_bridge.tools.doctor.route_follower import Interaction, RouteSegment, WalkSegment, compute_bearing

MAX_REACHABLE_CELLS = 1500
MAX_TARGET_ITEMS = 8
MAX_TARGETS_PER_BLOCK_TYPE = 3  # at each height relative to the player
MINING_TICK_COUNTS = (20, 80, 170)  # enough for wood with an axe, wood by hand, and stone by hand
PATH_HALF_WIDTH = 0.45
LETHAL_BLOCKS = ("lava", "flowing_lava", "fire")
_HORIZONTAL_OFFSETS = ((1, 0), (-1, 0), (0, 1), (0, -1))

Segments = tuple[RouteSegment, ...]


class RouteCandidate(NamedTuple):
    path: Segments
    continuations: tuple[Segments, ...]  # alternatives, each simulated from the end of `path`


class ReachableCells:
    """A breadth-first search of the cells in which the player can stand. `parents` is in visiting order."""

    def __init__(self, mission: Mission, game: Game) -> None:
        self._mission, self._game = mission, game
        quit_blocks = mission.root.iterfind(".//AgentQuitFromTouchingBlockType/Block")
        terminal_blocks = {*LETHAL_BLOCKS, *(name for block in quit_blocks for name in read_types(block))}
        start = get_cell(game.pose)
        self.parents: dict[Cell, Cell] = {start: start}
        self._safe_cells: set[Cell] = set()
        frontier = deque([start])
        while frontier and len(self.parents) < MAX_REACHABLE_CELLS:
            x, y, z = cell = frontier.popleft()
            if terminal_blocks.isdisjoint((game.get_block_name(x, y, z), game.get_block_name(x, y - 1, z))):
                self._safe_cells.add(cell)
                for neighbor in self._find_neighbors(x, y, z):
                    if neighbor not in self.parents:
                        self.parents[neighbor] = cell
                        frontier.append(neighbor)

    def generate_candidates(self) -> Iterator[RouteCandidate]:
        for position in self._find_target_positions():
            cell = min(self.parents, key=lambda cell: math.dist(_get_floor_center(cell), position))
            yield RouteCandidate(self._build_path(cell), ((), (WalkSegment(position[0], position[2]),)))
        nearest_cells: dict[Cell, Cell] = {}  # for each block, the first reachable cell next to it
        for x, y, z in self.parents:
            sides = [(x + dx, y + dy, z + dz) for dx, dz in _HORIZONTAL_OFFSETS for dy in (0, 1)]
            for adjacent_cell in [(x, y - 1, z), (x, y, z), *sides]:
                nearest_cells.setdefault(adjacent_cell, (x, y, z))
        target_counts: Counter[tuple[str, int]] = Counter()
        for block_cell, cell in nearest_cells.items():
            block_type = self._game.get_block_name(*block_cell)
            key = block_type, block_cell[1] - cell[1]
            target_counts[key] += 1
            if block_type != "air" and target_counts[key] <= MAX_TARGETS_PER_BLOCK_TYPE:
                yield RouteCandidate(
                    self._build_path(cell), tuple(self._generate_continuations(cell, block_cell))
                )

    def _find_target_positions(self) -> Iterator[tuple[float, ...]]:
        items = sorted(self._game.get_item_positions(), key=lambda item: math.dist(item, self._game.pose[:3]))
        yield from items[:MAX_TARGET_ITEMS]
        yield from (
            condition.centre for condition in self._mission.success_tests if isinstance(condition, Near)
        )
        for condition in (condition for subgoal in self._mission.subgoals for condition in subgoal.tests):
            if isinstance(condition, Near):
                yield condition.centre
            elif isinstance(condition, Region):
                yield from list(filter(condition.contains_point, map(_get_floor_center, self.parents)))[:1]

    def _generate_continuations(self, cell: Cell, block_cell: Cell) -> Iterator[Segments]:
        x, y, z = _get_floor_center(block_cell)
        yield (WalkSegment(x, z),)
        verbs = self._mission.latching
        if block_cell[::2] != cell[::2] and (block_cell[1] > cell[1] or "pitch" in verbs):
            yaw = compute_bearing(_get_floor_center(cell), x, z)
            pitch = math.degrees(math.atan(cell[1] + EYE_HEIGHT - y - 0.5))
            if "use" in verbs:
                yield (Interaction("use", yaw, pitch, 2),)
            if "attack" in verbs:
                yield from (
                    (Interaction("attack", yaw, pitch, tick_count),) for tick_count in MINING_TICK_COUNTS
                )

    def _find_neighbors(self, x: int, y: int, z: int) -> Iterator[Cell]:
        is_obstacle = self._game.is_impassable
        max_y = y + ("jump" in self._mission.latching and not is_obstacle(x, y + 2, z))
        for next_x, next_z in ((x + dx, z + dz) for dx, dz in _HORIZONTAL_OFFSETS):
            for next_y in range(max_y, y - 4, -1):  # a longer fall causes damage
                if is_obstacle(next_x, next_y + 1, next_z) and next_y <= y:
                    break
                if is_obstacle(next_x, next_y - 1, next_z) and not (
                    is_obstacle(next_x, next_y, next_z) or is_obstacle(next_x, next_y + 1, next_z)
                ):
                    yield next_x, next_y, next_z
                    break

    def _build_path(self, target: Cell) -> Segments:
        """Straight segments to `target`, each as long as the obstacles allow."""
        cells = [target]
        while self.parents[cells[-1]] != cells[-1]:
            cells.append(self.parents[cells[-1]])
        waypoints = [target]
        for index in range(1, len(cells) - 1):
            if not self._is_line_walkable(waypoints[-1], cells[index + 1]):
                waypoints.append(cells[index])
        return tuple(WalkSegment(*_get_floor_center(waypoint)[::2]) for waypoint in reversed(waypoints))

    def _is_line_walkable(self, start: Cell, end: Cell) -> bool:
        (x, y, z), (end_x, _, end_z) = _get_floor_center(start), _get_floor_center(end)
        sample_count = math.ceil(4 * math.dist(start, end))
        swept_cells = {
            get_cell((x + (end_x - x) * fraction + dx, y, z + (end_z - z) * fraction + dz))
            for fraction in (index / sample_count for index in range(sample_count + 1))
            for dx in (-PATH_HALF_WIDTH, PATH_HALF_WIDTH)
            for dz in (-PATH_HALF_WIDTH, PATH_HALF_WIDTH)
        }
        return start[1] == end[1] and swept_cells - {start} <= self._safe_cells


def _get_floor_center(cell: Cell) -> tuple[float, float, float]:
    return cell[0] + 0.5, cell[1], cell[2] + 0.5
