"""Runs the unfinished jobs of a sweep, locally or on a Ray cluster."""

import logging
from contextlib import closing
from pathlib import Path

from agent_server.runs.folder import is_run_directory
from agent_server.runs.sweep_records import MANIFEST, Manifest, read_manifest
from agent_server.sweep.directory import lock_sweep_directory, read_job_evaluation
from agent_server.sweep.file import SweepFile
from agent_server.sweep.local import run_local_jobs
from agent_server.sweep.plan import Job

log = logging.getLogger(__name__)


def run_sweep(
    sweep: SweepFile, jobs: list[Job], sweep_directory: Path, ray_address: str | None, cpu_limit: int | None
) -> list[str]:
    """Returns the names of the jobs that failed. A failure does not stop the other jobs."""
    failed_names = []
    with lock_sweep_directory(sweep_directory):
        pending = [job for job in jobs if read_job_evaluation(job, sweep_directory) is None]
        _write_manifest(sweep, jobs, sweep_directory)
        log.info("%d of %d runs to do, in %s.", len(pending), len(jobs), sweep_directory)
        if not pending:
            return []
        if ray_address is None:
            results = run_local_jobs(pending, sweep_directory, cpu_limit)
        else:
            from agent_server.sweep.cluster import run_cluster_jobs

            results = run_cluster_jobs(pending, sweep_directory, ray_address)
        with closing(results):
            for number, (job, error) in enumerate(results, 1):
                if error is None:
                    log.info("[%d/%d] %s is done.", number, len(pending), job.name)
                else:
                    failed_names.append(job.name)
                    log.error("[%d/%d] %s failed: %s", number, len(pending), job.name, error)
    return failed_names


def _write_manifest(sweep: SweepFile, jobs: list[Job], sweep_directory: Path) -> None:
    """Runs that the sweep file no longer lists stay in the directory, and keep their labels."""
    labels = {job.name: job.label for job in jobs}
    for name, label in read_manifest(sweep_directory).labels.items():
        if is_run_directory(sweep_directory / name):
            labels.setdefault(name, label)
    Manifest(title=sweep.title, note=sweep.note, labels=labels).write_json(sweep_directory / MANIFEST)
