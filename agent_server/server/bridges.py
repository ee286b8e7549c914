"""The server's state for one connected bridge."""

from collections import deque
from dataclasses import asdict
from typing import Any

import msgpack
import numpy as np

from agent_server.agents.interface import Actor
from agent_server.core.policy import PolicyState
from agent_server.server.episode_record import EpisodeStats
from agent_server.server.policy_manager import ActivePolicy
from agent_server.server.snapshots import SnapshotSampler
from env_bridge.mission.actions import remove_added_actions
from env_bridge.ticks import TaskSpec
from env_bridge.transport.codec import StepCodec
from env_bridge.transport.wire import MAX_ENVS, BadMessageError, Message
from env_bridge.utils.errors import InputError

LATENCY_WINDOW = 600  # messages
LATENCY_QUANTILES = {"median": 0.5, "p99": 0.99, "max": 1.0}
MAX_NAME_LENGTH = 80


def sanitize_text(text: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Make a client's text safe to print in a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text[:max_length])


class Bridge:
    def __init__(self, number: int, hello: Message, spec: TaskSpec) -> None:
        """Raises InputError unless the bridge's task equals `spec`."""
        _check_task_spec(hello.get_field("spec", dict), spec)
        self.env_count = env_count = hello.get_field("envs", int)
        if not 1 <= env_count <= MAX_ENVS:
            raise BadMessageError(f"a bridge has from 1 to {MAX_ENVS} environments, not {env_count}")
        self.number = number
        self.name = sanitize_text(hello.get_field("name", str))
        self.backend = sanitize_text(hello.get_field("backend", str))
        self.realtime = hello.get_field("realtime", bool)
        self.is_resizable = hello.header.get("resizable") is True  # it can rejoin with more environments
        self.is_wide = False  # it has joined for the wide stage
        self.codec = StepCodec(spec, env_count)
        self.episodes = EpisodeStats(spec, env_count)
        self.snapshots = SnapshotSampler()
        self.actor: Actor | None = None
        self.active_policy: ActivePolicy | None = None  # the owner of `policy_state`
        self.policy_state: PolicyState = {}
        self.reserved_ticks = np.zeros(env_count, np.int64)  # in flight, after each decision's first tick
        # Decisions that the tick ceiling has held back, as (environment mask, actions).
        self.deferred: tuple[np.ndarray, np.ndarray] | None = None
        self.tick_count = 0
        self.missed_tick_count = 0  # ticks that the game played without an action
        self.aborted_count = 0
        self._latencies: deque[float] = deque(maxlen=LATENCY_WINDOW)

    def record_timing(self, message: Message) -> None:
        latency, missed_tick_count = message.get_field("waited", float), message.get_field("missed", int)
        if not (0 <= latency < 2**31 and 0 <= missed_tick_count < 2**31):
            raise BadMessageError("the message's 'waited' or 'missed' is out of range")
        if latency:
            self._latencies.append(latency)
        self.missed_tick_count += missed_tick_count

    def get_status(self) -> dict[str, Any]:
        latencies = sorted(self._latencies)
        return {
            "number": self.number,
            "name": self.name,
            "backend": self.backend,
            "envs": self.env_count,
            "realtime": self.realtime,
            "ticks": self.tick_count,
            "missed_ticks": self.missed_tick_count,
            "aborted": self.aborted_count,
            "latency_ms": {
                name: round(1000 * latencies[round(quantile * (len(latencies) - 1))], 3)
                for name, quantile in LATENCY_QUANTILES.items()
                if latencies
            },
        }


def _check_task_spec(actual: dict[str, Any], spec: TaskSpec) -> None:
    expected = msgpack.unpackb(msgpack.packb(asdict(spec)))
    # A copy of the mission's files under another name is the same mission.
    differing_keys = [key for key in expected if key != "mission" and actual.get(key) != expected[key]]
    actions = actual.get("actions")
    if isinstance(actions, list) and remove_added_actions(actions) == spec.actions:  # a run of format 1
        differing_keys = [key for key in differing_keys if key != "actions"]
    if differing_keys:
        raise InputError(
            f"the bridge plays {_format_spec(actual)} and the server {_format_spec(expected)}, which differ "
            f"in {', '.join(differing_keys)}; give both the same mission files and the same view"
        )


def _format_spec(spec: dict[str, Any]) -> str:
    name, digest, view = (sanitize_text(str(spec.get(key))) for key in ("mission", "mission_hash", "view"))
    return f"{name} ({digest[:12]}, {view})"
