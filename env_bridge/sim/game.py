"""A single game with Malmo's interface: command lines in, observations out."""

import copy
from typing import Any

import numpy as np

from env_bridge.backend import RESET, Ending, Reports
from env_bridge.mission import Mission
from env_bridge.sim.buffers import GameBuffers
from env_bridge.sim.build.forms import get_form
from env_bridge.sim.kernel.rng import advance_rng, to_unit_float
from env_bridge.sim.kernel.step import COMMANDS_ONLY, TICK_ONLY
from env_bridge.sim.observers import build_observation
from env_bridge.sim.state import QUEUE_SIZE
from env_bridge.sim.world import get_world
from env_bridge.sim.world_reuse import restart_in_reused_world


class Game:
    """Has no lag, and the random stream of environment 0 of a SimBackend with the same seed."""

    def __init__(self, mission: Mission, seed: int = 0, texture_seed: int = 0) -> None:
        self._buffers = GameBuffers(get_world(mission), 1, texture_seed)
        self._state = self._buffers.games[0]
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._buffers.seed(seed)

    def reset(self, start: tuple[float, ...] | None = None, reuse_world: bool = False) -> None:
        """`start` is x, y, z, yaw and pitch, and overrides <Placement>.

        With `reuse_world`, the mission is drawn over the previous episode, as in Malmo without forceReset.
        """
        self._buffers.starts[0] = self._buffers.world.start if start is None else start
        if reuse_world:
            restart_in_reused_world(self._buffers)
        else:
            self._apply_action(RESET)

    def execute_command(self, line: str) -> None:
        """Execute `line` immediately. As in Malmo, a line that no handler accepts is ignored."""
        if not self.ending and (command := self._buffers.world.rules.encode_command(line)):
            self._state["queue"][self._state["queue_end"] % QUEUE_SIZE] = command
            self._state["queue_end"] += 1
            self._apply_action(COMMANDS_ONLY)

    def step_tick(self) -> float:
        """Step one tick and return its reward, including that of the commands since the last tick."""
        self._apply_action(TICK_ONLY)
        return self._buffers.reports.reward.item()

    def sample_delay(self, probability: float) -> bool:
        """Sample whether a tick's commands are delayed, as in a SimBackend with `lag=1 + probability`."""
        with np.errstate(over="ignore"):
            self._state["lag_rng_state"] = advance_rng.py_func(self._state["lag_rng_state"])
        return probability + to_unit_float.py_func(self._state["lag_rng_state"]) >= 1

    @property
    def pose(self) -> tuple[float, ...]:
        """x, y, z of the feet, yaw and pitch."""
        return tuple(self._buffers.reports.pose[0].tolist())

    @property
    def clock(self) -> int:
        return self._buffers.reports.clock.item()

    @property
    def ending(self) -> Ending:
        return Ending(self._buffers.reports.ending.item())

    @property
    def quit_code(self) -> str:
        """The descriptions of the quit conditions that ended the episode, joined as Malmo joins them."""
        rules = self._buffers.world.rules.entries
        return ";".join(rules[index].quit_code for index in self._state["fired_quit_rules"] if index >= 0)

    @property
    def reports(self) -> Reports:
        """The latest tick as a batch of one, without a rendered frame."""
        return self._buffers.reports

    def get_block_name(self, x: int, y: int, z: int) -> str:
        return self._buffers.get_block(x, y, z).name

    def is_impassable(self, x: int, y: int, z: int) -> bool:
        """Whether the block at a cell stops the player."""
        block = self._buffers.get_block(x, y, z)
        return get_form(block).solid and not (block.is_openable and block.on)

    def get_item_positions(self) -> list[tuple[float, float, float]]:
        return self._state["items"][: self._state["item_count"]][["x", "y", "z"]].tolist()

    def copy(self) -> Game:
        """An independent copy of the current state."""
        clone = copy.copy(self)
        clone._buffers = self._buffers.copy()
        clone._state = clone._buffers.games[0]
        return clone

    def get_observation(self) -> dict[str, Any]:
        return build_observation(self._buffers)

    def render_rgb(self, width: int, height: int) -> np.ndarray:
        return self._buffers.render_rgb(0, width, height)

    def _apply_action(self, action: int) -> None:
        self._buffers.apply_actions(np.array([action], np.int64))
