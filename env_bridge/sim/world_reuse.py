"""Malmo's mission start in a reused world: draw first, then move the player to the start position."""

import math
from collections.abc import Iterator

import numpy as np

from env_bridge.backend import RESET, Ending
from env_bridge.mission.drawn_blocks import Box, list_drawn_boxes
from env_bridge.sim.buffers import GameBuffers
from env_bridge.sim.kernel.cells import write_cell
from env_bridge.sim.kernel.step import COMMANDS_ONLY, TICK_ONLY
from env_bridge.sim.state import BLOCK_BITS, LEVEL_BITS, MAX_ITEMS, WORLD_HEIGHT, Record

DRAW_TO_PLACEMENT_TICKS = 10  # the interval of the mod's "agent ready" message, which triggers the placement
_WORLD_FIELDS = (
    *(
        "time",
        "next_due_time",
        "redstone_dirty",
        "overflow",
        "world_rng_state",
        "min_x",
        "max_x",
        "min_z",
        "max_z",
        "max_y",
    ),
    *("changed_indices", "changed_count", "items", "item_count", "components", "component_count"),
    *("container_stacks", "container_stack_count", "updates", "update_count"),
)


def restart_in_reused_world(buffers: GameBuffers) -> None:
    """Start the first game at `buffers.starts[0]`. Blocks and items outside the drawn boxes persist."""
    boxes = [box for box in list_drawn_boxes(buffers.world.mission.root) if box.element.tag != "DrawItem"]
    previous = buffers.games[:1].copy()[0]
    changed_cells = [change for change in _find_changed_cells(buffers) if not _is_drawn(boxes, change[:3])]
    buffers.apply_actions(np.array([RESET], np.int64))
    initial = buffers.games[:1].copy()

    game = buffers.games.view(np.recarray)[0]
    for change in changed_cells:
        write_cell.py_func(game, buffers.cells, *change)
        game["redstone_dirty"] = True
    _restore_items(game, previous, boxes)
    _run_until_placement(buffers, previous)

    for field in _WORLD_FIELDS:
        initial[field] = buffers.games[:1][field]
    buffers.games[:1] = initial
    buffers.apply_actions(np.array([COMMANDS_ONLY], np.int64))  # updates the report without playing a tick
    buffers.reports.reward[0], buffers.reports.touching[0] = 0, False


def _find_changed_cells(buffers: GameBuffers) -> Iterator[tuple[int, int, int, int]]:
    """x, y, z and value of each cell that differs from the initial world."""
    game, initial, cells = buffers.games[0], buffers.games[-1], buffers.cells
    for index in game["changed_indices"][: game["changed_count"]].tolist():
        column, initial_column = (
            cells[cells[state["table_offset"] + index] :][:WORLD_HEIGHT] & (BLOCK_BITS | LEVEL_BITS)
            for state in (game, initial)
        )
        table_x, table_z = divmod(index, int(game["depth"]))
        for y in np.flatnonzero(column != initial_column).tolist():
            yield int(game["origin_x"]) + table_x, y, int(game["origin_z"]) + table_z, int(column[y])


def _restore_items(game: Record, previous: Record, boxes: list[Box]) -> None:
    for item in previous["items"][: previous["item_count"]]:
        cell = tuple(math.floor(item[axis]) for axis in "xyz")
        if game["item_count"] < MAX_ITEMS and not _is_drawn(boxes, cell):
            for field in ("pickup_time", "expiry_time"):
                item[field] += game["time"] - previous["time"]
            item["resting"] = False
            game["items"][game["item_count"]] = item
            game["item_count"] += 1


def _run_until_placement(buffers: GameBuffers, previous: Record) -> None:
    """The player is still at the previous position, where it presses plates and collects items."""
    game = buffers.games[0]
    game["player"], game["has_player"] = previous["player"], previous["ending"] != Ending.DEATH
    game["rule_count"] = 0  # no reward or quit handler is installed yet
    for _ in range(DRAW_TO_PLACEMENT_TICKS):
        buffers.apply_actions(np.array([TICK_ONLY], np.int64))


def _is_drawn(boxes: list[Box], cell: tuple[int, ...]) -> bool:
    return any(
        all(low <= value <= high for low, value, high in zip(box.low, cell, box.high, strict=True))
        for box in boxes
    )
