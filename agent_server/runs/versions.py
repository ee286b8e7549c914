"""A run's numbered policies, and the history of the active one."""

import itertools
import logging
import threading
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from agent_server.core.types import Arrays
from agent_server.runs.files import DamagedFileError, VersionedModel
from agent_server.runs.headers import POLICIES, SUFFIX, PolicyHeader, Version, get_version_path, read_versions
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

KEEP_NEWEST = 8
MAX_HISTORY_LENGTH = 100
WRITE_TIMEOUT_SECONDS = 5.0


class ActivePolicyHistory(VersionedModel):
    KIND: ClassVar[str] = "list of live policies"

    # The last entry is the active version; None follows the learner.
    history: list[int | None] = Field(default=[None], min_length=1)
    pinned: list[int] = Field(default=[])  # every version that has ever been active


class VersionStore:
    """Shared by the acting, learner and control threads. The acting thread never takes the lock."""

    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory
        self._history_path = run_directory / POLICIES / "live.json"
        self._lock = threading.Condition()
        self._unwritten_numbers: set[int] = set()
        self._stored = read_versions(run_directory)
        self.active_history = self._read_history()
        # A damaged file's number is not used again either.
        used_numbers = [
            int(path.stem) for path in (run_directory / POLICIES).glob(f"*{SUFFIX}") if path.stem.isdecimal()
        ]
        self._numbers = itertools.count(max(used_numbers + self.active_history.pinned, default=0) + 1)

    def _read_history(self) -> ActivePolicyHistory:
        try:
            return ActivePolicyHistory.read_json(self._history_path)
        except FileNotFoundError:
            return ActivePolicyHistory()
        except DamagedFileError as error:
            log.warning("%s. The newest policy is live, and every stored version is kept.", error)
            return ActivePolicyHistory(pinned=list(self._stored))  # any of them may have been pinned

    def __contains__(self, number: int) -> bool:
        return number in self._stored

    def reserve_number(self) -> int:
        self._unwritten_numbers.add(number := next(self._numbers))
        return number

    def get_all(self) -> list[Version]:
        return sorted(self._stored.copy().values(), key=lambda version: version.number)

    def get_learner_versions(self) -> list[Version]:
        return [version for version in self.get_all() if version.origin == "learner"]

    def list_versions(self, live: int | None) -> list[dict[str, Any]]:
        versions = self.get_all()
        best_number = Version.select_best(versions).number if versions else None
        return [
            version.model_dump()
            | {
                "live": version.number == live,
                "best": version.number == best_number,
                "pinned": version.number in self.active_history.pinned,
            }
            for version in versions
        ]

    def add_version(self, header: PolicyHeader, arrays: Arrays) -> None:
        header.write(get_version_path(self._run_directory, header.version.number), arrays)
        with self._lock:
            self._stored[header.version.number] = header.version
            self._unwritten_numbers.discard(header.version.number)
            self._lock.notify_all()
            if header.version.origin == "learner":
                self._prune_versions()

    def _prune_versions(self) -> None:
        learner_versions = self.get_learner_versions()
        kept_numbers = {Version.select_highest_scoring(learner_versions).number, *self.active_history.pinned}
        kept_numbers.update([version.number for version in learner_versions if version.solved][-1:])
        for version in learner_versions[:-KEEP_NEWEST]:
            if version.number not in kept_numbers:
                del self._stored[version.number]
                get_version_path(self._run_directory, version.number).unlink(missing_ok=True)

    def _require_version(self, number: int) -> None:
        # The status names a version as soon as it acts, which is shortly before its file is written.
        self._lock.wait_for(lambda: number not in self._unwritten_numbers, WRITE_TIMEOUT_SECONDS)
        if number not in self._stored:
            raise InputError(f"the run has no version {number}; `cairn policy list` shows those it has")

    def read_version(self, number: int) -> tuple[PolicyHeader, Arrays]:
        with self._lock:
            self._require_version(number)
            return PolicyHeader.read(get_version_path(self._run_directory, number))

    def write_history(self, history: list[int | None]) -> None:
        """Store a new history, whose last entry is the active version."""
        with self._lock:
            pinned = set(self.active_history.pinned)
            if history[-1] is not None:
                self._require_version(history[-1])
                pinned.add(history[-1])
            active_history = ActivePolicyHistory(history=history[-MAX_HISTORY_LENGTH:], pinned=sorted(pinned))
            active_history.write_json(self._history_path)
            self.active_history = active_history
