"""UHRL's network: per subgoal, Gaussian codes of x and z, a k-winners-take-all layer, and four Q-values."""

import numpy as np
import torch
from torch import Tensor

from agent_server.agents.discovery.rooms.states import MOVE_COUNT
from agent_server.agents.discovery.rooms.tables import TransitionBatch
from agent_server.core.types import Arrays
from agent_server.networks.modules import select_device
from agent_server.settings import Settings
from env_bridge.mission.limits import MAX_ROOM_SIDE

HIDDEN_SIZE, WINNER_COUNT = 256, 25
INHIBITION = 1.0  # subtracted from every unit's input, in addition to the winners' threshold
INITIAL_WEIGHT_RANGE = 0.05
HIDDEN_LEARNING_RATE = 0.05  # the layer is sparse only once its weights have grown
OUTPUT_LEARNING_RATE = 0.005
TARGET_PERIOD = 20  # updates; with new targets at every update, the values do not converge


class KWinnersLearner:
    def __init__(self, settings: Settings) -> None:
        torch.set_num_threads(1)
        self._settings, self._rng = settings.rooms, np.random.default_rng(settings.seed)
        self._device = select_device(settings)
        self._subgoal_count = settings.discovery.clusters + settings.discovery.max_anomalies
        self.weights = self._initialize_weights()
        self.update_count = 0

    def _initialize_weights(self) -> dict[str, Tensor]:
        """The last row of each matrix is its bias."""
        shapes = {"hidden": (2 * MAX_ROOM_SIDE + 1, HIDDEN_SIZE), "values": (HIDDEN_SIZE + 1, MOVE_COUNT)}
        return {
            name: torch.tensor(self._rng.uniform(-1, 1, (self._subgoal_count, *shape)))
            .float()
            .to(self._device)
            * INITIAL_WEIGHT_RANGE
            for name, shape in shapes.items()
        }

    def learn_moves(self, batch: TransitionBatch, reset_count: int) -> np.ndarray:
        """Trains only at a new stage, which reinitializes the centroids' networks."""
        cells, cell_indices = np.unique(batch.states[:, :2], axis=0, return_inverse=True)
        offsets = torch.tensor(cells[..., None]) - torch.arange(MAX_ROOM_SIDE)
        codes = torch.exp(-0.5 * offsets**2).flatten(1).to(self._device)
        hidden, output = (weights[: len(batch.rewards)].detach() for weights in self.weights.values())
        if reset_count:
            for weights, initial in zip((hidden, output), self._initialize_weights().values(), strict=True):
                weights[:reset_count] = initial[:reset_count]
            cell_batch = batch._replace(
                state_indices=cell_indices[batch.state_indices],
                next_state_indices=cell_indices[batch.next_state_indices],
            )
            self._fit_weights(hidden.requires_grad_(), output.requires_grad_(), codes, cell_batch)
        with torch.no_grad():
            return compute_q_values(hidden, output, codes).argmax(2).T.cpu().numpy()[cell_indices]

    def _fit_weights(self, hidden: Tensor, output: Tensor, codes: Tensor, batch: TransitionBatch) -> None:
        """Expected SARSA, which has SARSA's fixed point and learns off-policy."""
        epsilon, update_count = self._settings.epsilon, self._settings.network_updates
        groups = [
            {"params": hidden, "lr": HIDDEN_LEARNING_RATE},
            {"params": output, "lr": OUTPUT_LEARNING_RATE},
        ]
        optimizer = torch.optim.Adam(groups, fused=True)
        _, states, moves, next_states, rewards, discounts = (
            torch.tensor(column, device=self._device) for column in batch
        )
        for update_index in range(update_count):
            q_values = compute_q_values(hidden, output, codes)
            if update_index % TARGET_PERIOD == 0:
                values = ((1 - epsilon) * q_values.amax(2) + epsilon * q_values.mean(2)).detach()
                targets = (rewards + discounts * values[:, next_states]).float()
            optimizer.zero_grad()
            (q_values[:, states, moves] - targets).square().sum().backward()
            optimizer.step()
        self.update_count += update_count

    def state_dict(self) -> Arrays:
        return {name: weights.numpy(force=True).copy() for name, weights in self.weights.items()}

    def load_state_dict(self, arrays: Arrays) -> None:
        self.weights = {name: torch.tensor(arrays[name], device=self._device) for name in self.weights}


def compute_q_values(hidden: Tensor, output: Tensor, codes: Tensor) -> Tensor:
    """As (subgoal, state, move). Only the winners propagate a gradient to their inputs."""
    inputs = codes @ hidden[:, :-1] + hidden[:, -1:]
    ranked = np.sort(inputs.numpy(force=True))  # several times as fast as torch.topk
    thresholds = 0.75 * ranked[..., -WINNER_COUNT - 1, None] + 0.25 * ranked[..., -WINNER_COUNT, None]
    threshold = torch.from_numpy(thresholds).to(inputs.device)
    units = torch.sigmoid(torch.where(inputs > threshold, inputs, inputs.detach()) - threshold - INHIBITION)
    return units @ output[:, :-1] + output[:, -1:]
