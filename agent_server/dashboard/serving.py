"""The HTTP server."""

import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

import uvicorn

from agent_server.dashboard.access_control import is_loopback
from agent_server.dashboard.app import make_app
from agent_server.dashboard.catalog import Catalog
from agent_server.server.dashboard_process import check_token
from env_bridge.transport.wire import LOOPBACK_BY_WILDCARD
from env_bridge.utils.child_process import ParentProcess
from env_bridge.utils.errors import InputError

DEFAULT_PORT = 8050
SHUTDOWN_TIMEOUT_SECONDS = 8  # longer than a request waits for a server


def serve_dashboard(
    catalog: Catalog,
    on_listening: Callable[[str], None],
    stop: threading.Event,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: str | None = None,
) -> None:
    """Serves until `stop` is set. `on_listening` gets the URL with the token, which is random by default."""
    token = token or secrets.token_urlsafe(24)
    check_token(token)
    if not host.strip():
        raise InputError("--host is empty; give 127.0.0.1, or 0.0.0.0 for every address")
    host = f"[{host.strip('[]')}]" if ":" in host else host
    with _open_listener(host, (DEFAULT_PORT, 0) if port is None else (port,)) as listener:
        config = uvicorn.Config(
            make_app(catalog, token, loopback_only=is_loopback(host)),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        server = uvicorn.Server(config)
        # Outside the main thread, uvicorn installs no signal handlers, so `stop` alone controls it.
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://{LOOPBACK_BY_WILDCARD.get(host, host)}:{listener.getsockname()[1]}/"
        thread.start()
        on_listening(f"{url}#token={quote(token, safe='')}")
        stop.wait()
        server.should_exit = True
        thread.join()


def run_child(parent: ParentProcess, server_address: str, key_directory: Path, token: str) -> None:
    """The entry point of `start_dashboard_process`."""
    serve_dashboard(
        Catalog(server_address, key_directory, ()), parent.connection.send, parent.stop, token=token
    )


def _open_listener(host: str, ports: Sequence[int]) -> socket.socket:
    """Listens on the first free port of `ports`."""
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), ports[0]), family=family)
    except (OSError, OverflowError, TypeError) as error:
        if ports[1:]:
            return _open_listener(host, ports[1:])
        raise InputError(
            f"cannot listen on {host}:{ports[0]}: {error}; choose another --host or --port"
        ) from None
