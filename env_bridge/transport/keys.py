"""CURVE keys, as ZeroMQ certificate files: `NAME.key` is public and `NAME.key_secret` is not."""

import os
import re
import struct
import tempfile
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils import z85

from env_bridge.utils.errors import InputError

SERVER, BRIDGE, CONTROL = "server", "bridge", "control"


def create_keys(directory: Path) -> list[str]:
    """Create the key pairs that `directory` lacks, and return their names. No key is overwritten."""
    from zmq.auth import create_certificates  # imports asyncio, which would slow every client's start

    directory.mkdir(parents=True, exist_ok=True)
    missing = [name for name in (SERVER, BRIDGE, CONTROL) if not any(directory.glob(f"{name}.key*"))]
    for name in missing:
        (directory / f"{name}.key_secret").touch(mode=0o600)
        create_certificates(directory, name)
    return missing


def ensure_user_keys() -> Path:
    """The directory of this account's keys, created on first use with mode 0700."""
    directory = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "cairn", "keys")
    try:
        if not directory.exists():
            directory.parent.mkdir(parents=True, exist_ok=True)
            # A server and a bridge may start together, so all keys appear at once and the first rename wins.
            with tempfile.TemporaryDirectory(dir=directory.parent) as temporary:
                create_keys(Path(temporary))
                with suppress(OSError):
                    Path(temporary).rename(directory)
        if directory.stat().st_mode & 0o077:
            directory.chmod(0o700)
    except OSError as error:
        raise InputError(
            f"cannot store this account's keys in {directory}: {error.strerror}; "
            "set XDG_CONFIG_HOME to a writable directory, or give --keys"
        ) from None
    return directory


def read_key(path: Path, kind: str) -> bytes:
    """`kind` is "public" or "secret". pyzmq's own reader would import asyncio."""
    if not path.is_file():
        raise InputError(f"{path} is missing; `cairn keys DIR` creates the keys, on the server's machine")
    if match := re.search(
        rf"""^\s*{kind}-key\s*=\s*["']?([^"'\s]{{40}})["']?\s*$""".encode(), path.read_bytes(), re.M
    ):
        with suppress(ValueError, KeyError, struct.error):
            z85.decode(match[1])
            return match[1]
    raise InputError(f"{path} does not contain a {kind} CURVE key")


def set_key_pair(socket: zmq.Socket, directory: Path, name: str) -> None:
    path = directory / f"{name}.key_secret"
    socket.curve_secretkey = read_key(path, "secret")
    socket.curve_publickey = read_key(path, "public")


def read_client_roles(directory: Path) -> dict[str, str]:
    """The role of each public key, by file name: `bridge*.key` or `control*.key`."""
    return {
        read_key(path, "public").decode(): role
        for role in (CONTROL, BRIDGE)  # a key listed under both gets the less privileged role
        for path in directory.glob(f"{role}*.key")
    }
