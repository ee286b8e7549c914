"""Snapshots of one environment for the dashboard, taken only on request."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat

from agent_server.agents.slot_adapter import copy_slots
from agent_server.core.masked_step import select_observation_rows, select_state_rows
from agent_server.core.policy import ExplainablePolicy, Observations, Policy, PolicyState, select_observations
from agent_server.server.episode_record import EpisodeStats
from env_bridge.ticks import StepBatch, TaskSpec
from env_bridge.transport.wire import BadMessageError, Message
from env_bridge.utils.errors import InputError

SNAPSHOT_SECONDS = 0.2
MAX_IMAGE_BYTES = 2**18


class PolicyExplanation(BaseModel):
    """The result of `explain_step`."""

    subgoal: str | None
    decisions: list[str]
    chosen: int
    values: list[FiniteFloat]


@dataclass
class Snapshot:
    """One row of a step, copied so that another thread can compute its explanation."""

    policy: Policy
    observations: Observations
    state: PolicyState
    episode_fields: dict[str, Any]

    @cached_property
    def fields(self) -> dict[str, Any]:
        frame = self.observations.frames.tobytes()
        return self.episode_fields | {"frame": frame, "thoughts": self._explain_step()}

    def _explain_step(self) -> dict[str, Any] | None:
        if not isinstance(self.policy, ExplainablePolicy):
            return None
        try:
            explanation = self.policy.explain_step(self.observations, self.state)
            return PolicyExplanation.model_validate(explanation).model_dump()
        except Exception as error:  # a plugin's error in a read-only request must not end the run
            raise InputError(f"the policy's `explain` failed: {type(error).__name__}: {error}") from None


class SnapshotSampler:
    """Any thread may set `requested_env_index` and read `snapshot`. The acting thread calls the methods."""

    def __init__(self) -> None:
        self.requested_env_index: int | None = None
        self.snapshot: Snapshot | None = None
        self._env_index: int | None = None  # the environment whose image comes with the next step
        self._image: bytes | None = None
        self._incomplete_snapshot: Snapshot | None = None
        self._next_request_time = 0.0

    def receive_image(self, message: Message) -> None:
        if self._env_index is not None:
            self._image = message.get_field("picture", bytes) if "picture" in message.header else None
            if len(self._image or b"") > MAX_IMAGE_BYTES:
                raise BadMessageError(f"a picture has at most {MAX_IMAGE_BYTES} bytes")

    def capture_inputs(
        self, policy: Policy, spec: TaskSpec, batch: StepBatch, state: PolicyState, acting_mask: np.ndarray
    ) -> None:
        """Called before the policy step."""
        if self._env_index is not None and acting_mask[self._env_index]:
            rows = np.array([self._env_index])
            observations = select_observation_rows(select_observations(policy, spec, batch), rows)
            self._incomplete_snapshot = Snapshot(policy, observations, select_state_rows(state, rows), {})

    def publish_snapshot(self, episodes: EpisodeStats, state: PolicyState) -> None:
        """Called after the policy step."""
        env_index, snapshot = self._env_index, self._incomplete_snapshot
        self._env_index = self._incomplete_snapshot = None
        if snapshot is None or env_index not in episodes.records:
            return
        actor = episodes.records[env_index].actor if episodes.has_actor[env_index] else None
        snapshot.state |= copy_slots(state, np.array([env_index]))
        snapshot.episode_fields = {
            "env": env_index,
            "tick": int(episodes.lengths[env_index]),
            "return": float(episodes.returns[env_index]),
            "met": (episodes.met_clock[env_index] >= 0).tolist(),
            "path": episodes.build_path(env_index),
            "greedy": actor is None or bool(actor.is_greedy[env_index]),
            "picture": self._image,
        }
        self.snapshot = snapshot

    def request_image(self) -> dict[str, int]:
        """The fields to add to the `actions` reply."""
        if self.requested_env_index is None or (now := time.monotonic()) < self._next_request_time:
            return {}
        self._env_index, self.requested_env_index = self.requested_env_index, None
        self._next_request_time = now + SNAPSHOT_SECONDS
        return {"picture": self._env_index}
