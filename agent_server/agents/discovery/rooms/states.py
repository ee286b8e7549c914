"""States and moves of a room world, and its replay of distinct transitions."""

from collections.abc import Sequence

import numpy as np

from agent_server.core.slot import Slot
from agent_server.core.types import Arrays
from env_bridge.utils.errors import InputError

MOVE_COUNT = 4  # move n is action n + 1: the published agents have no no-op

RoomState = tuple[int, int, int]  # x, z, and a bit for each item held
RoomTransition = tuple[RoomState, int, float, RoomState, bool]  # state, move, reward <= 0, next, terminated


def encode_state(position: Sequence[float], inventory: Sequence[int]) -> RoomState:
    item_bits = sum(1 << item for item, count in enumerate(inventory) if count)
    return int(position[0]), int(position[2]), item_bits


def read_slot_state(slot: Slot) -> RoomState:
    if slot.facts is None:
        raise InputError(
            "this policy reads position and items, not frames; "
            "give it the environment's info, as policy.act(frame, carry, info=info)"
        )
    return encode_state(*slot.facts)


class TransitionTable:
    """A room world is deterministic, so each transition is stored once, and never evicted."""

    def __init__(self) -> None:
        self.table = np.zeros((0, 9))  # each row is a flattened `RoomTransition`
        self._stored_rows: set[tuple[float, ...]] = set()

    def add(self, transitions: list[RoomTransition]) -> None:
        rows = (
            (*state, move, reward, *next_state, terminated)
            for state, move, reward, next_state, terminated in transitions
        )
        if new_rows := [row for row in dict.fromkeys(rows) if row not in self._stored_rows]:
            self.restore(len(self.table), {"table": np.array(new_rows, float)})

    @property
    def rows(self) -> range:
        return range(len(self.table))

    def read(self, rows: range) -> Arrays:
        return {"table": self.table[rows.start : rows.stop]}

    def restore(self, first_row: int, columns: Arrays) -> None:
        self.table = np.concatenate([self.table, columns["table"]])
        self._stored_rows.update(map(tuple, columns["table"].tolist()))
