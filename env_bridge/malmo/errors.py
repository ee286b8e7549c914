"""Errors of a Minecraft client. Each message names the client and a remedy."""

from env_bridge.utils.errors import InputError


class MinecraftError(InputError):
    """A Minecraft client failed to run the mission."""


class UnreachableError(MinecraftError):
    """A connection to the client failed, or a request got no reply."""


class ConnectBackError(MinecraftError):
    """The client accepted a mission, but did not connect to the bridge."""


class UnexpectedPeerError(MinecraftError):
    """A connection to one of a mission's ports came from another host than the mission's peer."""


class ClientBusyError(MinecraftError):
    """The client is running, or is reserved for, another mission."""


class VersionMismatchError(MinecraftError):
    """The client runs an unsupported version of Malmo."""


class InvalidTickError(MinecraftError):
    """The mission is running, but its frames or observations are missing or invalid."""


class WaitCanceledError(MinecraftError):
    """The cancel event was set during a wait for the client."""
