"""Trains the meta-controller classifier by cross-entropy, on expert labels and on replay's transitions."""

from collections import deque
from collections.abc import Collection, Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agent_server.algorithms.experience import Labels, LabelUpdate
from agent_server.algorithms.schedule import compute_update_limit
from agent_server.algorithms.train_state import TrainState
from agent_server.core.policy import NO_SUBGOAL
from agent_server.core.state_dict import add_key_prefix, extract_key_prefix
from agent_server.core.types import Arrays
from agent_server.policies.model_spec import ModelSpec
from agent_server.replay.buffer import ReplayBuffer

BATCH_SIZE = 32
OVERSAMPLING_FACTOR = 32  # while replay still holds rows before `first_valid_row`
RMSPROP_DECAY = 0.95

Example = tuple[np.ndarray, int]  # a frame stack and its subgoal


class ImitationLearner:
    def __init__(
        self, network: nn.Module, model_spec: ModelSpec, replay: ReplayBuffer, rng: np.random.Generator
    ) -> None:
        settings = self._settings = model_spec.settings
        create_optimizer = partial(torch.optim.RMSprop, lr=settings.meta.rate, alpha=RMSPROP_DECAY)
        self.train_state = TrainState(network, settings, create_optimizer)
        self.labels: deque[Example] = deque(maxlen=settings.meta.capacity)
        self.first_valid_row = 0  # the subgoals of earlier rows of replay may be wrong
        self._replay, self._rng, self._model_spec = replay, rng, model_spec
        self._update_limit = compute_update_limit(network, BATCH_SIZE, settings.inputs.size)
        self._pending_epoch_count = 0
        self._epoch_remainder: list[Example] = []

    @property
    def has_pending_updates(self) -> bool:
        return bool(self._pending_epoch_count or self._epoch_remainder)

    def add_labels(self, labels: Labels) -> None:
        self.labels.extend(zip(labels.frames, labels.subgoals.tolist(), strict=True))

    def apply_label_update(self, update: LabelUpdate) -> None:
        if update.forget:
            self.labels.clear()
            self._epoch_remainder = []
            self.first_valid_row = self._replay.rows.stop
        if update.labels is not None:
            self.add_labels(update.labels)

    def fit_labels(self, new_epoch_count: int) -> dict[str, Tensor]:
        """Continue the pending epochs over the shuffled labels, up to one job's update limit."""
        has_enough_labels = len(self.labels) >= self._settings.meta.min_labels
        self._pending_epoch_count = self._pending_epoch_count + new_epoch_count if has_enough_labels else 0
        metrics: dict[str, Tensor] = {}
        for _ in range(self._update_limit):
            if not self.has_pending_updates:
                break
            if not self._epoch_remainder:
                self._pending_epoch_count -= 1
                self._epoch_remainder = list(self.labels)
                self._rng.shuffle(self._epoch_remainder)
            frames, subgoals = _stack_examples(self._epoch_remainder[-BATCH_SIZE:])
            del self._epoch_remainder[-BATCH_SIZE:]
            metrics = self._update_classifier(frames, np.full(len(subgoals), NO_SUBGOAL), subgoals)
        return metrics

    def sample_transitions(self, rng: np.random.Generator) -> np.ndarray:
        """A correct choice stays correct until its subgoal is achieved, so each of its rows is an example."""
        replay = self._replay
        sample_count = BATCH_SIZE * (OVERSAMPLING_FACTOR if replay.rows.start < self.first_valid_row else 1)
        rows = replay.sample(range(self._model_spec.subgoal_count), sample_count, rng)
        rows = rows[rows >= self.first_valid_row][:BATCH_SIZE]
        if self._model_spec.has_meta_q_network:  # there is no expert, so only a success confirms a choice
            return rows[replay.get_column("steps_to_success", rows) >= 0]
        return rows

    def fit_transitions(self, batches: Iterable[np.ndarray], rng: np.random.Generator) -> dict[str, Tensor]:
        """One update for each batch of rows from `sample_transitions`."""
        replay = self._replay
        metrics: dict[str, Tensor] = {}
        for rows in filter(len, batches):
            previous_rows = replay.trace_backward(rows, 1)[:, 0]
            previous_subgoals = np.where(
                previous_rows != rows, replay.get_column("subgoal", previous_rows), NO_SUBGOAL
            )
            # Half are randomized, or the network would learn to repeat its choice and never correct it.
            random_subgoals = rng.integers(NO_SUBGOAL, self._model_spec.subgoal_count, len(rows))
            previous_subgoals = np.where(rng.random(len(rows)) < 0.5, previous_subgoals, random_subgoals)
            frames = replay.stack_frames(rows, self._settings.inputs.stack)
            metrics = self._update_classifier(frames, previous_subgoals, replay.get_column("subgoal", rows))
        return metrics

    def _update_classifier(
        self, frames: np.ndarray, previous_subgoals: np.ndarray, subgoals: np.ndarray
    ) -> dict[str, Tensor]:
        train_state, to_tensor = self.train_state, self.train_state.to_tensor
        with train_state.autocast():
            logits = train_state.network(to_tensor(frames), to_tensor(previous_subgoals))
            loss = functional.cross_entropy(logits, to_tensor(subgoals, torch.int64))
        train_state.compute_gradients(loss)
        train_state.apply_gradients()
        return {"meta_loss": loss.detach()}

    def state_dict(self) -> Arrays:
        """An unfinished epoch is stored as pending, and starts again."""
        return (
            self.train_state.state_dict()
            | add_key_prefix("labels", _stack_examples(self.labels)._asdict())
            | {
                "first_valid_row": np.array([self.first_valid_row]),
                "pending_epoch_count": np.array([self._pending_epoch_count + bool(self._epoch_remainder)]),
            }
        )

    def load_state_dict(self, arrays: Arrays) -> None:
        self.train_state.load_state_dict(arrays)
        self.labels.clear()
        self.add_labels(Labels(**extract_key_prefix("labels", arrays)))
        self.first_valid_row = min(int(arrays["first_valid_row"][0]), self._replay.rows.stop)
        self._pending_epoch_count = int(arrays["pending_epoch_count"][0])


def _stack_examples(examples: Collection[Example]) -> Labels:
    frames, subgoals = [frame for frame, _ in examples], [subgoal for _, subgoal in examples]
    return Labels(np.array(frames, np.uint8), np.array(subgoals, np.int64))
