"""Diagnostics for missions that are valid but probably not what their author intended."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from env_bridge.mission import limits
from env_bridge.mission.document import Element, get_line_number, read_number, read_types
from env_bridge.mission.grammar import COMMANDS
from env_bridge.mission.mission import PLACEMENT_PATH, Mission
from env_bridge.mission.preparation import NEAR_GRID
from env_bridge.mission.rewards import (
    find_intermediate_rewards,
    find_quit_cases,
    find_reward_handlers,
    get_test_name,
)
from env_bridge.mission.rooms import RoomWorld
from env_bridge.mission.sidecar import find_subgoal_lines
from env_bridge.mission.subgoals import Hold, Near, Region, Reward, Subgoal, Test, Touch
from env_bridge.mission.targets import TargetIndex
from env_bridge.mission.toml_table import find_key_line
from env_bridge.mission.validation import format_decimal
from env_bridge.utils.errors import format_location

Level = Literal["error", "warning", "note"]

_NON_ACTION_HANDLERS = ("MissionQuitCommands", "TurnBasedCommands", "ObservationFromRecentCommands")
_OBSERVERS: dict[type, str] = {
    Hold: "ObservationFromFullInventory",
    Touch: f"ObservationFromGrid/Grid[@name='{NEAR_GRID}']",
    Near: "ObservationFromFullStats",
    Region: "ObservationFromFullStats",
}


@dataclass(frozen=True)
class Diagnostic:
    level: Level
    source: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return format_location(self.source, self.line, f"{self.level}: {self.message}")


def make_xml_diagnostic(
    mission: Mission, element: Element | None, message: str, level: Level = "warning"
) -> Diagnostic:
    return Diagnostic(level, mission.source, None if element is None else get_line_number(element), message)


def make_subgoal_diagnostic(
    mission: Mission, subgoal: Subgoal, message: str, level: Level = "warning"
) -> Diagnostic:
    message = f"subgoal {subgoal.name!r} {message}"
    if mission.subgoals_are_derived:
        rewards = find_intermediate_rewards(mission.root, find_quit_cases(mission.root))
        return make_xml_diagnostic(mission, next((entry for entry, _ in rewards), None), message, level)
    lines = dict(zip(mission.subgoals, find_subgoal_lines(mission.toml_text or ""), strict=False))
    return Diagnostic(level, mission.toml_source, lines.get(subgoal), message)


def lint_mission(mission: Mission) -> list[Diagnostic]:
    if isinstance(mission, RoomWorld):
        return []
    targets = TargetIndex(mission.root)
    return [
        *_check_success_rule(mission),
        *_check_subgoals(mission, targets),
        *_check_derivation(mission, targets),
        *_check_rewards(mission, targets),
        *_check_actions_and_start(mission),
        *_check_observers(mission),
    ]


def format_ordered_subgoals(mission: Mission) -> str | None:
    """TOML that lists unordered derived subgoals in a fixed order, for the author to edit."""
    tests = _get_unordered_tests(mission)
    tables, used_names = [], set()
    for number, test in enumerate(tests, 1):
        name = (
            get_test_name(test)
            if get_test_name(test) not in used_names
            else f"{get_test_name(test)}-{number}"
        )
        used_names.add(name)
        match test:
            case Hold(items, count):
                line = f'hold = "{" ".join(items)}"' + (f"\ncount = {count}" if count > 1 else "")
            case Touch(blocks):
                line = f'touch = "{" ".join(blocks)}"'
            case Near(center, radius):
                line = f"near = [{', '.join(map(format_decimal, (*center, radius)))}]"
        tables.append(f'[[subgoals]]\nname = "{name}"\n{line}\n')
    return "\n".join(tables[: limits.MAX_SUBGOALS]) or None


def _get_unordered_tests(mission: Mission) -> tuple[Test, ...]:
    return next((subgoal.tests for subgoal in mission.subgoals if len(subgoal.tests) > 1), ())


def _check_success_rule(mission: Mission) -> Iterator[Diagnostic]:
    if reason := mission.explain_impossible_success():
        line = find_key_line(mission.toml_text or "", "success" if mission.can_succeed else "finish")
        yield Diagnostic("error", mission.toml_source, line, reason)


def _check_subgoals(mission: Mission, targets: TargetIndex) -> Iterator[Diagnostic]:
    has_positive_reward = any(quit_case.reward > 0 for quit_case in find_quit_cases(mission.root)) or any(
        handler.tag in ("RewardForTimeTaken", "RewardForStructureCopying")
        or any(read_number(entry, "reward") > 0 for entry in handler.iter() if "reward" in entry.attrib)
        for handler in find_reward_handlers(mission.root)
    )
    for subgoal in mission.subgoals:
        for test in subgoal.tests:
            if targets.is_absent(test):
                yield make_subgoal_diagnostic(
                    mission,
                    subgoal,
                    f"requires the agent to {test}, but the world has no such target",
                    "error",
                )
            elif isinstance(test, Reward) and not has_positive_reward:
                yield make_subgoal_diagnostic(
                    mission, subgoal, "requires a positive reward, but the XML has none", "error"
                )


def _check_derivation(mission: Mission, targets: TargetIndex) -> Iterator[Diagnostic]:
    if not mission.subgoals_are_derived:
        return
    subgoal_tables = f"[[subgoals]] in {mission.toml_source}"
    rewards = list(find_intermediate_rewards(mission.root, find_quit_cases(mission.root)))
    if not mission.subgoals:
        hint = f"Add a reward, or {subgoal_tables}, or train a flat agent such as dqn"
        yield make_xml_diagnostic(mission, None, f"no subgoals can be derived from the rewards. {hint}")
    if unordered_tests := _get_unordered_tests(mission):
        message = (
            f"the order of {len(unordered_tests)} rewards is unspecified, so the agent collects them in any "
            f"order. To set an order or to exclude a reward, list {subgoal_tables}"
        )
        yield make_xml_diagnostic(mission, rewards[0][0], message)
    for entry, test in rewards if mission.can_succeed else ():
        if not targets.is_absent(test) and not targets.is_present(test):
            message = (
                f"no subgoal is derived for '{test}', because the XML does not guarantee its target; "
                f"to add one, list {subgoal_tables}"
            )
            yield make_xml_diagnostic(mission, entry, message)


def _check_observers(mission: Mission) -> Iterator[Diagnostic]:
    subgoal_by_observer: dict[str, Subgoal] = {}
    for subgoal in mission.subgoals:
        for test in subgoal.tests:
            if type(test) in _OBSERVERS:
                subgoal_by_observer.setdefault(_OBSERVERS[type(test)], subgoal)
    for path, subgoal in subgoal_by_observer.items():
        if not any(map(get_line_number, mission.root.iterfind(f".//{path}"))):
            message = f"needs an <{path.partition('/')[0]}> that the XML lacks; Cairn adds it"
            yield make_subgoal_diagnostic(mission, subgoal, message, "note")


def _check_rewards(mission: Mission, targets: TargetIndex) -> Iterator[Diagnostic]:
    root = mission.root
    success_cases = [quit_case for quit_case in find_quit_cases(root) if quit_case.reward > 0]
    if success_cases and all(
        quit_case.test and targets.is_absent(quit_case.test) for quit_case in success_cases
    ):
        message = f"success requires the agent to {success_cases[0].test}, but the world has no such target"
        yield make_xml_diagnostic(mission, success_cases[0].element, message, "error")
    for handler, test_class in (("RewardForCollectingItem", Hold), ("RewardForTouchingBlockType", Touch)):
        for entry in chain(*find_reward_handlers(root, handler)):
            if read_number(entry, "reward") > 0 and targets.is_absent(test := test_class(read_types(entry))):
                yield make_xml_diagnostic(
                    mission, entry, f"this reward is unreachable: the agent cannot {test}"
                )
    end_rewards = root.findall(".//RewardForMissionEnd/Reward")
    codes = {
        code
        for element in root.iter()
        if element.tag != "Reward"
        for code in element.get("description", element.get("quitDescription", "")).lower().split(";")
        if code
    }
    for end_reward in end_rewards:
        if (description := end_reward.get("description", "")).lower() not in codes:
            yield make_xml_diagnostic(
                mission,
                end_reward,
                f"this reward is unreachable: no quit condition has description {description!r}",
            )
    if not mission.can_succeed:
        hint = f'Reward one, or set success = "last-subgoal" or "survival" in {mission.toml_source}'
        yield make_xml_diagnostic(
            mission, None, f"no quit condition has a positive reward, so only the return counts. {hint}"
        )


def _check_actions_and_start(mission: Mission) -> Iterator[Diagnostic]:
    root = mission.root
    if len(mission.actions) == 1:
        message = "the agent has no actions; add <ContinuousMovementCommands/> or <DiscreteMovementCommands/>"
        yield make_xml_diagnostic(mission, root.find(".//AgentHandlers"), message, "error")
    for handler in root.iterfind("AgentSection/AgentHandlers/*"):
        if handler.tag.endswith("Commands") and handler.tag not in (*COMMANDS, *_NON_ACTION_HANDLERS):
            yield make_xml_diagnostic(
                mission, handler, f"MarLO derives no actions from <{handler.tag}>, so no agent uses it"
            )
    if root.find(PLACEMENT_PATH) is None:
        yield make_xml_diagnostic(
            mission,
            root.find("AgentSection"),
            "there is no <Placement>, so Minecraft chooses the start position",
        )
