"""The active policy. Loading and validation run off the acting thread, which only reads `active`."""

import logging
from dataclasses import dataclass
from typing import Any, Literal

from agent_server.core.policy import Policy
from agent_server.runs.headers import PolicyHeader, RunSpec, Version
from agent_server.runs.policy import check_compatibility, restore_policy
from agent_server.runs.versions import VersionStore
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ActivePolicy:
    mode: Literal["follow", "pinned", "pushed"]
    number: int | None = None
    policy: Policy | None = None


FOLLOW = ActivePolicy("follow")


class PolicyManager:
    """Each change is atomic: if it raises, the active policy is unchanged."""

    def __init__(self, versions: VersionStore, run_spec: RunSpec, has_learner: bool) -> None:
        self._versions = versions
        self._run_spec = run_spec
        self._has_learner = has_learner
        self.active = FOLLOW

    def restore_active(self) -> None:
        """Activate the policy that was active when the run stopped or, if its file is lost, the newest."""
        number = self._versions.active_history.history[-1]
        if number is not None and number not in self._versions:
            log.warning(
                "Version %d was live, but its file is damaged or missing; using the newest policy.", number
            )
            number = None
        if number is None and not self._has_learner:
            number = max((version.number for version in self._versions.get_all()), default=None)
        self.active = self._load_version(number)

    def push_policy(self, data: bytes, source: str) -> None:
        header, arrays = PolicyHeader.parse_bytes(data, source)
        check_compatibility(header.subject.spec, self._run_spec.spec)
        policy = restore_policy(header, arrays, self._run_spec.agent)
        version = Version(
            number=self._versions.reserve_number(), ticks=header.version.ticks, origin="pushed", source=source
        )
        self._versions.add_version(header.model_copy(update={"version": version}), arrays)
        log.info("Stored the pushed policy %s as version %d.", source, version.number)
        self._set_active(ActivePolicy("pushed", version.number, policy))

    def use_version(self, number: int) -> None:
        self._set_active(self._load_version(number))

    def follow_learner(self) -> None:
        if not self._has_learner:
            raise InputError("this server runs with --no-learn, so there is no learner to follow")
        self._set_active(FOLLOW)

    def roll_back(self) -> None:
        """Undo the last change. If there was none, pin the learner's previous version."""
        history = [
            number for number in self._get_history()[:-1] if number is None or number in self._versions
        ]
        if not history or (history[-1] is None and not self._has_learner):
            numbers = [version.number for version in self._versions.get_learner_versions()]
            history = [number for number in numbers[:-1] if number < (self.active.number or numbers[-1])]
            del history[:-1]
        if not history:
            raise InputError("there is no earlier policy to go back to")
        self._set_active(self._load_version(history[-1]), history)

    def list_versions(self) -> list[dict[str, Any]]:
        return self._versions.list_versions(self.active.number)

    def _get_history(self) -> list[int | None]:
        """The stored history, whose last entry `restore_active` may have replaced."""
        return [*self._versions.active_history.history[:-1], self.active.number]

    def _load_version(self, number: int | None) -> ActivePolicy:
        if number is None:
            return FOLLOW
        header, arrays = self._versions.read_version(number)
        mode: Literal["pinned", "pushed"] = "pinned" if header.version.origin == "learner" else "pushed"
        return ActivePolicy(mode, number, restore_policy(header, arrays, self._run_spec.agent))

    def _set_active(self, active: ActivePolicy, history: list[int | None] | None = None) -> None:
        if history is None:
            if active.number == self.active.number:
                return
            history = [*self._get_history(), active.number]
        self._versions.write_history(history)
        self.active = active
        log.info(
            "Live policy: %s.",
            "the learner" if active.number is None else f"version {active.number} ({active.mode})",
        )
