"""Runs a function in a child process that ends with its parent. Both sides of the protocol are here.

The child's standard input is a pipe from the parent: a byte on it requests a stop, and end-of-file means
that the parent has died. An unlinked file carries the arguments to the child and an error message back, and
its modification time is the child's heartbeat. So no call of the parent blocks on a child that is stuck.
"""

import logging
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from env_bridge.utils.command import EXIT_BAD_INPUT, EXIT_FAILED, OperationalError, configure_logging
from env_bridge.utils.errors import InputError

HEARTBEAT_INTERVAL_SECONDS = 1.0
ORPHAN_TIMEOUT_SECONDS = 3.0
STOP_TIMEOUT_SECONDS = 3.0
_EXIT_OPERATIONAL_ERROR = 3


@dataclass(frozen=True)
class ParentProcess:
    """The child's view of its parent."""

    connection: Connection
    stop: threading.Event
    """Set when the parent requests a stop or dies."""


class ChildProcess:
    """Calls `target(parent, **arguments)` in a new interpreter.

    The child's standard output goes to standard error, and a terminal's Ctrl-C does not reach it.

    Args:
        target: The function, as "module:function". The parent never imports the module.
        arguments: Picklable keyword arguments. Other accounts cannot read them, unlike a command line.
        niceness: Added to the child's scheduling niceness; higher values yield the CPU to other processes.
        pass_fds: File descriptors that stay open in the child, under the same numbers.
        environment: Added to the child's environment variables.
    """

    def __init__(
        self,
        target: str,
        arguments: Mapping[str, Any],
        *,
        niceness: int = 0,
        pass_fds: Collection[int] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._status_file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by `close`)
        pickle.dump(dict(arguments), self._status_file)
        self._status_file.seek(0)
        self.connection, child_connection = Pipe()
        descriptors = (self._status_file.fileno(), child_connection.fileno())
        self._modified_ns = os.fstat(descriptors[0]).st_mtime_ns
        self.start_time = self._heartbeat_time = time.monotonic()
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, target, *map(str, (niceness, *descriptors))],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=(*descriptors, *pass_fds),
                env={**os.environ, **(environment or {})},
                process_group=0,  # not a new session, which Linux would schedule regardless of its niceness
            )
        self.pid = self._process.pid

    def get_exit_code(self) -> int | None:
        """The exit code, which is negative after a signal, or None while the child runs."""
        return self._process.poll()

    def get_heartbeat_time(self) -> float:
        """The `time.monotonic()` of the last call that found a new heartbeat. Call it periodically."""
        if (modified_ns := os.fstat(self._status_file.fileno()).st_mtime_ns) != self._modified_ns:
            self._modified_ns, self._heartbeat_time = modified_ns, time.monotonic()
        return self._heartbeat_time

    def wait_for_error(self) -> InputError | OperationalError | None:
        """Wait for the child to exit, and return the InputError or OperationalError that it raised."""
        exit_code = self._process.wait()
        if exit_code not in (EXIT_BAD_INPUT, _EXIT_OPERATIONAL_ERROR):
            return None
        self._status_file.seek(0)
        message = self._status_file.read().decode(errors="replace")
        return InputError(message) if exit_code == EXIT_BAD_INPUT else OperationalError(message)

    def describe_exit(self) -> str:
        """Wait for the child to exit, and return "by signal N" or "with code N"."""
        exit_code = self._process.wait()
        return f"by signal {-exit_code}" if exit_code < 0 else f"with code {exit_code}"

    def request_stop(self) -> None:
        """Set `parent.stop` in the child, without waiting."""
        assert self._process.stdin
        if self.get_exit_code() is None:
            with suppress(BrokenPipeError):
                self._process.stdin.write(b"\0")

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()

    def close(self, timeout_seconds: float = STOP_TIMEOUT_SECONDS) -> None:
        """Request a stop, close the connection, and kill the child if it outlasts `timeout_seconds`."""
        self.request_stop()
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_seconds)
        with self._process:  # waits, and closes the pipe
            self.kill()
        self._status_file.close()


def _send_heartbeats(status_descriptor: int) -> NoReturn:
    while True:
        os.utime(status_descriptor)
        time.sleep(HEARTBEAT_INTERVAL_SECONDS)


def _monitor_parent(stop: threading.Event) -> NoReturn:
    while os.read(0, 1):
        stop.set()
    stop.set()
    time.sleep(ORPHAN_TIMEOUT_SECONDS)
    os._exit(EXIT_FAILED)


def _run_target(target: str, niceness: int, status_descriptor: int, connection_descriptor: int) -> int:
    """The child's main function. Returns the exit code."""
    os.nice(niceness)  # before any thread starts, since each has its own niceness on Linux
    signal.signal(
        signal.SIGTTOU, signal.SIG_IGN
    )  # a background process group may still write to the terminal
    configure_logging(logging.WARNING)
    parent = ParentProcess(Connection(connection_descriptor), threading.Event())
    threading.Thread(target=_monitor_parent, args=(parent.stop,), daemon=True).start()
    threading.Thread(target=_send_heartbeats, args=(status_descriptor,), daemon=True).start()
    with open(status_descriptor, "rb", closefd=False) as status_file:
        arguments = pickle.load(status_file)
    os.ftruncate(status_descriptor, 0)
    try:
        pkgutil.resolve_name(target)(parent, **arguments)
    except (InputError, OperationalError) as error:
        os.pwrite(status_descriptor, str(error).encode(errors="backslashreplace"), 0)
        return EXIT_BAD_INPUT if isinstance(error, InputError) else _EXIT_OPERATIONAL_ERROR
    except Exception as error:
        is_disconnected = isinstance(error, EOFError | ConnectionError)
        if not (is_disconnected and parent.stop.wait(HEARTBEAT_INTERVAL_SECONDS)):
            sys.excepthook(type(error), error, error.__traceback__)
            return EXIT_FAILED
    return 0


if __name__ == "__main__":
    _exit_code = _run_target(sys.argv[1], *map(int, sys.argv[2:]))
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(_exit_code)  # the parent may be waiting, and unloading numba or torch takes about a second
