"""The sources of a run's data: a running server, or a run directory."""

import queue
import threading
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from agent_server.dashboard.images import encode_images, render_map_image
from agent_server.report.curves import compute_curve_ticks, compute_moving_average
from agent_server.report.history import History
from agent_server.runs.folder import LAUNCH_CONFIG, METRICS, parse_records, read_metrics_chunk, read_summary
from agent_server.runs.headers import RunSpec
from agent_server.runs.launch_config import read_launch_config
from agent_server.runs.versions import VersionStore
from agent_server.server.client import Control
from env_bridge.ticks import ObservationSpec
from env_bridge.utils.errors import InputError

JsonObject = dict[str, Any]
MAX_PATHS = 20
OVERALL_CURVES = {"success": "all episodes", "greedy_success": "greedy episodes"}


class Source(ABC):
    """A run has a new `start` each time that it is started or resumed, which may rewind its records."""

    def __init__(self) -> None:
        self._history_lock = threading.Lock()
        self._start: str | None = None
        self._observation: ObservationSpec | None = None

    @abstractmethod
    def get_run_spec(self) -> RunSpec: ...

    @abstractmethod
    def get_status(self) -> JsonObject: ...

    @abstractmethod
    def list_versions(self) -> JsonObject: ...

    @abstractmethod
    def read_records(self, offset: int) -> bytes: ...

    def send_request(self, kind: str, **fields: Any) -> JsonObject:
        raise InputError("only a running server can do that, and this run was opened from its directory")

    def encode_images(self, reply: Any) -> Any:
        self._observation = self._observation or self.get_run_spec().spec.observation
        return encode_images(reply, self._observation)

    def get_mission(self) -> JsonObject:
        run_spec = self.get_run_spec()
        self._observation = run_spec.spec.observation  # the page requests this again after a server restart
        return {
            "name": run_spec.spec.mission,
            "subgoals": run_spec.spec.subgoals,
            "ground": render_map_image(run_spec),
        }

    def read_history(self) -> JsonObject:
        """Each call reads only the records that are new."""
        with self._history_lock:
            if (start := self.get_status()["start"]) != self._start:
                self._spec = self.get_run_spec().spec
                self._start, self._offset, self._partial_line = start, 0, b""
                self._history = History(self._spec.subgoals)
            while chunk := self.read_records(self._offset):
                *lines, partial_line = (self._partial_line + chunk).split(b"\n")
                self._add_records(lines)
                self._offset, self._partial_line = self._offset + len(chunk), partial_line
            recent_paths = self._history.paths[-MAX_PATHS:]
            paths = [{"points": path.points, "won": path.succeeded} for path in recent_paths]
            return {"read": self._offset, "curves": self._compute_curves(), "paths": paths}

    def _add_records(self, lines: list[bytes]) -> None:
        try:
            self._history.add_records(parse_records(lines, METRICS), f"the run's {METRICS}")
        except InputError:
            self._start = None  # the next call rebuilds the partially updated history
            raise

    def _compute_curves(self) -> list[JsonObject]:
        overall = OVERALL_CURVES if self._spec.can_succeed else {"return": "return"}
        curve_keys = [("attempt_success", name, name) for name in self._spec.subgoals]
        curve_keys += [(measure, "", name) for measure, name in overall.items()]
        ticks, curves = compute_curve_ticks(self._history.ticks), []
        for measure, subgoal, name in curve_keys:
            values = compute_moving_average(self._history.series[measure, subgoal], ticks)
            has_value = np.isfinite(values)
            curves.append(
                {
                    "name": name,
                    "measure": measure,
                    "ticks": ticks[has_value].tolist(),
                    "values": values[has_value].tolist(),
                }
            )
        return curves


class ServerSource(Source):
    def __init__(self, address: str, key_directory: Path | None) -> None:
        super().__init__()
        self._address, self._key_directory = address, key_directory
        self._idle_clients: queue.SimpleQueue[Control] = queue.SimpleQueue()  # a client is not thread-safe
        self._idle_clients.put(Control(address, key_directory))

    def send_request(self, kind: str, **fields: Any) -> JsonObject:
        try:
            control = self._idle_clients.get_nowait()
        except queue.Empty:
            control = Control(self._address, self._key_directory)
        try:
            reply = control.ask(kind, **fields)
        except BaseException:
            control.close()  # or the queued request would reach the next server that starts
            raise
        self._idle_clients.put(control)
        return reply

    def close(self) -> None:
        while not self._idle_clients.empty():
            self._idle_clients.get().close()

    def get_run_spec(self) -> RunSpec:
        text = b""
        while chunk := self.send_request("subject", offset=len(text))["piece"]:
            text += chunk
        return RunSpec.model_validate_json(text)

    def get_status(self) -> JsonObject:
        return self.send_request("status")["status"]

    def list_versions(self) -> JsonObject:
        return self.send_request("list")

    def read_records(self, offset: int) -> bytes:
        return self.send_request("records", offset=offset)["piece"]


class DirectorySource(Source):
    def __init__(self, run_directory: Path) -> None:
        super().__init__()
        self._run_directory = run_directory

    def get_run_spec(self) -> RunSpec:
        return read_launch_config(self._run_directory).subject

    def get_status(self) -> JsonObject:
        if not (summary := read_summary(self._run_directory)):
            raise InputError(f"{self._run_directory} has no checkpoint yet")
        state = "unfinished" if summary["state"] == "running" else summary["state"]  # it may have been killed
        return summary | {
            "state": state,
            "start": str((self._run_directory / LAUNCH_CONFIG).stat().st_mtime_ns),
        }

    def list_versions(self) -> JsonObject:
        return {"live": None, "versions": VersionStore(self._run_directory).list_versions(live=None)}

    def read_records(self, offset: int) -> bytes:
        return read_metrics_chunk(self._run_directory, offset)
