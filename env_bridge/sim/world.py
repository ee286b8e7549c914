"""A mission compiled for the simulator: its blocks, its rules and the initial game state."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

import numpy as np

from env_bridge.mission import Mission
from env_bridge.mission.document import Element, read_number, read_point
from env_bridge.mission.mission import PLACEMENT_PATH
from env_bridge.mission.validation import TICK_MS
from env_bridge.sim.build.forms import get_collision_boxes, get_form
from env_bridge.sim.build.palette import Palette, make_item
from env_bridge.sim.build.rules import RuleTable
from env_bridge.sim.build.support import find_unsupported, make_unsupported_error
from env_bridge.sim.build.terrain import Terrain
from env_bridge.sim.kernel.damage import FULL_AIR, FULL_LIFE, IGNITION_TICKS
from env_bridge.sim.kernel.items import ITEM_LIFETIME_TICKS, ITEM_SIZE, PICKUP_DELAY_TICKS
from env_bridge.sim.kernel.redstone import NEVER
from env_bridge.sim.state import COLLISION_UNITS, COLUMN_SIZE, GAME, HAS_NARROW_BLOCK, Kind, Record, Trigger

MAX_WATCHED_BLOCKS = 63
FAR_NEGATIVE = -1000


class World:
    """Raises an InputError that names the element if the simulator does not support the mission."""

    def __init__(self, mission: Mission) -> None:
        if unsupported := find_unsupported(mission):
            raise make_unsupported_error(mission, unsupported)
        self.mission = mission
        self.terrain = Terrain(mission)
        self.rules = RuleTable(mission.root)
        self.palette = Palette(
            can_place=any(action.startswith(("use", "jumpuse")) for action in mission.actions)
        )
        self.palette.blocks.update((block, index) for index, block in enumerate(self.terrain.blocks))
        self.start = self._read_start_pose()
        self.game = np.zeros(1, GAME)
        game = self.game[0]
        self._write_settings(game)
        self._write_contents(game)
        self._write_tables(game)
        self.columns = np.zeros((len(self.terrain.columns), COLUMN_SIZE), np.int32)
        self.columns[:, :HAS_NARROW_BLOCK] = self.terrain.columns
        self.columns[:, HAS_NARROW_BLOCK] = game["blocks"]["narrow"][self.terrain.columns].any(axis=1)

    def _read_start_pose(self) -> tuple[float, ...]:
        placement = self.mission.root.find(PLACEMENT_PATH)
        if placement is not None:
            return (*read_point(placement), read_number(placement, "yaw"), read_number(placement, "pitch"))
        terrain = self.terrain
        ground_y = np.flatnonzero(terrain.columns[terrain.table[-terrain.x, -terrain.z]]).max(initial=0)
        return 0.5, float(ground_y + 1), 0.5, 0.0, 0.0

    def _write_settings(self, game: Record) -> None:
        root = self.mission.root
        mode = root.findall("AgentSection")[0].get("mode", "Survival")
        game["creative"], game["can_build"] = mode == "Creative", mode != "Adventure"
        game["reach"] = 5 if mode == "Creative" else 4.5
        for handler in root.iter("ContinuousMovementCommands"):
            game["turn_speed"] = read_number(handler, "turnSpeedDegs", 180) * TICK_MS / 1000
        for handler in root.iter("DiscreteMovementCommands"):
            game["auto_jump"], game["auto_fall"] = (
                handler.get(key) == "true" for key in ("autoJump", "autoFall")
            )
        game["player"]["half_width"], game["player"]["height"], game["player"]["y"] = 0.3, 1.8, FAR_NEGATIVE
        game["life"], game["air"], game["fired_quit_rules"] = FULL_LIFE, FULL_AIR, -1
        game["last_jump_time"], game["fire_ticks"] = FAR_NEGATIVE, -IGNITION_TICKS
        self.rules.write_tables(game)
        for action, lines in enumerate(self.mission.actions):
            commands = list(filter(None, map(self.rules.encode_command, lines.split("\n"))))
            game["action_length"][action] = len(commands)
            for line, command in enumerate(commands):
                game["actions"][2 * action + line] = command

    def _write_contents(self, game: Record) -> None:
        terrain = self.terrain
        game["min_x"], game["max_x"], game["min_z"], game["max_z"] = terrain.area
        game["max_y"] = np.flatnonzero(terrain.columns.any(axis=0)).max(initial=0)
        game["redstone_dirty"] = True

        is_component = np.array([get_form(block).kind >= Kind.DUST for block in terrain.blocks])
        # With no previous signal, an observer pulses once, as when Minecraft places it.
        components = ((*cell, NEVER, -1) for cell in terrain.find_cells(is_component[terrain.columns]))
        game["component_count"] = self._store_rows(
            game["components"], components, "redstone components and doors"
        )
        unstable_cells = dict.fromkeys(islice(terrain.find_unstable_cells(), 5 * len(game["updates"]) + 1))
        updates = ((*cell, 0) for cell in unstable_cells)
        game["update_count"] = self._store_rows(game["updates"], updates, "blocks that start to flow or fall")
        container_stacks = (
            (*cell, self._get_item_index(stack), np.clip(read_number(stack, "quantity", 1), 0, 64))
            for cell, container in terrain.containers.items()
            for stack in container
        )
        game["container_stack_count"] = self._store_rows(
            game["container_stacks"], container_stacks, "stacks in containers"
        )
        loose_items = (
            (
                x + 0.5,
                y + 0.5,
                z + 0.5,
                0,
                0,
                0,
                ITEM_SIZE / 2,
                ITEM_SIZE,
                0,
                0,
                0,
                self._get_item_index(element),
                1,
                PICKUP_DELAY_TICKS,
                ITEM_LIFETIME_TICKS,
            )
            for (x, y, z), elements in terrain.loose_items.items()
            for element in elements
        )
        game["item_count"] = self._store_rows(game["items"], loose_items, "loose items")
        for stack in self.mission.root.iterfind("AgentSection/AgentStart/Inventory/*"):
            game["slots"][int(read_number(stack, "slot"))] = (
                self._get_item_index(stack),
                read_number(stack, "quantity", 1),
            )

    def _write_tables(self, game: Record) -> None:
        mission, palette = self.mission, self.palette
        palette.add_derived_entries()
        self._check_limit(len(palette.blocks), len(game["blocks"]), "block types and states")
        self._check_limit(len(palette.items), len(game["item_types"]), "item types")
        self._check_limit(len(mission.watched_blocks), MAX_WATCHED_BLOCKS, "blocks in touch subgoals")
        palette.write_tables(game)
        for block, row in zip(palette.blocks, game["blocks"], strict=False):
            boxes = np.reshape(get_collision_boxes(block), (-1, 6))
            row["collision_box_count"] = len(boxes)
            row["collision_boxes"][: len(boxes)] = boxes * COLLISION_UNITS / 16
            row["rule_mask"] = self.rules.compute_mask(block, Trigger.TOUCH)
            row["watched_mask"] = sum(
                1 << bit for bit, name in enumerate(mission.watched_blocks) if name == block.name
            )
        for item, row in zip(palette.items, game["item_types"], strict=False):
            row["rule_mask"] = self.rules.compute_mask(item, Trigger.COLLECT, Trigger.DISCARD)
            row["report_index"] = mission.items.index(item.name) if item.name in mission.items else -1

    def _get_item_index(self, element: Element) -> int:
        return self.palette.items[
            make_item(element.get("type", ""), element.get("variant"), element.get("colour"))
        ]

    def _store_rows(self, table: np.ndarray, rows: Iterable[tuple], description: str) -> int:
        stored_rows = list(islice(rows, len(table) + 1))
        self._check_limit(len(stored_rows), len(table), description)
        table[: len(stored_rows)] = np.array(stored_rows, table.dtype)
        return len(stored_rows)

    def _check_limit(self, count: int, limit: int, description: str) -> None:
        if count > limit:
            raise make_unsupported_error(
                self.mission, [(self.mission.root, f"more than {limit:,} {description}")]
            )


@lru_cache(maxsize=4)
def get_world(mission: Mission) -> World:
    return World(mission)
