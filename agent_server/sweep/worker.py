"""One job of a sweep, in a local child process or a Ray task: train, then evaluate."""

import io
import shutil
import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

from agent_server.evaluation.score import evaluate
from agent_server.runs.checkpoint import REPLAY
from agent_server.runs.folder import LOCK, is_run_directory
from agent_server.runs.sweep_records import EVALUATION, Evaluation
from agent_server.server.launch import train
from agent_server.sweep.plan import Job
from env_bridge.utils.child_process import ParentProcess
from env_bridge.utils.command import stop_on_signals

PROGRESS_INTERVAL_SECONDS = 60.0


class PreemptedError(Exception):
    """The worker was stopped before the run finished, so the job can be retried."""


def run_job(job_json: str, run_directory: Path, stop: threading.Event) -> None:
    """Resumes from the checkpoint of an earlier attempt, if `run_directory` has one."""
    job = Job.model_validate_json(job_json)
    last_print_time = time.monotonic()

    def print_progress(status: dict[str, Any]) -> None:
        nonlocal last_print_time
        if time.monotonic() - last_print_time >= PROGRESS_INTERVAL_SECONDS:
            last_print_time = time.monotonic()
            print(f"{job.name}: {status['ticks']:,} of at most {job.settings.ticks:,} ticks", file=sys.stderr)

    with stop_on_signals(stop):  # Ray cancels a task with SIGINT, and a local sweep sends SIGTERM
        summary = train(
            job.mission.to_mission(),
            # A stored run has them already, with the preset of the release that started it.
            None if is_run_directory(run_directory) else job.settings,
            out=run_directory,
            or_resume=True,
            backend=job.backend,
            stop=stop,
            watch=print_progress,
        )
    if stop.is_set():
        raise PreemptedError(f"its worker was stopped at {summary['ticks']:,} ticks")
    score = evaluate(run_directory, episodes=job.episodes, agent=job.settings.agent)
    Evaluation.model_validate(score | {"ticks": summary["ticks"]}).write_json(run_directory / EVALUATION)


def run_local_job(parent: ParentProcess, job_json: str, run_directory: Path) -> None:
    """Sends the parent a message only if the job was preempted."""
    try:
        run_job(job_json, run_directory, parent.stop)
    except PreemptedError as error:
        parent.connection.send(str(error))


def run_remote_job(job_json: str, job_id: str) -> bytes:
    """Returns the run as a zip archive, without its replay. A retry on the same node resumes by `job_id`."""
    run_directory = Path(tempfile.gettempdir(), f"cairn-{job_id}")
    run_directory.mkdir(mode=0o700, exist_ok=True)
    try:
        run_job(job_json, run_directory, threading.Event())
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path in run_directory.rglob("*"):
                if (name := path.relative_to(run_directory)).parts[0] not in (REPLAY, LOCK):
                    archive.write(path, name)
        return buffer.getvalue()
    finally:
        shutil.rmtree(run_directory)
