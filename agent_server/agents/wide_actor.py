"""The actors that explore by novelty, with no planner: of the DQN agents' wide stage, and of PPO."""

import numpy as np

from agent_server.agents.actor import DqnActor
from agent_server.agents.shared_state import SharedActorState
from agent_server.policies.network_policy import NO_OVERRIDE, ActionSampling, Decision
from agent_server.policies.novelty import EpisodeVisits, compute_frame_cells, compute_position_cells
from agent_server.policies.route_archive import NO_ROUTE_ACTION, RouteFollower
from env_bridge.ticks import Status, StepBatch

EXPLORER_SHARES = 0.5, 0.1  # of the episodes, at greedy success rates of 0 and 1
GREEDY_SHARE = 0.3  # of the other episodes
NOISE_RANGE = 0.1, 1.0  # each episode draws a factor for its epsilon and temperature
# Of the exploring episodes without a route, until a reward is found. The explorer head seldom stands still,
# which mining needs.
RANDOM_SHARE = 0.4
MIN_DESCENT = 0.9  # blocks
SUCCESS_UPDATE_RATE = 0.05
PPO_GREEDY_SHARE = 0.125


class NoveltyActor(DqnActor):
    """Plays every episode to its end, and records a novelty bonus with each transition."""

    def __init__(self, shared: SharedActorState, env_count: int, realtime: bool) -> None:
        super().__init__(shared, env_count, realtime)
        self._planner = None
        self._visits = EpisodeVisits(env_count)
        self._start_heights = np.zeros(env_count, np.float32)
        self._cells = np.zeros((env_count, 2), np.int64)

    def _begin_episode(self, env_index: int) -> None:
        super()._begin_episode(env_index)
        self._visits.clear_visits(env_index)

    def _compute_bonuses(self, batch: StepBatch, rows: np.ndarray) -> np.ndarray:
        if self._settings.preset == "fast":
            np.copyto(self._start_heights, self._poses[:, 1], where=self._clocks == 0)
            is_below_start = batch.pose[:, 1] < self._start_heights - MIN_DESCENT
            cells = compute_position_cells(batch, is_below_start)
        else:
            cells, is_below_start = compute_frame_cells(batch.frames), np.zeros(len(batch.frames), bool)
        self._cells[rows] = cells = cells[rows]
        is_first_visit = self._visits.mark_visits(rows, cells)
        bonuses = self._shared.visits.record_visits(cells, is_first_visit, is_below_start[rows])
        return np.minimum(self._settings.wide.bonus * bonuses, 1)

    def _compute_rewards(
        self, batch: StepBatch, rows: np.ndarray, assigned_subgoals: np.ndarray | None, terminated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        achieved = np.zeros(len(rows), bool)
        if not self._model_spec.is_flat:
            achieved = ~self._is_repeat[rows] & batch.met[rows, self._subgoals[rows]]
        rewards = batch.reward[rows]
        is_success = achieved | (rewards > 0) | (batch.status[rows] == Status.SUCCESS)
        self._shared.has_found_reward |= bool(is_success.any())
        return achieved, is_success, rewards

    def _find_skips(self, batch: StepBatch, rows: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows), bool)

    def _exceeds_limits(self, batch: StepBatch, rows: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows), bool)

    def _begin_segments(self, batch: StepBatch, rows: np.ndarray) -> None:
        """Only the planner and the step limits read contexts."""

    def _update_success_rate(self, succeeded: bool) -> None:
        self._shared.success_rate += SUCCESS_UPDATE_RATE * (succeeded - self._shared.success_rate)


