"""UHRL's controller for a room world: tables or a network over the cell and the items held."""

from dataclasses import dataclass, field
from functools import partial
from random import Random

import numpy as np

from agent_server.agents.discovery.anomalies import DetectorState
from agent_server.agents.discovery.coordinator import DiscoveryCoordinator
from agent_server.agents.discovery.meta import AbstractState, MetaTransition
from agent_server.agents.discovery.rooms.policy import RoomPolicy, TabularPolicyState
from agent_server.agents.discovery.rooms.states import (
    RoomState,
    RoomTransition,
    TransitionTable,
    encode_state,
)
from agent_server.agents.discovery.rooms.tables import MoveLearner, TableLearner, build_transition_batch
from agent_server.agents.discovery.search import EpisodeSummary
from agent_server.agents.discovery.state import STATE_KEY, DiscoveryState
from agent_server.agents.interface import Job
from agent_server.agents.slot_adapter import SlotPolicy
from agent_server.core.policy import NO_SUBGOAL, Policy, PolicyState
from agent_server.core.types import Arrays, Metadata
from agent_server.settings import Settings
from env_bridge.backend import RESET
from env_bridge.ticks import Status, StepBatch, TaskSpec

META_EPSILON_RANGE = 0.2, 0.01  # at the start and the end of a stage's training
GREEDY_PERIOD = 2  # episodes, once the search has ended


@dataclass(slots=True)
class RoomEpisode:
    phase: str
    summary: EpisodeSummary
    policy_state: TabularPolicyState
    detector_state: DetectorState
    route: list[int] | None  # on a walk, the subgoals still to pursue first
    state: RoomState
    move: int | None = None
    choice_state: AbstractState | None = None  # in which the meta-controller chose the current subgoal
    attempt_reward: float = 0.0
    visits: list[int] = field(default_factory=list)
    pinned: Policy | None = None  # that acted at the last tick
    was_pinned: bool = False  # then the episode does not evaluate the meta-controller's table


