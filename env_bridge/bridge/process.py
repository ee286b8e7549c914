"""Runs a bridge in a child process, and restarts it when it exits or freezes."""

import logging
import time
from typing import Any

from env_bridge.bridge.loop import BridgeOptions, run_bridge
from env_bridge.mission import Mission, parse_mission
from env_bridge.stored_layout import apply_stored_layout
from env_bridge.task import build_task_spec
from env_bridge.ticks import TaskSpec
from env_bridge.utils.child_process import ChildProcess, ParentProcess
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_SECONDS = 30.0
MIN_UPTIME_SECONDS = 30.0
MAX_EARLY_EXITS = 5
"""The limit on consecutive exits before MIN_UPTIME_SECONDS."""


class BridgeProcess:
    def __init__(self, mission: Mission, options: BridgeOptions) -> None:
        self._arguments = {
            "source": {"xml": mission.xml_text, "toml": mission.toml_text, "name": mission.name},
            "spec": build_task_spec(mission, options.backend),
            "options": options,
        }
        self._early_exit_count = 0
        self._child = self._start_child()

    def _start_child(self) -> ChildProcess:
        return ChildProcess(
            f"{__name__}:run_child", self._arguments, environment={"OPENBLAS_NUM_THREADS": "1"}
        )

    def restart_if_exited(self) -> None:
        """Restart the bridge if it has exited or frozen. Raises if it reported bad input or keeps exiting."""
        child = self._child
        heartbeat_time = child.get_heartbeat_time()
        if child.get_exit_code() is None:
            if time.monotonic() - heartbeat_time > HEARTBEAT_TIMEOUT_SECONDS:
                log.warning("The bridge sent no heartbeat for %g s; killing it.", HEARTBEAT_TIMEOUT_SECONDS)
                child.kill()
            return
        error = child.wait_for_error()
        child.close()
        if isinstance(error, InputError):
            raise error
        is_early_exit = heartbeat_time - child.start_time < MIN_UPTIME_SECONDS
        self._early_exit_count = self._early_exit_count + 1 if is_early_exit else 0
        cause = f"with the error: {error}" if error else child.describe_exit()
        if self._early_exit_count >= MAX_EARLY_EXITS:
            raise OperationalError(f"the bridge failed {self._early_exit_count} times in a row, last {cause}")
        log.warning("The bridge ended %s; starting it again.", cause)
        self._child = self._start_child()

    def request_stop(self) -> None:
        """Request a stop, without waiting for it."""
        self._child.request_stop()

    def close(self) -> None:
        self._child.close()


def run_child(parent: ParentProcess, source: dict[str, Any], spec: TaskSpec, options: BridgeOptions) -> None:
    run_bridge(apply_stored_layout(parse_mission(**source), spec), options, parent.stop)
