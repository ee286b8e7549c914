"""Shared by all commands: logging, signal handling and exit codes."""

import io
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from env_bridge.utils.arguments import parse_arguments
from env_bridge.utils.errors import InputError

EXIT_BAD_INPUT, EXIT_FAILED, EXIT_INTERRUPTED = 2, 1, 130


class OperationalError(RuntimeError):
    """A failure that is neither bad input nor a bug. Commands print the message and exit 1."""


class _StderrHandler(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # the progress display redirects sys.stderr while it is active
        super().emit(record)


_HANDLER = _StderrHandler()


def configure_logging(level: int = logging.INFO) -> None:
    for package in ("env_bridge", "agent_server"):
        logger = logging.getLogger(package)
        logger.setLevel(level)
        logger.addHandler(_HANDLER)
        logger.propagate = False  # marlo gives the root logger a handler of its own


@contextmanager
def map_errors_to_exit_codes(prog: str) -> Iterator[None]:
    """Turn expected errors into a short message and an exit code. Other exceptions keep their traceback."""
    try:
        yield
    except (InputError, OperationalError, OSError) as error:
        print(f"{prog}: {error}", file=sys.stderr)
        path_errors = (
            FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError | PermissionError
        )
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError | path_errors) else EXIT_FAILED)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)


def run_command(function: Callable[..., Any], args: Sequence[str], prog: str) -> None:
    """Call `function` with the arguments parsed from `args`. `prog` is the command's name in messages."""
    configure_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the console's encoding may lack characters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    with map_errors_to_exit_codes(prog):
        arguments = parse_arguments(function, args, prog)
        function(*arguments.args, **arguments.kwargs)


@contextmanager
def stop_on_signals(event: threading.Event | None = None) -> Iterator[threading.Event]:
    """Yields an event that SIGINT and SIGTERM set. After a SIGINT, raises KeyboardInterrupt on exit."""
    stop = event or threading.Event()
    received_signals = []

    def handle_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:  # a second signal may interrupt `set` while it holds its lock
            stop.set()

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    if signal.SIGINT in received_signals:
        raise KeyboardInterrupt
