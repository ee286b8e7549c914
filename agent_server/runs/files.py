"""Stored files: atomic writes, and headers that name their kind and format. Nothing here can run code."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from agent_server.core.types import Arrays
from agent_server.runs.migrations import FORMAT_VERSION, Header, apply_migrations
from env_bridge.utils.errors import InputError

MAX_HEADER_BYTES = 32 * 2**20
LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header
PARTIAL = ".partial"
STALE_FILE_PATTERNS = (f"*{PARTIAL}", ".tmp??????")  # left by a killed write: Cairn's, and safetensors'


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """A temporary path, whose file replaces `path` only once it is complete and synced."""
    temporary_path = path.with_name(path.name + PARTIAL)
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=lambda number: number.tolist())


class DamagedFileError(InputError):
    """A file is truncated, corrupt or of another kind. A file of a later format is not damaged."""


class VersionedModel(BaseModel):
    """Metadata, stored as a JSON file or as the header of a safetensors file."""

    KIND: ClassVar[str]

    def _dump_json(self, indent: int | None = None) -> str:
        return to_json({"kind": self.KIND, "format": FORMAT_VERSION, **self.model_dump()}, indent)

    @classmethod
    def _make_error(cls, source: object, reason: str) -> DamagedFileError:
        return DamagedFileError(f"{source} is not a Cairn {cls.KIND}: {reason}")

    @classmethod
    def _parse_json(cls, text: str | bytes, source: object) -> Header:
        try:
            header = json.loads(text)
            kind, version = header["kind"], header["format"]
        except ValueError, TypeError, KeyError, RecursionError:
            raise cls._make_error(source, "its header is damaged") from None
        if kind != cls.KIND:
            raise cls._make_error(source, f"it is a {kind!r} file")
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{source} has format {version!r}, and this Cairn reads formats up to {FORMAT_VERSION}; "
                "use the release that wrote it"
            )
        return header

    @classmethod
    def _migrate_and_validate(
        cls, header: Header, source: object, arrays: Arrays | None = None, agent_name: str = ""
    ) -> tuple[Self, Arrays]:
        try:
            header, arrays = apply_migrations(header, arrays, FORMAT_VERSION, agent_name)
            return cls.model_validate(header), arrays or {}
        except ValidationError as error:
            first_error = error.errors()[0]
            raise cls._make_error(
                source, f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
            ) from None
        except (KeyError, TypeError, ValueError) as error:
            raise cls._make_error(source, f"its migration failed with {error!r}") from None

    def write_json(self, path: Path) -> None:
        write_text(path, self._dump_json(indent=1) + "\n")

    @classmethod
    def read_json(cls, path: Path) -> Self:
        return cls._migrate_and_validate(cls._parse_json(path.read_bytes(), path), path)[0]

    def write(self, path: Path, arrays: Arrays) -> None:
        contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        with write_atomically(path) as temporary_path:
            temporary_path.touch()
            default_mode = temporary_path.stat().st_mode  # safetensors creates files with mode 0600
            try:
                safetensors.numpy.save_file(contiguous, temporary_path, {"cairn": self._dump_json()})
            except SafetensorError as error:
                raise OSError(f"cannot write {path}: {error}") from None
            temporary_path.chmod(default_mode)

    @classmethod
    def _parse_prefix(cls, data: bytes, file_size: int, source: object) -> Header:
        """Parse the header from a file's first bytes. safetensors itself gives it only for a path."""
        if data.startswith((b"PK\x03\x04", b"\x80")) and data[LENGTH_BYTES : LENGTH_BYTES + 1] != b"{":
            raise cls._make_error(source, "it looks like a pickle, which Cairn never loads")
        end = LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little")
        if not LENGTH_BYTES < end <= min(len(data), MAX_HEADER_BYTES):
            raise cls._make_error(source, "it is cut off, or not a safetensors file")
        try:
            entries = json.loads(data[LENGTH_BYTES:end])
            text = entries.pop("__metadata__")["cairn"]
            expected_size = end + max((entry["data_offsets"][1] for entry in entries.values()), default=0)
        except ValueError, TypeError, LookupError, AttributeError, RecursionError:
            raise cls._make_error(source, "it has no Cairn header") from None
        if file_size != expected_size:
            raise cls._make_error(
                source, f"it is cut off or damaged: {file_size} bytes, expected {expected_size}"
            )
        return cls._parse_json(text, source)

    @classmethod
    def read_header(cls, path: Path, agent_name: str = "") -> Self:
        with path.open("rb") as file:
            length = file.read(LENGTH_BYTES)
            prefix = length + file.read(min(int.from_bytes(length, "little"), MAX_HEADER_BYTES))
            header = cls._parse_prefix(prefix, os.fstat(file.fileno()).st_size, path)
        return cls._migrate_and_validate(header, path, agent_name=agent_name)[0]

    @classmethod
    def parse_bytes(cls, data: bytes, source: object, agent_name: str = "") -> tuple[Self, Arrays]:
        header = cls._parse_prefix(data, len(data), source)
        try:
            arrays = safetensors.numpy.load(data)
        except SafetensorError, KeyError, ValueError:
            raise cls._make_error(source, "its arrays are damaged") from None
        return cls._migrate_and_validate(header, source, arrays, agent_name)

    @classmethod
    def read(cls, path: Path, agent_name: str = "") -> tuple[Self, Arrays]:
        """`agent_name` is for the migration of a file whose header does not name its agent."""
        cls.read_header(path, agent_name)  # refuses a large file of another kind without reading it all
        return cls.parse_bytes(path.read_bytes(), path, agent_name)
