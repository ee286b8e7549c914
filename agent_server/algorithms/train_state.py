"""A network under training, with its optimizer and the exponential moving average (EMA) of its weights."""

import copy
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from agent_server.core.state_dict import add_key_prefix, extract_key_prefix
from agent_server.core.types import Arrays
from agent_server.networks.modules import select_device
from agent_server.settings import Settings

OptimizerFactory = Callable[[list[nn.Parameter]], torch.optim.Optimizer]


class TrainState:
    def __init__(self, network: nn.Module, settings: Settings, create_optimizer: OptimizerFactory) -> None:
        self.device = select_device(settings)
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._ema_decay = settings.learning.average
        self.acting_network = copy.deepcopy(network).requires_grad_(False) if self._ema_decay else network
        self._parameters = {name: value for name, value in network.named_parameters() if value.requires_grad}
        self._ema_parameters = [self.acting_network.get_parameter(name) for name in self._parameters]
        self.optimizer = create_optimizer(list(self._parameters.values()))
        has_bfloat16 = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self.device.type == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )
        self._use_bfloat16 = settings.precision == "bfloat16" or (
            settings.precision == "auto" and has_bfloat16
        )

    def to_tensor(self, array: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
        return torch.from_numpy(array).to(self.device, dtype, non_blocking=True)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._use_bfloat16)

    def compute_gradients(self, loss: Tensor) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None
        loss.backward()

    def apply_gradients(self) -> None:
        self.optimizer.step()
        if self._ema_decay:
            polyak_update(self._parameters.values(), self._ema_parameters, 1 - self._ema_decay)

    def state_dict(self) -> Arrays:
        tensors = add_key_prefix("network", self.network.state_dict())
        if self._ema_decay:
            tensors |= add_key_prefix("average", self.acting_network.state_dict())
        for name, parameter in self._parameters.items():
            tensors |= add_key_prefix(f"optimizer.{name}", self.optimizer.state.get(parameter, {}))
        return to_arrays(tensors)

    def load_state_dict(self, arrays: Arrays) -> None:
        self.network.load_state_dict(to_tensors(extract_key_prefix("network", arrays)))
        if self._ema_decay:
            self.acting_network.load_state_dict(to_tensors(extract_key_prefix("average", arrays)))
        # A fused optimizer needs each moment in the memory format of its parameter.
        state = {
            index: {
                key: value.reshape(()) if key == "step" else torch.empty_like(parameter).copy_(value)
                for key, value in to_tensors(extract_key_prefix(f"optimizer.{name}", arrays)).items()
            }
            for index, (name, parameter) in enumerate(self._parameters.items())
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


@torch.no_grad()
def polyak_update(parameters: Iterable[Tensor], target_parameters: Iterable[Tensor], tau: float) -> None:
    torch._foreach_lerp_(list(target_parameters), list(parameters), tau)


def to_arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
