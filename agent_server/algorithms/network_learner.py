"""What all losses on a Q-network share: the forward pass, the auxiliary loss and the optimizer step."""

from abc import ABC, abstractmethod
from concurrent.futures import Executor
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from agent_server.algorithms.pose_loss import compute_pose_losses
from agent_server.algorithms.sampler import BatchSampler, NetworkInputs, SequenceBatch
from agent_server.algorithms.schedule import UpdateSchedule, compute_update_limit
from agent_server.algorithms.train_state import TrainState
from agent_server.core.types import Arrays
from agent_server.networks.modules import QNetwork
from agent_server.settings import Settings


class NetworkLearner[BatchType: SequenceBatch](ABC):
    max_gradient_norm: float | None = None

    def __init__(self, network: QNetwork, sampler: BatchSampler, settings: Settings) -> None:
        learning = settings.learning
        self.network, self.sampler, self._settings = network, sampler, settings
        self.train_state = TrainState(
            network, settings, partial(torch.optim.Adam, lr=learning.rate, fused=True)
        )
        self.schedule = UpdateSchedule(learning.warmup, learning.period, learning.spare_updates)
        self.update_limit = compute_update_limit(network, sampler.frames_per_batch, settings.inputs.size)
        self.update_count = 0
        self._trained_decisions = 0.0  # the sum of `learning.period` over all updates

    @abstractmethod
    def sample(self) -> BatchType: ...

    @abstractmethod
    def update(self, batch: BatchType, executor: Executor) -> dict[str, Tensor]:
        """One gradient step; returns its metrics. `executor` computes the targets during the forward pass."""

    def count_pending_updates(self, step_count: int, realtime: bool = False) -> int:
        """0 while replay has nothing to sample; those updates stay pending."""
        pending_count = self.schedule.count_pending(step_count, self.update_count, realtime)
        return pending_count if self.sampler.replay.can_sample(self.sampler.subgoals) else 0

    def unroll_network(self, network: QNetwork, inputs: NetworkInputs) -> tuple[Tensor, Tensor]:
        """Q-values [batch, time, head, action] and hidden units of the steps after the burn-in."""
        state, start = self.burn_in(network, inputs), inputs.burn_in_mask.shape[1]
        with self.train_state.autocast():
            q_values, _, hidden = network(inputs.frames[:, start:], inputs.previous_actions[:, start:], state)
        return q_values, hidden

    @torch.no_grad()
    def burn_in(self, network: QNetwork, inputs: NetworkInputs) -> Tensor:
        """The LSTM state before the first trained step."""
        state = inputs.initial_state
        for step, mask in enumerate(inputs.burn_in_mask.unbind(1)):
            with self.train_state.autocast():
                outputs = network(inputs.frames[:, step, None], inputs.previous_actions[:, step, None], state)
            state = torch.where(mask[:, None], outputs[1], state)
        return state

    def _minimize_loss(self, losses: Tensor, hidden: Tensor, batch: SequenceBatch) -> Tensor:
        """Add the auxiliary loss to `losses` [batch, time], and step the optimizer on their masked mean."""
        learning = self._settings.learning
        if self.network.pose_head is not None and learning.pose_weight:
            poses = self.sampler.replay.get_column("pose", batch.rows)
            losses = losses + learning.pose_weight * compute_pose_losses(
                self.network.pose_head(hidden), poses
            )
        loss = (losses * batch.mask).sum() / batch.mask.sum()
        self.train_state.compute_gradients(loss)
        if self.max_gradient_norm:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient_norm, foreach=True)
        elif self.network.lstm is not None:
            nn.utils.clip_grad_norm_(
                self.network.lstm.parameters(), self._settings.recurrent.clip, foreach=True
            )
        self.train_state.apply_gradients()
        self.update_count += 1
        self._trained_decisions += learning.period
        return loss.detach()

    def reset_target_network(self) -> None:  # noqa: B027
        """Called after the weights are replaced. Only a TD loss has a target network."""

    def state_dict(self) -> Arrays:
        scalars = {
            "update_count": self.update_count,
            "reward_scale": self.sampler.reward_scale,
            "trained_decisions": self._trained_decisions,
        }
        arrays = {name: np.array([value]) for name, value in scalars.items()}
        return arrays | self.train_state.state_dict() | self.schedule.state_dict()

    def load_state_dict(self, arrays: Arrays) -> None:
        self.train_state.load_state_dict(arrays)
        self.schedule.load_state_dict(arrays)
        self.update_count = int(arrays["update_count"][0])
        self.sampler.reward_scale = float(arrays["reward_scale"][0])
        # Format 1 may lack the key, and its migration does not know `learning.period`.
        estimate = [self.update_count * self._settings.learning.period]
        self._trained_decisions = float(arrays.get("trained_decisions", estimate)[0])


def gather_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """The entry of the last axis of `outputs` at each of `actions`."""
    return outputs.gather(-1, actions[..., None])[..., 0]
