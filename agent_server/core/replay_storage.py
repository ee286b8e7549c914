"""What a checkpoint needs from an agent's replay."""

from typing import Protocol

from agent_server.core.types import Arrays


class ReplayStorage(Protocol):
    """Replay as an append-only sequence of numbered rows, so that only new rows need saving."""

    @property
    def rows(self) -> range:
        """The numbers of the rows still stored."""

    def read(self, rows: range) -> Arrays: ...

    def restore(self, first_row: int, columns: Arrays) -> None:
        """Append rows that `read` returned, oldest first."""
