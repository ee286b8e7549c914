"""The runs that the page may open. A request names one of these, and never a path."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agent_server.dashboard.sources import DirectorySource, ServerSource, Source
from agent_server.report.runs import find_runs
from env_bridge.utils.errors import InputError

MAX_CACHED_RUNS = 8
PROBE_TIMEOUT_SECONDS = 1.0


class Catalog:
    def __init__(
        self, server_address: str | None, key_directory: Path | None, directories: Sequence[Path]
    ) -> None:
        self._servers = (
            {server_address: ServerSource(server_address, key_directory)} if server_address else {}
        )
        self._directories = directories
        self._run_directories: dict[str, Path] = {}
        self._open_directory = lru_cache(MAX_CACHED_RUNS)(DirectorySource)

    def list_names(self) -> list[str]:
        """The server's address, then each existing run directory."""
        runs = []
        for directory in self._directories:
            with suppress(InputError):  # it may have no run yet
                runs += find_runs([directory])
        self._run_directories = {str(run).encode(errors="replace").decode(): run for run in runs}
        return [*self._servers, *self._run_directories]

    def find_default_name(self) -> str | None:
        """The run to open when none is named: the server's if it replies, or else the newest."""
        names = self.list_names()
        for name, server in self._servers.items():
            with suppress(InputError):
                server.send_request("status", timeout_seconds=PROBE_TIMEOUT_SECONDS)
                return name
        run_directories = self._run_directories
        return max(
            run_directories,
            key=lambda name: run_directories[name].stat().st_mtime,
            default=next(iter(names), None),
        )

    def get_source(self, name: str) -> Source:
        if name in self._servers:
            return self._servers[name]
        if name not in self._run_directories and name not in self.list_names():
            raise InputError(f"this dashboard has no run {name!r}; choose one from the list")
        return self._open_directory(self._run_directories[name])

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
