"""`python -m env_bridge`: the same as `cairn bridge`, for a machine without torch."""

import sys
from pathlib import Path
from typing import Literal

from env_bridge.bridge.loop import DEFAULT_TIMEOUT_SECONDS, BridgeOptions, resolve_backend, run_bridge
from env_bridge.mission import load_mission
from env_bridge.transport.wire import DEFAULT_ADDRESS
from env_bridge.utils.command import run_command, stop_on_signals


def run(
    mission: str,
    /,
    connect: str = DEFAULT_ADDRESS,
    backend: Literal["sim", "grid", "malmo"] | None = None,
    minecraft: tuple[str, ...] = (),
    envs: int = 1,
    realtime: bool = False,
    keys: Path | None = None,
    patience: float = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Step a mission's environments for a running server, which selects the actions.

    Args:
        mission: A built-in mission's name, or the path of a mission's XML file.
        connect: The server's address, as tcp://HOST:PORT.
        backend: The environment backend. By default the simulator, or Minecraft if --minecraft is given.
        minecraft: The HOST:PORT of each Minecraft client.
        envs: Number of simulated environments.
        realtime: Run the simulator in real time, at 20 ticks per second.
        keys: A directory with server.key and bridge.key_secret. By default this account's own keys.
        patience: Timeout in seconds for a server that does not reply.
    """
    loaded_mission = load_mission(mission)
    backend_name = resolve_backend(backend, minecraft, loaded_mission.default_backend)
    options = BridgeOptions(connect, backend_name, minecraft, envs, realtime, keys, patience)
    with stop_on_signals() as stop:
        run_bridge(loaded_mission, options, stop)


if __name__ == "__main__":
    run_command(run, sys.argv[1:], "python -m env_bridge")
