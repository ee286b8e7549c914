"""`cairn train`."""

from functools import partial
from pathlib import Path
from typing import Literal

from agent_server.cli.flags import SettingsLayers
from agent_server.cli.progress import run_with_progress
from agent_server.server import launch
from agent_server.settings import HUMAN, resolve_settings


def run(
    layers: SettingsLayers,
    mission: str,
    /,
    backend: Literal["sim", "grid", "malmo"] | None = None,
    minecraft: tuple[str, ...] = (),
    out: Path | None = None,
    resume: bool = False,
    policy: Path | None = None,
    realtime: bool | None = None,
    bind: str | None = None,
    keys: Path | None = None,
    dashboard: bool = False,
) -> None:
    """Train an agent on a mission, with the server and a bridge in one command.

    Args:
        mission: A built-in mission's name, or the path of a mission's XML file.
        backend: The environment backend. By default the simulator, or Minecraft if --minecraft is given.
        minecraft: The HOST:PORT of each Minecraft client.
        out: The run directory, which must be new or empty. By default a new one under runs/.
        resume: If --out already holds this run, resume it. Options that are not given keep their values.
        policy: A run directory or policy file of the same agent and preset, for a warm start.
        realtime: Run the simulator in real time, at 20 ticks per second.
        bind: The address to listen on, as tcp://HOST:PORT. By default a free port on this machine.
        keys: A directory from `cairn keys`, for other machines or accounts. By default this account's keys.
        dashboard: Also serve the dashboard, on the loopback interface. --expert human implies it.
    """
    _, stored_layers = launch.find_resumed_run(out, resume)
    settings = resolve_settings(*stored_layers, *layers)
    run_with_progress(
        partial(
            launch.train,
            mission,
            settings,
            out=out,
            or_resume=resume,
            policy=policy,
            backend=backend,
            minecraft=minecraft,
            realtime=realtime,
            bind=bind,
            keys=keys,
            dashboard=dashboard or settings.expert == HUMAN,
        )
    )
