"""Finds the features that the simulator does not support. Anything outside its allow-lists is rejected."""

import math
from collections.abc import Iterator
from contextlib import suppress

from env_bridge.mission import Mission
from env_bridge.mission.document import Element, get_line_number, read_number, read_point
from env_bridge.mission.drawn_blocks import DRAWINGS_PATH, list_drawn_boxes
from env_bridge.mission.mission import PLACEMENT_PATH
from env_bridge.mission.validation import MAX_REPORTED_ERRORS
from env_bridge.sim.build.layers import read_layers
from env_bridge.sim.build.rules import QUIT_TRIGGERS, REWARD_TRIGGERS, RuleTable
from env_bridge.sim.catalog import matches_any
from env_bridge.sim.state import MAX_MATCHING_RULES, MAX_PER_BLOCK_RULES, MAX_RULES, SLOT_COUNT, RepeatMode
from env_bridge.utils.errors import InputError, format_location

UnsupportedFeature = tuple[Element, str]

BACKEND_HINT = "Use --backend malmo, which passes the mission to Minecraft as it is."
MAX_EXTENT = 2048

_SERVER_HANDLERS = "FlatWorldGenerator DrawingDecorator ServerQuitFromTimeUp ServerQuitWhenAnyAgentFinishes"
# Observers and extra videos have no effect, and MarLO has no chat, teleport or inventory action.
_AGENT_HANDLERS = f"""{" ".join(REWARD_TRIGGERS | QUIT_TRIGGERS)} RewardForSendingCommand
    RewardForMissionEnd RewardForTimeTaken
    ObservationFrom* *Producer *MovementCommands ChatCommands InventoryCommands"""
_UNSUPPORTED_BLOCKS = "mob_spawner portal end_portal end_gateway hopper"
_POWER_SOURCES = (
    "redstone_block *redstone_torch lever *_button *_pressure_plate observer daylight_* tripwire_hook"
)
_POWERED_BLOCKS = "redstone_wire *_repeater *piston dispenser dropper *door *fence_gate *redstone_lamp tnt"
_SENSORS = "*_comparator daylight_detector* *_weighted_pressure_plate tripwire_hook"
_USABLE_ITEMS = """*bucket flint_and_steel fire_charge ender_pearl ender_eye bow fishing_rod spawn_egg *boat
    *minecart *potion chorus_fruit redstone repeater comparator"""
_DISPENSED_ITEMS = "*arrow *_bucket flint_and_steel fire_charge spawn_egg egg snowball tnt *_potion fireworks"


def find_unsupported(mission: Mission) -> list[UnsupportedFeature]:
    """Each unsupported element, with a description of its unsupported feature."""
    features = [*_check_handlers(mission), *_check_contents(mission), *_check_sizes(mission)]
    return list(
        {description: (element, description) for element, description in reversed(features)}.values()
    )[::-1]


def make_unsupported_error(mission: Mission, features: list[UnsupportedFeature]) -> InputError:
    lines = [
        format_location(
            mission.source, get_line_number(element), f"the simulator does not support {description}"
        )
        for element, description in features[:MAX_REPORTED_ERRORS]
    ]
    return InputError("\n".join([*lines, BACKEND_HINT]))


def compute_drawn_area(mission: Mission) -> tuple[int, int, int, int]:
    """(min_x, max_x, min_z, max_z) of all drawings and start positions."""
    corners = [corner[::2] for box in list_drawn_boxes(mission.root) for corner in (box.low, box.high)]
    placement = mission.root.find(PLACEMENT_PATH)
    x, _, z = (0, 0, 0) if placement is None else map(math.floor, read_point(placement))
    corners.append((x, z))
    if area := mission.start_area:
        corners += zip(map(int, area.x or (x, x)), map(int, area.z or (z, z)), strict=True)
    xs, zs = zip(*corners, strict=True)
    return min(xs), max(xs), min(zs), max(zs)


