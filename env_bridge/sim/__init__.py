"""A fast simulator of Malmo missions in a flat world."""

from env_bridge.sim.backend import SimBackend
from env_bridge.sim.game import Game
from env_bridge.sim.overhead import Map, overhead_map
from env_bridge.sim.world import World, get_world

__all__ = ["Game", "Map", "SimBackend", "World", "get_world", "overhead_map"]
