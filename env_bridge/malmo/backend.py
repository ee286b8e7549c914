"""The backend for one Minecraft client, stepped through MarLO."""

import logging
import threading
from typing import Any

import numpy as np

from env_bridge.backend import RESET, Ending, Reports, allocate_reports
from env_bridge.malmo.client import MissionSpec
from env_bridge.malmo.ending import apply_quit_code
from env_bridge.malmo.errors import MinecraftError, WaitCanceledError
from env_bridge.malmo.marlo_loader import import_marlo
from env_bridge.malmo.network import DEFAULT_PORT, MinecraftAddress
from env_bridge.malmo.redraw import WorldRedraw
from env_bridge.malmo.tick_synchronizer import TickSynchronizer
from env_bridge.malmo.timeouts import Patience
from env_bridge.mission import Mission
from env_bridge.mission.actions import remove_added_actions
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_MINECRAFT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"
INITIAL_BACKOFF_SECONDS = 0.25
MISSED_TICK_WARNING_FRACTION = 0.05  # of an episode's ticks


class MalmoBackend:
    """Before the client's first tick, a failure raises MinecraftError, and the step can be retried.

    After it, a failure gives an aborted row, and the next reset is delayed by exponential backoff.
    """

    size = 1
    view = "first-person"
    realtime = True

    def __init__(
        self,
        mission: Mission,
        address: str | None = None,
        seed: int = 0,
        timeouts: Patience | None = None,
    ) -> None:
        self._mission = mission
        self._timeouts = timeouts or Patience()
        self._address = MinecraftAddress.from_string(address or DEFAULT_MINECRAFT_ADDRESS)
        self._close_event = threading.Event()
        self._step_lock = threading.RLock()
        self._synchronizer = TickSynchronizer(mission, self._address, self._timeouts, self._close_event)
        self._env = _make_marlo_env(mission, self._address)
        self._env.agent_host = self._synchronizer
        self._redraw = WorldRedraw(mission)
        self._can_redraw = False  # the client may have another mission's world loaded
        self._has_received_tick = self._is_episode_running = False
        self._backoff_seconds = 0.0
        self._episode_step_count = 0
        self._image = np.zeros((*mission.video_size[::-1], 3), np.uint8)
        self.health = self._synchronizer.health
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def step(self, actions: np.ndarray) -> Reports:
        action = int(actions[0])
        with self._step_lock:
            try:
                if self._close_event.is_set():
                    raise WaitCanceledError("the backend is closed")
                if self._is_episode_running and action != RESET:
                    return self._step_episode(action)
                return self._start_episode()
            except MinecraftError as error:
                return self._abort_episode(error)

    def step_commands(self, commands: str) -> Reports:
        """Run one tick with Malmo commands, one per line, instead of one of the mission's actions."""
        extra_action = len(self._mission.actions)
        self._env.action_names[0][extra_action:] = [commands]
        return self.step(np.array([extra_action]))

    def picture(self, index: int, width: int, height: int) -> np.ndarray:
        import cv2

        return cv2.resize(self._image, (width, height), interpolation=cv2.INTER_AREA)

    def close(self) -> None:
        """Thread-safe. A step in progress returns an aborted row."""
        self._close_event.set()
        with self._step_lock:
            self._synchronizer.close()

    def _start_episode(self) -> Reports:
        if self._is_episode_running:
            self._finish_episode()
        final_state = self._synchronizer.end_mission()
        force_reset = not (self._can_redraw and self._redraw.is_unaffected_by(final_state))
        self._close_event.wait(self._backoff_seconds)
        start = self._mission.sample_start(self._rng)
        xml = self._redraw.add_reset_elements(self._mission.build_malmo_xml(start), force_reset)
        self._env.mission_spec = MissionSpec(xml)
        # On a failure, MarLO's public `reset` tries to kill the client and sleeps for two minutes.
        image = self._env._reset()
        self._has_received_tick = self._is_episode_running = True
        self._episode_step_count = 0
        self._can_redraw = self._redraw.can_undo_episode(start)
        return self._build_report(image, 0.0)

    def _step_episode(self, action: int) -> Reports:
        image, reward, done, _ = self._env.step(action)
        self._episode_step_count += 1
        report = self._build_report(image, reward)
        if done:
            self._finish_episode()
            assert self._synchronizer.end_message is not None
            apply_quit_code(report, self._mission, self._synchronizer.end_message.quit_code)
        return report

    def _finish_episode(self) -> None:
        self._is_episode_running, self._backoff_seconds = False, 0.0
        tick_count = self._synchronizer.clock
        missed_count = tick_count - self._episode_step_count
        if missed_count > max(1, MISSED_TICK_WARNING_FRACTION * tick_count):
            message = "Missed %d of an episode's %d ticks on %s. Reduce the CPU load, or increase MsPerTick."
            log.warning(message, missed_count, tick_count, self._address)

    def _abort_episode(self, error: MinecraftError) -> Reports:
        self._synchronizer.close()
        self._is_episode_running = self._can_redraw = False
        if not isinstance(error, WaitCanceledError):
            self.health.last_error = str(error)
            if not self._has_received_tick:
                raise error
            self.health.abort_count += 1
            self._backoff_seconds = min(
                max(2 * self._backoff_seconds, INITIAL_BACKOFF_SECONDS), self._timeouts.longest_back_off
            )
            log.warning("Episode aborted: %s. Retrying in %g s.", error, self._backoff_seconds)
        return self._build_empty_report(Ending.ABORTED)

    def _build_report(self, image: np.ndarray, reward: float) -> Reports:
        self._image = image[..., :3]
        observation = self._synchronizer.observation
        report = self._build_empty_report(Ending.NONE)
        report.reward[0], report.pose[0], report.clock[0] = reward, observation.pose, self._synchronizer.clock
        report.inventory[0] = [observation.inventory[item] for item in self._mission.items]
        report.touching[0] = [block in observation.touched_blocks for block in self._mission.watched_blocks]
        return report

    def _build_empty_report(self, ending: Ending) -> Reports:
        report = allocate_reports(self._mission, 1, ())
        report.frames, report.ending[0] = self._image[None], ending
        return report


def _make_marlo_env(mission: Mission, address: MinecraftAddress) -> Any:
    marlo = import_marlo()
    parameters = {
        "mission_xml": mission.build_malmo_xml(),
        "client_pool": [tuple(address)],
        "videoResolution": list(mission.video_size),
        "comp_all_commands": None,
        "forceWorldReset": False,
        "kill_clients_after_num_rounds": 0,
        "max_retries": 0,
        "step_sleep": 0,
    }
    try:
        env = marlo.init(marlo.make("MarLo-RawXMLEnv-v0", parameters)[0]).unwrapped
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{mission.source}: MarLO cannot play this mission: {error}") from error
    if tuple(env.action_names[0]) != (expected := remove_added_actions(mission.actions)):
        raise InputError(f"{mission.source}: MarLO's actions are {env.action_names[0]}, expected {expected}")
    env.action_names[0] = list(mission.actions)
    return env
