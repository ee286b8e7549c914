"""A run's records as TensorBoard scalars, with the run's ticks as the step."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from agent_server.runs.folder import EVENTS


class EventWriter:
    """One file for each start of the run. No thread of its own, so a full disk is the caller's error."""

    def __init__(self, run_directory: Path, ticks: int) -> None:
        self._path = run_directory / f"{EVENTS}.{time.time_ns()}.cairn"
        # TensorBoard discards what an earlier start wrote from this step on, as metrics.jsonl does.
        restart = Event(step=ticks + 1, session_log=SessionLog(status=SessionLog.START))
        self._unwritten_events = [Event(file_version="brain.Event:2"), restart]

    def append_records(self, records: Iterable[dict[str, Any]]) -> None:
        events, self._unwritten_events = self._unwritten_events, []
        for record in records:
            if values := [
                Summary.Value(tag=tag, simple_value=value) for tag, value in _extract_scalars(record).items()
            ]:
                events.append(Event(step=record["ticks"], summary=Summary(value=values)))
        with self._path.open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())


def _extract_scalars(record: dict[str, Any]) -> dict[str, float]:
    if record["type"] == "learner":
        return _add_tag_prefix("learner", record["metrics"]) | _add_tag_prefix("total", record["counters"])
    if not record["scored"]:
        return {}
    episode_scalars = {
        name: record[name] for name in ("success", "return", "length") if record[name] is not None
    }
    scalars = _add_tag_prefix("episode", episode_scalars)
    scalars |= _add_tag_prefix(
        "subgoal", {name: tick is not None for name, tick in record["subgoals"].items()}
    )
    return scalars | (_add_tag_prefix("greedy", episode_scalars) if record["notes"].get("greedy") else {})


def _add_tag_prefix(group: str, values: dict[str, Any]) -> dict[str, float]:
    return {f"{group}/{name}": float(value) for name, value in values.items()}
