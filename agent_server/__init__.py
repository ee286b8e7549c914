"""Agents, replay, the service and the command line."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command line starts quickly.
_MODULE_BY_NAME = {
    "load_policy": "runs.policy",
    "evaluate": "evaluation.score",
    "train": "server.launch",
    "resume": "server.launch",
    "Control": "server.client",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
