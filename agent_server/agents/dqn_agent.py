"""The DQN agents and PPO: actors and a learner, composed according to the settings."""

from functools import partial

import numpy as np
import torch

from agent_server.agents.actor import DqnActor
from agent_server.agents.directors import DaggerDirector, Director, HDqnDirector
from agent_server.agents.human import HumanDirector
from agent_server.agents.interface import Actor, Job, ReplayStorage
from agent_server.agents.shared_state import PLANNER_PREFIX, SharedActorState
from agent_server.agents.wide_actor import PpoActor, WideActor
from agent_server.algorithms.experience import Experience, Stage
from agent_server.algorithms.interface import SupportsLearning
from agent_server.algorithms.learner import Learner
from agent_server.algorithms.learner_process import LearnerProcess
from agent_server.core.policy import Policy
from agent_server.core.state_dict import extract_key_prefix
from agent_server.core.types import Arrays, Metadata
from agent_server.policies.model_spec import ModelSpec
from agent_server.policies.network_policy import NetworkPolicy
from agent_server.policies.weight_transfer import fit_weights
from agent_server.presets import PPO
from agent_server.settings import HUMAN, Settings, restore_settings
from env_bridge.ticks import TaskSpec

MIN_BATCHED_ENVS = 16


class DqnAgent:
    """Follows `interface.BatchedAgent` and all optional protocols."""

    policy: Policy
    replay: ReplayStorage

    def __init__(
        self, spec: TaskSpec, settings: Settings, director_class: type[Director] | None = None
    ) -> None:
        """`director_class` replaces the director that the settings imply."""
        torch.set_num_threads(1)
        model_spec = self.model_spec = ModelSpec(spec, settings)
        acting_rng, self._learning_rng = np.random.default_rng(settings.seed).spawn(2)
        director = (director_class or _select_director_class(model_spec))(model_spec, acting_rng)
        self.label_queue = director.label_queue if isinstance(director, HumanDirector) else None
        self.shared = SharedActorState(model_spec, acting_rng, director)
        self.has_pending_updates = False
        self._set_learner(Learner(model_spec, self._learning_rng))

    def start_learner_process(self) -> None:
        self.learner.close()
        self._set_learner(LearnerProcess(self.model_spec, self._learning_rng))

    def _set_learner(self, learner: SupportsLearning) -> None:
        self.learner, self.replay = learner, learner.replay
        self._next_policy: NetworkPolicy | None = None
        self._weights_version = -1
        self._publish_policy()

    def create_actor(self, env_count: int, realtime: bool) -> Actor:
        if self.model_spec.settings.agent == PPO:
            return PpoActor(self.shared, env_count, realtime)
        if self.shared.stage == Stage.FIRST:
            return DqnActor(self.shared, env_count, realtime)
        if env_count >= MIN_BATCHED_ENVS and not realtime:
            self.shared.stage = Stage.WIDE_BATCHED
        return WideActor(self.shared, env_count, realtime)

    @property
    def has_wide_stage(self) -> bool:
        """A human expert could not answer at its rate."""
        return self.model_spec.has_explorer_head and self.label_queue is None

    @property
    def round_ticks(self) -> int:
        settings = self.model_spec.settings
        return settings.wide.round_ticks if self.shared.stage == Stage.WIDE_BATCHED else settings.round_ticks

    def begin_wide_stage(self) -> None:
        self.shared.begin_wide_stage()

    def exchange(self, realtime: bool) -> Job:
        experience = self.shared.take_experience()
        self._publish_policy()
        return partial(self._run_learning_job, experience, realtime)

    def _run_learning_job(self, experience: Experience, realtime: bool) -> dict[str, float]:
        metrics, self.has_pending_updates = self.learner.learn(experience, realtime)
        if experience.label_update:
            self.shared.director.mark_label_update_applied()
        return metrics

    @property
    def next_policy(self) -> NetworkPolicy:
        """What `exchange` will publish. The server reads it on the learning thread, which thus builds it."""
        weights, policy, splits = self.learner.get_weights(), self._next_policy, self.shared.splitter.splits
        if policy is None or weights.version != self._weights_version:
            policy = NetworkPolicy(self.model_spec, self.model_spec.load_networks(weights.arrays), splits)
        elif policy.splits != splits:
            policy = NetworkPolicy(self.model_spec, policy.networks, splits)
        self._next_policy, self._weights_version = policy, weights.version
        return policy

    def _publish_policy(self) -> None:
        """Runs on the acting thread while no job runs, so the snapshot is of one consistent moment."""
        self.policy = self.shared.policy = self.next_policy
        self._update_count = self.learner.update_count
        self._snapshot = self.shared.take_snapshot()

    def counters(self) -> dict[str, int]:
        decision_count = int(self.shared.exploration.decision_counts.sum())
        return {"updates": self._update_count, "decisions": decision_count, **self.shared.director.counts}

    def state(self) -> tuple[Metadata, Arrays]:
        """The learner's current state, and the actors' as of the last `exchange`."""
        actor_metadata, actor_arrays = self._snapshot()
        learner_metadata, learner_arrays = self.learner.state_dict()
        return actor_metadata | learner_metadata, actor_arrays | learner_arrays

    def load_state(self, metadata: Metadata, arrays: Arrays) -> None:
        self.shared.load_state_dict(metadata, arrays)
        self.learner.load_state_dict(metadata, arrays)
        self._publish_policy()

    def warm_start(self, metadata: Metadata, weights: Arrays, checkpoint_arrays: Arrays) -> None:
        """Start from a policy's weights, and from its run's planner if `checkpoint_arrays` holds one."""
        shared = self.shared
        source = ModelSpec(self.model_spec.spec, restore_settings(metadata["settings"]))
        self.learner.load_weights(fit_weights(weights, source, self.model_spec))
        shared.greedy_schedule.is_enabled, shared.greedy_schedule.credit = True, 1.0
        planner_arrays = extract_key_prefix(PLANNER_PREFIX, checkpoint_arrays)
        has_same_repeat = source.action_repeat == self.model_spec.action_repeat
        if shared.planner and has_same_repeat and shared.planner.can_load(planner_arrays):
            shared.planner.load_state_dict(planner_arrays)
            shared.splitter.splits = list(metadata["splits"])
        self._publish_policy()

    def close(self) -> None:
        self.learner.close()
        if self.shared.planner:
            self.shared.planner.close()

    @staticmethod
    def restore_player(spec: TaskSpec, metadata: Metadata, arrays: Arrays) -> NetworkPolicy:
        torch.set_num_threads(1)
        return NetworkPolicy.restore(spec, metadata, arrays)


def _select_director_class(model_spec: ModelSpec) -> type[Director]:
    if model_spec.is_flat:
        return Director
    if model_spec.has_meta_q_network:
        return HDqnDirector
    return HumanDirector if model_spec.settings.expert == HUMAN else DaggerDirector
