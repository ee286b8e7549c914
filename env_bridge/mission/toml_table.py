"""Typed access to a mission's TOML file, with line numbers in errors."""

import math
import re
import tomllib
import unicodedata
from typing import Any

from env_bridge.mission import limits
from env_bridge.mission.names import format_unknown_name, normalize_name
from env_bridge.utils.errors import InputError, format_location

Table = dict[str, Any]
Interval = tuple[float, float]
SIDECAR_KEYS = ("world", "tick_cost", "max_ticks", "items", "success", "start", "subgoals")


def find_key_line(text: str, key: str, first_line: int = 1) -> int:
    pattern = re.compile(rf"[^#]*\b{re.escape(key)}\s*[=\].]")
    lines = enumerate(text.split("\n")[first_line - 1 :], first_line)
    return next((line_number for line_number, line in lines if pattern.match(line)), first_line)


def parse_root_table(text: str, keys: tuple[str, ...], source: str) -> TomlTable:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        raise InputError(
            format_location(source, int(line[1]) if line else None, f"malformed TOML: {error}")
        ) from None
    return TomlTable(table, keys, text, source)


class TomlTable:
    """Typed access to one TOML table. Errors include the line number of the key."""

    def __init__(self, table: Table, keys: tuple[str, ...], text: str, source: str, line: int = 1) -> None:
        self.values, self.file_text, self.source, self.line = table, text, source, line
        for key in table:
            if key not in keys:
                hint = "; it belongs above the first [section]" if key in SIDECAR_KEYS else ""
                message = f"{key} is misplaced{hint}" if hint else format_unknown_name("key", key, keys)
                raise InputError(format_location(source, self._find_line(key), message))

    def make_error(self, key: str, message: str) -> InputError:
        return InputError(format_location(self.source, self._find_line(key), f"{key}: {message}"))

    def _find_line(self, key: str) -> int:
        return find_key_line(self.file_text, key, self.line)

    def read_table(self, key: str, keys: tuple[str, ...]) -> TomlTable:
        if not isinstance(self.values[key], dict):
            raise self.make_error(key, f"expected a table with the keys {', '.join(keys)}")
        return TomlTable(self.values[key], keys, self.file_text, self.source, self._find_line(key))

    def read_string(self, key: str) -> str:
        value = self.values[key]
        if not isinstance(value, str) or not value.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", value):
            raise self.make_error(key, "expected one line of text in quotes")
        return unicodedata.normalize("NFC", value.strip())

    def read_choice(self, key: str, choices: list[str]) -> str:
        if (value := self.read_string(key).lower()) not in choices:
            raise self.make_error(key, format_unknown_name("value", value, choices))
        return value

    def read_number(self, key: str, minimum: float, maximum: float) -> float:
        value = self.values[key]
        if isinstance(value, str):
            raise self.make_error(key, "expected a number, with no quotes around it")
        if type(value) not in (int, float) or not minimum <= value <= maximum:
            raise self.make_error(
                key, f"expected a number from {minimum:,} to {maximum:,.0f}, not {value!r:.60}"
            )
        return float(value)

    def read_count(self, key: str, maximum: int) -> int:
        if not (value := self.read_number(key, 1, maximum)).is_integer():
            raise self.make_error(key, f"expected an integer, not {value}")
        return int(value)

    def read_numbers(self, key: str, values: Any, expected_form: str) -> tuple[float, ...]:
        if not (
            isinstance(values, list)
            and len(values) == len(expected_form.split(","))
            and all(type(value) in (int, float) and abs(value) <= limits.MAX_COORDINATE for value in values)
        ):
            raise self.make_error(key, f"expected numbers as in {expected_form}, not {values!r:.60}")
        return tuple(map(float, values))

    def read_interval(self, key: str) -> Interval | None:
        if key not in self.values:
            return None
        value = self.values[key]
        bounds = self.read_numbers(key, value if isinstance(value, list) else [value, value], "[from, to]")
        return min(bounds), max(bounds)

    def read_cell_interval(self, key: str) -> Interval | None:
        interval = self.read_interval(key)
        return interval and (float(math.floor(interval[0])), float(math.floor(interval[1])))

    def read_names(self, key: str, kind: str, valid_names: frozenset[str]) -> tuple[str, ...]:
        value = self.values[key]
        names = value.split() if isinstance(value, str) else value
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self.make_error(key, f"expected the name of one {kind} in quotes, or a list of names")
        for name in names:
            if normalize_name(name) not in valid_names:
                raise self.make_error(key, format_unknown_name(kind, name, valid_names))
        return tuple(dict.fromkeys(map(normalize_name, names)))
