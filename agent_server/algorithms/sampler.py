"""Turns rows of replay into batches of tensors [batch, time, ...]. Without an LSTM, time has length 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agent_server.networks.modules import QNetwork, select_device
from agent_server.replay.augmentation import apply_random_shift
from agent_server.replay.buffer import ReplayBuffer
from agent_server.settings import Settings

EXPLORER_REWARD_WEIGHT = 3  # so that a success outweighs the bonuses that it ends
NEAR_SUCCESS_DIVISOR = 3  # a batch takes at most this part of the rows near a success, to limit overfitting


class NetworkInputs(NamedTuple):
    """A sequence for a Q-network. Its first `burn_in_mask.shape[1]` steps only rebuild the LSTM state."""

    frames: Tensor
    previous_actions: Tensor
    initial_state: Tensor  # [batch, state_size]
    burn_in_mask: Tensor  # false for padding


@dataclass(frozen=True)
class SequenceBatch:
    rows: np.ndarray  # in replay
    mask: Tensor  # 0 for padding after the segment's last transition
    observations: NetworkInputs


@dataclass(frozen=True)
class Batch(SequenceBatch):
    heads: Tensor
    actions: Tensor
    rewards: Tensor  # n-step sums
    explorer_rewards: Tensor | None  # likewise, of `compute_explorer_rewards`
    discounts: Tensor  # gamma^n, or 0 after a termination
    next_observations: NetworkInputs
    next_heads: Tensor
    next_steps: Tensor  # the time index of each step's bootstrap observation in `next_observations`
    next_action_mask: Tensor  # [batch, time, action]; true where an action is not available
    lower_bounds: Tensor  # on the TD target
    weights: Tensor  # [batch, 1], for importance sampling


class BatchSampler:
    """Samples the transitions of `subgoals`, which are the heads of `network`."""

    def __init__(
        self,
        replay: ReplayBuffer,
        network: QNetwork,
        subgoals: Sequence[int],
        settings: Settings,
        rng: np.random.Generator,
        has_mission_rewards: bool = False,
        trains_explorer: bool = False,
    ) -> None:
        """`has_mission_rewards` says that replay has the mission's rewards, and segments span subgoals."""
        self.replay, self.subgoals = replay, subgoals
        self.reward_scale = 1.0
        self.success_rate = 0.0  # of the recent exploring episodes
        self._settings, self._rng = settings, rng
        self._has_mission_rewards, self._trains_explorer = has_mission_rewards, trains_explorer
        self._device = select_device(settings)
        self._state_size, self._action_count = network.state_size, network.action_count
        self._stack_size = settings.inputs.stack // replay.read(range(0))["frame"].shape[1]
        self._window = settings.recurrent.window if network.state_size else 1
        self._burn_in = settings.recurrent.burn_in if network.state_size else 0
        self.frames_per_batch = settings.learning.batch * (self._window + self._burn_in)
        if settings.learning.shift:  # compiles the kernel now, so that no real-time episode waits for it
            apply_random_shift(np.zeros((0, 1, 1, 1, 1), np.uint8), np.zeros((0, 2), np.int64))

    def draw_minibatches(self, rows: np.ndarray, epoch_count: int) -> list[np.ndarray]:
        """First rows for `gather_sequences`. In each epoch, the sequences are together as long as `rows`."""
        sequence_count = -(-len(rows) // self._window)
        batch_count = min(sequence_count, max(1, round(len(rows) / self._settings.learning.batch)))
        epochs = (self._rng.permutation(rows)[:sequence_count] for _ in range(epoch_count * bool(len(rows))))
        return [batch for first_rows in epochs for batch in np.array_split(first_rows, batch_count)]

    def gather_sequences(self, first_rows: np.ndarray) -> SequenceBatch:
        paths, counts = self.replay.trace_forward(first_rows, self._window)
        steps, mask = self._pad_window(counts)
        rows = np.take_along_axis(paths, steps, 1)
        return SequenceBatch(rows, mask, self.gather_inputs(rows))

    def sample(self, beta: float) -> Batch:
        """`beta` is the exponent of the importance weights."""
        learning, replay = self._settings.learning, self.replay
        first_rows, uniform_count = self._sample_first_rows()
        paths, counts = replay.trace_forward(first_rows, self._window + learning.n_step - 1)
        steps, mask = self._pad_window(counts)
        next_steps = np.minimum(steps + learning.n_step, counts[:, None])
        rows, last_rows, next_rows = (
            np.take_along_axis(paths, indices, 1) for indices in (steps, next_steps - 1, next_steps)
        )
        step_rewards = self._get_scaled_rewards(paths[:, :-1])
        rewards, explorer_rewards = self._sum_rewards(step_rewards, steps, next_steps), None
        if self._trains_explorer:
            step_rewards = self.compute_explorer_rewards(paths[:, :-1])
            explorer_rewards = self._sum_rewards(step_rewards, steps, next_steps)
        discounts = learning.gamma ** (next_steps - steps) * ~replay.get_column("terminated", last_rows)
        if self._state_size:  # an LSTM reaches the bootstrap observations through all the rows before them
            next_observations = self.gather_inputs(paths[:, : next_steps.max() + 1])
        else:
            next_observations, next_steps = self.gather_inputs(next_rows), np.zeros_like(next_steps)
        masked_actions = replay.get_column("action_mask", next_rows)[..., None] >> np.arange(
            self._action_count
        )
        lower_bounds = np.full(rows.shape, -np.inf)
        if learning.return_floor:
            lower_bounds = replay.compute_lower_bounds(rows, learning.gamma, learning.return_floor)
        weights = np.ones(len(rows))
        if self._settings.replay.prioritized:
            weights[uniform_count:] = replay.compute_importance_weights(first_rows[uniform_count:], beta)
        return Batch(
            rows=rows,
            mask=mask,
            observations=self.gather_inputs(rows),
            heads=self._get_heads(rows),
            actions=self._to_tensor(replay.get_column("action", rows), torch.int64),
            rewards=rewards,
            explorer_rewards=explorer_rewards,
            discounts=self._to_tensor(discounts),
            next_observations=next_observations,
            next_heads=self._get_heads(next_rows if self._has_mission_rewards else rows),
            next_steps=self._to_tensor(next_steps, torch.int64),
            next_action_mask=self._to_tensor(masked_actions & 1, torch.bool),
            lower_bounds=self._to_tensor(lower_bounds / self.reward_scale),
            weights=self._to_tensor(weights[:, None]),
        )

    def gather_inputs(self, rows: np.ndarray) -> NetworkInputs:
        """The inputs at `rows` [batch, time], after their burn-in. Each sequence gets one random shift."""
        replay, settings = self.replay, self._settings
        # Acting clears the LSTM state whenever another network takes over.
        history = replay.trace_backward(rows[:, 0], self._burn_in, within_segment=not settings.network.shared)
        burn_in_mask = history[:, :-1] != history[:, 1:]
        initial_state = np.zeros((len(rows), self._state_size), np.float32)
        if self._state_size and settings.recurrent.stored_state:
            initial_state = replay.get_column("recurrent_state", history[:, 0])
        needed_steps = burn_in_mask.any(0)
        all_rows = np.concatenate([history[:, :-1][:, needed_steps], rows], axis=1)
        frames = replay.stack_frames(all_rows, self._stack_size)
        if shift := settings.learning.shift:
            frames = apply_random_shift(frames, self._rng.integers(-shift, shift + 1, (len(rows), 2)))
        return NetworkInputs(
            self._to_tensor(frames, torch.uint8),
            self._to_tensor(replay.get_column("previous_action", all_rows), torch.int64),
            self._to_tensor(initial_state),
            self._to_tensor(burn_in_mask[:, needed_steps], torch.bool),
        )

    def _sample_first_rows(self) -> tuple[np.ndarray, int]:
        """A row per sequence, and how many at the start were drawn uniformly for `replay.win_share`."""
        batch_size = self._settings.learning.batch
        max_count = 1 + self.replay.count_near_success(self.subgoals) // NEAR_SUCCESS_DIVISOR
        near_success_count = min(int(batch_size * self._settings.replay.win_share), max_count)
        uniform_rows = self.replay.sample(self.subgoals, near_success_count, self._rng, near_success=True)
        prioritized_rows = self.replay.sample(self.subgoals, batch_size - len(uniform_rows), self._rng)
        return np.concatenate([uniform_rows, prioritized_rows]), len(uniform_rows)

    def _pad_window(self, transition_counts: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The window's time indices, with the last transition repeated as padding, and their mask."""
        steps, counts = np.arange(self._window), transition_counts[:, None]
        return np.minimum(steps, counts - 1), self._to_tensor(steps < counts)

    def compute_explorer_rewards(self, rows: np.ndarray) -> np.ndarray:
        """The bonus fades and the costs grow with the success rate; full costs would teach standing still."""
        rewards = self._get_scaled_rewards(rows)
        cost_weight = min(1, 2 * self.success_rate) if self._settings.wide.bonus else 1
        bonuses = (1 - self.success_rate) * self.replay.get_column("bonus", rows)
        return bonuses + EXPLORER_REWARD_WEIGHT * np.where(rewards < 0, cost_weight * rewards, rewards)

    def _get_scaled_rewards(self, rows: np.ndarray) -> np.ndarray:
        rewards = self.replay.get_column("reward", rows) / self.reward_scale
        if self._has_mission_rewards:  # a subgoal that the mission does not reward gets a pseudo-reward
            rewards += self.replay.get_column("is_success", rows) & (rewards <= 0)
        return rewards

    def _get_heads(self, rows: np.ndarray) -> Tensor:
        return self._to_tensor(self.replay.get_column("subgoal", rows) - self.subgoals[0], torch.int64)

    def _sum_rewards(self, rewards: np.ndarray, steps: np.ndarray, next_steps: np.ndarray) -> Tensor:
        """The discounted sums of `rewards` [batch, time], from `steps` up to `next_steps`, exclusive."""
        learning = self._settings.learning
        offsets = np.arange(learning.n_step)
        summed_steps = steps[..., None] + offsets
        terms = np.take_along_axis(rewards[:, None], summed_steps, 2) * learning.gamma**offsets
        return self._to_tensor(terms.sum(-1, where=summed_steps < next_steps[..., None]))

    def _to_tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(array).to(self._device, dtype)
