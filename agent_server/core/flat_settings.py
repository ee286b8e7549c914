"""Settings as one mapping from dotted names, such as `learning.rate`, to values."""

from typing import Any

from env_bridge.utils.errors import InputError

FlatSettings = dict[str, Any]
SELF_DESCRIBING_SETTINGS = ("agent", "preset", "mission", "backend")


def flatten_settings(settings: dict[str, Any]) -> FlatSettings:
    """Accepts nested and dotted names. Raises InputError if a setting is given in both forms."""
    flat_settings: FlatSettings = {}
    for name, value in settings.items():
        entries = {f"{name}.{key}": value[key] for key in value} if isinstance(value, dict) else {name: value}
        if duplicates := flat_settings.keys() & entries:
            raise InputError(f"the setting {min(duplicates)} is given twice")
        flat_settings |= entries
    return flat_settings


def format_settings(settings: FlatSettings) -> str:
    """Comma-separated `name=value` pairs, with only the value for SELF_DESCRIBING_SETTINGS."""
    texts = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in settings.items()
    }
    return ", ".join(
        text if name in SELF_DESCRIBING_SETTINGS else f"{name}={text}" for name, text in texts.items()
    )
