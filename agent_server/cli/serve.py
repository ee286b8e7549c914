"""`cairn serve`."""

from functools import partial
from pathlib import Path
from typing import Literal

from agent_server.cli.flags import SettingsLayers
from agent_server.cli.progress import UNLIMITED_TICKS, run_with_progress
from agent_server.server import launch
from agent_server.settings import resolve_settings
from env_bridge.transport.wire import DEFAULT_ADDRESS


def run(
    layers: SettingsLayers,
    mission: str,
    /,
    backend: Literal["sim", "grid", "malmo"] | None = None,
    minecraft: tuple[str, ...] = (),
    out: Path | None = None,
    resume: bool = False,
    bind: str | None = None,
    keys: Path | None = None,
    dashboard: bool = False,
    policy: Path | None = None,
    learn: bool | None = None,
) -> None:
    """Run the server alone. It selects actions for the bridges that connect, and learns from them.

    Args:
        mission: A built-in mission's name, or the path of a mission's XML file.
        backend: The backend of the bridges; sim and malmo can be mixed. By default that of --policy, or sim.
        minecraft: The HOST:PORT of Minecraft clients, for which the server starts a bridge itself.
        out: The run directory, which must be new or empty. By default a new one under runs/.
        resume: If --out already holds this run, resume it. Options that are not given keep their values.
        bind: The address to listen on, as tcp://HOST:PORT. By default tcp://127.0.0.1:5555.
        keys: A directory from `cairn keys`, for other machines or accounts. By default this account's keys.
        dashboard: Also serve the dashboard, on the loopback interface.
        policy: A run directory or policy file for a warm start, or to serve with --no-learn.
        learn: With --no-learn the server only selects actions, until it is stopped or reaches --ticks.
    """
    stored_config, stored_layers = launch.find_resumed_run(out, resume)
    if learn is None:
        learn = stored_config.learn if stored_config else True
    settings = resolve_settings({} if learn else {"ticks": UNLIMITED_TICKS}, *stored_layers, *layers)
    run_with_progress(
        partial(
            launch.train,
            mission,
            settings,
            out=out,
            or_resume=resume,
            backend=backend,
            minecraft=minecraft,
            own_bridge=bool(minecraft),
            bind=bind or (stored_config and stored_config.bind) or DEFAULT_ADDRESS,
            keys=keys,
            dashboard=dashboard,
            policy=policy,
            learn=learn,
        )
    )
