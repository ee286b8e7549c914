"""A flag for every setting. Only the flags that are given are passed on, so the preset decides the rest."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from agent_server.presets import Layer
from agent_server.runs.launch_config import read_config
from agent_server.settings import list_setting_fields
from env_bridge.utils.arguments import Flag, FlagGroup


def _parse_toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _make_flag(name: str, field: FieldInfo) -> Flag:
    """Values are not validated here: `resolve_settings` does that for flags and files alike."""
    description = field.description or ""
    if field.annotation is bool:
        return Flag(name, bool, description)
    is_text = isinstance(field.default, str)
    metavar = "NAME" if is_text else "TABLE" if isinstance(field.default, dict) else "N"
    if get_origin(field.annotation) is Literal:
        metavar = "|".join(map(str, get_args(field.annotation)))
    return Flag(name, str if is_text else _parse_toml_value, description, metavar=metavar)


def _build_layers(config: Path | None = None, **flag_values: Any) -> list[Layer]:
    return [read_config(config), flag_values] if config else [flag_values]


_SETTING_FLAGS = FlagGroup(
    "settings (a flag overrides --config, which overrides the preset)",
    [
        Flag("config", Path, "A TOML file of settings, such as a run's config.toml."),
        *(_make_flag(name, field) for name, field in list_setting_fields().items()),
    ],
    _build_layers,
)
SettingsLayers = Annotated[list[Layer], _SETTING_FLAGS]
