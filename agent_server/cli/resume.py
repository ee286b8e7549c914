"""`cairn resume`."""

from functools import partial
from pathlib import Path

from agent_server.cli.flags import SettingsLayers
from agent_server.cli.progress import run_with_progress
from agent_server.server import launch


def run(
    layers: SettingsLayers,
    run_directory: Path,
    /,
    minecraft: tuple[str, ...] = (),
    bind: str | None = None,
    keys: Path | None = None,
    dashboard: bool = False,
) -> None:
    """Resume a run from its checkpoint. Settings given here, such as --ticks, replace the stored ones.

    Args:
        run_directory: The directory of the run.
        minecraft: Replaces the stored Minecraft clients.
        bind: Replaces the stored address to listen on.
        keys: Replaces the stored key directory.
        dashboard: Also serve the dashboard, on the loopback interface.
    """
    run_with_progress(
        partial(
            launch.resume,
            run_directory,
            *layers,
            minecraft=minecraft,
            bind=bind,
            keys=keys,
            dashboard=dashboard,
        )
    )
