"""Stores experience, schedules the updates of every network, and publishes their weights."""

import math
from concurrent.futures import Executor
from typing import cast

import numpy as np
import torch
from torch import Tensor

from agent_server.algorithms.distillation import PlannerTeacher
from agent_server.algorithms.executors import InlineExecutor, create_thread_pool
from agent_server.algorithms.experience import Experience, LearnResult, Stage, Weights
from agent_server.algorithms.imitation import ImitationLearner
from agent_server.algorithms.network_learner import NetworkLearner
from agent_server.algorithms.ppo import PpoLearner
from agent_server.algorithms.q_learner import QLearner
from agent_server.algorithms.replay_allocation import allocate_meta_replay, allocate_replay
from agent_server.algorithms.sampler import BatchSampler
from agent_server.algorithms.train_state import to_arrays
from agent_server.core.state_dict import add_key_prefix, extract_key_prefix
from agent_server.core.types import Arrays, Metadata
from agent_server.networks.modules import QNetwork, load_weights, select_device
from agent_server.planner.plan import Plan
from agent_server.policies.model_spec import META_CLASSIFIER, META_Q_NETWORK, ModelSpec
from agent_server.presets import PPO

UPDATES_PER_CLASSIFIER_UPDATE = 4
MAX_REALTIME_JOB_UPDATES = 8
NO_SUCCESS_RATE_FACTOR = 0.125  # of the updates before the first success, when there is little to learn
FULL_RATE_UPDATES = 100  # which come first even so
COSTS_PER_SUCCESS = 20  # the assumed value of a success, until a positive reward is seen