class WideActor(NoveltyActor):
    """An episode is greedy, or adds noise to the policy, or follows the explorer head."""

    def __init__(self, shared: SharedActorState, env_count: int, realtime: bool) -> None:
        super().__init__(shared, env_count, realtime)
        self._routes = RouteFollower(shared.route_archive, env_count)
        self._is_explorer = np.zeros(env_count, bool)
        self._greedy_success_rate = 0.0
        self._epsilons = np.zeros(env_count)
        self._noise_factors = np.zeros(env_count, np.float32)

    def _draw_episode_role(self, env_index: int) -> bool:
        shared, rng = self._shared, self._shared.rng
        share = (
            np.interp(self._greedy_success_rate, (0, 1), EXPLORER_SHARES) if shared.has_found_reward else 1
        )
        is_explorer = self._is_explorer[env_index] = rng.random() < share
        is_greedy = not is_explorer and rng.random() < GREEDY_SHARE
        self._noise_factors[env_index] = 0 if is_greedy else rng.uniform(*NOISE_RANGE)
        follows_route = is_explorer and rng.random() < self._settings.wide.route_share
        self._routes.begin_episode(env_index, follows_route)
        is_random = not (shared.has_found_reward or follows_route) and rng.random() < RANDOM_SHARE
        epsilon = self._settings.wide.epsilon * self._noise_factors[env_index] * (1 + is_explorer)
        self._epsilons[env_index] = 1 if is_random else epsilon
        return is_greedy

    def _compute_bonuses(self, batch: StepBatch, rows: np.ndarray) -> np.ndarray:
        bonuses = super()._compute_bonuses(batch, rows)
        self._routes.record_steps(rows, self._macro_actions[rows], self._cells[rows])
        return bonuses

    def _select_exploration_actions(self, rows: np.ndarray) -> np.ndarray:
        route_actions, is_at_route_end = self._routes.get_next_actions(rows)
        is_on_route = route_actions != NO_ROUTE_ACTION
        actions = self._draw_random_actions(
            rows, np.where(is_at_route_end, 1, self._epsilons[rows] * ~is_on_route)
        )
        return np.where(is_on_route, route_actions, actions)

    def _draw_action_sampling(self, is_greedy: np.ndarray) -> ActionSampling:
        temperatures = self._settings.wide.temperature * self._noise_factors * ~is_greedy
        noise = self._shared.rng.gumbel(size=(len(is_greedy), self._model_spec.macro_action_count))
        return ActionSampling(temperatures[:, None] * noise, self._is_explorer & ~is_greedy)

    def _inspect_episode(self, env_index: int, final_stack: np.ndarray, succeeded: bool) -> None:
        super()._inspect_episode(env_index, final_stack, succeeded)
        self._routes.end_episode(env_index, succeeded)
        if self._is_explorer[env_index]:
            self._update_success_rate(succeeded)
        elif self._is_scheduled_greedy[env_index]:
            self._greedy_success_rate += SUCCESS_UPDATE_RATE * (succeeded - self._greedy_success_rate)


class PpoActor(NoveltyActor):
    """Samples from the softmax of the network's outputs, except in the greedy episodes that score the run."""

    def _draw_episode_role(self, env_index: int) -> bool:
        return self._shared.has_found_reward and self._shared.rng.random() < PPO_GREEDY_SHARE

    def _select_exploration_actions(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), NO_OVERRIDE)

    def _draw_action_sampling(self, is_greedy: np.ndarray) -> ActionSampling:
        noise = self._shared.rng.gumbel(size=(len(is_greedy), self._model_spec.macro_action_count))
        return ActionSampling(noise * ~is_greedy[:, None], np.zeros_like(is_greedy))

    def _record_decision(self, decision: Decision, is_acting: np.ndarray) -> None:
        super()._record_decision(decision, is_acting)
        logits = decision.q_values - decision.q_values.max(1, keepdims=True)
        log_probabilities = logits[np.arange(len(logits)), decision.macro_actions] - np.log(
            np.exp(logits).sum(1)
        )
        # Infinity gives a greedy decision an importance weight of 0.
        np.copyto(
            self._log_probabilities, np.where(self.is_greedy, np.inf, log_probabilities), where=is_acting
        )

    def _inspect_episode(self, env_index: int, final_stack: np.ndarray, succeeded: bool) -> None:
        super()._inspect_episode(env_index, final_stack, succeeded)
        if not self.is_greedy[env_index]:
            self._update_success_rate(succeeded)