class RoomActor:
    """Loops over the environments, since each episode draws from its own random generator."""

    def __init__(self, controller: RoomController, env_count: int) -> None:
        self._controller, self._coordinator = controller, controller.coordinator
        self._settings = controller.settings.rooms
        self._episodes: dict[int, RoomEpisode] = {}
        self.is_greedy = np.zeros(env_count, bool)

    def act(
        self, batch: StepBatch, env_mask: np.ndarray, state: PolicyState, pinned: Policy | None
    ) -> tuple[np.ndarray, PolicyState]:
        controller, coordinator = self._controller, self._coordinator
        actions = np.full((len(env_mask), 1), RESET, np.int16)
        columns = (
            np.arange(len(env_mask)),
            batch.reward,
            batch.pose,
            batch.inventory,
            batch.status,
            batch.terminated,
        )
        rows = zip(*(column[env_mask].tolist() for column in columns), strict=True)
        for env_index, reward, pose, inventory, status, terminated in rows:
            room_state = encode_state(pose, inventory)
            episode = self._episodes.get(env_index) or self._begin_episode(env_index, room_state, inventory)
            if episode.move is not None:
                coordinator.tick_count += 1
                transition = episode.state, episode.move, min(reward, 0.0), room_state, terminated
                controller.new_transitions.append(transition)
            episode.state = room_state
            if pinned or episode.was_pinned:
                self.is_greedy[env_index] = episode.was_pinned = True
                if pinned is not episode.pinned:
                    episode.pinned, episode.policy_state = pinned, TabularPolicyState()
                policy = _unwrap_policy(pinned or controller.policy)
                episode.move = policy.select_greedy_move(episode.policy_state, room_state)
            elif episode.summary.phase_id != coordinator.state.batch:
                continue  # abandoned, since its subgoals or its route are out of date
            else:
                if status > Status.RUNNING:
                    coordinator.episodes.append(episode.summary)
                if episode.route is None:
                    episode.move = self._select_training_move(
                        episode, reward, status, self.is_greedy[env_index]
                    )
                else:
                    coordinator.detector.detect_anomalies(
                        episode.detector_state, reward, pose, inventory, status
                    )
                    episode.summary.positions.append((pose[0], pose[2]))
                    episode.move = self._select_walk_move(episode, episode.route)
            actions[env_index] = 1 + episode.move
        return actions, state

    def end_episode(self, env_index: int) -> Metadata:
        return {"greedy": bool(self.is_greedy[env_index]), "phase": self._episodes.pop(env_index).phase}

    def _begin_episode(self, env_index: int, room_state: RoomState, inventory: list[int]) -> RoomEpisode:
        controller, state = self._controller, self._coordinator.state
        controller.episode_count += 1
        self.is_greedy[env_index] = state.phase == "final" and controller.episode_count % GREEDY_PERIOD == 0
        policy_state = TabularPolicyState(Random(f"{controller.settings.seed} {controller.episode_count}"))
        route = list(state.route) if state.phase == "walk" else None
        episode = self._episodes[env_index] = RoomEpisode(
            state.phase,
            EpisodeSummary(state.batch),
            policy_state,
            DetectorState(inventory),
            route,
            room_state,
        )
        return episode

    def _select_walk_move(self, episode: RoomEpisode, route: list[int]) -> int:
        policy, policy_state = _unwrap_policy(self._controller.policy), episode.policy_state
        while policy.observe_state(policy_state, episode.state) and (
            route or policy_state.subgoal != NO_SUBGOAL
        ):
            policy_state.subgoal, policy_state.step_count = route.pop(0) if route else NO_SUBGOAL, 0
        return policy.select_move(policy_state, episode.state)

    def _select_training_move(self, episode: RoomEpisode, reward: float, status: int, is_greedy: bool) -> int:
        policy, policy_state, state = (
            _unwrap_policy(self._controller.policy),
            episode.policy_state,
            episode.state,
        )
        ends_attempt, done = policy.observe_state(policy_state, state), status > Status.RUNNING
        if reward > 0 or ends_attempt:
            # Exclude `bump_cost` from the meta-controller reward: its sum can exceed a key's reward.
            episode.attempt_reward += max(reward, 0.0)
            episode.visits += policy.list_visits(policy_state, state, reward > 0)
        if ends_attempt or done:
            abstract_state = policy.get_abstract_state(policy_state, state)
            if episode.choice_state and policy_state.subgoal != NO_SUBGOAL:
                # A truncated attempt without a reward is a failure, or a cycle of them would keep its value.
                bootstraps = not done or (status == Status.CUT and episode.attempt_reward)
                transition = MetaTransition(
                    episode.choice_state,
                    policy_state.subgoal,
                    episode.attempt_reward,
                    abstract_state if bootstraps else None,
                    tuple(episode.visits),
                )
                episode.summary.meta_transitions.append(transition)
            policy.select_subgoal(policy_state, state, 0.0 if is_greedy else self._compute_meta_epsilon())
            episode.choice_state, episode.attempt_reward, episode.visits = abstract_state, 0.0, []
        return policy.select_move(policy_state, state, 0.0 if is_greedy else self._settings.epsilon)

    def _compute_meta_epsilon(self) -> float:
        (start, end), state = META_EPSILON_RANGE, self._coordinator.state
        progress = state.episodes / self._settings.train_episodes if state.phase == "train" else 1
        return start + progress * (end - start)


