"""The baseline of the room worlds: flat tabular Q-learning on the mission's own rewards."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

import numpy as np

from agent_server.agents.discovery.rooms.states import (
    MOVE_COUNT,
    RoomState,
    TransitionTable,
    encode_state,
    read_slot_state,
)
from agent_server.agents.interface import Job, PublishedPolicy
from agent_server.core.slot import Slot
from agent_server.core.types import Arrays, Metadata
from agent_server.settings import Settings
from env_bridge.ticks import MAP_VIEW, StepBatch, TaskSpec
from env_bridge.utils.errors import InputError

LEARNING_RATE, GAMMA = 0.1, 0.99
GREEDY_PERIOD = 10  # episodes

QTable = dict[RoomState, list[float]]


class TabularQPolicy:
    reads_facts = True

    def __init__(self, spec: TaskSpec, table: QTable) -> None:
        self.spec, self.table = spec, table

    def export(self) -> tuple[Metadata, Arrays]:
        states = np.array(list(self.table), np.int16).reshape(-1, 3)
        return {}, {"states": states, "values": np.array(list(self.table.values())).reshape(-1, MOVE_COUNT)}

    def play(self, slots: Sequence[Slot]) -> list[int]:
        rows = [self.table.get(read_slot_state(slot), [0.0]) for slot in slots]
        return [1 + q_values.index(max(q_values)) for q_values in rows]


class TabularQAgent:
    """A slot-based `Agent`. It learns online in `act`, so its replay and its jobs are empty."""

    def __init__(self, spec: TaskSpec, settings: Settings) -> None:
        if spec.view != MAP_VIEW:
            raise InputError(f"{settings.agent} plays only room worlds, such as four-rooms; use --agent dqn")
        self._spec, self._seed, self._epsilon = spec, settings.seed, settings.rooms.epsilon
        self._table: QTable = defaultdict(lambda: [0.0] * MOVE_COUNT)
        self._counts = {"updates": 0, "episodes": 0}
        self.player, self.replay = TabularQPolicy(spec, {}), TransitionTable()
        self._snapshot = dict(self._counts), self.player  # as of the last exchange, for checkpoints

    def act(
        self, slots: Sequence[Slot], ticks: StepBatch, pinned: PublishedPolicy | None = None
    ) -> list[int]:
        actions = []
        columns = (
            column.tolist() for column in (ticks.reward, ticks.pose, ticks.inventory, ticks.terminated)
        )
        for slot, reward, pose, inventory, terminated in zip(slots, *columns, strict=True):
            q_values = self._table[encode_state(pose, inventory)]
            if slot.episode is None:
                self._counts["episodes"] += 1
                slot.notes["greedy"] = self._counts["episodes"] % GREEDY_PERIOD == 0
                rng = Random(f"{self._seed} {self._counts['episodes']}")
            else:
                rng, previous_q_values, move = slot.episode
                target = reward + GAMMA * (0.0 if terminated else max(q_values))
                previous_q_values[move] += LEARNING_RATE * (target - previous_q_values[move])
                self._counts["updates"] += 1
            if pinned or slot.notes["greedy"]:
                slot.facts = pose, inventory
                move = (pinned or self.player).play([slot])[0] - 1
            else:
                min_value = -np.inf if rng.random() < self._epsilon else max(q_values)
                move = rng.choice([move for move, value in enumerate(q_values) if value >= min_value])
            slot.episode = rng, q_values, move
            actions.append(1 + move)
        return actions

    def exchange(self, realtime: bool) -> Job:
        policy = TabularQPolicy(self._spec, _copy_table(self._table))
        if self._counts["episodes"] != self._snapshot[0]["episodes"]:
            self.player = policy
        self._snapshot = dict(self._counts), policy
        return dict

    def counters(self) -> dict[str, int]:
        return {"updates": self._counts["updates"], "expert_labels": 0}

    def state(self) -> tuple[Metadata, Arrays]:
        counts, policy = self._snapshot
        return counts, policy.export()[1]

    def load_state(self, metadata: Metadata, arrays: Arrays) -> None:
        self._counts, self.player = dict(metadata), self.restore_player(self._spec, metadata, arrays)
        self._snapshot = metadata, self.player
        self._table.update(_copy_table(self.player.table))

    @staticmethod
    def restore_player(spec: TaskSpec, metadata: Metadata, arrays: Arrays) -> TabularQPolicy:
        states, values = arrays["states"].tolist(), arrays["values"].reshape(-1, MOVE_COUNT).tolist()
        return TabularQPolicy(spec, dict(zip(map(tuple, states), values, strict=True)))


def _copy_table(table: QTable) -> QTable:
    return {state: list(q_values) for state, q_values in table.items()}
