"""Closed-loop control of a player along a route, from its reported pose. It tolerates command lag."""

import copy
import math
from typing import NamedTuple, Protocol

from env_bridge.backend import Reports
from env_bridge.episode import EpisodeTracker
from env_bridge.malmo.geometry import Pose, compute_angle_difference
from env_bridge.mission import Mission
from env_bridge.ticks import Status
from env_bridge.tools.play.keyboard import VERBS_STOPPED_BY_NO_OP

TURN_GAIN = 0.28  # the fraction of the error corrected per tick; stable with up to three ticks of lag
BRAKING_TICKS = 4.3  # the braking distance, in ticks at the current speed
# The final approach is slow, so that lag cannot make the player overshoot a door.
APPROACH_DISTANCE_BLOCKS, APPROACH_THROTTLE = 1.8, 0.35
STATIONARY_SPEED = 0.02  # blocks per tick
STALL_TICKS = 8
STALL_RECOVERY_DEGREES = 40


class Steppable(Protocol):
    def step_commands(self, commands: str) -> Reports: ...


class WalkSegment(NamedTuple):
    x: float
    z: float


class Interaction(NamedTuple):
    """Hold `attack` or `use` in a direction, then move forward to collect any drops."""

    verb: str
    yaw: float
    pitch: float
    tick_count: int


class DiscreteCommand(NamedTuple):
    command: str


RouteSegment = WalkSegment | Interaction | DiscreteCommand


class PoseSample(NamedTuple):
    clock: int
    pose: Pose


def get_turn_rate(mission: Mission) -> float:
    """Degrees per tick under `turn 1`."""
    handler = mission.root.find(".//ContinuousMovementCommands")
    return float(180 if handler is None else handler.get("turnSpeedDegs", 180)) / 20


def compute_bearing(origin: tuple[float, ...], x: float, z: float) -> float:
    """The yaw that faces (x, z) from `origin`."""
    return math.degrees(math.atan2(origin[0] - x, z - origin[2]))


def compute_speed(start: PoseSample, end: PoseSample) -> float:
    """The mean horizontal speed between two samples, in blocks per tick."""
    return math.dist(start.pose[:3:2], end.pose[:3:2]) / max(end.clock - start.clock, 1)


class RouteFollower:
    """Controls one episode, from its first report. After the episode is done, no command is sent."""

    def __init__(self, mission: Mission, env: Steppable, first_report: Reports) -> None:
        self._mission, self._env = mission, env
        self.tracker = EpisodeTracker(mission, 1)
        self.trajectory: tuple[PoseSample, ...] = ()
        self._verbs = mission.latching
        self._turn_rate = get_turn_rate(mission)
        self._verb_values = dict.fromkeys(mission.latching, 0.0)
        self._record_report(first_report)

    @property
    def status(self) -> Status:
        return Status(self.tracker.status.item())

    @property
    def is_done(self) -> bool:
        return self.tracker.status.item() > Status.RUNNING

    @property
    def achieved_subgoals(self) -> tuple[bool, ...]:
        return tuple(self.tracker.met[0].tolist())

    @property
    def clock(self) -> int:
        return self.trajectory[-1].clock

    @property
    def pose(self) -> Pose:
        return self.trajectory[-1].pose

    @property
    def speed(self) -> float:
        return compute_speed(self.trajectory[-2:][0], self.trajectory[-1])

    def copy_with_env(self, env: Steppable) -> RouteFollower:
        """An independent copy that continues the episode in `env`."""
        follower = copy.copy(self)
        follower._env, follower.tracker = env, copy.deepcopy(self.tracker)
        return follower

    def follow_segment(self, segment: RouteSegment) -> None:
        if self.is_done:
            return
        match segment:
            case WalkSegment(x, z):
                self._walk_to(x, z)
            case Interaction(verb, yaw, pitch, tick_count):
                self._turn_to(yaw, pitch)
                self.hold_inputs(tick_count, **{verb: 1})
                self.hold_inputs(8, move=1)
                self.hold_inputs(12)
            case DiscreteCommand(command):
                self._send_commands(command)
                self.hold_inputs(3)

    def hold_inputs(self, tick_count: int, **verb_values: float) -> None:
        """Set the given verbs to their values, and all others to 0, for `tick_count` game ticks."""
        end_clock = self.clock + tick_count
        while self.clock < end_clock and not self.is_done:
            targets = {verb: round(verb_values.get(verb, 0.0), 3) for verb in self._verbs}
            verbs = [verb for verb in self._verbs if targets[verb] != self._verb_values[verb]]
            # Every tick needs a command. The no-op would stop the player, and a repeated `use 1` is a click.
            verbs = verbs or [verb for verb in VERBS_STOPPED_BY_NO_OP if verb in self._verbs][:1]
            self._verb_values = targets
            self._send_commands(
                "\n".join(f"{verb} {targets[verb]:g}" for verb in verbs) or self._mission.actions[0]
            )

    def _turn_to(self, yaw: float, pitch: float | None = None, tolerance_degrees: float = 2.0) -> None:
        for _ in range(int(360 / self._turn_rate) + 40):
            errors = {"turn": compute_angle_difference(self.pose[3], yaw)}
            if pitch is not None and "pitch" in self._verbs:
                errors["pitch"] = pitch - self.pose[4]
            if self.is_done or max(map(abs, errors.values())) < tolerance_degrees:
                return
            self.hold_inputs(1, **{verb: self._compute_turn_input(error) for verb, error in errors.items()})

    def _walk_to(self, x: float, z: float) -> None:
        """Walk in a straight line, and stop at (x, z) or at an obstacle."""
        self._turn_to(compute_bearing(self.pose, x, z), tolerance_degrees=12)
        stalled_ticks = 0
        for _ in range(int(self._compute_distance(x, z) * 15) + 60):
            distance = self._compute_distance(x, z)
            if self.is_done or distance < 0.1 + BRAKING_TICKS * self.speed or stalled_ticks > 4 * STALL_TICKS:
                break
            throttle = 1.0 if distance > APPROACH_DISTANCE_BLOCKS else APPROACH_THROTTLE
            stalled_ticks = stalled_ticks + 1 if self.speed < 4 * STATIONARY_SPEED * throttle else 0
            # After a collision with a door frame, steer to one side and then to the other.
            yaw_offset = STALL_RECOVERY_DEGREES * (0, 1, -1, -1, 0)[stalled_ticks // STALL_TICKS]
            error = compute_angle_difference(self.pose[3], compute_bearing(self.pose, x, z) + yaw_offset)
            jump = float(stalled_ticks > STALL_TICKS)
            self.hold_inputs(1, move=throttle, turn=self._compute_turn_input(error), jump=jump)
        for _ in range(20):
            self.hold_inputs(1)
            if self.speed < STATIONARY_SPEED:
                return

    def _compute_distance(self, x: float, z: float) -> float:
        return math.hypot(x - self.pose[0], z - self.pose[2])

    def _compute_turn_input(self, error_degrees: float) -> float:
        return max(-1.0, min(1.0, TURN_GAIN * error_degrees / self._turn_rate))

    def _send_commands(self, commands: str) -> None:
        if not self.is_done:
            self._record_report(self._env.step_commands(commands))

    def _record_report(self, report: Reports) -> None:
        self.tracker.record_tick(report)
        if self.status != Status.ABORTED:
            self.trajectory += (PoseSample(report.clock.item(), tuple(report.pose[0].tolist())),)
