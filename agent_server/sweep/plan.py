"""Expands a sweep file into jobs, and validates all of them before the first one starts."""

import itertools
import math
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from agent_server.agents import load_agent_class
from agent_server.core.flat_settings import FlatSettings, flatten_settings, format_settings
from agent_server.runs.headers import MissionText
from agent_server.server.launch import apply_mission_defaults
from agent_server.setting_scope import has_effect, remove_ineffective_settings
from agent_server.settings import Settings, resolve_settings
from agent_server.sweep.file import SweepFile
from env_bridge.bridge.loop import resolve_backend
from env_bridge.mission import Mission, load_mission
from env_bridge.task import build_task_spec
from env_bridge.utils.errors import InputError

MAX_RUNS = 10_000
MAX_RETRIES = 3
SAVE_TIMEOUT_SECONDS = 60.0
MAX_NAME_BYTES = 100
SCHEDULES = (
    "learning.warmup",
    "learning.target_period",
    "explore.epsilon_steps",
    "replay.beta_steps",
    "meta.min_labels",
    "meta.period",
    "meta.epsilon_steps",
    "meta.target_period",
)


class Job(BaseModel):
    """All that a worker needs for one run."""

    name: str  # of its run directory
    label: str
    mission: MissionText
    mission_hash: str
    backend: str
    settings: Settings
    episodes: int

    @property
    def needs_gpu(self) -> bool:
        return self.settings.device == "cuda"


class JobResult(NamedTuple):
    job: Job
    error: str | None


def plan_jobs(sweep: SweepFile, base_directory: Path) -> list[Job]:
    """Ordered by seed, then as in the file. Mission paths are relative to `base_directory`."""
    axes = _build_grid_axes(sweep)
    run_count = len(sweep.missions) * len(sweep.seeds) * max(len(sweep.variants), 1)
    run_count *= math.prod(len(values) for values in axes.values())
    if run_count > MAX_RUNS:
        raise InputError(f"the sweep has {run_count:,} runs, and the limit is {MAX_RUNS:,}")
    missions = [
        load_mission(base_directory / Path(name).expanduser() if Path(name).suffix else name)
        for name in sweep.missions
    ]
    configurations = _build_configurations(sweep, axes)
    jobs: dict[str, Job] = {}
    is_used: dict[str, bool] = {}  # a setting that the runs share needs only one agent that uses it
    for seed, mission, (configuration_label, overrides) in itertools.product(
        sweep.seeds, missions, configurations
    ):
        try:
            settings = _resolve_job_settings(overrides | {"seed": seed}, sweep.shortened_from)
        except InputError as error:
            raise InputError(
                f"{configuration_label}: {error}" if configuration_label else str(error)
            ) from None
        for setting in overrides:
            is_used[setting] = is_used.get(setting, False) or has_effect(setting, settings)
        label = configuration_label or settings.agent
        name = _format_directory_name(f"{mission.name} {label}" if len(missions) > 1 else label, seed)
        if name in jobs:
            raise InputError(f"two runs would share the directory {name}; is a label or a value given twice?")
        jobs[name] = Job(
            name=name,
            label=label,
            mission=MissionText.from_mission(mission),
            mission_hash=mission.hash,
            backend=resolve_backend(sweep.backend, (), mission.default_backend),
            settings=apply_mission_defaults(mission, remove_ineffective_settings(settings)),
            episodes=sweep.episodes,
        )
    if unused_names := [name for name, used in is_used.items() if not used]:
        raise InputError(f"no agent that is given {', '.join(unused_names)} uses it; remove that")
    _validate_agents(list(jobs.values()), {mission.hash: mission for mission in missions})
    return list(jobs.values())


def _build_grid_axes(sweep: SweepFile) -> dict[str, list]:
    axes = flatten_settings(sweep.grid)
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"[grid] needs a list of values for {name}; a single value goes in [settings]")
    if sweep.agents and "agent" in axes:
        raise InputError("the agents are listed twice, in `agents` and in [grid]")
    return ({"agent": sweep.agents} if sweep.agents else {}) | axes


def _build_configurations(sweep: SweepFile, axes: dict[str, list]) -> list[tuple[str, FlatSettings]]:
    """The label and settings of every variant at every point of the grid."""
    common_settings = flatten_settings(sweep.settings)
    variants = [
        (variant.label.strip(), flatten_settings(variant.model_extra or {})) for variant in sweep.variants
    ]
    configurations = []
    for label, overrides in variants or [("", {})]:
        if "seed" in common_settings | overrides | axes:
            raise InputError("seed is not a setting here; list `seeds = [...]` at the top of the file")
        if conflicts := overrides.keys() & axes:
            raise InputError(
                f"{label}: {min(conflicts)} is set both by this variant and for the whole product"
            )
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            varied = format_settings({name: value for name, value in point.items() if len(axes[name]) > 1})
            configurations.append(
                (", ".join(filter(None, (label, varied))), common_settings | overrides | point)
            )
    return configurations


def _resolve_job_settings(overrides: FlatSettings, shortened_from: int | None) -> Settings:
    """`shortened_from` scales the preset's schedules, but not those that `overrides` sets."""
    settings = resolve_settings(overrides)
    if shortened_from is None:
        return settings
    if settings.ticks > shortened_from:
        raise InputError(f"ticks = {settings.ticks} is above shortened_from = {shortened_from}")
    full_length, scale = flatten_settings(settings.model_dump()), settings.ticks / shortened_from
    scaled = {name: min(full_length[name], max(1, round(full_length[name] * scale))) for name in SCHEDULES}
    return resolve_settings(scaled | overrides)


def _format_directory_name(label: str, seed: int) -> str:
    stem = re.sub(r"[^\w.=+]+", "-", label.lower()).strip("-.")
    if not stem or len(stem.encode()) > MAX_NAME_BYTES:
        stem = f"{stem.encode()[:MAX_NAME_BYTES].decode(errors='ignore')}{zlib.crc32(label.encode()):08x}"
    return f"{stem}-seed{seed}"


def _validate_agents(jobs: list[Job], missions: dict[str, Mission]) -> None:
    """Construct each distinct agent once. Memory and devices depend on the worker, and are not checked."""
    distinct_jobs = {
        (job.settings.agent, job.settings.expert, str(job.settings.own), job.mission_hash): job
        for job in jobs
    }
    for job in distinct_jobs.values():
        settings = job.settings.model_copy(update={"ticks": 1, "device": "cpu"})
        try:
            load_agent_class(settings.agent)(
                build_task_spec(missions[job.mission_hash], job.backend), settings
            )
        except InputError as error:
            raise InputError(f"{job.label}: {error}") from None
