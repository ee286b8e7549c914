"""Saves and restores the state that a resume needs. Replay is saved in chunks, each written once."""

import logging
from pathlib import Path
from typing import Any, ClassVar

from agent_server.agents.interface import BatchedAgent
from agent_server.core.replay_storage import ReplayStorage
from agent_server.core.types import Arrays
from agent_server.runs.files import DamagedFileError, VersionedModel
from agent_server.runs.headers import SUFFIX
from agent_server.runs.stats import RunStats
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

CHECKPOINT = f"checkpoint{SUFFIX}"
REPLAY = "replay"
CHUNK_ROWS = 1024


class Chunk(VersionedModel):
    KIND: ClassVar[str] = "replay chunk"

    start: int
    stop: int

    def get_path(self, run_directory: Path) -> Path:
        return run_directory / REPLAY / f"{self.start:012d}-{self.stop:012d}{SUFFIX}"


class Checkpoint(VersionedModel):
    KIND: ClassVar[str] = "checkpoint"

    tally: RunStats
    metrics_bytes: int  # how much of metrics.jsonl `tally` covers
    chunks: list[Chunk]
    agent: dict[str, Any] | None


def format_checkpoint_remedy(run_directory: Path) -> str:
    return (
        f"Restore {CHECKPOINT} from a copy, or start a new run from this one's best policy: "
        f"cairn train MISSION --policy {run_directory}"
    )


def read_checkpoint(run_directory: Path, agent_name: str) -> tuple[Checkpoint, Arrays]:
    try:
        return Checkpoint.read(run_directory / CHECKPOINT, agent_name)
    except DamagedFileError as error:
        raise DamagedFileError(f"{error}. {format_checkpoint_remedy(run_directory)}") from None


class CheckpointStore:
    """Replacing the checkpoint file is what commits a save, so a kill at any moment leaves an intact one."""

    def __init__(self, run_directory: Path, agent_name: str) -> None:
        self._run_directory = run_directory
        self._agent_name = agent_name
        self._chunks: list[Chunk] = []

    def save_checkpoint(self, agent: BatchedAgent | None, stats: RunStats, metrics_bytes: int) -> None:
        chunks = self._save_new_rows(agent.replay) if agent else []
        metadata, arrays = agent.state() if agent else (None, {})
        checkpoint = Checkpoint(tally=stats, metrics_bytes=metrics_bytes, chunks=chunks, agent=metadata)
        checkpoint.write(self._run_directory / CHECKPOINT, arrays)
        self._chunks = chunks
        for stale_path in set((self._run_directory / REPLAY).iterdir()) - {
            chunk.get_path(self._run_directory) for chunk in chunks
        }:
            stale_path.unlink()

    def _save_new_rows(self, replay: ReplayStorage) -> list[Chunk]:
        stored_rows = replay.rows
        chunks = [chunk for chunk in self._chunks if chunk.stop > stored_rows.start]
        for start in range(chunks[-1].stop if chunks else stored_rows.start, stored_rows.stop, CHUNK_ROWS):
            chunk = Chunk(start=start, stop=min(start + CHUNK_ROWS, stored_rows.stop))
            chunk.write(chunk.get_path(self._run_directory), replay.read(range(chunk.start, chunk.stop)))
            chunks.append(chunk)
        return chunks

    def restore_checkpoint(self, agent: BatchedAgent | None) -> tuple[RunStats, int]:
        """Load the checkpoint, if there is one, into a new agent. Returns its stats and `metrics_bytes`."""
        if not (self._run_directory / CHECKPOINT).exists():
            return RunStats(), 0
        checkpoint, arrays = read_checkpoint(self._run_directory, self._agent_name)
        if agent and checkpoint.agent is not None:
            self._load_agent(agent, checkpoint.chunks, checkpoint.agent, arrays)
        return checkpoint.tally, checkpoint.metrics_bytes

    def _load_agent(
        self, agent: BatchedAgent, chunks: list[Chunk], metadata: dict[str, Any], arrays: Arrays
    ) -> None:
        try:
            for chunk in chunks:  # checked first, so that the agent gets all of its replay or none
                Chunk.read_header(chunk.get_path(self._run_directory), self._agent_name)
            self._chunks = chunks
        except (DamagedFileError, FileNotFoundError) as error:
            log.warning("Replay is lost, and will be refilled before learning continues (%s).", error)
        try:
            for chunk in self._chunks:
                agent.replay.restore(
                    chunk.start, Chunk.read(chunk.get_path(self._run_directory), self._agent_name)[1]
                )
            agent.load_state(metadata, arrays)
        except (KeyError, ValueError, RuntimeError) as error:
            raise InputError(
                f"the checkpoint in {self._run_directory} does not fit these settings: {str(error)[:300]}"
            ) from None
