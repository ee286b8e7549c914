"""Starts a run's dashboard as a child process, by module name, and derives its access token."""

import hmac
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from env_bridge.transport.keys import SERVER, read_key
from env_bridge.utils.child_process import ChildProcess
from env_bridge.utils.errors import InputError
from env_bridge.utils.extras import require_extra_imports

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "CAIRN_DASHBOARD_TOKEN"
MIN_TOKEN_LENGTH = 16
NICENESS = 10


def require_dashboard_extra() -> None:
    with require_extra_imports("dashboard"):
        for package in ("plotly", "starlette", "uvicorn"):
            import_module(package)


def check_token(token: str) -> None:
    if len(token) < MIN_TOKEN_LENGTH:
        raise InputError(f"{TOKEN_VARIABLE} needs at least {MIN_TOKEN_LENGTH} characters, got {len(token)}")


def get_run_token(run_directory: Path, key_directory: Path) -> str:
    """The user's token, or one derived from the server's secret key, which a resumed run keeps."""
    secret = read_key(key_directory / f"{SERVER}.key_secret", "secret")
    derived_token = hmac.digest(secret, bytes(run_directory.resolve()), "sha256").hex()[:32]
    token = os.environ.get(TOKEN_VARIABLE) or derived_token
    check_token(token)
    return token


@contextmanager
def start_dashboard_process(server_address: str, key_directory: Path, run_directory: Path) -> Iterator[None]:
    """Logs the dashboard's URL once it listens. Raises InputError for a missing extra or a short token."""
    require_dashboard_extra()
    token = get_run_token(run_directory, key_directory)
    child = ChildProcess(
        "agent_server.dashboard.serving:run_child",
        {"server_address": server_address, "key_directory": key_directory, "token": token},
        niceness=NICENESS,
    )

    def log_url() -> None:
        with suppress(EOFError):
            log.info("Dashboard: %s", child.connection.recv())

    logger_thread = threading.Thread(target=log_url)
    logger_thread.start()
    try:
        yield
    finally:
        child.kill()  # it has no state to save
        logger_thread.join()
        child.close()
