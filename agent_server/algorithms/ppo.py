"""Proximal policy optimization (Schulman et al. 2017), on the rows that are new since the last rollout.

The network is a dueling Q-network: the softmax of its outputs is the policy, and their mean is the value.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agent_server.algorithms.network_learner import NetworkLearner, gather_actions
from agent_server.algorithms.sampler import BatchSampler, SequenceBatch
from agent_server.core.types import Arrays
from agent_server.networks.modules import QNetwork
from agent_server.replay.returns import compute_advantages
from agent_server.settings import Settings

VALUE_WEIGHT = 0.5
MAX_GRADIENT_NORM = 0.5
MAX_IMPORTANCE_WEIGHT = 2.0


class Rollout(NamedTuple):
    """Each tensor has an entry per replay row from `first_row` on."""

    first_row: int
    log_probabilities: Tensor  # under the weights before this rollout's updates
    weights: Tensor  # of the policy loss; 0 in a greedy episode
    advantages: Tensor
    returns: Tensor
    mask: Tensor  # false for a row without its next observation


class PpoLearner(NetworkLearner[SequenceBatch]):
    max_gradient_norm = MAX_GRADIENT_NORM

    def __init__(self, network: QNetwork, sampler: BatchSampler, settings: Settings) -> None:
        super().__init__(network, sampler, settings)
        self._next_row = 0  # the first row of the next rollout
        self._minibatches: list[np.ndarray] = []  # the first row of each sequence
        self._rollout: Rollout

    def count_pending_updates(self, step_count: int, realtime: bool = False) -> int:
        rows = self.sampler.replay.rows
        self._next_row = max(self._next_row, rows.start)
        if not self._minibatches and rows.stop - self._next_row >= self._settings.ppo.rollout:
            self._begin_rollout(np.arange(self._next_row, rows.stop))
        return len(self._minibatches)

    def sample(self) -> SequenceBatch:
        return self.sampler.gather_sequences(self._minibatches.pop())

    def update(self, batch: SequenceBatch, executor: Executor) -> dict[str, Tensor]:
        """Maximize min(ratio * A, clip(ratio) * A) + c * entropy, and fit the value to the lambda-return."""
        ppo, rollout, to_tensor = self._settings.ppo, self._rollout, self.train_state.to_tensor
        indices = to_tensor(np.minimum(batch.rows - rollout.first_row, len(rollout.mask) - 1))
        outputs, hidden = self.unroll_network(self.network, batch.observations)
        values, all_log_probabilities = outputs[:, :, 0].mean(-1), outputs[:, :, 0].log_softmax(-1)
        log_probabilities = self._select_actions(all_log_probabilities, batch.rows)

        ratios = (log_probabilities - rollout.log_probabilities[indices]).exp()
        advantages = rollout.advantages[indices]
        objectives = torch.minimum(ratios * advantages, ratios.clamp(1 - ppo.clip, 1 + ppo.clip) * advantages)
        entropies = -(all_log_probabilities.exp() * all_log_probabilities).sum(-1)
        value_losses = (values - rollout.returns[indices]).square()
        losses = VALUE_WEIGHT * value_losses - rollout.weights[indices] * objectives - ppo.entropy * entropies

        loss = self._minimize_loss(losses * rollout.mask[indices], hidden, batch)
        return {"loss": loss, "value": values.detach().mean(), "entropy": entropies.detach().mean()}

    @torch.no_grad()
    def _begin_rollout(self, rows: np.ndarray) -> None:
        settings, replay, to_tensor = self._settings, self.sampler.replay, self.train_state.to_tensor
        chunks = np.array_split(rows[:, None], max(1, len(rows) // self.sampler.frames_per_batch))
        outputs = torch.cat(
            [self.unroll_network(self.network, self.sampler.gather_inputs(chunk))[0] for chunk in chunks]
        )[:, 0, 0]
        values, is_complete = outputs.mean(-1), replay.check_sampleable(rows)
        advantages = compute_advantages(
            self.sampler.compute_explorer_rewards(rows),
            values.cpu().numpy(),
            replay.get_column("next_offset", rows) * is_complete,
            replay.get_column("terminated", rows),
            settings.learning.gamma,
            settings.ppo.gae_lambda,
        )
        normalized = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        # Acting continues during an update, so the rows were played by slightly older weights.
        log_probabilities = self._select_actions(outputs.log_softmax(-1), rows)
        weights = (log_probabilities - to_tensor(replay.get_column("log_probability", rows))).exp()
        self._rollout = Rollout(
            int(rows[0]),
            log_probabilities,
            weights.clamp(max=MAX_IMPORTANCE_WEIGHT),
            to_tensor(normalized),
            values + to_tensor(advantages),
            to_tensor(is_complete),
        )
        self._next_row = int(rows[-1]) + 1
        self._minibatches = self.sampler.draw_minibatches(rows[is_complete], settings.ppo.epochs)

    def _select_actions(self, log_probabilities: Tensor, rows: np.ndarray) -> Tensor:
        actions = self.train_state.to_tensor(self.sampler.replay.get_column("action", rows), torch.int64)
        return gather_actions(log_probabilities, actions)

    def state_dict(self) -> Arrays:
        """The remaining updates of a rollout that has begun are not stored."""
        return super().state_dict() | {"next_row": np.array([self._next_row])}

    def load_state_dict(self, arrays: Arrays) -> None:
        super().load_state_dict(arrays)
        self._next_row = min(int(arrays["next_row"][0]), self.sampler.replay.rows.stop)  # replay may be lost
