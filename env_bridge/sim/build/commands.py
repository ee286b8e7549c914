"""Parses Malmo's command lines into kernel commands."""

import math
from typing import NamedTuple

from env_bridge.mission.actions import read_modifier_list
from env_bridge.mission.document import Element
from env_bridge.sim.state import Verb

_COMPASS_STEPS = {
    "north": (Verb.STEP_Z, -1),
    "south": (Verb.STEP_Z, 1),
    "west": (Verb.STEP_X, -1),
    "east": (Verb.STEP_X, 1),
}
_RELATIVE_VERBS = {"move": Verb.STEP, "strafe": Verb.SIDESTEP}
_ABSOLUTE_VERBS = {
    "tpx": Verb.SET_X,
    "tpy": Verb.SET_Y,
    "tpz": Verb.SET_Z,
    "setyaw": Verb.SET_YAW,
    "setpitch": Verb.SET_PITCH,
}
_HOTBAR_SLOTS = {f"hotbar.{slot + 1}": slot for slot in range(9)}


class Command(NamedTuple):
    verb: Verb
    value: float = 0.0
    jump: bool = False


def parse_command(handlers: Element, line: str) -> Command | None:
    """Parse `line` with the first handler that accepts it. Malmo ignores a line that none accepts."""
    name, _, argument = line.strip().lower().partition(" ")
    try:
        value = float(argument or 0)
    except ValueError:
        return None
    for handler in handlers:
        if handler.tag in _PARSERS and math.isfinite(value) and _is_allowed(handler, name):
            command = _PARSERS[handler.tag](name, value)
            if command:
                return command
    return None


def _is_allowed(handler: Element, name: str) -> bool:
    allowed, denied = (
        [verb.lower() for verb in read_modifier_list(handler, kind)] for kind in ("allow", "deny")
    )
    return name not in denied and (name in allowed or not allowed)


def _parse_continuous(name: str, value: float) -> Command | None:
    verb = Verb.__members__.get(name.upper(), Verb.STEP)
    if verb >= Verb.STEP or (verb in (Verb.ATTACK, Verb.USE) and value not in (0, 1)):
        return None
    return Command(verb, max(-1.0, min(1.0, value)) if verb < Verb.JUMP else float(value == 1))


def _parse_discrete(name: str, value: float) -> Command | None:
    sign, jump, base_name = (value > 0) - (value < 0), name.startswith("jump"), name.removeprefix("jump")
    if (direction := name[4:]) in _COMPASS_STEPS and name[:4] in ("move", "jump"):
        return Command(*_COMPASS_STEPS[direction], jump)
    if base_name in _RELATIVE_VERBS:
        return Command(_RELATIVE_VERBS[base_name], sign, jump) if sign or jump else None
    return {
        "jump": Command(Verb.STEP, 0, True),
        "turn": Command(Verb.QUARTER_TURN, sign),
        "look": Command(Verb.LOOK, sign),
        "attack": Command(Verb.HIT),
        "use": Command(Verb.PLACE),
        "jumpuse": Command(Verb.PLACE, jump=True),
    }.get(name)


def _parse_absolute(name: str, value: float) -> Command | None:
    return Command(_ABSOLUTE_VERBS[name], value) if name in _ABSOLUTE_VERBS and abs(value) < 3e7 else None


def _parse_inventory(name: str, value: float) -> Command | None:
    if name in _HOTBAR_SLOTS:
        return Command(Verb.HOTBAR, _HOTBAR_SLOTS[name] if value == 1 else -1)
    return Command(Verb.DISCARD) if name == "discardcurrentitem" else None


_PARSERS = {
    "ContinuousMovementCommands": _parse_continuous,
    "DiscreteMovementCommands": _parse_discrete,
    "AbsoluteMovementCommands": _parse_absolute,
    "InventoryCommands": _parse_inventory,
    "MissionQuitCommands": lambda word, _: Command(Verb.QUIT) if word == "quit" else None,
}
