"""A client with the interface of Malmo's `MalmoPython`, as far as MarLO uses it for a single agent.

Names follow that interface rather than PEP 8. Unlike in the native library, every wait has a timeout, the
error for a rejected mission includes the mod's reason, and the Malmo version is negotiated.
"""

from env_bridge.malmo.client.host import (
    AgentHost,
    ClientInfo,
    ClientPool,
    MissionErrorCode,
    MissionException,
    MissionRecordSpec,
)
from env_bridge.malmo.client.spec import MissionSpec
from env_bridge.malmo.client.state import WorldState

__all__ = [
    "AgentHost",
    "ClientInfo",
    "ClientPool",
    "MissionErrorCode",
    "MissionException",
    "MissionRecordSpec",
    "MissionSpec",
    "WorldState",
]
