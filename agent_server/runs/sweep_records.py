"""What a sweep stores beside the files of its runs. Reports read both kinds."""

import logging
from pathlib import Path
from typing import ClassVar

from agent_server.runs.files import DamagedFileError, VersionedModel

log = logging.getLogger(__name__)

MANIFEST, EVALUATION = "sweep.json", "evaluation.json"


class Manifest(VersionedModel):
    KIND: ClassVar[str] = "sweep"

    title: str
    note: str
    labels: dict[str, str]  # of each run's directory, in the sweep file's order


class Evaluation(VersionedModel):
    """A finished run's score. Writing it is what marks the run as done."""

    KIND: ClassVar[str] = "evaluation"

    ticks: int  # that the run had trained for
    episodes: int
    success_rate: float | None
    all_subgoals_rate: float | None
    mean_ticks: float
    mean_return: float
    subgoals: dict[str, float]


def read_manifest(sweep_directory: Path) -> Manifest:
    if (sweep_directory / MANIFEST).is_file():
        try:
            return Manifest.read_json(sweep_directory / MANIFEST)
        except DamagedFileError as error:
            log.warning("%s. The sweep's title and labels are left out.", error)
    return Manifest(title="", note="", labels={})


def read_evaluation(run_directory: Path, ticks: int) -> Evaluation | None:
    """None if the run has no intact score, or has trained since its evaluation."""
    try:
        evaluation = Evaluation.read_json(run_directory / EVALUATION)
    except FileNotFoundError, DamagedFileError:
        return None
    return evaluation if evaluation.ticks == ticks else None
