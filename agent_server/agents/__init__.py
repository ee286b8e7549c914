"""The registry of agents. Importing this package does not load torch."""

import difflib
import pkgutil
from importlib.metadata import entry_points
from typing import Any, Protocol, runtime_checkable

from agent_server.presets import AGENTS, DISCOVERY_AGENTS
from env_bridge.utils.errors import InputError

DISCOVERY_AGENT_CLASSES = {
    "uhrl": "agent_server.agents.discovery.agent:UhrlAgent",
    "stepwise-uhrl": "agent_server.agents.discovery.agent:UhrlAgent",
    "tabular-q": "agent_server.agents.discovery.rooms.tabular_q:TabularQAgent",
}
ENTRY_POINT_GROUP = "cairn.agents"


@runtime_checkable
class AgentClass(Protocol):
    """A class or factory. It builds an agent from `(spec, settings)`, and a policy from its export."""

    def __call__(self, *arguments: Any) -> Any: ...

    def restore_player(self, *arguments: Any) -> Any: ...


def load_agent_class(name: str) -> AgentClass:
    """The class of a `BatchedAgent` or an `Agent`: built in, installed, or named as module:Class."""
    if name in AGENTS:
        return import_object("agent_server.agents.dqn_agent:DqnAgent")
    if name in DISCOVERY_AGENTS:
        return import_object(DISCOVERY_AGENT_CLASSES[name])
    if ":" in name:
        if not isinstance(imported := import_object(name), AgentClass):
            raise InputError(f"{name} is not an agent class: it has no restore_player")
        return imported
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        known_names = [*AGENTS, *DISCOVERY_AGENTS, *installed.names]
        nearest = difflib.get_close_matches(name, known_names, n=1, cutoff=0)[0]
        raise InputError(f"unknown agent {name!r}; did you mean {nearest}?")
    return installed[name].load()


def import_object(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name}: {error}") from None
