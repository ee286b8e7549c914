"""`cairn policy`."""

from json import dumps
from pathlib import Path
from typing import Any, Literal

from agent_server.cli.formatting import format_active_policy, format_score, format_table
from agent_server.server.client import Control
from env_bridge.transport.wire import DEFAULT_ADDRESS
from env_bridge.utils.errors import InputError

TARGET_DESCRIPTIONS = {"push": "a run directory or a policy file", "use": "a version number"}


def run(
    action: Literal["list", "push", "use", "follow", "rollback"],
    target: str = "",
    /,
    connect: str = DEFAULT_ADDRESS,
    keys: Path | None = None,
    json: bool = False,
) -> None:
    """List a running server's policy versions, or replace its active policy without stopping it.

    Args:
        action: list the versions; push an external policy; use (pin) a version; follow the learner again;
            or rollback the last change.
        target: For push, a run directory or a policy file. For use, a version number.
        connect: The server's address, as tcp://HOST:PORT.
        keys: A directory with server.key and control.key_secret. By default this account's own keys.
        json: Print one JSON object.
    """
    if bool(target) != (action in TARGET_DESCRIPTIONS) or (action == "use" and not target.isdecimal()):
        raise InputError(f"{action} takes {TARGET_DESCRIPTIONS.get(action, 'no argument')}")
    with Control(connect, keys) as control:
        match action:
            case "list":
                reply = control.versions()
            case "push":
                reply = {"live": control.push(target)}
            case "use":
                reply = {"live": control.use(int(target))}
            case "follow":
                reply = {"live": control.follow()}
            case "rollback":
                reply = {"live": control.rollback()}
    if json:
        print(dumps(reply))
        return
    if action == "list":
        print(
            format_table(
                ["version", "ticks", "greedy episodes", "origin", ""],
                [*map(_format_version_row, reply["versions"])],
            )
        )
    print(f"Live: {format_active_policy(reply['live'])}")


def _format_version_row(version: dict[str, Any]) -> list[object]:
    return [
        version["number"],
        f"{version['ticks']:,}",
        format_score(version["score"]) if version["origin"] == "learner" else "-",
        f"{version['origin']} {version['source']}".strip(),
        ", ".join(tag for tag in ("live", "best", "pinned", "solved") if version[tag]),
    ]
