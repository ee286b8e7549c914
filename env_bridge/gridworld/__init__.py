"""The top-down backend, which plays a mission cell by cell."""

from env_bridge.gridworld.backend import GridBackend

__all__ = ["GridBackend"]
