"""How a run was started: run.json, and the settings in config.toml."""

import tomllib
from pathlib import Path
from typing import Any, ClassVar

from agent_server.runs.files import DamagedFileError, VersionedModel
from agent_server.runs.folder import CONFIG, LAUNCH_CONFIG, is_run_directory
from agent_server.runs.headers import RunSpec
from agent_server.settings import complete_stored_settings
from env_bridge.utils.errors import InputError


class LaunchConfig(VersionedModel):
    """The field names are the keys of run.json."""

    KIND: ClassVar[str] = "run"

    subject: RunSpec
    settings: dict[str, Any]
    own_bridge: bool
    learn: bool
    minecraft: tuple[str, ...]
    realtime: bool
    bind: str | None
    keys: str | None
    policy: str | None = None

    @property
    def may_be_realtime(self) -> bool:
        """Whether a real-time bridge may connect."""
        return self.realtime or self.subject.backend == "malmo" or not self.own_bridge


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read settings from {path}: {error}") from None


def read_launch_config(run_directory: Path) -> LaunchConfig:
    if not is_run_directory(run_directory):
        raise InputError(f"{run_directory} is not a run directory: it has no {LAUNCH_CONFIG}")
    try:
        return LaunchConfig.read_json(run_directory / LAUNCH_CONFIG)
    except DamagedFileError as error:
        raise DamagedFileError(
            f"{error}. Restore it from a copy; `cairn eval` and --policy read the run's policies without it"
        ) from None


def read_stored_config(run_directory: Path) -> tuple[LaunchConfig, list[dict[str, Any]]]:
    """run.json and the settings layers: config.toml may have been edited, or not written before a kill."""
    config = read_launch_config(run_directory)
    settings = complete_stored_settings(config.settings)
    if not (run_directory / CONFIG).exists():
        return config, [settings]
    try:
        return config, [settings, read_config(run_directory / CONFIG)]
    except InputError as error:
        raise InputError(
            f"{error}. Correct the file, or delete it to use the settings in {LAUNCH_CONFIG}"
        ) from None
