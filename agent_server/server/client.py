"""Controls a running server from Python. `cairn status` and `cairn policy` wrap this."""

from pathlib import Path
from typing import Any, Self

from env_bridge.transport.connection import ClientConnection
from env_bridge.transport.keys import BRIDGE, CONTROL
from env_bridge.transport.wire import DEFAULT_ADDRESS, MAX_BODY_BYTES
from env_bridge.utils.errors import InputError

DEFAULT_TIMEOUT_SECONDS = 5.0
PUSH_TIMEOUT_SECONDS = 120.0


class Control:
    """Each change returns the policy that is then active: its `mode` and `version`."""

    def __init__(
        self,
        connect: str = DEFAULT_ADDRESS,
        keys: Path | None = None,
        patience: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        has_only_bridge_key = (
            keys is not None
            and not (keys / f"{CONTROL}.key_secret").exists()
            and (keys / f"{BRIDGE}.key_secret").exists()
        )
        self._connection = ClientConnection(
            connect, keys, BRIDGE if has_only_bridge_key else CONTROL, patience
        )

    def ask(self, kind: str, **fields: Any) -> dict[str, Any]:
        """Send any request of `Server.requests`, and return its reply's fields."""
        return self._connection.send_request(kind, **fields).header

    def status(self) -> dict[str, Any]:
        return self._connection.send_request("status").get_field("status", dict)

    def versions(self) -> dict[str, Any]:
        reply = self._connection.send_request("list")
        return {"live": reply.get_field("live", dict), "versions": reply.get_field("versions", list)}

    def push(self, policy: str | Path) -> dict[str, Any]:
        """Send a policy file, or a run directory's best. The server gets its bytes, never its path."""
        from agent_server.runs.headers import resolve_policy_path

        path = resolve_policy_path(policy)
        if (size := path.stat().st_size) > MAX_BODY_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and a pushed policy may have {MAX_BODY_BYTES:,}")
        self.status()  # a missing server is reported now, not after the long timeout of an upload
        return self._change_policy("push", path.read_bytes(), source=str(policy))

    def use(self, version: int) -> dict[str, Any]:
        if not 0 < version < 2**63:
            raise InputError(f"there is no version {version}; versions are numbered from 1")
        return self._change_policy("use", version=version)

    def follow(self) -> dict[str, Any]:
        return self._change_policy("follow")

    def rollback(self) -> dict[str, Any]:
        return self._change_policy("rollback")

    def _change_policy(self, kind: str, body: bytes | None = None, **fields: Any) -> dict[str, Any]:
        timeout_seconds = None if body is None else PUSH_TIMEOUT_SECONDS
        return self._connection.send_request(kind, body, timeout_seconds=timeout_seconds, **fields).get_field(
            "live", dict
        )

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
