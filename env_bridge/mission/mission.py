"""A parsed, validated and prepared mission."""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from env_bridge.mission.document import Element, read_number, read_point, serialize_with_namespace
from env_bridge.mission.preparation import set_placement
from env_bridge.mission.quits import QuitReason, mark_quit_conditions, read_quit_code
from env_bridge.mission.rewards import TimeReward
from env_bridge.mission.sidecar import StartArea, SuccessRule
from env_bridge.mission.subgoals import Subgoal, Success, Test
from env_bridge.mission.validation import TICK_MS, format_decimal

if TYPE_CHECKING:
    import numpy as np

PLACEMENT_PATH = "AgentSection/AgentStart/Placement"


@dataclass(frozen=True, eq=False)
class Mission:
    default_backend: ClassVar[str] = "sim"

    name: str
    source: str  # the XML file's name, for messages
    toml_source: str
    hash: str  # independent of the name, encoding, comments and whitespace
    xml_text: str = field(repr=False)  # with `toml_text`, the input of `parse_mission`
    toml_text: str | None = field(repr=False)
    root: Element = field(repr=False)  # normalized, with the handlers that Cairn adds
    actions: tuple[str, ...]  # Malmo commands in MarLO's order; the first is the no-op
    latching: tuple[str, ...]
    items: tuple[str, ...]  # drawn into the frame
    watched_blocks: tuple[str, ...]  # named by touch subgoals
    subgoals: tuple[Subgoal, ...]  # the last is the success, if the mission can succeed
    subgoals_are_derived: bool
    success_rule: SuccessRule
    can_succeed: bool
    quit_condition_count: int  # the length of `find_quit_conditions(root)`
    rewarded_conditions: tuple[int, ...]  # the indices of those whose own reward is positive
    time_reward: TimeReward | None
    success_tests: tuple[Test, ...]  # tests of the success cases whose reward can precede the last tick
    tick_cost: float
    max_ticks: int
    truncation_tick: int | None  # the tick at which Cairn truncates an episode, unless the XML ends it first
    ms_per_tick: int
    video_size: tuple[int, int]  # width, height
    start_area: StartArea | None

    def build_malmo_xml(self, start: tuple[float, ...] | None = None) -> str:
        """The XML sent to Minecraft. `start` (x, y, z, yaw, pitch) overrides <Placement>."""
        root = deepcopy(self.root)
        mark_quit_conditions(root)
        if start is not None:
            set_placement(
                root, dict(zip(("x", "y", "z", "yaw", "pitch"), map(format_decimal, start), strict=True))
            )
        return serialize_with_namespace(root)

    def parse_quit_code(self, quit_code: str) -> QuitReason:
        """Parse the HumanReadableStatus of Malmo's MissionEnded message."""
        return read_quit_code(quit_code)

    def sample_start(self, rng: np.random.Generator) -> tuple[float, ...] | None:
        """Sample (x, y, z, yaw, pitch), or return None if the sidecar has no [start]."""
        area, placement = self.start_area, self.root.find(PLACEMENT_PATH)
        if area is None or placement is None:
            return None
        x, y, z = read_point(placement)
        while True:  # the loader has checked that `avoid` leaves a cell
            if area.x:
                x = int(rng.integers(int(area.x[0]), int(area.x[1]), endpoint=True)) + 0.5
            if area.z:
                z = int(rng.integers(int(area.z[0]), int(area.z[1]), endpoint=True)) + 0.5
            if (math.floor(x), math.floor(z)) not in area.avoid:
                yaw = rng.uniform(*area.yaw) if area.yaw else read_number(placement, "yaw")
                return x, y, z, yaw, read_number(placement, "pitch")

    def explain_impossible_success(self) -> str | None:
        """The reason, if the TOML defines a success that no episode can reach."""
        if self.success_rule is SuccessRule.SURVIVAL and self.truncation_tick:
            return (
                f'no episode can succeed: success = "survival" needs the time limit of the XML, and '
                f"max_ticks = {self.truncation_tick} truncates the episode first. "
                f'Use <ServerQuitFromTimeUp timeLimitMs="{self.truncation_tick * TICK_MS}"/> instead'
            )
        if not self.can_succeed and any(Success() in subgoal.tests for subgoal in self.subgoals):
            return (
                "no episode can succeed: a subgoal with finish needs a rewarded quit condition in the XML. "
                "A time reward, or a reward in a dimension other than 0, belongs to no quit condition"
            )
        return None
