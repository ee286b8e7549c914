"""Starts a run from another run's policy."""

import logging
from pathlib import Path

from agent_server.agents.interface import SupportsWarmStart
from agent_server.core.types import Arrays
from agent_server.runs.checkpoint import CHECKPOINT, Checkpoint
from agent_server.runs.files import DamagedFileError
from agent_server.runs.headers import PolicyHeader, RunSpec, Version, resolve_policy_path
from agent_server.runs.policy import check_compatibility, restore_policy
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)


def warm_start_agent(agent: object, run_spec: RunSpec, policy: Path) -> Version:
    """If `policy` is a run directory of the same mission, the agent also gets its checkpoint's arrays."""
    if not isinstance(agent, SupportsWarmStart):
        raise InputError(f"{run_spec.agent} cannot start from a policy; `cairn serve --no-learn` can play it")
    header, arrays = PolicyHeader.read(resolve_policy_path(policy))
    if header.subject.agent != run_spec.agent:
        raise InputError(
            f"{policy} is a policy of {header.subject.agent}, and this run trains {run_spec.agent}; "
            "give the same --agent and --preset"
        )
    check_compatibility(header.subject.spec, run_spec.spec)
    restore_policy(header, arrays, run_spec.agent)  # raises if it cannot play
    checkpoint_arrays: Arrays = {}
    if header.subject.spec.mission_hash == run_spec.spec.mission_hash and (policy / CHECKPOINT).exists():
        try:
            checkpoint_arrays = Checkpoint.read(policy / CHECKPOINT, run_spec.agent)[1]
        except DamagedFileError as error:
            log.warning("Starting from the weights alone, since %s.", error)
    agent.warm_start(header.player, arrays, checkpoint_arrays)
    return header.version
