"""The Minecraft backend: MarLO on Cairn's own Malmo client, and a stand-in for the game."""

from env_bridge.malmo.backend import MalmoBackend
from env_bridge.malmo.errors import MinecraftError
from env_bridge.malmo.timeouts import Patience

__all__ = ["MalmoBackend", "MinecraftError", "Patience"]
