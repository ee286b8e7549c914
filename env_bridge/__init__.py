"""Missions, backends, preprocessing and the bridge to the agent server. Never imports torch."""

from typing import TYPE_CHECKING, Any

from env_bridge.registration import register_with_gymnasium

if TYPE_CHECKING:
    from env_bridge.mission import load_mission

__all__ = ["load_mission"]

register_with_gymnasium()


def __getattr__(name: str) -> Any:
    """Import the loader on first use, so that commands that read no mission start without lxml."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from env_bridge import mission

    return getattr(mission, name)
