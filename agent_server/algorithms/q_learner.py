"""DQN and DRQN: the temporal-difference (TD) loss, with its published extensions."""

import copy
import math
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agent_server.algorithms.distillation import PlannerTeacher
from agent_server.algorithms.network_learner import NetworkLearner, gather_actions
from agent_server.algorithms.sampler import Batch, BatchSampler
from agent_server.algorithms.train_state import polyak_update, to_arrays, to_tensors
from agent_server.core.state_dict import add_key_prefix, extract_key_prefix
from agent_server.core.types import Arrays
from agent_server.networks.modules import QNetwork
from agent_server.settings import Settings

MAX_ACTION_GAP = 1.0
MIN_TD_ERROR = 1e-6  # keeps every priority above 0
MAX_ERROR_WEIGHT = 0.9  # a sequence's priority mixes its largest and its mean TD error


class QLearner(NetworkLearner[Batch]):
    def __init__(
        self,
        network: QNetwork,
        sampler: BatchSampler,
        settings: Settings,
        value_range: tuple[float, float] = (-math.inf, math.inf),
        teacher: PlannerTeacher | None = None,
    ) -> None:
        super().__init__(network, sampler, settings)
        self.target_network = copy.deepcopy(network).requires_grad_(False)
        self._value_range, self._teacher = value_range, teacher

    @property
    def beta(self) -> float:
        """The current exponent of the importance weights."""
        replay = self._settings.replay
        return replay.beta + (1 - replay.beta) * min(1.0, self._trained_decisions / replay.beta_steps)

    def sample(self) -> Batch:
        return self.sampler.sample(self.beta)

    def update(self, batch: Batch, executor: Executor) -> dict[str, Tensor]:
        learning, teacher = self._settings.learning, self._teacher
        target_future = executor.submit(self._compute_next_q_values, self.target_network, batch)
        teacher_future = teacher and executor.submit(teacher.compute_target_probabilities, batch.rows.ravel())
        q_values, hidden = self.unroll_network(self.network, batch.observations)
        next_q_values = target_future.result()
        # Double Q-learning selects the next action with the online network.
        next_scores = self._compute_next_q_values(self.network, batch) if learning.double else next_q_values
        outputs = q_values, next_q_values, next_scores

        current_q_values, targets = self._compute_td_targets(batch, *outputs)
        losses = batch.weights * functional.huber_loss(current_q_values, targets, reduction="none")
        metrics = {"q": current_q_values.detach().mean(), "td_loss": losses.detach().mean()}
        if self._settings.replay.prioritized:
            self._update_priorities(batch, current_q_values.detach() - targets)
        if batch.explorer_rewards is not None:
            heads = torch.full_like(batch.heads, self.network.head_count - 1)
            explorer_batch = replace(batch, heads=heads, next_heads=heads, rewards=batch.explorer_rewards)
            losses += functional.huber_loss(
                *self._compute_td_targets(explorer_batch, *outputs), reduction="none"
            )
        if teacher and teacher_future:
            losses += teacher.compute_losses(q_values, self.train_state.to_tensor(teacher_future.result()))

        earlier_periods = self._trained_decisions // learning.target_period
        loss = self._minimize_loss(losses, hidden, batch)
        if self._trained_decisions // learning.target_period > earlier_periods:
            polyak_update(self.network.parameters(), self.target_network.parameters(), learning.target_rate)
        return {"loss": loss} | metrics

    def _compute_td_targets(
        self, batch: Batch, q_values: Tensor, next_q_values: Tensor, next_scores: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Q(s, a), and its target y = r + gamma^n * Q_target(s', argmax_a' Q(s', a'))."""
        q_values = _select_heads(q_values, batch.heads)
        current_q_values = gather_actions(q_values, batch.actions)
        with torch.no_grad():
            next_scores = _select_heads(next_scores, batch.next_heads)
            next_actions = next_scores.masked_fill(batch.next_action_mask, -torch.inf).argmax(-1)
            next_values = gather_actions(_select_heads(next_q_values, batch.next_heads), next_actions)
            targets = batch.rewards + batch.discounts * next_values.clamp(*self._value_range)
            targets = torch.maximum(targets, batch.lower_bounds)
            # Advantage learning widens the action gap.
            action_gaps = (q_values.amax(-1) - current_q_values).clamp(max=MAX_ACTION_GAP)
            targets -= self._settings.learning.advantage * action_gaps
        return current_q_values, targets

    @torch.no_grad()
    def _compute_next_q_values(self, network: QNetwork, batch: Batch) -> Tensor:
        q_values = self.unroll_network(network, batch.next_observations)[0]
        return q_values.take_along_dim(batch.next_steps[..., None, None], dim=1)

    def _update_priorities(self, batch: Batch, td_errors: Tensor) -> None:
        errors = td_errors.abs() * batch.mask
        mixed_errors = torch.lerp(errors.sum(1) / batch.mask.sum(1), errors.amax(1), MAX_ERROR_WEIGHT)
        priorities = (mixed_errors.cpu().numpy() + MIN_TD_ERROR) ** self._settings.replay.alpha
        if not np.isfinite(priorities).all():
            raise FloatingPointError("the TD errors are not finite")
        self.sampler.replay.update_priorities(batch.rows[:, 0], priorities)

    def reset_target_network(self) -> None:
        self.target_network.load_state_dict(self.network.state_dict())

    def state_dict(self) -> Arrays:
        return super().state_dict() | add_key_prefix("target", to_arrays(self.target_network.state_dict()))

    def load_state_dict(self, arrays: Arrays) -> None:
        super().load_state_dict(arrays)
        # A run of format 1 with `critic.teach` has no target network.
        weights = extract_key_prefix("target", arrays) or extract_key_prefix("network", arrays)
        self.target_network.load_state_dict(to_tensors(weights))


def _select_heads(q_values: Tensor, heads: Tensor) -> Tensor:
    return q_values.take_along_dim(heads[..., None, None], dim=2)[:, :, 0]
