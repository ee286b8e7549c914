"""Write access to a run directory, which one process locks at a time."""

import itertools
import logging
import mmap
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import tomli_w
from filelock import FileLock, Timeout

from agent_server.runs.checkpoint import CHECKPOINT, REPLAY, format_checkpoint_remedy
from agent_server.runs.files import (
    PARTIAL,
    STALE_FILE_PATTERNS,
    DamagedFileError,
    to_json,
    write_text,
)
from agent_server.runs.folder import (
    CONFIG,
    EVENTS,
    LABELS,
    LAUNCH_CONFIG,
    LOCK,
    METRICS,
    RUNS,
    SUMMARY,
    is_run_directory,
    read_summary,
)
from agent_server.runs.headers import POLICIES
from agent_server.runs.launch_config import LaunchConfig
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)


def _create_numbered_directory(name: str) -> Path:
    stem = re.sub(r"[^\w-]", "_", name)
    for number in itertools.count(1):
        path = RUNS / f"{stem}-{number}"
        try:
            path.mkdir(parents=True)
            break
        except FileExistsError:
            if not RUNS.is_dir():
                raise
    return path


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._created_directories: list[Path] = []
        self._lock = FileLock(path / LOCK, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"{path} is in use by another Cairn process") from None

    @classmethod
    def create_run(cls, path: Path | None, name: str) -> Self:
        """Lock `path`, which must be new or empty, or else a new directory under runs/."""
        root = path or RUNS
        created = [directory for directory in (root, *root.parents) if not directory.exists()]
        if path is None:
            created.insert(0, path := _create_numbered_directory(name))
        path.mkdir(parents=True, exist_ok=True)
        cls._require_empty(path)
        run_directory = cls(path)
        run_directory._created_directories = created
        cls._require_empty(path)  # another run may have started and ended before the lock was acquired
        return run_directory

    @staticmethod
    def _require_empty(path: Path) -> None:
        if is_run_directory(path):
            raise InputError(
                f"{path} already holds a run; continue it with `cairn resume`, or choose another --out"
            )
        if any(entry.name != LOCK and entry.suffix != PARTIAL for entry in path.iterdir()):
            raise InputError(f"{path} is not empty; choose another --out")

    def write_launch_config(self, config: LaunchConfig) -> None:
        """Store what `cairn resume` needs, even if the run is killed before its first checkpoint."""
        config.write_json(self.path / LAUNCH_CONFIG)
        write_text(self.path / CONFIG, tomli_w.dumps(config.settings))
        for name in (POLICIES, REPLAY):
            (self.path / name).mkdir(exist_ok=True)
        for directory, pattern in itertools.product((self.path, self.path / POLICIES), STALE_FILE_PATTERNS):
            for stale_file in directory.glob(pattern):
                stale_file.unlink()

    @property
    def has_records(self) -> bool:
        return (self.path / METRICS).exists() and (self.path / METRICS).stat().st_size > 0

    def delete_run(self) -> None:
        """Undo `create_run` and `write_launch_config` for a run that never played, to allow a retry."""
        for name in (POLICIES, REPLAY):
            shutil.rmtree(self.path / name, ignore_errors=True)
        for pattern in (CHECKPOINT, CONFIG, LABELS, METRICS, SUMMARY, f"{EVENTS}.*", LAUNCH_CONFIG):
            for path in self.path.glob(pattern):
                path.unlink()
        self.close()
        (self.path / LOCK).unlink(missing_ok=True)
        for directory in self._created_directories:
            with suppress(OSError):  # another run may have started in it
                directory.rmdir()

    def prepare_restart(self) -> None:
        """For a run with no checkpoint: refuse if it had one, and otherwise back up its records."""
        summary = None
        with suppress(DamagedFileError):
            summary = read_summary(self.path)
        diverged_early = summary and summary["state"] == "diverged" and not any(self.path.glob(f"{REPLAY}/*"))
        if summary and summary["ticks"] and not diverged_early:
            raise InputError(
                f"{self.path} has played {summary['ticks']:,} ticks, but its {CHECKPOINT} is missing. "
                + format_checkpoint_remedy(self.path)
            )
        if self.has_records:
            backup = Path(tempfile.mkdtemp(prefix="before-restart-", dir=self.path))
            for path in (self.path / METRICS, self.path / REPLAY):
                if path.exists():
                    path.move_into(backup)
            log.warning("The run has no checkpoint, so it starts again. Its records are kept in %s.", backup)

    def truncate_metrics(self, size: int) -> None:
        """Drop the records after the checkpoint, whose ticks are no longer counted, and any partial line."""
        with (self.path / METRICS).open("ab+") as file:
            if size := min(size, file.tell()):
                with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as contents:
                    size = contents.rfind(b"\n") + 1
            file.truncate(size)

    def append_metrics(self, records: list[dict[str, Any]], sync: bool = False) -> int:
        """Returns the file's new size."""
        with (self.path / METRICS).open("ab") as file:
            file.write("".join(to_json(record) + "\n" for record in records).encode())
            if sync:
                file.flush()
                os.fsync(file.fileno())
            return file.tell()

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_text(self.path / SUMMARY, to_json(summary, indent=1) + "\n")

    def close(self) -> None:
        self._lock.release()
