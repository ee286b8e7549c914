"""`train` and `resume`: from their arguments to a launch configuration."""

import logging
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_server.presets import PPO
from agent_server.runs.folder import is_run_directory
from agent_server.runs.headers import MissionText, PolicyHeader, RunSpec, resolve_policy_path
from agent_server.runs.launch_config import LaunchConfig, read_stored_config
from agent_server.server.builder import ServerBuilder
from agent_server.server.lifecycle import resume_run, start_run
from agent_server.server.server import StatusCallback
from agent_server.setting_scope import reject_ineffective_settings
from agent_server.settings import Settings, resolve_settings
from env_bridge.bridge.loop import list_client_addresses, resolve_backend
from env_bridge.mission import Mission, load_mission
from env_bridge.mission.lint import lint_mission
from env_bridge.mission.rooms import RoomWorld
from env_bridge.stored_layout import apply_stored_layout
from env_bridge.task import build_task_spec
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

ROOM_ENV_COUNT = 20  # a room world's tick costs far less than a message


def train(
    mission: str | Path | Mission,
    settings: Settings | Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    or_resume: bool = False,
    backend: str | None = None,
    minecraft: tuple[str, ...] = (),
    realtime: bool | None = None,
    own_bridge: bool = True,
    bind: str | None = None,
    keys: Path | None = None,
    policy: str | Path | None = None,
    learn: bool = True,
    dashboard: bool = False,
    stop: threading.Event | None = None,
    watch: StatusCallback | None = None,
) -> dict[str, Any]:
    """Run until the mission is solved, the ticks are spent or `stop` is set.

    Returns the run's summary, with its directory under "run". With `or_resume`, an existing run in `out`
    is continued, and keeps every setting and option that is not given again, except `own_bridge` and `learn`.
    Without `own_bridge`, the server waits for bridges at `bind`. `policy` is the warm start, or without
    `learn` the fixed policy. `watch` gets the status twice a second, on a thread of its own.
    """
    start_time = time.monotonic()
    out = None if out is None else Path(out)
    stored, stored_layers = find_resumed_run(out, or_resume)
    if not isinstance(settings, Settings):
        settings = resolve_settings(*stored_layers, settings or {})
    elif stored:
        settings = resolve_settings(*stored_layers, settings.model_dump(exclude_unset=True))
    reject_ineffective_settings(settings, *stored_layers)
    mission = mission if isinstance(mission, Mission) else load_mission(mission)
    default_backend = mission.default_backend
    if stored:
        default_backend = stored.subject.backend
        if not minecraft and stored.minecraft and backend in (None, default_backend):
            minecraft, own_bridge = stored.minecraft, True
        realtime = stored.realtime if realtime is None else realtime
        policy, bind = policy or stored.policy, bind or stored.bind
        keys = keys or (Path(stored.keys) if stored.keys else None)
    elif policy and not own_bridge:
        default_backend = PolicyHeader.read_header(resolve_policy_path(policy)).subject.backend
    if not learn and policy is None:
        raise InputError("--no-learn needs --policy, to have something to play")
    backend = resolve_backend(backend, minecraft, default_backend)
    list_client_addresses(backend, minecraft)
    for diagnostic in lint_mission(mission):
        if diagnostic.level != "note":
            log.warning("%s", diagnostic)
    if stored and stored.subject.spec.mission_hash == mission.hash:
        mission = apply_stored_layout(mission, stored.subject.spec)
    settings = apply_mission_defaults(mission, settings)
    config = LaunchConfig(
        subject=RunSpec(
            agent=settings.agent,
            backend=backend,
            spec=build_task_spec(mission, backend),
            mission=MissionText.from_mission(mission),
        ),
        settings=_dump_settings(settings),
        own_bridge=own_bridge,
        learn=learn,
        policy=str(Path(policy).resolve()) if policy else None,
        minecraft=minecraft,
        realtime=bool(realtime),
        bind=bind,
        keys=str(keys.resolve()) if keys else None,
    )
    builder = ServerBuilder(
        config, settings, mission, start_time, stop or threading.Event(), watch, dashboard
    )
    if stored and out:
        # A supervisor repeats its command, so the same --ticks must not restart a solved run.
        return resume_run(builder, out, has_more_ticks=settings.ticks > stored.settings["ticks"])
    return start_run(builder, out)


def find_resumed_run(out: Path | None, or_resume: bool) -> tuple[LaunchConfig | None, list[dict[str, Any]]]:
    """The launch configuration and settings layers of the run that --resume continues, if there is one."""
    if or_resume and out is None:
        raise InputError("--resume needs --out, to know which run to continue")
    if or_resume and out and is_run_directory(out):
        return read_stored_config(out)
    return None, []


def apply_mission_defaults(mission: Mission, settings: Settings) -> Settings:
    """The settings with the defaults that depend on the mission. A given `envs` holds in every stage."""
    has_env_count = "envs" in settings.model_fields_set
    if has_env_count and settings.wide.after and "envs" not in settings.wide.model_fields_set:
        return settings.model_copy(update={"wide": settings.wide.model_copy(update={"envs": settings.envs})})
    if isinstance(mission, RoomWorld) and not has_env_count and settings.agent != PPO:
        return settings.model_copy(update={"envs": ROOM_ENV_COUNT})
    return settings


def resume(
    run: str | Path,
    *changes: dict[str, Any],
    minecraft: tuple[str, ...] = (),
    bind: str | None = None,
    keys: Path | None = None,
    dashboard: bool = False,
    stop: threading.Event | None = None,
    watch: StatusCallback | None = None,
) -> dict[str, Any]:
    """Continue a run as it was started, except for `changes` to its settings and the addresses given here.

    A solved run that is given more ticks trains on until new episodes solve it again.
    """
    start_time = time.monotonic()
    run = Path(run)
    stored, stored_layers = read_stored_config(run)
    settings = resolve_settings(*stored_layers, *changes)
    reject_ineffective_settings(settings, *stored_layers)
    overrides = {
        "settings": _dump_settings(settings),
        "minecraft": minecraft,
        "bind": bind,
        "keys": str(keys.resolve()) if keys else None,
    }
    config = stored.model_copy(update={name: value for name, value in overrides.items() if value})
    list_client_addresses(config.subject.backend, config.minecraft)
    mission = config.subject.load_mission()
    config.subject.spec = build_task_spec(mission, config.subject.backend)
    builder = ServerBuilder(
        config, settings, mission, start_time, stop or threading.Event(), watch, dashboard
    )
    return resume_run(builder, run, has_more_ticks=any("ticks" in layer for layer in changes))


def _dump_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude_none=True)
