"""Aligns each MarLO step with one game tick, and adds a timeout to each of MarLO's polling loops."""

import contextlib
import logging
import math
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from env_bridge.malmo.client import AgentHost, MissionException
from env_bridge.malmo.client.state import TimestampedString, TimestampedVideoFrame, WorldState
from env_bridge.malmo.errors import ClientBusyError, InvalidTickError, MinecraftError, WaitCanceledError
from env_bridge.malmo.frame_validator import FrameValidator
from env_bridge.malmo.messages import AGENT_NOT_RESPONDING, MissionEnded
from env_bridge.malmo.network import MinecraftAddress
from env_bridge.malmo.observations import FinalPlayerState, PlayerObservation, parse_observation
from env_bridge.malmo.timeouts import POLL_INTERVAL_SECONDS, Patience
from env_bridge.malmo.xml_tree import parse_xml, qualify_path
from env_bridge.mission import Mission

log = logging.getLogger(__name__)

BUSY_RETRY_SECONDS = 0.02
FRAME_TIMEOUT_SECONDS = 1.0
_NO_OBSERVATION = "no observation was received"


@dataclass
class ClientHealth:
    """The error counters of one client, since the backend was created."""

    missed_tick_count: int = 0  # ticks that the game ran and the backend did not report, bad frames included
    bad_frame_count: int = 0  # ticks skipped for a black or frozen frame
    abort_count: int = 0  # aborted episodes and failed resets
    last_error: str | None = None


@dataclass
class _EpisodeBuffer:
    """The data received in one episode and not yet returned to MarLO."""

    has_begun: bool = False
    has_ended: bool = False
    reward: float = 0.0
    frame: TimestampedVideoFrame | None = None
    frame_time: float = 0.0
    last_observation: TimestampedString | None = None
    pending_observation: TimestampedString | None = None  # the last observation, until its tick is returned
    pending_time: float = 0.0
    skipped_observation: TimestampedString | None = None  # the last one counted in `bad_frame_count`
    first_world_time: int | None = None  # of the first tick returned
    wait_reason: str = _NO_OBSERVATION  # why no tick is ready
    validator: FrameValidator = field(default_factory=FrameValidator)

    @property
    def is_frame_pending(self) -> bool:
        """Whether the pending observation is newer than the last frame."""
        return self.pending_observation is not None and (
            self.frame is None or self.frame.timestamp < self.pending_observation.timestamp
        )

    def record_latest(self, state: WorldState) -> None:
        for frame in state.video_frames:
            self.frame, self.frame_time = frame, time.monotonic()
            self.validator.record_frame(frame)
        if state.observations:
            self.last_observation = state.observations[-1]

    def get_final_state(self) -> FinalPlayerState | None:
        if (
            self.last_observation is None
            or self.frame is None
            or not all(map(math.isfinite, self.frame.pose))
        ):
            return None
        try:
            observation = parse_observation(self.last_observation.text, needs_grid=False)
        except ValueError:
            return None
        return FinalPlayerState((observation.pose, self.frame.pose), observation.health)


