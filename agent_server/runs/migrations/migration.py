"""The type that each migration module exports."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agent_server.core.types import Arrays

Header = dict[str, Any]


class Migration(NamedTuple):
    """Converts files of one `kind` from one format version to the next.

    Both functions also take the agent's name, since only that agent's keys may be renamed. The header is
    converted separately because listings read no arrays; `convert_arrays` gets it before `convert_header`.
    """

    kind: str
    convert_header: Callable[[Header, str], Header] = lambda header, agent_name: header
    convert_arrays: Callable[[Arrays, Header, str], Arrays] = lambda arrays, header, agent_name: arrays
