"""Restores and validates a stored policy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agent_server.agents import load_agent_class
from agent_server.agents.slot_adapter import adapt_policy
from agent_server.core.policy import Observations, Policy
from agent_server.core.slot import Slot
from agent_server.core.types import Arrays
from agent_server.policies.network_player import NetworkPlayer
from agent_server.runs.files import DamagedFileError
from agent_server.runs.headers import PolicyHeader, resolve_policy_path
from env_bridge.mission.actions import remove_added_actions
from env_bridge.ticks import TaskSpec
from env_bridge.utils.errors import InputError

WARM_UP_STEPS = 2
POSE_SIZE = 5
# The fields of `TaskSpec` that a policy and a task must share, with their names in an error message.
COMPATIBILITY_FIELDS = {
    "view": "view",
    "observation": "frames",
    "actions": "actions",
    "latching": "latching commands",
    "items": "items in the frame",
}


def find_non_finite_array(arrays: Arrays) -> str | None:
    """The key of an array that holds an infinity or a NaN, if there is one."""
    return next((key for key, array in arrays.items() if not np.isfinite(array).all()), None)


def check_compatibility(policy_spec: TaskSpec, task_spec: TaskSpec) -> None:
    """A policy plays any mission with the same observations and actions as its own."""
    for field, description in COMPATIBILITY_FIELDS.items():
        expected, actual = getattr(policy_spec, field), getattr(task_spec, field)
        # A policy that was stored with only MarLO's actions never selects the later ones.
        if expected != actual and (field, expected) != ("actions", remove_added_actions(task_spec.actions)):
            raise InputError(
                f"the policy, trained on {policy_spec.mission}, does not fit {task_spec.mission}: "
                f"it has {description} {expected!r}, and this task has {actual!r}"
            )


def warm_up_policy(policy: Policy) -> None:
    """Step on blank frames, which detects a broken policy and triggers its lazy initialization."""
    spec, state = policy.spec, policy.initial_state(1)
    frames = np.zeros((1, *spec.observation.shape), spec.observation.dtype)
    pose, inventory = np.zeros((1, POSE_SIZE), np.float32), np.zeros((1, len(spec.items)), np.int16)
    for step_index in range(WARM_UP_STEPS):
        observations = Observations(frames, np.array([step_index == 0]), None, pose, inventory)
        actions, state = policy.step(observations, state)
        if actions.shape != (1, policy.action_repeat):
            raise ValueError(f"its actions have shape {actions.shape}, expected {(1, policy.action_repeat)}")
        for action in actions[0].tolist():
            if not 0 <= action < len(spec.actions):
                raise ValueError(f"it chose action {action} of {len(spec.actions)}")


def restore_policy(header: PolicyHeader, arrays: Arrays, trusted_agent: str | None = None) -> Policy:
    """Only `trusted_agent` may be a module's name: a file never chooses what is imported."""
    agent_name = header.subject.agent
    if ":" in agent_name and agent_name != trusted_agent:
        raise InputError(
            f"the policy's agent {agent_name!r} is neither built in nor installed, "
            "and Cairn imports a module only if you name it with --agent"
        )
    if (key := find_non_finite_array(arrays)) is not None:
        raise InputError(f"the policy's weights are not finite, in {key!r}")
    agent_class = load_agent_class(agent_name)
    try:
        policy = adapt_policy(agent_class.restore_player(header.subject.spec, header.player, arrays))
        warm_up_policy(policy)
    except Exception as error:  # an agent may raise anything on another agent's arrays
        raise InputError(
            f"the policy is not a working {agent_name}: {type(error).__name__}: {str(error)[:300]}"
        ) from None
    return policy


@dataclass(frozen=True)
class LoadedPolicy:
    """A stored policy with a per-tick interface, for a Gymnasium environment."""

    header: PolicyHeader
    player: NetworkPlayer

    @property
    def policy(self) -> Policy:
        return self.player.policy

    def start(self) -> Slot:
        """The carry for a new episode."""
        return Slot()

    def act(
        self, frame: np.ndarray, carry: Slot, met: np.ndarray | None = None, info: dict | None = None
    ) -> tuple[int, Slot]:
        """The greedy action for one tick's frame. The carry is updated in place and returned.

        `met` has a bool for each subgoal. Only policies of the `paper` preset read it.
        `info` is the environment's. Only the room worlds' policies read it, for position and inventory.
        """
        frame, spec = np.asarray(frame), self.player.spec
        shape, dtype = spec.observation.shape, spec.observation.dtype
        if frame.dtype != dtype or frame.shape not in (shape, (*shape, 1)):
            raise InputError(
                f"a frame is {dtype} of shape {(*shape, 1)}, not {frame.dtype} of shape {frame.shape}"
            )
        carry.frames.append(frame.reshape(shape).copy())
        carry.met, carry.facts = met, None
        if info and self.player.reads_facts:
            carry.facts = info["position"], [info["inventory"][item] for item in spec.items]
        return self.player.play([carry])[0], carry


def load_policy(policy: str | Path, agent: str | None = None) -> LoadedPolicy:
    """Load a policy file, or a run directory's best. `agent` allows a policy of that "module:Class"."""
    try:
        header, arrays = PolicyHeader.read(resolve_policy_path(policy))
    except DamagedFileError as error:
        raise DamagedFileError(f"{error}. Give a run's directory to use its best intact version") from None
    return LoadedPolicy(header, NetworkPlayer(restore_policy(header, arrays, agent)))
