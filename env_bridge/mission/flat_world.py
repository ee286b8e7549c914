"""The generator string of a flat world, "version;layers;biome;features", as Minecraft 1.11 reads it."""

import re
from dataclasses import dataclass, replace

from env_bridge.mission.names import BLOCK_BY_ID, BLOCKS, format_unknown_name, normalize_name

WORLD_HEIGHT = 256
LATEST_VERSION = 3
MAX_DATA_VALUE = 15

_INTEGER = r"[+-]?[0-9]{1,9}"
# Up to version 2 a block is a numeric ID. Version 3 adds names, and so changes the multiplier from x to *.
_NUMBERED_LAYER = re.compile(rf"(?:(?P<count>{_INTEGER})x)?(?P<block>{_INTEGER})(?::(?P<data>{_INTEGER}))?")
_NAMED_LAYER = re.compile(
    rf"(?:(?P<count>{_INTEGER})\*)?(?:minecraft:(?![0-9]))?(?P<block>\w+)(?::(?P<data>{_INTEGER}))?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Layer:
    block: str  # a block name, or a numeric ID that is not in BLOCK_BY_ID
    data_value: int = 0  # selects the color or variant


@dataclass(frozen=True)
class FlatWorld:
    layers: tuple[Layer, ...]  # one for each height from 0
    features: tuple[str, ...] = ()
    parse_error: str | None = None  # why Minecraft discards the string and generates DEFAULT_WORLD


DEFAULT_WORLD = FlatWorld(tuple(map(Layer, ("bedrock", "dirt", "dirt", "grass"))))


def parse_flat_world(generator_string: str) -> FlatWorld:
    """Minecraft reports no error: one invalid layer gives the default world."""
    fields = generator_string.split(";") if ";" in generator_string else ["0", generator_string]
    version = int(fields[0]) if re.fullmatch(_INTEGER, fields[0]) else 0
    if not (layer_list := fields[1].rstrip(",")):
        return DEFAULT_WORLD
    if not 0 <= version <= LATEST_VERSION:
        message = f"version {version} is invalid; expected 0 to {LATEST_VERSION}"
        return replace(DEFAULT_WORLD, parse_error=message)
    layers: list[Layer] = []
    for text in layer_list.split(","):
        if (parsed := _parse_layer(text, version)) is None:
            message = f"layer {text[:60]!r} is invalid in version {version}; {_suggest_layer(text, version)}"
            return replace(DEFAULT_WORLD, parse_error=message)
        layer, count = parsed
        layers += [layer] * min(count, WORLD_HEIGHT - len(layers))
    features = fields[3].lower().split(",") if version > 0 and len(fields) > 3 else []
    return FlatWorld(tuple(layers), tuple(feature.partition("(")[0] for feature in features if feature))


def _parse_layer(text: str, version: int) -> tuple[Layer, int] | None:
    """The layer and its thickness, or None if it is invalid."""
    match = (_NAMED_LAYER if version == LATEST_VERSION else _NUMBERED_LAYER).fullmatch(text)
    if match is None:
        return None
    block = match["block"].lower()
    if re.fullmatch(_INTEGER, block):
        block = BLOCK_BY_ID.get(str(int(block)), block)
    elif block not in BLOCKS:
        return None
    data_value = int(match["data"] or 0)
    return Layer(block, data_value if 0 <= data_value <= MAX_DATA_VALUE else 0), int(match["count"] or 1)


def _suggest_layer(text: str, version: int) -> str:
    compact = "".join(text.split())
    for candidate_version in (version, LATEST_VERSION):
        multiplier = "*" if candidate_version == LATEST_VERSION else "x"
        candidate = re.sub(r"^([0-9]+)[xX*]", rf"\g<1>{multiplier}", compact)
        if _parse_layer(candidate, candidate_version):
            suffix = (
                "" if candidate_version == version else f', and start the string with "{LATEST_VERSION};"'
            )
            return f"write {candidate!r}{suffix}"
    return format_unknown_name(
        "block", normalize_name(candidate.rpartition("*")[2]).partition(":")[0], BLOCKS
    )
