"""`cairn sweep`."""

import logging
from pathlib import Path

from agent_server.cli.formatting import format_table
from agent_server.runs.folder import RUNS
from agent_server.sweep.directory import read_job_evaluation
from agent_server.sweep.file import read_sweep
from agent_server.sweep.plan import plan_jobs
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)


def run(
    file: Path,
    /,
    out: Path | None = None,
    cpus: int | None = None,
    ray_address: str | None = None,
    dry_run: bool = False,
) -> None:
    """Train and evaluate every run of a sweep file, then report on them. The same command continues a sweep.

    Args:
        file: The sweep, in TOML.
        out: The sweep's directory. By default runs/ and the file's name.
        cpus: Number of this machine's CPUs to use. By default all; a run takes as many as its `threads`.
        ray_address: An existing Ray cluster that this machine is a node of, as HOST:PORT or auto.
        dry_run: Validate the file and list its runs, but start none.
    """
    if cpus is not None and (cpus < 1 or ray_address is not None):
        raise InputError("--cpus must be at least 1, and cannot be combined with --ray-address")
    out = out or RUNS / file.stem
    sweep = read_sweep(file)
    jobs = plan_jobs(sweep, file.parent)
    if dry_run:
        rows: list[list[object]] = [
            [job.name, f"{job.settings.ticks:,}", "done" if read_job_evaluation(job, out) else "to do"]
            for job in jobs
        ]
        print(format_table(["run", "ticks at most", ""], rows))
        return

    from agent_server.sweep.driver import run_sweep

    try:
        failed_names = run_sweep(sweep, jobs, out, ray_address, cpus)
    except KeyboardInterrupt:
        log.info("Stopped. The same command continues the sweep.")
        raise
    if len(failed_names) < len(jobs):
        from agent_server.cli import report

        report.run((out,))
    if failed_names:
        raise OperationalError(
            f"{len(failed_names)} of {len(jobs)} runs failed; the same command retries them"
        )
