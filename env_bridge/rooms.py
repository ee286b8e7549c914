"""The backend of room worlds: one cell per tick, with the whole map in the frame."""

from functools import partial
from pathlib import Path

import numpy as np

from env_bridge.backend import NO_ACTION, RESET, Ending, Reports, allocate_reports
from env_bridge.mission.rooms import MOVES, RoomWorld
from env_bridge.ticks import DEFAULT_OBSERVATION, MAP_VIEW
from env_bridge.utils.jit import compile_entry_point

INVENTORY_HEIGHT = 6  # pixels below the map
ACTION_OFFSETS = np.array([(0, 0), *MOVES.values()])

# Each is a grayscale value for frames, then RGB for display.
WALL_COLOR, FLOOR_COLOR, PLAYER_COLOR = (0, 40, 44, 52), (60, 225, 222, 214), (255, 20, 20, 20)
OBJECT_COLORS = {"key": (190, 235, 170, 20), "door": (110, 150, 90, 50), "goal": (150, 40, 160, 80)}

CELL = np.dtype(
    [
        ("is_floor", "?"),
        ("is_door", "?"),
        ("is_goal", "?"),
        ("color", "u1", 4),
        ("item", "i8"),  # a key's index in the inventory, or -1
        ("object_bit", "i8"),  # 0 if the cell has no object
        ("required_bit", "i8"),  # of the key that the object needs, or 0
        ("reward", "f8"),
    ],
    align=True,
)


class RoomBackend:
    view = MAP_VIEW
    realtime = False

    def __init__(self, world: RoomWorld, size: int, seed: int) -> None:
        self.size, self._bump_cost = size, world.bump_cost
        self.seed(seed)
        self._cells = _compile_cells(world)
        self._starts = np.array(world.starts)
        self._positions = np.tile(self._starts[0], (size, 1))  # x, z
        self._collected_bits = np.zeros(size, np.int64)
        self._reports = allocate_reports(world, size, DEFAULT_OBSERVATION.shape)
        self.floor_plan = self._cells["color"][..., 1:]  # RGB, one pixel per cell
        height, width = DEFAULT_OBSERVATION.shape
        self._cell_pixels = scale = min(height - INVENTORY_HEIGHT, width) // max(world.shape)
        image = self._cells["color"][..., 0].repeat(scale, 0).repeat(scale, 1)
        self._initial_frame = np.pad(image, [(0, height - image.shape[0]), (0, width - image.shape[1])])

    def seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def step(self, actions: np.ndarray) -> Reports:
        reports = self._reports
        if RESET in actions.tolist():
            rows = np.flatnonzero(actions == RESET)
            self._positions[rows] = self._starts[self._rng.integers(len(self._starts), size=len(rows))]
            reports.frames[rows] = self._initial_frame
            self._collected_bits[rows] = reports.inventory[rows] = reports.ending[rows] = 0
        _move_players(
            self._cells,
            self._bump_cost,
            self._cell_pixels,
            actions,
            self._positions,
            self._collected_bits,
            reports.frames,
            reports.reward,
            reports.pose,
            reports.inventory,
            reports.clock,
            reports.ending,
        )
        return reports

    def advance_state(self, actions: np.ndarray) -> Reports:
        return self.step(actions)

    def render_frames(self, env_mask: np.ndarray | None) -> np.ndarray:
        """The frames are current, because a move repaints its two cells."""
        return self._reports.frames

    def picture(self, index: int, width: int, height: int) -> np.ndarray:
        colors = self._cells["color"].copy()
        colors[self._cells["object_bit"] & self._collected_bits[index] != 0] = FLOOR_COLOR
        colors[*self._positions[index, ::-1]] = PLAYER_COLOR
        scale = max(1, min(width // colors.shape[1], height // colors.shape[0]))
        scaled = colors[..., 1:].repeat(scale, 0).repeat(scale, 1)[:height, :width]
        image = np.full((height, width, 3), WALL_COLOR[1:], np.uint8)
        image[: scaled.shape[0], : scaled.shape[1]] = scaled
        return image

    def close(self) -> None:
        """There is no resource to release."""


def _compile_cells(world: RoomWorld) -> np.ndarray:
    """The CELL table, indexed by z and x."""
    cells = np.zeros(world.shape[::-1], CELL)
    cells["color"], cells["item"] = WALL_COLOR, -1
    for x, z in world.floor:
        cells["is_floor"][z, x], cells["color"][z, x] = True, FLOOR_COLOR
    bits: dict[str | None, int] = {None: 0}
    for index, room_object in enumerate(world.things):
        name, kind, cell = room_object.name, room_object.kind, cells[room_object.cell[::-1]]
        cell["object_bit"] = bits[name] = 1 << index
        cell["required_bit"], cell["reward"] = bits[room_object.needs], room_object.reward
        cell["is_door"], cell["is_goal"], cell["color"] = kind == "door", kind == "goal", OBJECT_COLORS[kind]
        if kind == "key":
            cell["item"] = world.items.index(name)
    return cells


@partial(compile_entry_point, sources=[Path(__file__).with_name("backend.py")], allocates=False)
def _move_players(
    cells: np.ndarray,
    bump_cost: float,
    cell_pixels: int,
    actions: np.ndarray,
    positions: np.ndarray,
    collected_bits: np.ndarray,
    frames: np.ndarray,
    reward: np.ndarray,
    pose: np.ndarray,
    inventory: np.ndarray,
    clock: np.ndarray,
    ending: np.ndarray,
) -> None:
    def fill_cell(env_index: int, x: int, z: int, value: int) -> None:
        left, top = x * cell_pixels, z * cell_pixels
        frames[env_index, top : top + cell_pixels, left : left + cell_pixels] = value

    for env_index in range(len(actions)):
        action, x, z = actions[env_index], positions[env_index, 0], positions[env_index, 1]
        if action == NO_ACTION:
            continue
        reward[env_index] = 0
        clock[env_index] = 0 if action == RESET else clock[env_index] + 1
        if action != RESET:
            next_x, next_z = x + ACTION_OFFSETS[action, 0], z + ACTION_OFFSETS[action, 1]
            is_inside = 0 <= next_z < cells.shape[0] and 0 <= next_x < cells.shape[1]
            source = cells[z, x]
            target = cells[next_z, next_x] if is_inside else source
            is_locked = target.required_bit & ~collected_bits[env_index] != 0
            if not is_inside or not target.is_floor or (target.is_door and is_locked):
                reward[env_index] = -bump_cost
                continue
            fill_cell(
                env_index,
                x,
                z,
                FLOOR_COLOR[0] if source.object_bit & collected_bits[env_index] else source.color[0],
            )
            positions[env_index, 0], positions[env_index, 1] = x, z = next_x, next_z
            if target.object_bit & ~collected_bits[env_index] and not is_locked:
                collected_bits[env_index] |= target.object_bit
                reward[env_index] = target.reward
                if target.item >= 0:
                    inventory[env_index, target.item] = 1
                if target.is_goal:
                    ending[env_index] = Ending.QUIT.value
        fill_cell(env_index, x, z, PLAYER_COLOR[0])
        pose[env_index, 0], pose[env_index, 2] = x + 0.5, z + 0.5