class RoomController:
    has_pending_updates = False

    def __init__(self, spec: TaskSpec, settings: Settings, coordinator: DiscoveryCoordinator) -> None:
        self._spec, self.settings, self.coordinator = spec, settings, coordinator
        self.replay = TransitionTable()
        self.new_transitions: list[RoomTransition] = []
        self.episode_count = self._exchanged_episode_count = 0
        self._learner: MoveLearner = TableLearner()
        if settings.rooms.controller == "network":
            from agent_server.agents.discovery.rooms.network import KWinnersLearner  # imports torch

            self._learner = KWinnersLearner(settings)
        self._move_table: Arrays = {"states": np.zeros((0, 3), np.int16), "moves": np.zeros((0, 0), np.int8)}
        self.policy = self.next_policy = self._build_policy()

    def create_actor(self, env_count: int, realtime: bool) -> RoomActor:
        return RoomActor(self, env_count)

    def exchange(self, realtime: bool) -> Job:
        self.policy, self._exchanged_episode_count = self.next_policy, self.episode_count
        transitions, self.new_transitions = self.new_transitions, []
        return partial(self._run_learning_job, transitions, self.coordinator.job_has_episodes)

    def _run_learning_job(self, transitions: list[RoomTransition], has_episodes: bool) -> dict[str, float]:
        self.replay.add(transitions)
        if not has_episodes:
            return {}
        state = self.coordinator.search.state
        if state.stages and self.replay.rows:
            is_new_stage = len(state.stages) > len(_unwrap_policy(self.next_policy).discovery_state.stages)
            batch = build_transition_batch(self.replay.table, state.stage)
            moves = self._learner.learn_moves(batch, reset_count=len(state.stage.centroids) * is_new_stage)
            self._move_table = {"states": batch.states, "moves": moves.astype(np.int8, order="C")}
        self.next_policy = self._build_policy()
        return {}

    def _build_policy(self) -> Policy:
        state, entries = self.coordinator.search.state, self.coordinator.search.meta_table.entries
        values = np.zeros((len(entries), len(state.stage.names)), np.float32)
        for row, by_subgoal in zip(values, entries.values(), strict=True):
            row[list(by_subgoal)] = [entry.value for entry in by_subgoal.values()]
        arrays: Arrays = {
            **self._move_table,
            "abstracts": np.array(list(entries), np.int64).reshape(-1, 2),
            "values": values,
        }
        return SlotPolicy(RoomPolicy(self._spec, state, self.settings.rooms.attempt_steps, arrays))

    def counters(self) -> dict[str, int]:
        return {"updates": self._learner.update_count, "expert_labels": 0}

    def state(self) -> tuple[Metadata, Arrays]:
        metadata = {"episodes": self._exchanged_episode_count, "updates": self._learner.update_count}
        return metadata, self._move_table | self._learner.state_dict()

    def load_state(self, metadata: Metadata, arrays: Arrays) -> None:
        self.episode_count = self._exchanged_episode_count = metadata["episodes"]
        self._learner.update_count = metadata["updates"]
        self._learner.load_state_dict(arrays)
        self._move_table = {name: arrays[name] for name in self._move_table}
        self.policy = self.next_policy = self._build_policy()

    def close(self) -> None:
        """It has no threads or processes."""

    @staticmethod
    def restore_player(spec: TaskSpec, metadata: Metadata, arrays: Arrays) -> RoomPolicy:
        state = DiscoveryState.model_validate(metadata[STATE_KEY])
        subgoal_count, moves = len(state.stage.names), arrays["moves"]
        for name in ("moves", "values"):
            if len(arrays[name]) and arrays[name].shape[1] != subgoal_count:
                raise ValueError(f"{name!r} has shape {arrays[name].shape}, expected {subgoal_count} columns")
        if not np.isin(moves, range(-1, len(spec.actions) - 1)).all():
            raise ValueError(f"'moves' must be from -1 to {len(spec.actions) - 2}")
        return RoomPolicy(
            spec, state, int(metadata["attempt_steps"]), arrays | {"moves": moves.astype(np.int8)}
        )


def _unwrap_policy(policy: Policy) -> RoomPolicy:
    assert isinstance(policy, SlotPolicy) and isinstance(policy.player, RoomPolicy)
    return policy.player
