"""Valid handlers and generator strings that do not have the effect that their XML suggests."""

import re
from collections.abc import Iterator

from env_bridge.mission import Mission
from env_bridge.mission.actions import CONTINUOUS, DISCRETE, find_verb_handlers, list_discrete_moves
from env_bridge.mission.document import get_line_number, read_number
from env_bridge.mission.drawn_blocks import DRAWINGS_PATH
from env_bridge.mission.flat_world import parse_flat_world
from env_bridge.mission.lint import Diagnostic, make_xml_diagnostic
from env_bridge.mission.mission import PLACEMENT_PATH
from env_bridge.mission.preparation import NEAR_GRID
from env_bridge.mission.rewards import has_counted_dimension

CENTER_TOLERANCE = 0.01  # Malmo's limit on the sum of the x and z offsets after a discrete move
_HANDLERS_PATH = "AgentSection/AgentHandlers/*"

_DELIVERED_OBSERVERS = ("VideoProducer", "ObservationFromFullStats", "ObservationFromFullInventory")
_OPERATED_BY_USE = re.compile(r"(?!iron_).*(door|fence_gate|lever|button)")


def lint_handlers(mission: Mission) -> list[Diagnostic]:
    return [
        *_check_generator_string(mission),
        *_check_discrete_start(mission),
        *_check_discrete_use(mission),
        *_check_shared_commands(mission),
        *_check_reward_dimensions(mission),
        *_check_dropped_observers(mission),
    ]


def _check_generator_string(mission: Mission) -> Iterator[Diagnostic]:
    for generator in mission.root.iter("FlatWorldGenerator"):
        if parse_error := parse_flat_world(generator.get("generatorString", "")).parse_error:
            message = (
                "generatorString gives the default world (bedrock, two layers of dirt, grass), "
                f"as in Minecraft: {parse_error}"
            )
            yield make_xml_diagnostic(mission, generator, message)


def _check_discrete_start(mission: Mission) -> Iterator[Diagnostic]:
    root, area = mission.root, mission.start_area
    placement = root.find(PLACEMENT_PATH)
    if placement is None or not list_discrete_moves(root):
        return
    # [start] draws cell centers, but only on the axes that it names.
    fixed = {axis: read_number(placement, axis) for axis in "xz" if not (area and getattr(area, axis))}
    if sum(abs(value % 1 - 0.5) for value in fixed.values()) > CENTER_TOLERANCE:
        actual = " ".join(f'{axis}="{placement.get(axis)}"' for axis in fixed)
        expected = " ".join(f'{axis}="{value // 1 + 0.5}"' for axis, value in fixed.items())
        message = (
            f"discrete movement needs x and z that end in .5, so every discrete move from "
            f"<Placement {actual}> is reverted; write {expected}"
        )
        yield make_xml_diagnostic(mission, placement, message)


def _check_discrete_use(mission: Mission) -> Iterator[Diagnostic]:
    handlers = find_verb_handlers(mission.root)
    receivers = [handlers[verb][0] for verb in ("use", "jumpuse") if verb in handlers]
    if not receivers or receivers[0].tag != DISCRETE:
        return
    drawn = [element for element in mission.root.iterfind(DRAWINGS_PATH) if element.tag != "DrawItem"]
    if blocks := sorted(filter(_OPERATED_BY_USE.fullmatch, {element.get("type", "") for element in drawn})):
        message = (
            "discrete use only places blocks and operates no door, lever or button, so it has no effect on "
            f"{', '.join(blocks)}; allow use in <{CONTINUOUS}> only"
        )
        yield make_xml_diagnostic(mission, receivers[0], message)


def _check_shared_commands(mission: Mission) -> Iterator[Diagnostic]:
    shared = {
        verb: handlers for verb, handlers in find_verb_handlers(mission.root).items() if len(handlers) > 1
    }
    if shared:
        receiver, shadowed, *_ = next(iter(shared.values()))
        duplicate_count = len(mission.actions) - len(set(mission.actions))
        message = (
            f"<{receiver.tag}> and <{shadowed.tag}> share the commands {', '.join(shared)}. "
            f"<{receiver.tag}> comes first and receives them, so {duplicate_count} of the "
            f"{len(mission.actions)} actions are duplicates; allow each command in one handler only"
        )
        yield make_xml_diagnostic(mission, shadowed, message)


def _check_reward_dimensions(mission: Mission) -> Iterator[Diagnostic]:
    for handler in mission.root.iterfind(_HANDLERS_PATH):
        if not has_counted_dimension(handler):
            message = (
                f'<{handler.tag} dimension="{handler.get("dimension")}"> is ignored: '
                "only dimension 0 counts toward the return, the subgoals and success"
            )
            yield make_xml_diagnostic(mission, handler, message)


def _check_dropped_observers(mission: Mission) -> Iterator[Diagnostic]:
    requests = [
        (handler, f"<{handler.tag}>", [name for entry in handler if (name := entry.get("name"))])
        for handler in mission.root.iterfind(_HANDLERS_PATH)
        if (handler.tag.startswith("ObservationFrom") or handler.tag.endswith("Producer"))
        and handler.tag not in _DELIVERED_OBSERVERS
    ]
    for element in mission.root.iter("AddNavigationObservations"):
        requests.append((element, f"<{element.tag}>", []))
    for video in mission.root.iterfind(".//VideoProducer[@want_depth='true']"):
        requests.append((video, "want_depth of <VideoProducer>", []))
    for element, label, names in requests:
        if get_line_number(element) and names != [NEAR_GRID]:
            keys = ", ".join(name for name in names if name != NEAR_GRID)
            message = (
                f"{label}{f' ({keys})' if keys else ''} is dropped: "
                "Cairn delivers only the frame, the pose and the inventory"
            )
            yield make_xml_diagnostic(mission, element, message)
