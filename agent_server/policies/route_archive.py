"""Return, then explore (Ecoffet et al. 2021): an episode repeats the route that reached a rare cell."""

from typing import NamedTuple

import numpy as np

from agent_server.policies.novelty import TABLE_SIZE, VisitCounts

MAX_ROUTE_STEPS = 128
CANDIDATE_COUNT = 256  # bounds the cost of a selection in a large archive
SUCCESS_SHARE = 0.3  # of the selections, once there is a successful route
RANDOM_STEPS = 12  # after a route's end
NO_ROUTE_ACTION = -1


class Route(NamedTuple):
    """The start of an episode."""

    macro_actions: np.ndarray
    cells: np.ndarray  # (step, 2), after each macro-action


class RouteArchive:
    """The shortest known route to each fine cell, and to the mission's success."""

    def __init__(self, visits: VisitCounts, rng: np.random.Generator, episode_steps: float) -> None:
        self._horizon = min(episode_steps, MAX_ROUTE_STEPS) + 1
        self._visits, self._rng = visits, rng
        self._routes: list[Route] = []
        self._success_route: Route | None = None
        self._indices = np.zeros(TABLE_SIZE, np.int64)  # into `_routes`, by fine cell
        self._lengths = np.full(TABLE_SIZE, MAX_ROUTE_STEPS + 1, np.int16)  # likewise
        self._final_cells = np.zeros((TABLE_SIZE, 2), np.int64)  # of each entry of `_routes`

    def add_episode(self, route: Route, succeeded: bool) -> None:
        best = self._success_route
        if succeeded and (best is None or len(route.cells) <= len(best.cells)):
            self._success_route = route
        # The last step may have ended the episode, and then nothing can follow it.
        cells, steps = np.unique(route.cells[:-1, 0], return_index=True)
        is_shorter = steps + 1 < self._lengths[cells]
        for cell, step in zip(cells[is_shorter].tolist(), steps[is_shorter].tolist(), strict=True):
            if self._lengths[cell] > MAX_ROUTE_STEPS:
                self._indices[cell] = len(self._routes)
                self._routes.append(route)
            index, self._lengths[cell] = self._indices[cell], step + 1
            self._routes[index] = Route(route.macro_actions[: step + 1], route.cells[: step + 1])
            self._final_cells[index] = route.cells[step]

    def select_route(self) -> Route | None:
        if self._success_route and self._rng.random() < SUCCESS_SHARE:
            return self._success_route
        if not self._routes:
            return None
        indices = self._rng.integers(len(self._routes), size=CANDIDATE_COUNT)
        cells = self._final_cells[indices]
        # In an open world the rarest cells are the farthest, where no time is left to explore.
        remaining_fractions = np.maximum(self._horizon - self._lengths[cells[:, 0]], 1) / self._horizon
        weights = remaining_fractions**3 / (1 + self._visits.counts[cells].prod(1, dtype=float))
        return self._routes[self._rng.choice(indices, p=weights / weights.sum())]


class RouteFollower:
    """Records each environment's episode, and follows a route for as long as its cells recur."""

    def __init__(self, archive: RouteArchive, env_count: int) -> None:
        self._archive = archive
        # The steps played so far, then the rest of the route. The last column absorbs the later steps.
        self._macro_actions = np.zeros((env_count, MAX_ROUTE_STEPS + 1), np.int16)
        self._cells = np.zeros((env_count, MAX_ROUTE_STEPS + 1, 2), np.int32)
        self._step_counts = np.zeros(env_count, np.int64)
        self._route_lengths = np.zeros(env_count, np.int64)

    def begin_episode(self, env_index: int, follows_route: bool) -> None:
        self._step_counts[env_index] = self._route_lengths[env_index] = 0
        if follows_route and (route := self._archive.select_route()):
            length = self._route_lengths[env_index] = len(route.cells)
            self._macro_actions[env_index, :length], self._cells[env_index, :length] = route

    def record_steps(self, rows: np.ndarray, macro_actions: np.ndarray, cells: np.ndarray) -> None:
        steps = np.minimum(self._step_counts[rows], MAX_ROUTE_STEPS)
        has_deviated = (steps < self._route_lengths[rows]) & (self._cells[rows, steps, 0] != cells[:, 0])
        self._route_lengths[rows[has_deviated]] = 0
        self._macro_actions[rows, steps], self._cells[rows, steps] = macro_actions, cells
        self._step_counts[rows] += 1

    def get_next_actions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's macro-action or NO_ROUTE_ACTION, and whether it has just reached its route's end."""
        steps, lengths = self._step_counts[rows], self._route_lengths[rows]
        macro_actions = self._macro_actions[rows, np.minimum(steps, MAX_ROUTE_STEPS)]
        is_at_end = (lengths > 0) & (steps >= lengths) & (steps < lengths + RANDOM_STEPS)
        return np.where(steps < lengths, macro_actions, NO_ROUTE_ACTION), is_at_end

    def end_episode(self, env_index: int, succeeded: bool) -> None:
        step_count = self._step_counts[env_index]
        steps = env_index, slice(min(step_count, MAX_ROUTE_STEPS))
        route = Route(self._macro_actions[steps].copy(), self._cells[steps].copy())
        self._archive.add_episode(route, succeeded and step_count <= MAX_ROUTE_STEPS)
