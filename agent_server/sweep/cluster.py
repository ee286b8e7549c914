"""Runs a sweep's jobs as tasks on an existing Ray cluster.

It never starts a Ray node, because a node's API server queries the cloud providers' metadata addresses.
"""

import logging
import os
import secrets
import socket
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_server.sweep.directory import extract_run_archive
from agent_server.sweep.plan import MAX_RETRIES, SAVE_TIMEOUT_SECONDS, Job, JobResult
from agent_server.sweep.worker import PreemptedError, run_remote_job
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError
from env_bridge.utils.extras import require_extra_imports

# Ray would deduplicate the progress lines of different runs, and color them even in a log file.
os.environ.setdefault("RAY_DEDUP_LOGS", "0")
os.environ.setdefault("RAY_COLOR_PREFIX", "0")
with require_extra_imports("cluster"):
    import ray

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 10.0


def run_cluster_jobs(jobs: list[Job], sweep_directory: Path, address: str) -> Generator[JobResult]:
    """Yields each job as it ends. Closing the generator cancels the remaining jobs."""
    remote_function = ray.remote(  # type: ignore[call-overload]  # Ray's hints lack the documented list form
        max_calls=1,  # a new process for each run, which releases its memory
        max_retries=MAX_RETRIES,
        retry_exceptions=[PreemptedError],
    )(run_remote_job)
    pending = {}
    with _connect_to_cluster(address):
        try:
            for job in jobs:
                task = remote_function.options(
                    name=job.name, num_cpus=job.settings.threads, num_gpus=int(job.needs_gpu)
                )
                pending[task.remote(job.model_dump_json(), secrets.token_hex(16))] = job
            while pending:
                (reference,), _ = ray.wait(list(pending), fetch_local=False)
                job = pending.pop(reference)
                yield JobResult(job, _fetch_run(reference, sweep_directory / job.name))
        finally:
            if pending:
                log.info("Stopping the running jobs.")
                for reference in reversed(pending):  # queued tasks first, or they would take the freed CPUs
                    ray.cancel(reference)
                ray.wait(
                    list(pending), num_returns=len(pending), timeout=SAVE_TIMEOUT_SECONDS, fetch_local=False
                )


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[None]:
    if address == "auto":  # Ray would substitute the variable unchecked, and "local" there starts a node
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _check_address(address)
    try:
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError) as error:
            raise OperationalError(f"cannot join the Ray cluster at {address}: {error}") from None
        yield
    finally:
        ray.shutdown()


def _check_address(address: str) -> None:
    """Ray would retry an unreachable address for many minutes, and ignore signals meanwhile."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 2**16:
        raise InputError(f"--ray-address takes the head node's HOST:PORT or auto, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise OperationalError(f"no Ray cluster answers at {address}: {error}") from None


def _fetch_run(reference: ray.ObjectRef, run_directory: Path) -> str | None:
    """Writes a finished task's files to `run_directory`, or returns its error message."""
    try:
        archive = ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        is_expected = isinstance(error.cause, InputError | OperationalError | PreemptedError)
        return str(error.cause) if is_expected else error.traceback_str
    except ray.exceptions.RayError as error:
        return f"its worker was lost ({type(error).__name__}) after {MAX_RETRIES} retries"
    extract_run_archive(archive, run_directory)
    return None
