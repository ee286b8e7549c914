"""Prints the table of docs/settings.md: python -m tests.docs.settings_table"""

import json
from functools import reduce

from agent_server.settings import list_setting_fields, resolve_settings

PRESETS = ("paper", "pixels", "fast")


def format_rows():
    presets = [resolve_settings({"preset": preset}) for preset in PRESETS]
    for name, field in list_setting_fields().items():
        values = (json.dumps(reduce(getattr, name.split("."), settings)) for settings in presets)
        cells = " | ".join(value.removesuffix(".0") for value in values)
        yield f"| `{name}` | {cells} | {field.description} |"


if __name__ == "__main__":
    print(*format_rows(), sep="\n")
