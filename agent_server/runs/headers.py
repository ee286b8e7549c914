"""A policy file's header, and the selection of a run's best version."""

import logging
import math
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import BaseModel

from agent_server.runs.files import DamagedFileError, VersionedModel
from env_bridge.ticks import TaskSpec
from env_bridge.utils.errors import InputError

if TYPE_CHECKING:
    from env_bridge.mission import Mission

log = logging.getLogger(__name__)

POLICIES = "policies"
SUFFIX = ".safetensors"
SUCCESS_RATE_TOLERANCE = 0.04


class MissionText(BaseModel):
    """The mission's source files, which make a run or a policy self-contained."""

    name: str
    xml: str
    toml: str | None

    @classmethod
    def from_mission(cls, mission: Mission) -> Self:
        return cls(name=mission.name, xml=mission.xml_text, toml=mission.toml_text)

    def to_mission(self) -> Mission:
        from env_bridge.mission import parse_mission

        return parse_mission(self.xml, self.toml, name=self.name)


class RunSpec(BaseModel):
    """The agent, backend and task of a run."""

    agent: str
    backend: str
    spec: TaskSpec
    mission: MissionText

    def load_mission(self) -> Mission:
        from env_bridge.stored_layout import apply_stored_layout

        return apply_stored_layout(self.mission.to_mission(), self.spec)


class Score(BaseModel):
    """Of the greedy episodes since the previous version, or of those that made this one solved."""

    episodes: int = 0
    success_rate: float | None = None
    mean_return: float | None = None


class Version(BaseModel):
    number: int
    ticks: int
    origin: Literal["learner", "pushed"]
    source: str = ""  # the sender's name for a pushed policy
    score: Score = Score()
    solved: bool = False
    is_wide: bool = False  # it was saved in the wide stage

    @classmethod
    def select_highest_scoring(cls, versions: Collection[Self]) -> Self:
        """Each score gets one more episode with the worst result, so that few episodes count for less.

        Success rates that are about as high are compared by their return. The learner's versions come before
        pushed ones, and a tie goes to the newer version.
        """
        versions = [version for version in versions if version.origin == "learner"] or versions
        returns = (version.score.mean_return for version in versions)
        lowest_return = min((value for value in returns if value is not None), default=0.0)

        def get_value(version: Self, value: float | None, worst_value: float) -> float:
            weight = version.score.episodes / (version.score.episodes + 1)
            return -math.inf if value is None else weight * (value - worst_value)

        rates = {version.number: get_value(version, version.score.success_rate, 0) for version in versions}
        min_rate = max(rates.values()) - SUCCESS_RATE_TOLERANCE
        return max(
            (version for version in versions if rates[version.number] >= min_rate),
            key=lambda version: (
                get_value(version, version.score.mean_return, lowest_return),
                rates[version.number],
                version.number,
            ),
        )

    @classmethod
    def select_best(cls, versions: Collection[Self]) -> Self:
        """The final policy of a solved run, else the highest score."""
        newest = max(versions, key=lambda version: (version.origin == "learner", version.number))
        return newest if newest.solved else cls.select_highest_scoring(versions)


class PolicyHeader(VersionedModel):
    KIND: ClassVar[str] = "policy"

    subject: RunSpec
    version: Version
    player: dict[str, Any]


def get_version_path(run_directory: Path, number: int) -> Path:
    return run_directory / POLICIES / f"{number:06d}{SUFFIX}"


def read_versions(run_directory: Path) -> dict[int, Version]:
    versions = {}
    for path in sorted((run_directory / POLICIES).glob(f"*{SUFFIX}")):
        try:
            version = PolicyHeader.read_header(path).version
        except FileNotFoundError:
            continue  # pruned just now by the server
        except DamagedFileError as error:
            log.warning("%s. Only the run's intact versions are used.", error)
            continue
        if path == get_version_path(run_directory, version.number):
            versions[version.number] = version
    return versions


def resolve_policy_path(policy: str | Path) -> Path:
    """The file for a POLICY argument: itself, or a run directory's best version."""
    path = Path(policy)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a run directory or a policy file")
    if not path.is_dir():
        return path
    if not (versions := read_versions(path)):
        raise InputError(f"{path} holds no policy; give a run directory or a policy file")
    return get_version_path(path, Version.select_best(versions.values()).number)