def _check_handlers(mission: Mission) -> Iterator[UnsupportedFeature]:
    root = mission.root
    for path, supported in (
        ("ServerSection/ServerHandlers/*", _SERVER_HANDLERS),
        ("AgentSection/AgentHandlers/*", _AGENT_HANDLERS),
    ):
        yield from (
            (element, f"<{element.tag}>")
            for element in root.iterfind(path)
            if not matches_any(element.tag, supported)
        )
    for generator in root.iter("FlatWorldGenerator"):
        try:
            read_layers(generator.get("generatorString", ""))
        except ValueError as error:
            yield generator, str(error)
    for entity in root.iterfind(".//DrawingDecorator/DrawEntity"):
        yield entity, "<DrawEntity>"
    for spawning in root.iterfind(".//AllowSpawning[.='true']"):
        yield spawning, "mobs, which <AllowSpawning> enables"
    for agent in root.iterfind("AgentSection[@mode='Spectator']"):
        yield agent, "Spectator mode"
    for video in root.iter("VideoProducer"):
        if read_number(video, "viewpoint"):
            yield video, "a third-person viewpoint"
    for element in root.iterfind("AgentSection/AgentHandlers//*"):
        for name, value in element.items():
            is_shared = str(name).lower().endswith("distribution") and value
            if is_shared or (name, value) == ("Sparse", "true") or (name == "amount" and value != "1"):
                yield element, f"the attribute {name!s} of <{element.tag}>"
    for stack in root.iterfind("AgentSection/AgentStart/Inventory/*"):
        if read_number(stack, "slot") >= SLOT_COUNT:
            yield stack, f"armour and the off hand (slots from {SLOT_COUNT})"


def _check_contents(mission: Mission) -> Iterator[UnsupportedFeature]:
    """Some blocks and items are unsupported only in combination, such as TNT with an igniter."""
    root = mission.root
    drawn = [
        element for element in root.iterfind(DRAWINGS_PATH) if element.tag not in ("DrawItem", "DrawEntity")
    ]
    blocks = {element.get(key, "air"): element for element in reversed(drawn) for key in ("type", "steptype")}
    for generator in root.iter("FlatWorldGenerator"):
        with suppress(ValueError):
            blocks |= {block.name: generator for block in read_layers(generator.get("generatorString", ""))}
    verbs = {action.split()[0] for action in mission.actions}

    def has_block(patterns: str) -> bool:
        return any(matches_any(name, patterns) for name in blocks)

    for name, element in blocks.items():
        if matches_any(name, _UNSUPPORTED_BLOCKS):
            yield element, f"the block {name}"
        elif matches_any(name, _SENSORS) and has_block(_POWERED_BLOCKS):
            yield element, f"{name} as part of a circuit"
        elif name == "tnt" and has_block(f"{_POWER_SOURCES} fire *lava"):
            yield element, "tnt in a world with redstone power, fire or lava"
        elif name == "monster_egg" and "attack" in verbs:
            yield element, "monster_egg, which spawns a mob"
    for stack in root.iterfind(".//DrawContainer[@type='dispenser']/Object"):
        if matches_any(name := stack.get("type", ""), _DISPENSED_ITEMS):
            yield stack, f"a dispenser that fires {name}"
    if verbs & {"use", "jumpuse"}:
        for stack in root.iter("DrawItem", "Object", "InventoryObject", "InventoryItem", "InventoryBlock"):
            name = stack.get("type", "")
            if matches_any(name, f"{_USABLE_ITEMS} {_POWERED_BLOCKS} {_POWER_SOURCES}") and name not in (
                "redstone_block",
                "tnt",
            ):
                yield stack, f"using or placing {name}"


def _check_sizes(mission: Mission) -> Iterator[UnsupportedFeature]:
    west, east, north, south = compute_drawn_area(mission)
    if (extent := max(east - west, south - north) + 1) > MAX_EXTENT:
        yield mission.root, f"a drawing and start that span {extent:,} blocks; its limit is {MAX_EXTENT:,}"
    rules = RuleTable(mission.root).entries
    for selected_rules, limit, description in (
        (rules, MAX_RULES, "rewards and quit conditions"),
        (
            [rule for rule in rules if rule.has_mask],
            MAX_MATCHING_RULES,
            "rules on blocks, items and commands",
        ),
        (
            [rule for rule in rules if rule.repeat == RepeatMode.PER_BLOCK],
            MAX_PER_BLOCK_RULES,
            "oncePerBlock rewards",
        ),
    ):
        if len(selected_rules) > limit:
            yield selected_rules[limit].element, f"more than {limit} {description}"
