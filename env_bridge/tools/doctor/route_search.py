"""A best-first search in the simulator for a route that completes a mission. It knows no specific mission."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from env_bridge.backend import Reports
from env_bridge.mission import Mission
from env_bridge.sim import Game
from env_bridge.ticks import Status
from env_bridge.tools.doctor.candidates import ReachableCells, RouteCandidate, Segments
from env_bridge.tools.doctor.route_follower import DiscreteCommand, RouteFollower

# Search costs are in simulated ticks.
MAX_SEARCH_COST = 150_000
GAME_COPY_COST = 10
DISCRETE_VERBS = ("move", "strafe", "turn", "attack", "use")  # discrete jumps would allow unbounded ascent


@dataclass
class _LaggedGame:
    """A game that applies each command one tick late."""

    game: Game
    pending_commands: str = ""

    def step_commands(self, commands: str) -> Reports:
        for line in self.pending_commands.splitlines():
            self.game.execute_command(line)
        self.pending_commands = commands
        self.game.step_tick()
        return self.game.reports


@dataclass(frozen=True)
class Route:
    """A search node. `env` and `follower` are in the state that follows `segments`."""

    mission: Mission
    segments: Segments
    env: _LaggedGame
    follower: RouteFollower

    @property
    def is_complete(self) -> bool:
        """Whether it achieves every subgoal, and succeeds if the mission defines success."""
        is_success = self.follower.status == Status.SUCCESS
        return all(self.follower.achieved_subgoals) and (is_success or not self.mission.can_succeed)

    @cached_property
    def reachable_cells(self) -> ReachableCells | None:
        """None if the player moves by discrete commands."""
        is_continuous = {"move", "turn"} <= set(self.mission.latching)
        return ReachableCells(self.mission, self.env.game) if is_continuous else None

    def compute_priority(self) -> tuple[int, ...]:
        follower = self.follower
        return follower.status == Status.SUCCESS, sum(follower.achieved_subgoals), -follower.clock

    def compute_state_key(self) -> Hashable:
        """Of the routes with equal keys, only the first is expanded."""
        follower, tracker = self.follower, self.follower.tracker
        location = (
            frozenset(self.reachable_cells.parents)
            if self.reachable_cells
            else tuple(round(value, 1) for value in follower.pose)
        )
        inventory, reward_count = tracker.inventory.tobytes(), tracker.reward_counts.item()
        return follower.status, follower.achieved_subgoals, reward_count, inventory, location

    def generate_candidates(self) -> Iterator[RouteCandidate]:
        if self.reachable_cells:
            return self.reachable_cells.generate_candidates()
        commands = [action for action in self.mission.actions[1:] if action.startswith(DISCRETE_VERBS)]
        return iter([RouteCandidate((), tuple((DiscreteCommand(command),) for command in commands))])

    def simulate_segments(self, segments: Segments) -> Route:
        """A new route that appends `segments` to this one."""
        env = replace(self.env, game=self.env.game.copy())
        follower = self.follower.copy_with_env(env)
        for segment in segments:
            follower.follow_segment(segment)
        return Route(self.mission, self.segments + segments, env, follower)


def find_route(mission: Mission) -> Route:
    """The first complete route, or else the best one found within MAX_SEARCH_COST."""
    game = Game(mission)
    game.reset()
    env = _LaggedGame(game)
    best = Route(mission, (), env, RouteFollower(mission, env, game.reports))
    frontier, visited_keys, cost = [best], {best.compute_state_key()}, 0
    while frontier and not best.is_complete and cost < MAX_SEARCH_COST:
        frontier.remove(route := max(frontier, key=Route.compute_priority))
        successors = []
        for path, continuations in route.generate_candidates():
            if cost < MAX_SEARCH_COST:
                path_end = route.simulate_segments(path)
                cost += path_end.follower.clock - route.follower.clock
                for segments in continuations:
                    successors.append(successor := path_end.simulate_segments(segments))
                    cost += successor.follower.clock - path_end.follower.clock + GAME_COPY_COST
        best = max([best, *successors], key=Route.compute_priority)
        for successor in sorted(successors, key=Route.compute_priority, reverse=True):
            if not (successor.follower.is_done or best.is_complete) and cost < MAX_SEARCH_COST:
                cost += len(successor.reachable_cells.parents) if successor.reachable_cells else 0
                if (key := successor.compute_state_key()) not in visited_keys:
                    visited_keys.add(key)
                    frontier.append(successor)
    return best
