"""Starts a new run or resumes a stored one: the checks and file changes that precede serving."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Any

from agent_server.runs.checkpoint import CHECKPOINT, Checkpoint
from agent_server.runs.files import DamagedFileError
from agent_server.runs.folder import read_summary
from agent_server.runs.headers import resolve_policy_path
from agent_server.runs.launch_config import LaunchConfig, read_launch_config
from agent_server.runs.run_directory import RunDirectory
from agent_server.runs.stats import RunStats
from agent_server.server.builder import ServerBuilder
from agent_server.server.policy_manager import PolicyManager
from agent_server.server.run_writer import RunWriter
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)


def start_run(builder: ServerBuilder, output_directory: Path | None) -> dict[str, Any]:
    with closing(RunDirectory.create_run(output_directory, builder.mission.name)) as directory:
        try:
            directory.write_launch_config(builder.config)
            return builder.run_server(
                directory, lambda _, policies: _push_fixed_policy(builder.config, policies)
            )
        except Exception as error:
            if not directory.has_records and not isinstance(error, OperationalError):  # which can be resumed
                directory.delete_run()
            raise


def resume_run(builder: ServerBuilder, run_directory: Path, has_more_ticks: bool) -> dict[str, Any]:
    """With `has_more_ticks`, a solved run trains on."""
    config, stored_config = builder.config, read_launch_config(run_directory)
    if (actual := _format_identity(config)) != (expected := _format_identity(stored_config)):
        raise InputError(f"{run_directory} is a run of {expected}, and cannot continue as {actual}")
    if summary := _find_final_summary(run_directory, builder, has_more_ticks):
        log.info("%s is finished, and is left unchanged. A higher --ticks continues it.", run_directory)
        return summary | {"run": str(run_directory)}

    def prepare_run(writer: RunWriter, policies: PolicyManager) -> None:
        policies.restore_active()
        if policies.active.policy is None or config.policy != stored_config.policy:
            _push_fixed_policy(config, policies)
        writer.directory.write_launch_config(config)  # the new settings are now known to fit the checkpoint
        has_new_settings = any(
            value != stored_config.settings.get(key)
            for key, value in config.settings.items()
            if key != "ticks"
        )
        if not _is_finished(writer.stats, builder, has_more_ticks) and (
            has_new_settings or writer.has_converged
        ):
            writer.clear_greedy_results()
        log.info("Resuming at %s ticks.", f"{writer.stats.ticks:,}")

    with closing(RunDirectory(run_directory)) as directory:
        if not (run_directory / CHECKPOINT).exists():
            directory.prepare_restart()
        return builder.run_server(directory, prepare_run)


def _is_finished(stats: RunStats, builder: ServerBuilder, has_more_ticks: bool) -> bool:
    settings = builder.settings
    has_converged = stats.has_converged(settings.solved_after, builder.config.subject.spec.can_succeed)
    return (settings.early_stop and not has_more_ticks and has_converged) or stats.ticks >= settings.ticks


def _find_final_summary(
    run_directory: Path, builder: ServerBuilder, has_more_ticks: bool
) -> dict[str, Any] | None:
    """The summary of a run that is finished, and would stay so under the builder's settings."""
    try:
        summary = read_summary(run_directory)
        stats = Checkpoint.read_header(run_directory / CHECKPOINT, builder.settings.agent).tally
    except DamagedFileError, FileNotFoundError:
        return None  # resuming repairs it, or names the remedy
    if not (summary and summary["state"] == "finished" and _is_finished(stats, builder, has_more_ticks)):
        return None
    return summary | {"policy": resolve_policy_path(run_directory).relative_to(run_directory).as_posix()}


def _push_fixed_policy(config: LaunchConfig, policies: PolicyManager) -> None:
    if config.policy and not config.learn:
        policies.push_policy(resolve_policy_path(config.policy).read_bytes(), config.policy)


def _format_identity(config: LaunchConfig) -> str:
    """What a resume may not change."""
    spec = config.subject.spec
    learner = "{agent} ({preset})".format(**config.settings) if config.learn else "--no-learn"
    return f"{learner} on {spec.mission} ({spec.mission_hash[:12]}, {spec.view})"
