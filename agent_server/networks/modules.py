"""The networks: a Q-network with a head per subgoal, and the meta-controller's classifier."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from agent_server.core.types import Arrays
from agent_server.settings import Settings
from env_bridge.utils.errors import InputError

# Filter count, kernel size and stride of each convolution, by `network.torso` and `inputs.size`.
CONVOLUTIONS = {
    ("nature", 84): ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    ("nature", 42): ((32, 4, 2), (64, 4, 2), (64, 3, 1)),
    ("small", 84): ((16, 12, 6), (32, 3, 2)),
    ("small", 42): ((16, 6, 3), (32, 3, 2)),
}
POSE_FEATURE_COUNT = 14


def select_device(settings: Settings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device = cuda, but torch finds no CUDA device; use --device cpu")
    return torch.device("cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu")


def load_weights(module: nn.Module, weights: Arrays) -> None:
    check_weights(module, weights)
    module.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})


def check_weights(module: nn.Module, weights: Arrays) -> None:
    expected_shapes = {key: tuple(parameter.shape) for key, parameter in module.named_parameters()}
    for key in sorted(expected_shapes.keys() | weights.keys()):
        if key not in weights:
            problem = "is missing"
        elif key not in expected_shapes:
            problem = "is unexpected"
        elif weights[key].shape != expected_shapes[key]:
            problem = f"has shape {weights[key].shape}, expected {expected_shapes[key]}"
        else:
            continue
        raise InputError(f"the policy's weights do not fit the settings' networks: weight {key!r} {problem}")


def copy_with_weights[Module: nn.Module](template: Module, weights: Arrays, prefix: str = "") -> Module:
    """A frozen copy of `template` with a copy of `weights`.

    A learner publishes weights while an actor needs the GIL, and constructing or deep-copying the modules
    would hold it for milliseconds.
    """
    module = copy.copy(template)
    module._parameters = {name: _to_frozen_parameter(weights[prefix + name]) for name in template._parameters}
    module._modules = {
        name: copy_with_weights(child, weights, f"{prefix}{name}.")
        for name, child in template.named_children()
    }
    return module


def _to_frozen_parameter(array: np.ndarray) -> nn.Parameter:
    tensor = torch.tensor(array, dtype=torch.float32)
    return nn.Parameter(
        tensor.to(memory_format=torch.channels_last) if array.ndim == 4 else tensor, requires_grad=False
    )


class Torso(nn.Module):
    """Maps stacks of uint8 frames to feature vectors."""

    def __init__(self, settings: Settings, dropout: float = 0.0) -> None:
        super().__init__()
        channel_count, size = settings.inputs.stack, int(settings.inputs.size)
        self._centers_input = settings.network.torso == "small"
        self.layers = nn.Sequential()
        for filter_count, kernel_size, stride in CONVOLUTIONS[settings.network.torso, size]:
            self.layers.append(nn.Conv2d(channel_count, filter_count, kernel_size, stride))
            self.layers.append(nn.ReLU(inplace=True))
            if dropout:
                self.layers.append(nn.Dropout(dropout))
            channel_count, size = filter_count, (size - kernel_size) // stride + 1
        self.feature_count = channel_count * size * size

    def forward(self, frames: Tensor) -> Tensor:
        device = frames.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        # Twice as fast as a single `to(dtype, memory_format=torch.channels_last)`.
        pixels = torch.stack(frames.unbind(1), dim=-1).permute(0, 3, 1, 2).to(dtype)
        pixels = pixels.sub_(80).div_(40) if self._centers_input else pixels.div_(255)
        return self.layers(pixels).permute(0, 2, 3, 1).flatten(1)


class QNetwork(nn.Module):
    def __init__(self, settings: Settings, action_count: int, head_count: int, is_recurrent: bool) -> None:
        super().__init__()
        width, is_small = settings.network.width, settings.network.torso == "small"
        self.action_count, self.head_count = action_count, head_count
        self.state_size = 2 * width if is_recurrent else 0
        self._is_dueling = settings.network.dueling
        self.torso = Torso(settings)
        feature_count = width if is_small else self.torso.feature_count
        self.projection = _build_norm_layer(self.torso.feature_count, width) if is_small else nn.Identity()
        self.action_embedding = (
            nn.Parameter(torch.zeros(action_count, feature_count)) if settings.inputs.last_decision else None
        )
        # On a CPU, `nn.LSTM` repacks its weights at every call, which makes acting six times slower.
        self.lstm = nn.LSTMCell(feature_count, width) if is_recurrent else None
        self.dense: nn.Module | None = None
        if is_small:
            self.dense = _build_norm_layer(width, width)
        elif not is_recurrent:
            self.dense = nn.Sequential(nn.Linear(feature_count, width), nn.ReLU())
        self.q_head = nn.Linear(width, head_count * (action_count + self._is_dueling))
        self.pose_head = nn.Linear(width, POSE_FEATURE_COUNT) if settings.learning.pose_weight else None
        if self.action_embedding is not None:
            nn.init.uniform_(self.action_embedding, -1, 1)

    def forward(
        self, frames: Tensor, previous_actions: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Maps sequences (batch, time, ...) to Q-values (batch, time, head, action).

        Also returns the LSTM's last `state` (hidden and cell, concatenated), and the last hidden layer.
        """
        features = self.projection(self.torso(frames.flatten(0, 1))).unflatten(0, frames.shape[:2])
        if self.action_embedding is not None:
            features = features + nn.functional.embedding(previous_actions, self.action_embedding)
        hidden = features if self.dense is None else self.dense(features)
        if self.lstm is not None:
            outputs, state = _unroll_lstm(self.lstm, features, state)
            hidden = outputs if self.dense is None else hidden + outputs
        # The gaps between Q-values are below bfloat16's resolution.
        with torch.autocast(frames.device.type, enabled=False):
            hidden = hidden.float()
            q_values = self.q_head(hidden).unflatten(-1, (self.head_count, -1))
        if self._is_dueling:
            values, advantages = q_values[..., :1], q_values[..., 1:]
            q_values = values + advantages - advantages.mean(-1, keepdim=True)
        return q_values, state, hidden


class MetaClassifier(nn.Module):
    """Maps stacks of frames to one logit per subgoal."""

    def __init__(self, settings: Settings, subgoal_count: int) -> None:
        super().__init__()
        dropout = settings.meta.dropout
        width = settings.network.width if settings.network.torso == "nature" else settings.network.width // 4
        self.torso = Torso(settings, dropout)
        self.dense = nn.Linear(self.torso.feature_count, width)
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, subgoal_count))
        # A touched block does not show in the frame, so reselection is conditioned on the previous subgoal.
        self.subgoal_embedding = (
            nn.Parameter(torch.zeros(subgoal_count + 1, width)) if settings.hierarchy.rechoose else None
        )

    def forward(self, frames: Tensor, previous_subgoals: Tensor) -> Tensor:
        """`previous_subgoals` holds NO_SUBGOAL at an episode's first decision."""
        hidden = self.dense(self.torso(frames))
        if self.subgoal_embedding is not None:
            hidden = hidden + self.subgoal_embedding[previous_subgoals]
        return self.head(hidden)


def _unroll_lstm(lstm: nn.LSTMCell, sequences: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    hidden, cell = state.chunk(2, dim=-1)
    outputs = []
    for inputs in sequences.unbind(1):
        hidden, cell = lstm(inputs, (hidden, cell))
        outputs.append(hidden)
    return torch.stack(outputs, 1), torch.cat([hidden, cell], dim=-1).float()


def _build_norm_layer(input_size: int, output_size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_size, output_size), nn.LayerNorm(output_size), nn.ReLU())
