"""`cairn dashboard`."""

import os
from contextlib import closing
from pathlib import Path

from agent_server.report.runs import find_runs
from agent_server.runs.folder import RUNS
from agent_server.server.dashboard_process import TOKEN_VARIABLE, require_dashboard_extra
from env_bridge.transport.wire import DEFAULT_ADDRESS
from env_bridge.utils.command import stop_on_signals


def run(
    directories: tuple[Path, ...] = (),
    /,
    connect: str | None = None,
    keys: Path | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
) -> None:
    """Show a running server, and finished runs, in the browser.

    Args:
        directories: Run directories, or their parents. By default runs/.
        connect: A server's tcp://HOST:PORT. Without directories, by default that of `cairn serve`.
        keys: A directory with server.key and control.key_secret. By default this account's own keys.
        host: The address to listen on. The printed URL has the token: CAIRN_DASHBOARD_TOKEN, or a random one.
        port: By default 8050, or any free port if that is in use.
    """
    require_dashboard_extra()
    from agent_server.dashboard.catalog import Catalog
    from agent_server.dashboard.serving import serve_dashboard

    # Rejects a directory without runs, unless a server may be about to write there.
    find_runs(directory for directory in directories if not (connect and directory.is_dir()))
    catalog = Catalog(connect or (None if directories else DEFAULT_ADDRESS), keys, directories or (RUNS,))
    with closing(catalog), stop_on_signals() as stop:
        serve_dashboard(
            catalog,
            lambda url: print(f"Dashboard: {url}", flush=True),
            stop,
            host,
            port,
            os.environ.get(TOKEN_VARIABLE),
        )
