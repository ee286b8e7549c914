"""The file names in a run directory, and the readers of its metrics and summary."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from agent_server.runs.files import DamagedFileError

log = logging.getLogger(__name__)

RUNS = Path("runs")
LOCK = ".lock"
LAUNCH_CONFIG = "run.json"
CONFIG = "config.toml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
EVENTS = "events.out.tfevents"
LABELS = "labels.safetensors"
METRICS_CHUNK_BYTES = 2**18  # well within a message's header


def read_metrics(run: Path) -> list[dict[str, Any]]:
    return list(stream_metrics(run))


def stream_metrics(run: Path) -> Iterator[dict[str, Any]]:
    """A run's records, excluding a last line that is still being written."""
    if (run / METRICS).exists():
        with (run / METRICS).open("rb") as file:
            yield from parse_records((line for line in file if line.endswith(b"\n")), run / METRICS)


def parse_records(lines: Iterable[bytes], source: object) -> Iterator[dict[str, Any]]:
    for line in filter(bytes.strip, lines):
        try:
            yield json.loads(line)
        except ValueError:
            log.warning("%s: skipped a line that is not JSON: %r", source, line[:40])


def read_summary(run: Path) -> dict[str, Any] | None:
    """None until the first checkpoint."""
    try:
        summary = json.loads((run / SUMMARY).read_bytes())
        if isinstance(summary["ticks"], int) and isinstance(summary["state"], str):
            return summary
    except FileNotFoundError:
        return None
    except ValueError, KeyError, TypeError:
        pass
    raise DamagedFileError(f"{run / SUMMARY} is damaged; `cairn resume {run}` writes it again")


def read_metrics_chunk(run: Path, offset: int) -> bytes:
    """The bytes of metrics.jsonl from `offset`, for a reader that tails the file."""
    with (run / METRICS).open("rb") as file:
        file.seek(offset)
        return file.read(METRICS_CHUNK_BYTES)


def is_run_directory(path: Path) -> bool:
    return (path / LAUNCH_CONFIG).is_file()
