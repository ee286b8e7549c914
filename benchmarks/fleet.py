"""A server and its bridges as real processes, for the service benchmarks."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_server.server.client import Control

ServerStatus = dict[str, Any]
TIMEOUT_SECONDS = 600.0  # the first start compiles the simulator
ENDLESS_FLAGS = ("--no-early-stop", "--ticks", str(10**9))
CAIRN_COMMAND = (sys.executable, "-m", "agent_server.cli")


def find_free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


class Fleet:
    def __init__(self, parent_directory: Path, mission: str) -> None:
        self.run_directory, self.address = parent_directory / "run", find_free_address()
        self.control = Control(self.address, patience=TIMEOUT_SECONDS)
        self._mission = mission
        self._processes: list[subprocess.Popen[bytes]] = []

    def start_server(self, *flags: str) -> subprocess.Popen[bytes]:
        """Resumes the run, if there is one."""
        run_flags = "--bind", self.address, "--out", str(self.run_directory), "--resume"
        return self._start_process("serve", [*run_flags, *flags])

    def start_training(self, *flags: str) -> subprocess.Popen[bytes]:
        return self._start_process(
            "train", ["--bind", self.address, "--out", str(self.run_directory), *flags]
        )

    def start_bridge(self, env_count: int, *flags: str) -> subprocess.Popen[bytes]:
        return self._start_process("bridge", ["--connect", self.address, "--envs", str(env_count), *flags])

    def _start_process(self, command: str, flags: Sequence[str]) -> subprocess.Popen[bytes]:
        process = subprocess.Popen([*CAIRN_COMMAND, command, self._mission, *flags], stdout=sys.stderr)
        self._processes.append(process)
        return process

    def wait_until(
        self, condition: Callable[[ServerStatus], bool], poll_seconds: float = 0.5
    ) -> ServerStatus:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition(status := self.control.status()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"timed out after {TIMEOUT_SECONDS:g} s; the last status was {status}")
            time.sleep(poll_seconds)
        return status

    def close(self) -> None:
        self.control.close()
        for process in self._processes:
            process.kill()
            process.wait()


@contextmanager
def open_fleet(mission: str) -> Iterator[Fleet]:
    with TemporaryDirectory() as directory, closing(Fleet(Path(directory), mission)) as fleet:
        yield fleet
