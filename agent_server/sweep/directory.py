"""A sweep's directory: its lock, its finished runs, and the runs that a cluster returns."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agent_server.core.flat_settings import flatten_settings
from agent_server.runs.files import PARTIAL, DamagedFileError
from agent_server.runs.folder import LOCK, is_run_directory, read_summary
from agent_server.runs.launch_config import read_stored_config
from agent_server.runs.run_directory import RunDirectory
from agent_server.runs.sweep_records import MANIFEST, Evaluation, read_evaluation
from agent_server.settings import resolve_settings
from agent_server.sweep.plan import Job
from env_bridge.utils.errors import InputError


@contextmanager
def lock_sweep_directory(sweep_directory: Path) -> Iterator[None]:
    """Lock `sweep_directory`, which must be new, empty or a sweep's."""
    sweep_directory.mkdir(parents=True, exist_ok=True)
    if not (sweep_directory / MANIFEST).exists() and {path.name for path in sweep_directory.iterdir()} - {
        LOCK,
        MANIFEST + PARTIAL,
    }:
        raise InputError(f"{sweep_directory} is not empty, and holds no sweep; choose another --out")
    with closing(RunDirectory(sweep_directory)):
        yield


def read_job_evaluation(job: Job, sweep_directory: Path) -> Evaluation | None:
    """None until the job is done. Raises InputError if its directory holds anything but this run."""
    run_directory = sweep_directory / job.name
    if not is_run_directory(run_directory):
        if run_directory.exists() and any(
            path.name != LOCK and path.suffix != PARTIAL for path in run_directory.iterdir()
        ):
            raise InputError(
                f"{run_directory} is not empty, and holds no run; move it, or choose another --out"
            )
        return None
    _check_run_matches_job(job, run_directory)
    try:
        summary = read_summary(run_directory)
    except DamagedFileError:
        return None  # resuming the run writes it again
    evaluation = read_evaluation(run_directory, summary["ticks"]) if summary else None
    return evaluation if evaluation and evaluation.episodes == job.episodes else None


def _check_run_matches_job(job: Job, run_directory: Path) -> None:
    config, layers = read_stored_config(run_directory)
    run_spec = config.subject
    stored = flatten_settings(resolve_settings(*layers).model_dump())
    stored |= {"mission": run_spec.spec.mission_hash, "backend": run_spec.backend}
    expected = flatten_settings(job.settings.model_dump()) | {
        "mission": job.mission_hash,
        "backend": job.backend,
    }
    names = set(stored | expected)
    if config.settings.keys() != job.settings.model_dump().keys():  # an earlier release had other presets
        names = {"mission", "backend", *flatten_settings(job.settings.model_dump(exclude_unset=True))}
    for name in sorted(names):
        if stored.get(name) != expected.get(name):
            raise InputError(
                f"{run_directory} was run with {name} = {stored.get(name)}, "
                f"and the sweep now has {expected.get(name)}; remove that directory, or choose another --out"
            )


def extract_run_archive(archive_bytes: bytes, run_directory: Path) -> None:
    """Creates `run_directory` atomically, replacing an unfinished attempt at the same run."""
    with tempfile.TemporaryDirectory(dir=run_directory.parent, prefix=".") as temporary_directory:
        extracted = Path(temporary_directory, run_directory.name)
        with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
            archive.extractall(extracted)
        if run_directory.exists():
            RunDirectory(run_directory).close()  # raises if another process has resumed the run
            shutil.rmtree(run_directory)
        extracted.rename(run_directory)
