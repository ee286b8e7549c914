"""Turns a bridge's step into its next decisions, counting every tick and recording every episode."""

from collections import deque

import numpy as np

from agent_server.core.episode_result import EpisodeResult
from agent_server.core.masked_step import assign_state_rows, select_state_rows, step_masked
from agent_server.core.policy import ENVIRONMENT_STATE_KEYS, Policy, select_observations
from agent_server.runs.stats import RECENT_EPISODES
from agent_server.server.bridges import Bridge
from agent_server.server.episode_record import EpisodeRecord
from agent_server.server.learner_scheduler import LearnerScheduler
from agent_server.server.policy_manager import ActivePolicy, PolicyManager
from agent_server.server.run_writer import RunWriter
from env_bridge.backend import NO_ACTION, RESET
from env_bridge.ticks import Status, StepBatch

# The statuses of an incomplete episode, which is excluded from every score.
ABORTED, LOST, INTERRUPTED = "aborted", "lost", "interrupted"
ABANDONED = "abandoned"  # by the agent, which counts as a failure


class StepHandler:
    """A decision's first tick is counted when it is sent. Its other ticks are reserved, and counted by the
    next step's clock, since the episode may end first. So the ceiling is exact with any number of bridges.
    """

    def __init__(
        self, writer: RunWriter, policies: PolicyManager, scheduler: LearnerScheduler | None
    ) -> None:
        self._writer = writer
        self._policies = policies
        self._scheduler = scheduler
        self._stats = writer.stats
        self._settings = writer.settings
        self._spec = writer.run_spec.spec
        self._reserved_tick_count = 0
        self._unscored_episodes: deque[EpisodeRecord] = deque()  # in the order in which they began
        self._stops_early = self._settings.early_stop and writer.has_converged

    @property
    def is_finished(self) -> bool:
        return self._stops_early or self._stats.ticks >= self._settings.ticks

    @property
    def _tick_budget(self) -> int:
        return self._settings.ticks - self._stats.ticks - self._reserved_tick_count

    def is_ready(self, bridge: Bridge) -> bool:
        """False if the run is finished, or if other bridges have reserved all of its remaining ticks."""
        return not self.is_finished and (self._tick_budget > 0 or bool(bridge.reserved_ticks.any()))

    def get_version(self, active: ActivePolicy) -> int:
        """In mode "follow", the learner's newest version, from which its weights have trained on."""
        return self._scheduler.version if self._scheduler and active.number is None else active.number or 0

    def step(self, bridge: Bridge, batch: StepBatch) -> np.ndarray | None:
        """The actions as (env_count, action_repeat), or None if `batch` finished the run."""
        active, episodes = self._policies.active, bridge.episodes
        policy = active.policy or (self._scheduler and self._scheduler.policy)
        assert policy
        episodes.log_policy(self.get_version(active), active.mode)
        env_mask = self._update_episodes(bridge, batch)
        done_mask = env_mask & batch.done
        acting_mask = env_mask ^ done_mask
        self._count_played_ticks(bridge, episodes.add_step(batch, env_mask, episodes.is_running ^ done_mask))

        actor_mask = env_mask & ~episodes.is_pushed & bool(self._scheduler and not self._scheduler.divergence)
        if active is not bridge.active_policy:
            if active.mode == "pushed":
                # Only the episodes that have just ended remain the actor's, and it needs the old state.
                self._run_actor(bridge, batch, actor_mask)
                actor_mask[:] = False
            self._swap_policy(bridge, active, policy)
        bridge.snapshots.capture_inputs(policy, self._spec, batch, bridge.policy_state, acting_mask)
        actions = self._select_actions(bridge, batch, policy, actor_mask, acting_mask & ~actor_mask)

        for env_index in (done_mask | acting_mask & (actions[:, 0] == RESET)).nonzero()[0].tolist():
            status = Status(batch.status[env_index]).name.lower() if done_mask[env_index] else ABANDONED
            self._end_episode(bridge, env_index, status)
        self._update_early_stop(active)
        return None if self.is_finished else self._reserve_ticks(bridge, actions)

    def _update_episodes(self, bridge: Bridge, batch: StepBatch) -> np.ndarray:
        """Begin new episodes and end aborted ones. Returns the mask of rows with a new observation."""
        is_boundary = batch.is_first | (batch.status == Status.ABORTED)
        if bridge.deferred:
            is_boundary &= ~bridge.deferred[0]  # such a row repeats its last status
        for env_index in is_boundary.nonzero()[0].tolist():
            if batch.status[env_index] == Status.ABORTED:
                bridge.aborted_count += 1
                self._end_episode(bridge, env_index, ABORTED)
            else:
                self._end_episode(bridge, env_index, LOST)
                self._stats.resets += 1
                self._unscored_episodes.append(bridge.episodes.begin_episode(env_index, bridge.actor))
        is_running = bridge.episodes.is_running
        return is_running & ~bridge.deferred[0] if bridge.deferred else is_running.copy()

    def _swap_policy(self, bridge: Bridge, active: ActivePolicy, policy: Policy) -> None:
        previous_state, state = bridge.policy_state, policy.initial_state(bridge.env_count)
        for key in previous_state.keys() & state.keys() & set(ENVIRONMENT_STATE_KEYS):
            if previous_state[key].shape == state[key].shape:
                state[key] = previous_state[key]
        bridge.active_policy, bridge.policy_state = active, state

    def _select_actions(
        self,
        bridge: Bridge,
        batch: StepBatch,
        policy: Policy,
        actor_mask: np.ndarray,
        policy_mask: np.ndarray,
    ) -> np.ndarray:
        actions = self._run_actor(bridge, batch, actor_mask)
        if actions is not None and not policy_mask.any():
            return actions
        observations = select_observations(policy, self._spec, batch)
        greedy_actions, bridge.policy_state = step_masked(
            policy, observations, bridge.policy_state, policy_mask
        )
        return greedy_actions if actions is None else np.where(actor_mask[:, None], actions, greedy_actions)

    def _run_actor(self, bridge: Bridge, batch: StepBatch, env_mask: np.ndarray) -> np.ndarray | None:
        """Returns None if `env_mask` is empty. The other running episodes keep their policy state."""
        if not env_mask.any():
            return None
        assert bridge.actor and bridge.active_policy
        (other_rows,) = (bridge.episodes.is_running ^ env_mask).nonzero()
        other_state = select_state_rows(bridge.policy_state, other_rows) if len(other_rows) else {}
        actions, bridge.policy_state = bridge.actor.act(
            batch, env_mask, bridge.policy_state, bridge.active_policy.policy
        )
        assign_state_rows(bridge.policy_state, other_rows, other_state)
        bridge.episodes.has_actor |= env_mask
        return actions

    def _reserve_ticks(self, bridge: Bridge, actions: np.ndarray) -> np.ndarray:
        """The actions to send: RESET for a row with no episode, and NO_ACTION past the tick ceiling."""
        is_running, action_repeat = bridge.episodes.is_running, actions.shape[1]
        actions = np.where(is_running[:, None], actions, RESET).astype(np.int16)
        if bridge.deferred:
            deferred_mask, deferred_actions = bridge.deferred
            # A swap may have changed `action_repeat`, so repeat the last action or drop the last few.
            columns = np.minimum(np.arange(action_repeat), deferred_actions.shape[1] - 1)
            actions[deferred_mask] = deferred_actions[deferred_mask][:, columns]
        bridge.deferred = None
        tick_counts = is_running * action_repeat
        if tick_counts.sum() > (budget := self._tick_budget):
            tick_counts = np.clip(budget - (tick_counts.cumsum() - tick_counts), 0, tick_counts)
            bridge.deferred = is_running & (tick_counts == 0), actions.copy()
            actions[is_running[:, None] & (np.arange(action_repeat) >= tick_counts[:, None])] = NO_ACTION
        first_ticks = np.minimum(tick_counts, 1)
        bridge.reserved_ticks = tick_counts - first_ticks
        self._reserved_tick_count += int(bridge.reserved_ticks.sum())
        self._count_ticks(bridge, first_ticks)
        return actions

    def _count_played_ticks(self, bridge: Bridge, tick_counts: np.ndarray) -> None:
        bridge.missed_tick_count += int(np.maximum(tick_counts - bridge.reserved_ticks, 0).sum())
        self._release_ticks(bridge)
        self._count_ticks(bridge, tick_counts)

    def _count_ticks(self, bridge: Bridge, tick_counts: np.ndarray) -> None:
        total = int(tick_counts.sum())
        bridge.episodes.lengths += tick_counts
        bridge.tick_count += total
        self._stats.ticks += total

    def _release_ticks(self, bridge: Bridge) -> None:
        self._reserved_tick_count -= int(bridge.reserved_ticks.sum())
        bridge.reserved_ticks[:] = 0

    def end_episodes(self, bridge: Bridge, status: str) -> None:
        """End all running episodes of a bridge that takes no further step."""
        self._release_ticks(bridge)
        for env_index in sorted(bridge.episodes.records):
            self._end_episode(bridge, env_index, status)

    def _end_episode(self, bridge: Bridge, env_index: int, status: str) -> None:
        episodes, stats = bridge.episodes, self._stats
        if env_index not in episodes.records:
            return
        record, fields = episodes.end_episode(env_index)
        stats.episodes += 1
        is_complete, is_pushed = status not in (ABORTED, LOST, INTERRUPTED), episodes.is_pushed[env_index]
        self._writer.add_record(
            "episode",
            {
                "episode": stats.episodes,
                "status": status,
                "scored": is_complete and not is_pushed,
                "success": status == "success" if is_complete and self._spec.can_succeed else None,
                "bridge": bridge.number,
                "backend": bridge.backend,
                "expert": self._writer.get_expert_counters(),
                **fields,
            },
        )
        if not is_complete:
            return
        achieved = tuple(clock is not None for clock in fields["subgoals"].values())
        result = EpisodeResult(
            status == "success",
            float(episodes.returns[env_index]),
            achieved,
            fields["length"],
            *episodes.split_return(env_index),
        )
        if not is_pushed:
            stats.progress.add_episode(result, stats.ticks)
        window = stats.pushed if is_pushed else stats.recent
        window.append(result)
        del window[:-RECENT_EPISODES]
        if fields["notes"].get("greedy"):
            record.greedy_result = result

    def _update_early_stop(self, active: ActivePolicy) -> None:
        """Greedy episodes count in the order in which they began, or short successes would come first."""
        unscored = self._unscored_episodes
        if active.mode != "follow":
            unscored.clear()
            self._writer.clear_greedy_results()
        while unscored and not unscored[0].is_pending:
            if result := unscored.popleft().greedy_result:
                self._writer.add_greedy_result(result)
                self._stops_early = self._settings.early_stop and self._writer.has_converged