class Learner:
    """Implements `SupportsLearning` in the calling process."""

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator) -> None:
        settings = self._settings = model_spec.settings
        torch.manual_seed(settings.seed)
        self._model_spec, self._rng = model_spec, rng
        self.replay, self.meta_replay = allocate_replay(model_spec), allocate_meta_replay(model_spec)
        self._stage = Stage.FIRST
        self._reward_range = np.zeros(2)  # the lowest and the highest reward of a decision
        self._plans: dict[int, Plan] = {}
        self._episode_count = 0
        self._min_row_count = 0  # that a lost replay must regain before the next update
        self._thread_pool = create_thread_pool()

        networks = model_spec.build_networks()
        self.controllers = [
            self._create_controller(cast(QNetwork, networks[f"controller{index}"]), index)
            for index in range(model_spec.controller_count)
        ]
        self._q_learners = {f"controller{index}": learner for index, learner in enumerate(self.controllers)}
        self.meta_q_learner: QLearner | None = None
        if self.meta_replay:
            network, meta_settings = (
                cast(QNetwork, networks[META_Q_NETWORK]),
                model_spec.build_meta_q_settings(),
            )
            sampler = BatchSampler(self.meta_replay, network, [0], meta_settings, rng)
            self._q_learners[META_Q_NETWORK] = self.meta_q_learner = QLearner(network, sampler, meta_settings)
        self.train_states = {name: learner.train_state for name, learner in self._q_learners.items()}
        self.imitation: ImitationLearner | None = None
        if META_CLASSIFIER in networks:
            self.imitation = ImitationLearner(networks[META_CLASSIFIER], model_spec, self.replay, rng)
            self.train_states[META_CLASSIFIER] = self.imitation.train_state
        self._weights = Weights(0, {})
        self._publish_weights()

    def _create_controller(self, network: QNetwork, index: int) -> NetworkLearner:
        model_spec, settings, is_wide = self._model_spec, self._settings, self._stage != Stage.FIRST
        if is_wide:
            settings = model_spec.build_wide_settings(self._stage == Stage.WIDE_BATCHED)
        subgoals = range(index * model_spec.head_count, (index + 1) * model_spec.head_count)
        sampler = BatchSampler(
            self.replay, network, subgoals, settings, self._rng, model_spec.learns_mission_return, is_wide
        )
        if settings.agent == PPO:
            return PpoLearner(network, sampler, settings)
        teacher = (
            PlannerTeacher(self.replay, subgoals, model_spec, self._plans) if settings.critic.teach else None
        )
        if settings.learning.unit_values and not (model_spec.is_flat or model_spec.learns_mission_return):
            costs = settings.hierarchy
            min_value = -costs.failure_cost - costs.step_cost / (1 - settings.learning.gamma)
            return QLearner(network, sampler, settings, (min_value, 1.0), teacher)
        return QLearner(network, sampler, settings, teacher=teacher)

    def _set_stage(self, stage: Stage) -> None:
        """Continue with the stage's settings. Only an agent with one controller has stages."""
        (previous,), self._stage = self.controllers, stage
        controller = self._create_controller(previous.network, 0)
        controller.load_state_dict(previous.state_dict())
        self.controllers[0] = self._q_learners["controller0"] = controller
        self.train_states["controller0"] = controller.train_state

    def learn(self, experience: Experience, realtime: bool) -> LearnResult:
        torch.set_num_threads(1 if realtime else self._settings.threads)
        torch.set_flush_denormal(True)  # the gradients of a saturated softmax would slow a CPU several times
        executor = InlineExecutor() if realtime else self._thread_pool  # acting needs the other core
        if experience.stage != self._stage:
            self._set_stage(experience.stage)
        self._store_experience(experience)
        losses = self._update_controllers(self._allot_updates(experience, realtime), executor)
        losses |= self._update_meta_controller(experience, executor)
        metrics = {name: value.item() for name, value in losses.items()}
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise FloatingPointError(f"the metric {name!r} is not finite: {value}")
        if metrics:
            self._publish_weights()
        return LearnResult(metrics, self._has_pending_updates(experience))

    def _store_experience(self, experience: Experience) -> None:
        replay = self.replay
        new_rows = replay.add(*experience.transitions, *experience.episode_ends)
        if self._settings.learning.unit_values:
            self._update_reward_scale(replay.get_column("reward", new_rows))
        self.controllers[0].sampler.success_rate = experience.success_rate
        if experience.excluded_subgoals:
            rows = np.arange(replay.rows.start, replay.rows.stop)
            replay.exclude_rows(
                rows[np.isin(replay.get_column("subgoal", rows), experience.excluded_subgoals)]
            )
        self._plans.update(experience.plans)
        if self._model_spec.has_explorer_head and self._stage == Stage.FIRST:
            (controller,) = self.controllers
            has_success = replay.count_near_success(controller.sampler.subgoals) > 0
            is_full_rate = has_success or controller.update_count < FULL_RATE_UPDATES
            controller.schedule.rate_factor = 1 if is_full_rate else NO_SUCCESS_RATE_FACTOR
        if self.meta_replay:
            self.meta_replay.add(*experience.meta_transitions, *experience.meta_episode_ends)
        if self.imitation:
            for labels in experience.labels:
                self.imitation.add_labels(labels)
            if experience.label_update:
                self.imitation.apply_label_update(experience.label_update)

    def _update_reward_scale(self, rewards: np.ndarray) -> None:
        lowest, highest = self._reward_range[:] = (
            rewards.min(initial=self._reward_range[0]),
            rewards.max(initial=self._reward_range[1]),
        )
        for sampler in (controller.sampler for controller in self.controllers):
            if self._model_spec.learns_mission_return:
                sampler.reward_scale = float(highest or -COSTS_PER_SUCCESS * lowest or 1)
            else:
                sampler.reward_scale = float(max(sampler.reward_scale, highest, -lowest))

    def _count_pending_updates(self, experience: Experience, realtime: bool) -> list[int]:
        """For each controller."""
        pairs = zip(self.controllers, experience.decision_counts, strict=True)
        counts = [controller.count_pending_updates(count, realtime) for controller, count in pairs]
        return counts if self.replay.rows.stop >= self._min_row_count else [0] * len(counts)

    def _allot_updates(self, experience: Experience, realtime: bool) -> list[int]:
        """Divide one job's updates among the controllers, starting with those that are furthest behind."""
        pending_counts = np.array(self._count_pending_updates(experience, realtime))
        limit = min(self.controllers[0].update_limit, int(pending_counts.sum()))
        counts = np.zeros_like(pending_counts)
        for _ in range(min(limit, MAX_REALTIME_JOB_UPDATES) if realtime else limit):
            counts[(pending_counts - counts).argmax()] += 1
        return counts.tolist()

    def _has_pending_updates(self, experience: Experience) -> bool:
        """Real-time updates do not count, since no environment waits for them."""
        return bool(
            any(self._count_pending_updates(experience, realtime=False))
            or (self.meta_q_learner and self.meta_q_learner.count_pending_updates(experience.choice_count))
            or (self.imitation and self.imitation.has_pending_updates)
        )

    def _update_controllers(self, update_counts: list[int], executor: Executor) -> dict[str, Tensor]:
        """With `hierarchy.rechoose`, the classifier trains on the same replay concurrently."""
        classifier_future = None
        if self.imitation and self._settings.hierarchy.rechoose and self._model_spec.subgoal_count > 1:
            batch_count = _count_multiples(
                UPDATES_PER_CLASSIFIER_UPDATE, self.update_count, sum(update_counts)
            )
            rng = np.random.default_rng(self._rng.integers(2**63))
            # Sampled on this thread, before the updates below change the priorities.
            batches = [self.imitation.sample_transitions(rng) for _ in range(batch_count)]
            classifier_future = executor.submit(self.imitation.fit_transitions, batches, rng)
        metrics: dict[str, Tensor] = {}
        for controller, update_count in zip(self.controllers, update_counts, strict=True):
            for _ in range(update_count):
                metrics = controller.update(controller.sample(), executor)
        return metrics | (classifier_future.result() if classifier_future else {})

    def _update_meta_controller(self, experience: Experience, executor: Executor) -> dict[str, Tensor]:
        new_episode_count = sum(len(ends.episode_id) for ends in experience.episode_ends)
        epoch_count = _count_multiples(self._settings.meta.period, self._episode_count, new_episode_count)
        self._episode_count += new_episode_count
        if self._stage == Stage.WIDE_BATCHED and self._settings.hierarchy.rechoose:
            epoch_count = 0  # replay has the same examples, and the epochs would take most of the time
        metrics: dict[str, Tensor] = {}
        if learner := self.meta_q_learner:
            for _ in range(min(learner.count_pending_updates(experience.choice_count), learner.update_limit)):
                metrics = add_key_prefix("meta", learner.update(learner.sample(), executor))
        elif self.imitation:
            metrics = self.imitation.fit_labels(epoch_count)
        return metrics

    def _publish_weights(self) -> None:
        arrays: Arrays = {}
        for name, train_state in self.train_states.items():
            arrays |= add_key_prefix(name, to_arrays(train_state.acting_network.state_dict()))
        self._weights = Weights(self._weights.version + 1, arrays)
        self.update_count = sum(controller.update_count for controller in self.controllers)

    def get_weights(self) -> Weights:
        return self._weights

    def load_weights(self, arrays: Arrays) -> None:
        for name, train_state in self.train_states.items():
            for network in (train_state.network, train_state.acting_network):
                load_weights(network, extract_key_prefix(name, arrays))
        for learner in self._q_learners.values():
            learner.reset_target_network()
        self._publish_weights()

    def state_dict(self) -> tuple[Metadata, Arrays]:
        arrays = {"episodes": np.array([self._episode_count]), "torch_rng": torch.get_rng_state().numpy()}
        arrays["reward_range"] = self._reward_range.copy()
        if select_device(self._settings).type == "cuda":
            arrays["cuda_rng"] = torch.cuda.get_rng_state().numpy()
        if self._settings.replay.prioritized:
            rows = self.replay.rows
            arrays |= {
                "priorities": self.replay.get_priorities(np.arange(rows.start, rows.stop)),
                "first_row": np.array([rows.start]),
                "top_priority": np.array([self.replay.max_priority]),
                "priority_exponent": np.array([self._settings.replay.alpha]),
            }
        if self.meta_replay:
            arrays |= add_key_prefix("meta_replay", self.meta_replay.read(self.meta_replay.rows))
        for name, component in self._get_components().items():
            arrays |= add_key_prefix(name, component.state_dict())
        return {"learning_rng": self._rng.bit_generator.state}, arrays

    def load_state_dict(self, metadata: Metadata, arrays: Arrays) -> None:
        self._rng.bit_generator.state = metadata["learning_rng"]
        self._episode_count = int(arrays["episodes"][0])
        self._reward_range[:] = arrays.get("reward_range", 0)
        torch.set_rng_state(torch.tensor(arrays["torch_rng"]))
        if "cuda_rng" in arrays and select_device(self._settings).type == "cuda":
            torch.cuda.set_rng_state(torch.tensor(arrays["cuda_rng"]))
        if self._settings.replay.prioritized and "priorities" in arrays:
            self._load_priorities(arrays)
        if self.meta_replay:
            self.meta_replay.restore(0, extract_key_prefix("meta_replay", arrays))
        for name, component in self._get_components().items():
            component.load_state_dict(extract_key_prefix(name, arrays))
        self._publish_weights()
        if self.update_count and not self.replay.rows:
            self._min_row_count = self._settings.learning.warmup

    def _get_components(self) -> dict[str, NetworkLearner | ImitationLearner]:
        """By the key prefix of their state."""
        return {**self._q_learners, **({META_CLASSIFIER: self.imitation} if self.imitation else {})}

    def _load_priorities(self, arrays: Arrays) -> None:
        """Stored priorities are TD errors to the power of the `replay.alpha` of that time."""
        alpha = self._settings.replay.alpha
        stored_alpha = float(arrays.get("priority_exponent", [alpha])[0])
        exponent = alpha / stored_alpha if stored_alpha else 1.0
        self.replay.max_priority = float(arrays["top_priority"][0]) ** exponent
        rows = arrays["first_row"][0] + np.arange(len(arrays["priorities"]))
        is_stored = (rows >= self.replay.rows.start) & (rows < self.replay.rows.stop)
        self.replay.update_priorities(rows[is_stored], arrays["priorities"][is_stored] ** exponent)

    def close(self) -> None:
        self._thread_pool.shutdown()


def _count_multiples(period: int, start: int, increment: int) -> int:
    """The multiples of `period` in (start, start + increment]."""
    return (start + increment) // period - start // period
