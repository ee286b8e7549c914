"""The DQN agents' actor: selects one decision per environment, and records its transition when it ends."""

from dataclasses import dataclass, field

import numpy as np

from agent_server.agents.directors import Attempt, count_leading
from agent_server.agents.expert import Situation
from agent_server.agents.shared_state import SharedActorState
from agent_server.core.context_id import decode_rank, encode_context_id
from agent_server.core.policy import NO_SUBGOAL, Observations, Policy, PolicyState
from agent_server.core.types import Metadata
from agent_server.planner.planner import NO_PLANNED_ACTION, NO_TRANSITION
from agent_server.policies.macro_actions import NO_OP
from agent_server.policies.network_policy import NO_OVERRIDE, ActionSampling, Decision, NetworkPolicy
from agent_server.replay.transitions import EpisodeEnds, Transitions
from env_bridge.backend import NO_ACTION, RESET
from env_bridge.ticks import Status, StepBatch

MIN_REPEATED_REWARDS = 2  # in one attempt, to count as collecting copies of a reward


@dataclass(slots=True)
class ActorEpisode:
    attempts: list[Attempt] = field(default_factory=list)
    notes: Metadata = field(default_factory=dict)  # for the episode's record


class DqnActor:
    """Every array has a row per environment; `rows` is an array of environment indices."""

    def __init__(self, shared: SharedActorState, env_count: int, realtime: bool) -> None:
        self._shared, self._realtime = shared, realtime
        model_spec = self._model_spec = shared.model_spec
        self._settings, self._planner = model_spec.settings, shared.planner

        def allocate_array(dtype: type, *shape: int) -> np.ndarray:
            return np.zeros((env_count, *shape), dtype)

        # The episode.
        self._episodes: dict[int, ActorEpisode] = {}
        self._episode_ids = allocate_array(np.int64)
        self._has_episode = allocate_array(bool)  # until `end_episode`
        self._is_open = allocate_array(bool)  # until it is done or abandoned
        self._is_scheduled_greedy = allocate_array(bool)
        self.is_greedy = allocate_array(bool)
        self._needs_inspection = allocate_array(bool)
        self._is_skipped = allocate_array(
            bool, model_spec.subgoal_count
        )  # counts as achieved in this episode
        self._random_actions = allocate_array(np.int64)
        self._random_repeats = allocate_array(np.int64)  # decisions for which the random action still applies

        # The attempt.
        self._subgoals = allocate_array(np.int64)
        self._is_repeat = allocate_array(bool)
        self._max_ticks = allocate_array(float)
        self._max_met_counts = allocate_array(float)
        self._attempt_steps = allocate_array(np.int64)
        self._attempt_ticks = allocate_array(np.int64)
        self._attempt_returns = allocate_array(float)
        self._reward_counts = allocate_array(np.int64)  # its successes that added no item type

        # The segment since the last success.
        self._context_ids = allocate_array(np.int64)
        self._segment_steps = allocate_array(np.int64)
        self._planner_history = (
            shared.planner.create_history(env_count) if shared.planner else allocate_array(int, 0)
        )

        # The current decision, and the observation at its start.
        self._macro_actions = allocate_array(np.int64)
        self._previous_macro_actions = allocate_array(np.int64)
        self._lstm_states = allocate_array(np.float32, model_spec.stored_state_size)
        self._log_probabilities = allocate_array(np.float32)
        self._frames = allocate_array(np.uint8, 1, *model_spec.frame_shape)
        self._poses = allocate_array(np.float32, 5)
        self._clocks = allocate_array(np.int64)
        self._is_held = allocate_array(bool, len(model_spec.spec.items))
        self._met_counts = allocate_array(np.int64)

    def act(
        self,
        batch: StepBatch,
        env_mask: np.ndarray,
        state: PolicyState,
        pinned: Policy | None,
        assigned_subgoals: np.ndarray | None = None,
    ) -> tuple[np.ndarray, PolicyState]:
        """`assigned_subgoals`, if given, replaces the task's subgoal tests and the director's choice.

        An attempt is then achieved when its row's value changes; NO_SUBGOAL means that all are achieved.
        """
        policy = pinned or self._shared.policy
        assert isinstance(policy, NetworkPolicy)
        observations = Observations(batch.frames, batch.is_first)
        stacks = policy.stack_frames(observations, state)

        is_new = env_mask & ~self._has_episode
        begins_attempt, ends_episode = is_new.copy(), np.zeros_like(is_new)
        if len(rows := (env_mask & self._is_open).nonzero()[0]):
            begins_attempt[rows], ends_episode[rows] = self._complete_decisions(
                batch, rows, assigned_subgoals
            )
        for env_index in is_new.nonzero()[0].tolist():
            self._begin_episode(env_index)
        self._store_observations(batch, env_mask & self._is_open, stacks)
        if env_indices := begins_attempt.nonzero()[0].tolist():
            all_scores = self._shared.director.compute_scores(stacks[env_indices], policy)
            for env_index, scores in zip(env_indices, all_scores, strict=True):
                assigned = None if assigned_subgoals is None else int(assigned_subgoals[env_index])
                ends_episode[env_index] = not self._begin_attempt(
                    batch, env_index, stacks[env_index], scores, assigned
                )
        for env_index in ends_episode.nonzero()[0].tolist():
            self._inspect_episode(env_index, stacks[env_index], batch.status[env_index] == Status.SUCCESS)

        is_acting = env_mask & self._is_open
        if pinned:
            self.is_greedy |= is_new
        actions, state = self._select_actions(policy, observations, state, stacks, is_acting, bool(pinned))
        if not is_acting.all():
            actions[~is_acting] = NO_ACTION
            # A new episode plays one tick, since a run made of resets alone would never reach an update.
            actions[~is_acting, 0] = np.where(is_new[~is_acting], NO_OP, RESET)
        return actions, state

    def end_episode(self, env_index: int) -> Metadata:
        episode = self._episodes.pop(env_index)
        if self._is_open[env_index]:  # lost, so no inspection can confirm the attempts that need one
            episode.attempts[-1].step_count = int(self._attempt_steps[env_index])
            valid_count = count_leading(not attempt.needs_inspection for attempt in episode.attempts)
            self._store_episode_end(env_index, episode.attempts[valid_count:])
        self._has_episode[env_index] = self._is_open[env_index] = False
        return {"greedy": bool(self.is_greedy[env_index])} | episode.notes

    def _store_observations(self, batch: StepBatch, mask: np.ndarray, stacks: np.ndarray) -> None:
        rows = slice(None) if mask.all() else mask
        self._frames[rows] = stacks[rows, -1:]
        self._poses[rows] = batch.pose[rows]
        self._clocks[rows] = batch.clock[rows]
        self._is_held[rows] = batch.inventory[rows] > 0
        self._met_counts[rows] = batch.met[rows].sum(1)
        self._previous_macro_actions[rows] = self._macro_actions[rows]

    def _select_actions(
        self,
        policy: NetworkPolicy,
        observations: Observations,
        state: PolicyState,
        stacks: np.ndarray,
        is_acting: np.ndarray,
        is_pinned: bool,
    ) -> tuple[np.ndarray, PolicyState]:
        """The policy's step, with exploration as overrides. Idle rows are overridden to skip the networks."""
        is_greedy = is_acting & (self._is_scheduled_greedy | is_pinned)
        subgoals = self._subgoals
        if self._settings.hierarchy.rechoose:
            subgoals = np.where(is_greedy, NO_OVERRIDE, subgoals)
        macro_actions = np.where(is_greedy, NO_OVERRIDE, 0)
        if len(rows := (is_acting & ~is_greedy).nonzero()[0]):
            macro_actions[rows] = self._select_exploration_actions(rows)
            self.is_greedy[rows] = False
        state = state | {"macro_action": self._previous_macro_actions}  # a policy swap resets the entry
        sampling = self._draw_action_sampling(is_greedy)
        decision = policy.compute_decision(observations, state, subgoals, macro_actions, stacks, sampling)
        self._record_decision(decision, is_acting)
        return decision.actions, decision.state

    def _draw_action_sampling(self, is_greedy: np.ndarray) -> ActionSampling | None:
        return None

    def _record_decision(self, decision: Decision, is_acting: np.ndarray) -> None:
        np.copyto(self._macro_actions, decision.macro_actions, where=is_acting)
        if self._model_spec.stored_state_size:
            self._lstm_states[is_acting] = decision.initial_lstm_states[is_acting]

    def _select_exploration_actions(self, rows: np.ndarray) -> np.ndarray:
        """A repeated random macro-action, else the planner's, else NO_OVERRIDE."""
        exploration, planner = self._shared.exploration, self._planner
        controllers = self._model_spec.get_controller_index(self._subgoals[rows])
        actions = self._draw_random_actions(
            rows, exploration.compute_epsilons(controllers, self._context_ids[rows])
        )
        is_random = actions != NO_OVERRIDE
        if planner and len(rows := rows[~is_random]):
            planned_actions = planner.select_actions(
                self._context_ids[rows], self._poses[rows], self._previous_macro_actions[rows], self._realtime
            )
            if unplanned_count := np.count_nonzero(is_unplanned := planned_actions == NO_PLANNED_ACTION):
                planned_actions[is_unplanned] = exploration.sample_actions(int(unplanned_count))
            actions[~is_random] = planned_actions
        return actions

    def _draw_random_actions(self, rows: np.ndarray, epsilons: np.ndarray) -> np.ndarray:
        """A random macro-action, which is repeated for a random number of decisions, or NO_OVERRIDE."""
        exploration = self._shared.exploration
        is_drawn = (self._random_repeats[rows] == 0) & (self._shared.rng.random(len(rows)) < epsilons)
        if len(drawn_rows := rows[is_drawn]):
            self._random_repeats[drawn_rows] = exploration.sample_repeat_counts(len(drawn_rows))
            self._random_actions[drawn_rows] = exploration.sample_actions(len(drawn_rows))
        is_random = self._random_repeats[rows] > 0
        self._random_repeats[rows] -= is_random
        return np.where(is_random, self._random_actions[rows], NO_OVERRIDE)

    def _complete_decisions(
        self, batch: StepBatch, rows: np.ndarray, assigned_subgoals: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Record the decisions just played. Returns masks over `rows`: begins an attempt, ends an episode."""
        shared, subgoals = self._shared, self._subgoals[rows]
        terminated, done = batch.terminated[rows], batch.done[rows]
        achieved, is_success, rewards = self._compute_rewards(batch, rows, assigned_subgoals, terminated)
        elapsed_ticks = batch.clock[rows] - self._clocks[rows]
        self._attempt_steps[rows] += 1
        self._attempt_ticks[rows] += elapsed_ticks
        self._attempt_returns[rows] += batch.reward[rows]
        self._segment_steps[rows] += 1
        np.add.at(shared.exploration.decision_counts, self._model_spec.get_controller_index(subgoals), 1)

        is_skipped = ~done & ~achieved & self._find_skips(batch, rows)
        ends_segment = terminated if self._model_spec.is_flat else terminated | is_success
        is_truncated = is_skipped & ~ends_segment
        if self._model_spec.learns_mission_return:
            # The frame does not show the time, so a timeout bootstraps.
            rewards, is_truncated = batch.reward[rows], np.zeros_like(is_skipped)
            ends_segment = terminated & (batch.status[rows] != Status.TIMEOUT)
        shared.experience.transitions.append(
            Transitions(
                episode_id=self._episode_ids[rows],
                frame=self._frames[rows],
                action=self._macro_actions[rows],
                reward=rewards,
                terminated=ends_segment,
                truncated=is_truncated,
                is_success=is_success,
                bonus=self._compute_bonuses(batch, rows),
                log_probability=self._log_probabilities[rows],
                subgoal=subgoals,
                previous_action=self._previous_macro_actions[rows],
                pose=self._poses[rows],
                recurrent_state=self._lstm_states[rows],
                context_id=self._context_ids[rows],
                needs_inspection=self._needs_inspection[rows],
            )
        )
        self._update_planner(batch, rows, elapsed_ticks, is_success, terminated)
        if is_success.any():
            self._begin_segments(batch, rows[is_success])
        self._is_skipped[rows, subgoals] |= is_skipped

        begins_attempt = ~done & (achieved | is_skipped)
        ends_episode = done.copy()
        continues = ~(done | begins_attempt)
        ends_episode[continues] = self._exceeds_limits(batch, rows[continues])
        for index in (begins_attempt | ends_episode).nonzero()[0].tolist():
            self._end_attempt(batch, int(rows[index]), bool(achieved[index]), bool(terminated[index]))
        return begins_attempt, ends_episode

    def _compute_bonuses(self, batch: StepBatch, rows: np.ndarray) -> np.ndarray | None:
        return None

    def _compute_rewards(
        self, batch: StepBatch, rows: np.ndarray, assigned_subgoals: np.ndarray | None, terminated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether each decision achieved its subgoal, whether it was a success, and its (pseudo-)reward."""
        is_rewarded = batch.tick_rewards[rows].max(1) > 0
        if self._model_spec.is_flat:
            return np.zeros(len(rows), bool), is_rewarded, batch.reward[rows]
        splitter, hierarchy = self._shared.splitter, self._settings.hierarchy
        subgoals, is_repeat = self._subgoals[rows], self._is_repeat[rows]
        is_chosen, succeeded = ~is_repeat, batch.status[rows] == Status.SUCCESS
        if assigned_subgoals is None:
            achieved = is_chosen & batch.met[rows, subgoals]
        else:
            achieved = is_chosen & (assigned_subgoals[rows] != subgoals)
        # A subgoal derived from rewards may be unreachable, and the mission may succeed without it.
        is_success = achieved | (succeeded & splitter.is_unreachable(subgoals))
        is_success |= is_repeat & (is_rewarded | succeeded)
        self._reward_counts[rows] += is_repeat & is_success
        splitter.count_steps(subgoals[is_chosen], achieved[is_chosen])
        if splitter.is_enabled:
            is_gained = (batch.inventory[rows] > 0) & ~self._is_held[rows]
            for index in (is_chosen & (is_rewarded | is_gained.any(1))).nonzero()[0].tolist():
                is_success[index] |= self._pass_split(batch, int(rows[index]), is_gained[index])
        costs = np.where(terminated, hierarchy.failure_cost, hierarchy.step_cost)
        return achieved, is_success, np.where(is_success, 1.0, -costs)

    def _pass_split(self, batch: StepBatch, env_index: int, is_gained: np.ndarray) -> bool:
        """Whether the decision's reward or new item is a split."""
        if batch.met[env_index].sum() > self._met_counts[env_index]:
            return False
        subgoal, reward_count = int(self._subgoals[env_index]), int(self._reward_counts[env_index])
        is_split = self._shared.splitter.find_split(
            subgoal, is_gained, reward_count, batch.pose[env_index], self._episodes[env_index].notes
        )
        self._reward_counts[env_index] += is_split and not is_gained.any()
        return is_split

    def _find_skips(self, batch: StepBatch, rows: np.ndarray) -> np.ndarray:
        """A subgoal of more rewards than can be collected must leave half of the episode for the success."""
        spec, subgoals = self._model_spec.spec, self._subgoals[rows]
        return (
            self._shared.splitter.is_unreachable(subgoals)
            & spec.can_succeed
            & (subgoals < self._model_spec.subgoal_count - 1)
            & (self._reward_counts[rows] >= MIN_REPEATED_REWARDS)
            & (batch.clock[rows] >= spec.max_ticks / 2)
        )

    def _exceeds_limits(self, batch: StepBatch, rows: np.ndarray) -> np.ndarray:
        """The director's limits on the attempt, then the step limit of the segment."""
        exceeds = self._attempt_ticks[rows] >= self._max_ticks[rows]
        exceeds |= batch.met[rows].sum(1) > self._max_met_counts[rows]
        rows = rows[~exceeds]
        exceeds[~exceeds] = self._shared.exploration.apply_step_limits(
            self._context_ids[rows], self._segment_steps[rows], self._is_scheduled_greedy[rows]
        )
        return exceeds

    def _update_planner(
        self,
        batch: StepBatch,
        rows: np.ndarray,
        elapsed_ticks: np.ndarray,
        is_success: np.ndarray,
        terminated: np.ndarray,
    ) -> None:
        if not (planner := self._planner):
            return
        action_repeat, history = self._model_spec.action_repeat, self._planner_history
        paths = np.concatenate([self._poses[rows, None], batch.tick_poses[rows]], axis=1)
        history[rows] = planner.record_decisions(
            self._context_ids[rows],
            history[rows],
            self._previous_macro_actions[rows],
            self._macro_actions[rows],
            # The step has another width if a pushed policy plays other rows of this batch.
            paths.take(range(action_repeat + 1), axis=1, mode="clip"),
            elapsed_ticks == action_repeat,
        )
        if len(ended_rows := rows[is_ended := is_success | terminated]):
            failed = batch.status[ended_rows] == Status.FAILURE
            planner.conclude_attempts(
                self._context_ids[ended_rows],
                history[ended_rows],
                is_success[is_ended],
                failed,
                self._realtime,
            )
            history[ended_rows] = NO_TRANSITION

    def _begin_segments(self, batch: StepBatch, rows: np.ndarray) -> None:
        """After a success."""
        context_ids = self._context_ids[rows]
        for context_id, step_count in zip(
            context_ids.tolist(), self._segment_steps[rows].tolist(), strict=True
        ):
            self._shared.exploration.record_success(context_id, step_count)
        ranks = decode_rank(context_ids) + self._model_spec.is_flat
        self._context_ids[rows] = encode_context_id(ranks, batch.inventory[rows], self._reward_counts[rows])
        self._segment_steps[rows] = 0

    def _begin_episode(self, env_index: int) -> None:
        self._episodes[env_index] = ActorEpisode()
        self._episode_ids[env_index] = next(self._shared.episode_ids)
        self._has_episode[env_index] = self._is_open[env_index] = True
        is_greedy = self._draw_episode_role(env_index)
        self._is_scheduled_greedy[env_index] = self.is_greedy[env_index] = is_greedy
        self._needs_inspection[env_index] = self._is_skipped[env_index] = False
        self._random_repeats[env_index] = self._macro_actions[env_index] = 0

    def _draw_episode_role(self, env_index: int) -> bool:
        """Returns whether the new episode is greedy."""
        return self._shared.greedy_schedule.begin_episode()

    def _begin_attempt(
        self,
        batch: StepBatch,
        env_index: int,
        stack: np.ndarray,
        scores: np.ndarray,
        assigned_subgoal: int | None,
    ) -> bool:
        """Select the attempt's subgoal. False abandons the episode."""
        director, attempts = self._shared.director, self._episodes[env_index].attempts
        spec, inventory = self._model_spec.spec, batch.inventory[env_index]
        met = {}
        if assigned_subgoal is None and not self._model_spec.is_flat:
            is_met = batch.met[env_index] | self._is_skipped[env_index]
            met = dict(zip(spec.subgoals, is_met.tolist(), strict=True))
        item_counts = dict(zip(spec.items, inventory.tolist(), strict=True))
        situation = Situation(
            batch.frames[env_index].copy(), met, item_counts, (*batch.pose[env_index].tolist(),)
        )
        is_repeat = all(met.values()) if met else assigned_subgoal == NO_SUBGOAL
        subgoal = director.select_repeated_subgoal(attempts) if is_repeat else assigned_subgoal or 0
        if subgoal is None:
            return False
        attempts.append(attempt := Attempt(situation, stack.copy(), is_repeat, subgoal, subgoal))
        if not is_repeat and not director.begin_attempt(attempt, scores):
            return False

        self._subgoals[env_index], self._is_repeat[env_index] = attempt.subgoal, is_repeat
        self._needs_inspection[env_index] |= attempt.needs_inspection
        self._max_ticks[env_index] = attempt.max_ticks
        stops = attempt.stops_at_other_subgoal
        self._max_met_counts[env_index] = self._met_counts[env_index] if stops else np.inf
        self._attempt_steps[env_index] = self._attempt_ticks[env_index] = self._attempt_returns[env_index] = 0
        # A count of 1 separates the context ids of a repeat from those of the subgoal's first attempt.
        self._reward_counts[env_index] = is_repeat
        self._context_ids[env_index] = encode_context_id(attempt.subgoal, inventory, int(is_repeat))
        self._segment_steps[env_index] = 0
        self._planner_history[env_index] = NO_TRANSITION
        return True

    def _end_attempt(self, batch: StepBatch, env_index: int, achieved: bool, terminated: bool) -> None:
        attempt = self._episodes[env_index].attempts[-1]
        attempt.step_count = int(self._attempt_steps[env_index])
        attempt.tick_count = int(self._attempt_ticks[env_index])
        attempt.total_reward = float(self._attempt_returns[env_index])
        attempt.achieved, attempt.terminated = achieved, terminated
        attempt.final_met = tuple(batch.met[env_index].tolist())

    def _inspect_episode(self, env_index: int, final_stack: np.ndarray, succeeded: bool) -> None:
        """Close an episode that is done or abandoned."""
        shared, episode, spec = self._shared, self._episodes[env_index], self._model_spec.spec
        self._is_open[env_index] = False
        attempts = episode.attempts
        chosen = [attempt for attempt in attempts if not attempt.is_repeat]
        has_repeat = len(chosen) < len(attempts)
        passed = bool(succeeded or (has_repeat and not spec.can_succeed))
        shared.greedy_schedule.end_episode(passed, bool(succeeded and self._is_scheduled_greedy[env_index]))
        if not attempts:
            return
        valid_count = 0
        if chosen:
            if has_repeat:  # which is always last, and extends the choice before it
                chosen[-1].total_reward += attempts[-1].total_reward
            valid_count = shared.director.inspect_episode(chosen, final_stack, passed, shared.experience)
        self._store_episode_end(env_index, attempts[valid_count:] if valid_count < len(chosen) else [])
        if not self._model_spec.is_flat:
            episode.notes["attempts"] = [_format_attempt(attempt, spec.subgoals) for attempt in chosen]

    def _store_episode_end(self, env_index: int, rejected_attempts: list[Attempt]) -> None:
        rows = [env_index]
        self._shared.experience.episode_ends.append(
            EpisodeEnds(
                episode_id=self._episode_ids[rows],
                frame=self._frames[rows],
                subgoal=self._subgoals[rows],
                previous_action=self._previous_macro_actions[rows],
                pose=self._poses[rows],
                rejected_step_count=np.array([sum(attempt.step_count for attempt in rejected_attempts)]),
            )
        )


def _format_attempt(attempt: Attempt, subgoal_names: tuple[str, ...]) -> Metadata:
    return {
        "subgoal": subgoal_names[attempt.subgoal],
        "right": None if attempt.label is None else attempt.chosen_subgoal == attempt.label,
        "won": attempt.achieved,
        "decisions": attempt.step_count,
        "ticks": attempt.tick_count,
    }