class TickSynchronizer:
    """Replaces a MarLO environment's `agent_host`, and wraps an AgentHost.

    MarLO polls `peekWorldState` until it reports an observation, and then calls `getWorldState`. Here the
    peek always reports one, and `getWorldState` blocks until a tick is complete: an observation, its reward
    and a valid frame. `clock`, `observation` and `end_message` describe the last tick returned. Failures
    raise MinecraftError.
    """

    observation: PlayerObservation

    def __init__(
        self, mission: Mission, address: MinecraftAddress, timeouts: Patience, cancel_event: threading.Event
    ) -> None:
        self.health = ClientHealth()
        self.clock = 0
        self.end_message: MissionEnded | None = None
        self._mission, self._timeouts, self._cancel_event = mission, timeouts, cancel_event
        self._client_name = f"Minecraft at {address}"
        self._host = AgentHost(timeouts, cancel_event)
        self._episode: _EpisodeBuffer | None = None
        self._has_frame_per_tick = True

    def startMission(self, *arguments: Any) -> None:
        self.end_message = None
        deadline = time.monotonic() + self._timeouts.busy
        while True:  # the mod stays busy for a few ticks after each mission
            try:
                self._host.startMission(*arguments)
                break
            except MissionException as error:
                cause = error.__cause__ or MinecraftError(f"cannot start {self._client_name}: {error}")
                if not isinstance(cause, ClientBusyError) or time.monotonic() > deadline:
                    raise cause from None
                self._cancel_event.wait(BUSY_RETRY_SECONDS)
        self._episode = _EpisodeBuffer()

    def sendCommand(self, command: str) -> None:
        self._host.sendCommand(command)

    def peekWorldState(self) -> WorldState:
        is_running = self._episode is not None and self._host.peekWorldState().is_mission_running
        return WorldState(True, is_running, number_of_observations_since_last_state=1)

    def getWorldState(self) -> WorldState:
        episode = self._episode
        assert episode is not None
        while not (episode.has_begun or episode.has_ended):  # the host applies the timeouts of this phase
            self._host.wait_for_update(POLL_INTERVAL_SECONDS)
            self._poll_host(episode)
        is_first_tick = episode.first_world_time is None
        deadline = time.monotonic() + (self._timeouts.start if is_first_tick else self._timeouts.tick)
        while True:
            self._poll_host(episode)
            if episode.has_ended and not is_first_tick:
                return self._pop_last_tick(episode)
            frame_wait_seconds = self._compute_frame_wait(episode)
            if frame_wait_seconds <= 0 and (observation := self._validate_pending_tick(episode)):
                return self._pop_tick(episode, observation)
            if episode.has_ended:
                raise MinecraftError(
                    f"{self._client_name} ended the mission before its first tick: {episode.wait_reason}"
                )
            if is_first_tick and episode.pending_observation:
                deadline = min(deadline, time.monotonic() + self._timeouts.tick)
            if time.monotonic() > deadline:
                raise InvalidTickError(f"{self._client_name} sent no valid tick: {episode.wait_reason}")
            has_frame_deadline = 0 < frame_wait_seconds < POLL_INTERVAL_SECONDS
            self._host.wait_for_update(frame_wait_seconds if has_frame_deadline else POLL_INTERVAL_SECONDS)

    def end_mission(self) -> FinalPlayerState | None:
        """Quit a running mission and wait for its end. Returns None if the final state is unknown."""
        episode, self._episode = self._episode, None
        if episode is None:
            return None
        if self._host.peekWorldState().is_mission_running:
            self._host.sendCommand("quit")
        deadline = time.monotonic() + self._timeouts.tick
        while True:
            state = self._host.getWorldState()
            episode.record_latest(state)
            if not state.is_mission_running:
                return None if self._host.failure else episode.get_final_state()
            if time.monotonic() > deadline or self._cancel_event.is_set():
                self._host.close()  # the mod ends a mission whose sockets are closed
                return None
            self._host.wait_for_update(POLL_INTERVAL_SECONDS)

    def close(self) -> None:
        """Release the client and close the sockets. Another mission may be started afterward."""
        if self.peekWorldState().is_mission_running:
            self._host.sendCommand("quit")
        self._episode = None
        self._host.close()

    def _poll_host(self, episode: _EpisodeBuffer) -> None:
        if self._cancel_event.is_set():
            raise WaitCanceledError(f"the wait for {self._client_name} was canceled")
        state = self._host.getWorldState()
        episode.has_begun |= state.has_mission_begun
        episode.reward += sum(reward.getValue() for reward in state.rewards if reward.hasValueOnDimension(0))
        episode.record_latest(state)
        for observation in state.observations:
            if episode.is_frame_pending:
                self._has_frame_per_tick = False
            episode.pending_observation, episode.pending_time = observation, time.monotonic()
        for message in state.mission_control_messages:
            if "MissionEnded" in message.text:
                root = parse_xml(message.text)
                if root.tag == qualify_path("MissionEnded"):
                    self.end_message = MissionEnded.from_xml(root)
        if self.end_message and self.end_message.is_normal:
            # The host's errors are ignored here: it reports one for a command sent just after the end.
            if AGENT_NOT_RESPONDING in self.end_message.quit_code:
                raise MinecraftError(
                    f"{self._client_name} aborted the mission because it could not send to the bridge"
                )
            episode.has_ended = not state.is_mission_running
        elif self._host.failure:
            raise self._host.failure
        elif state.errors:
            raise MinecraftError(f"{self._client_name}: {state.errors[0].text}")

    def _compute_frame_wait(self, episode: _EpisodeBuffer) -> float:
        """The remaining seconds to wait for a frame that is newer than the pending observation."""
        if episode.has_ended or not episode.is_frame_pending:
            return 0.0
        # A client that has sent a frame for every tick will send this one. Otherwise, keep half the tick
        # for action selection.
        timeout_seconds = (
            FRAME_TIMEOUT_SECONDS if self._has_frame_per_tick else self._mission.ms_per_tick / 2000
        )
        return episode.pending_time + timeout_seconds - time.monotonic()

    def _parse_observation(self, message: TimestampedString) -> PlayerObservation:
        return parse_observation(message.text, needs_grid=bool(self._mission.watched_blocks))

    def _validate_pending_tick(self, episode: _EpisodeBuffer) -> PlayerObservation | None:
        """The pending observation if it and the frame are valid. Otherwise sets `episode.wait_reason`."""
        if episode.pending_observation is None:
            return None
        try:
            observation = self._parse_observation(episode.pending_observation)
        except ValueError as error:
            episode.wait_reason = f"its observation is invalid ({error})"
            return None
        first_world_time = episode.first_world_time
        if first_world_time is not None and observation.world_time - first_world_time < self.clock:
            episode.wait_reason = "the world time does not advance; check that the game is not paused"
        elif episode.frame is None or time.monotonic() - episode.frame_time > self._timeouts.tick:
            episode.wait_reason = (
                "no frame of the requested size was received; check that its window fits the display"
            )
        elif fault := episode.validator.detect_fault(episode.frame, observation.pose):
            episode.wait_reason = f"its video is {fault}; restart it, and do not minimize its window"
            self._count_bad_frame(episode, fault)
        else:
            return observation
        return None

    def _count_bad_frame(self, episode: _EpisodeBuffer, fault: str) -> None:
        if episode.skipped_observation is not episode.pending_observation:
            episode.skipped_observation = episode.pending_observation
            self.health.bad_frame_count += 1
            if self.health.bad_frame_count in (1, 100, 10_000):
                message = "%s sent a %s frame; %d tick(s) skipped for bad frames so far."
                log.warning(message, self._client_name, fault, self.health.bad_frame_count)

    def _pop_tick(self, episode: _EpisodeBuffer, observation: PlayerObservation) -> WorldState:
        assert episode.frame is not None
        # The state omits the observation, which MarLO would parse twice more for an unused `info`.
        state = WorldState(
            True, True, number_of_video_frames_since_last_state=1, video_frames=(episode.frame,)
        )
        if episode.first_world_time is None:
            # MarLO's reset discards rewards, so any received so far stay buffered for the first step.
            episode.first_world_time, self.clock = observation.world_time, 0
        else:
            # The world time comes from another thread of the game, and can repeat and then skip a value.
            clock = max(self.clock + 1, observation.world_time - episode.first_world_time)
            self._advance_clock(episode, state, clock)
        self.observation = observation
        episode.pending_observation, episode.wait_reason = None, _NO_OBSERVATION
        return state

    def _pop_last_tick(self, episode: _EpisodeBuffer) -> WorldState:
        """Malmo sends no observation or frame for the last tick, so it reuses the newest valid ones."""
        observation = self._validate_pending_tick(episode)
        state = self._pop_tick(episode, observation) if observation else WorldState(True)
        clock = self.clock
        if observation:
            self.health.missed_tick_count += 1
        elif episode.pending_observation and episode.first_world_time is not None:
            with contextlib.suppress(ValueError):
                self.observation = self._parse_observation(episode.pending_observation)
                clock = max(clock, self.observation.world_time - episode.first_world_time)
        self._advance_clock(episode, state, clock + 1)
        state.is_mission_running = False
        return state

    def _advance_clock(self, episode: _EpisodeBuffer, state: WorldState, clock: int) -> None:
        """Count the skipped ticks, and move the buffered reward into `state`."""
        self.health.missed_tick_count += clock - self.clock - 1
        self.clock = clock
        state.add_reward({0: episode.reward})
        episode.reward = 0.0
