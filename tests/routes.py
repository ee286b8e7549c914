"""Successful routes through the built-in missions, with closed-loop control on the reported pose.

batches = list(play_route(task))  # every tick of one episode, including its reset
"""

import math

from env_bridge.backend import RESET
from env_bridge.ticks import Status

STOP, FORWARD, BACK, RIGHT, LEFT, ATTACK, RELEASE = range(7)

# ("go", x, z) walks to a point. ("get", subgoal, x, z) walks toward one until the subgoal is achieved, and
# "cut" attacks first. Segments are axis-aligned, so that the grid backend can follow them. In first person,
# "slide" walks to a point from which the next segment slides along the wall into a narrow doorway.
TWO_ROOM = [
    ("go", 3.5, 2.5),
    ("go", 0.5, 2.5),
    ("get", "axe", 3.5, 2.5),
    ("go", 3.5, 2.5),
    ("go", 3.5, 4.5),
    ("go", 5.5, 4.5),
    ("cut", "log", 7.5, 4.5),
    ("go", 2.5, 4.5),
    ("slide", 1.5, 5.5),
    ("go", 2.5, 6.5),
    ("go", 2.5, 9.5),
    ("go", 5.5, 9.5),
    ("get", "goal", 5.5, 12.5),
]
VAULT = [
    *TWO_ROOM[:5],
    ("go", 1.5, 4.5),
    ("cut", "log", -0.5, 4.5),
    ("go", 4.5, 4.5),
    ("slide", 3.5, 5.5),
    ("go", 4.5, 6.5),
    ("go", 4.5, 8.5),
    ("go", 4.5, 12.5),
    ("get", "apple", 0.5, 12.5),
    ("go", 4.5, 12.5),
    ("go", 4.5, 8.5),
    ("slide", 6.5, 9.5),
    ("go", 7.5, 8.5),
    ("go", 9.5, 8.5),
    ("go", 13.5, 8.5),
    ("cut", "pumpkin", 13.5, 6.5),
    ("slide", 12.5, 7.5),
    ("go", 13.5, 6.5),
    ("go", 13.5, 4.5),
    ("go", 13.5, 0.5),
    ("get", "goal", 8.5, 0.5),
]
ROUTES = {"two-room": TWO_ROOM, "two-room-random": TWO_ROOM, "vault": VAULT}


class RouteDriver:
    """Plays a Task of size 1. `batch` is its latest step."""

    def __init__(self, task):
        self.task = task
        self.is_grid = task.spec.view == "top-down"
        self.batch = None

    @property
    def is_running(self):
        return self.batch is None or self.batch.status[0] <= Status.RUNNING

    def repeat_action(self, action, tick_count=1):
        for _ in range(tick_count):
            if self.is_running:
                self.batch = self.task.step([action])
                yield self.batch

    def follow_route(self, route):
        yield from self.repeat_action(RESET)
        for verb, *arguments in route:
            if verb in ("go", "slide"):
                if verb == "go" or not self.is_grid:
                    yield from self._walk_to(*arguments)
                continue
            subgoal, x, z = arguments
            if verb == "cut":
                yield from self._turn_to(x, z)
                yield from self.repeat_action(ATTACK, 16)
                yield from self.repeat_action(RELEASE)
            yield from self._walk_to(x, z, self.task.spec.subgoals.index(subgoal))

    def _compute_offset(self, x, z):
        """The distance to a point, and the clockwise angle to it in degrees."""
        player_x, _, player_z, yaw, _ = self.batch.pose[0].tolist()
        dx, dz = x - player_x, z - player_z
        if self.is_grid:
            dx, dz = (0, dz) if abs(dz) > 0.1 else (dx, 0)
        return math.hypot(dx, dz), (math.degrees(math.atan2(-dx, dz)) - yaw + 180) % 360 - 180

    def _turn_to(self, x, z):
        while self.is_running and abs(angle := self._compute_offset(x, z)[1]) > 7:
            tick_count = 4 if self.is_grid else max(1, int(abs(angle) / 9))
            yield from self.repeat_action(RIGHT if angle > 0 else LEFT, tick_count)
            yield from self.repeat_action(STOP, 1 if self.is_grid else 3)

    def _walk_to(self, x, z, subgoal_index=None):
        while self.is_running and self._compute_offset(x, z)[0] > 0.25:
            if subgoal_index is not None and self.batch.met[0, subgoal_index]:
                return
            yield from self._turn_to(x, z)
            # Holding the key for n ticks moves about 0.23 n blocks, including the deceleration.
            tick_count = 4 if self.is_grid else max(2, min(12, int(self._compute_offset(x, z)[0] / 0.23)))
            yield from self.repeat_action(FORWARD, tick_count)
            yield from self.repeat_action(STOP, 1 if self.is_grid else 7)


def play_route(task, route=None):
    """Yields each step of one successful episode, including its reset."""
    return RouteDriver(task).follow_route(route or ROUTES[task.spec.mission])
