"""The schema of a sweep file."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agent_server.runs.launch_config import read_config
from env_bridge.utils.errors import InputError

MAX_FILE_BYTES = 2**20


class Variant(BaseModel):
    """A label, and any settings."""

    model_config = ConfigDict(extra="allow", strict=True)

    label: Annotated[str, Field(pattern=r"\S", max_length=100)]


class SweepFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    title: str = ""
    note: str = ""
    missions: Annotated[list[str], Field(min_length=1)]
    backend: Literal["sim", "grid"] | None = None
    agents: list[str] = []
    seeds: Annotated[list[int], Field(min_length=1)] = [0]
    episodes: Annotated[int, Field(ge=1)] = 100
    shortened_from: Annotated[int, Field(ge=1)] | None = None
    settings: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    variants: list[Variant] = []


def read_sweep(path: Path) -> SweepFile:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes, which is too large for a sweep file")
    try:
        return SweepFile.model_validate(read_config(path))
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_format_validation_error, error.errors()[:3]))}") from None


def _format_validation_error(details: Any) -> str:
    name = ".".join(map(str, details["loc"]))
    if details["type"] != "extra_forbidden":
        return f"{name}: {details['msg']}"
    suggestions = difflib.get_close_matches(name, SweepFile.model_fields, n=1)
    return f"unknown key {name}; " + (
        f"did you mean {suggestions[0]}?" if suggestions else "settings go in [settings]"
    )
