"""Runs a sweep's jobs on this machine, each in a new child process."""

import logging
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Generator
from contextlib import closing, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

import joblib

from agent_server.sweep.plan import MAX_RETRIES, SAVE_TIMEOUT_SECONDS, Job, JobResult
from env_bridge.utils.child_process import ChildProcess
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)


class Allocation(NamedTuple):
    job: Job
    cpu_count: int
    gpu_id: str | None


def run_local_jobs(jobs: list[Job], sweep_directory: Path, cpu_limit: int | None) -> Generator[JobResult]:
    """Yields each job as it ends. Closing the generator stops the running jobs, which save a checkpoint."""
    cpu_limit = cpu_limit or joblib.cpu_count()  # unlike os.process_cpu_count, it honors a container's quota
    gpu_ids = list_gpu_ids() if any(job.needs_gpu for job in jobs) else []
    pending = list(jobs)
    running: dict[ChildProcess, Allocation] = {}
    retry_counts: Counter[str] = Counter()
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while pending or running:
            while allocation := allocate_next_job(pending, list(running.values()), cpu_limit, gpu_ids):
                pending.remove(allocation.job)
                running[_start_worker(allocation, sweep_directory)] = allocation
            ready = wait([child.connection for child in running])
            for child in [child for child in running if child.connection in ready]:
                job = running.pop(child).job
                error, is_retryable = _join_worker(child)
                if is_retryable and retry_counts[job.name] < MAX_RETRIES:
                    retry_counts[job.name] += 1
                    log.warning("Retrying %s: %s.", job.name, error)
                    pending.insert(0, job)
                else:
                    yield JobResult(job, error)
    finally:
        _stop_workers(list(running))
        signal.signal(signal.SIGTERM, previous_handler)


def list_gpu_ids() -> list[str]:
    """The value of CUDA_VISIBLE_DEVICES that selects each usable GPU. Raises InputError if there is none."""
    import torch

    if not (gpu_count := torch.cuda.device_count()):
        raise InputError('the sweep sets device = "cuda", and this machine has no usable GPU')
    visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible_ids.split(",")[:gpu_count] if visible_ids else [str(index) for index in range(gpu_count)]


def allocate_next_job(
    pending: list[Job], running: list[Allocation], cpu_limit: int, gpu_ids: list[str]
) -> Allocation | None:
    """The first pending job that is not waiting for a GPU, if enough CPUs are free for it."""
    used_gpu_ids = {allocation.gpu_id for allocation in running}
    free_gpu_ids = [gpu_id for gpu_id in gpu_ids if gpu_id not in used_gpu_ids]
    job = next((job for job in pending if free_gpu_ids or not job.needs_gpu), None)
    if job is None:
        return None
    cpu_count = min(job.settings.threads, cpu_limit)
    if cpu_count + sum(allocation.cpu_count for allocation in running) > cpu_limit:
        return None
    return Allocation(job, cpu_count, free_gpu_ids[0] if job.needs_gpu else None)


def _start_worker(allocation: Allocation, sweep_directory: Path) -> ChildProcess:
    job = allocation.job
    environment = {
        "OMP_NUM_THREADS": str(allocation.cpu_count),
        "PYTHONPATH": os.pathsep.join(sys.path),  # the worker must import the agents that `plan_jobs` checked
    }
    if allocation.gpu_id is not None:
        environment["CUDA_VISIBLE_DEVICES"] = allocation.gpu_id
    return ChildProcess(
        "agent_server.sweep.worker:run_local_job",
        {"job_json": job.model_dump_json(), "run_directory": sweep_directory.resolve() / job.name},
        environment=environment,
    )


def _join_worker(child: ChildProcess) -> tuple[str | None, bool]:
    """Returns the error message, if any, and whether a retry may succeed."""
    with closing(child):
        with suppress(EOFError):
            return child.connection.recv(), True  # preempted
        if error := child.wait_for_error():
            return str(error), False
        if exit_code := child.get_exit_code():
            return f"its worker ended {child.describe_exit()}", exit_code < 0
        return None, False


def _stop_workers(children: list[ChildProcess]) -> None:
    if children:
        log.info("Stopping the running jobs.")
    for child in children:
        child.terminate()  # saves a run in training, and ends a worker at once in any other phase
    deadline = time.monotonic() + SAVE_TIMEOUT_SECONDS
    for child in children:
        child.close(max(deadline - time.monotonic(), 0))
