"""The simulator behind Malmo's TCP protocol. It replaces Minecraft in tests; it is not Minecraft."""

from env_bridge.malmo.standin.faults import Faults
from env_bridge.malmo.standin.server import StandIn

__all__ = ["Faults", "StandIn"]
