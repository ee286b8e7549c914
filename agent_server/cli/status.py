"""`cairn status`."""

from json import dumps
from pathlib import Path
from typing import Any

from agent_server.cli.formatting import format_active_policy, format_score, format_subgoal_rates, format_table
from agent_server.server.client import Control
from env_bridge.transport.wire import DEFAULT_ADDRESS


def run(connect: str = DEFAULT_ADDRESS, keys: Path | None = None, json: bool = False) -> None:
    """Show a running server's active policy, progress and bridges.

    Args:
        connect: The server's address, as tcp://HOST:PORT.
        keys: A directory with server.key and control.key_secret. By default this account's own keys.
        json: Print one JSON object.
    """
    with Control(connect, keys) as control:
        status = control.status()
    print(dumps(status) if json else _format_status(status))


def _format_status(status: dict[str, Any]) -> str:
    learning = "diverged" if status["state"] == "diverged" else "off"
    if status["learning"]:
        learning = f"{status['agent']} ({status['preset']}), {status['updates']:,} updates"
    lines = [
        f"Run:       {status['run']} ({status['mission']})",
        f"Live:      {format_active_policy(status['live'])}",
        f"Learning:  {learning}",
        f"Ticks:     {status['ticks']:,}, {status['ticks_per_second']:,.0f} a second",
        f"Episodes:  {status['episodes']:,}",
        f"Recent:    {format_score(status['recent'])}",
        f"Greedy:    {format_score(status['greedy'])}",
        f"Subgoals:  {format_subgoal_rates(status['subgoals'])}",
        "",
    ]
    header = ["bridge", "name", "backend", "envs", "ticks", "missed", "aborted", "latency ms (median, p99)"]
    rows = [_format_bridge_row(bridge) for bridge in status["bridges"]]
    return "\n".join([*lines, format_table(header, rows) if rows else "No bridge is connected."])


def _format_bridge_row(bridge: dict[str, Any]) -> list[object]:
    latency = bridge["latency_ms"]
    return [
        bridge["number"],
        bridge["name"],
        bridge["backend"] + (", real time" if bridge["realtime"] else ""),
        bridge["envs"],
        f"{bridge['ticks']:,}",
        bridge["missed_ticks"],
        bridge["aborted"],
        f"{latency['median']:.2f}, {latency['p99']:.2f}" if latency else "-",
    ]
