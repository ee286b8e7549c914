"""Key prefixes, which nest the components' state dicts in one flat mapping."""

from collections.abc import Mapping


def add_key_prefix[Value](prefix: str, values: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{prefix}.{key}": value for key, value in values.items()}


def extract_key_prefix[Value](prefix: str, values: Mapping[str, Value]) -> dict[str, Value]:
    start = f"{prefix}."
    return {key.removeprefix(start): value for key, value in values.items() if key.startswith(start)}
