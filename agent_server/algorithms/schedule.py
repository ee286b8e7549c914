"""The number of pending updates of a network, and the most that one job may run."""

import numpy as np
from torch import nn

from agent_server.core.types import Arrays

ROUNDING_TOLERANCE = 1e-6
MAX_JOB_UPDATES = 64
MAX_JOB_OPERATIONS = 10**10  # multiply-adds of the forward passes; a few seconds on one core
OPERATIONS_PER_PIXEL = 1000  # of the larger torso's convolutions


def compute_update_limit(network: nn.Module, frame_count: int, frame_size: int) -> int:
    """The most updates on `frame_count` frames per job. It is no time limit, so that a seed repeats."""
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    operation_count = frame_count * (parameter_count + OPERATIONS_PER_PIXEL * frame_size**2)
    return min(MAX_JOB_UPDATES, max(1, MAX_JOB_OPERATIONS // operation_count))


class UpdateSchedule:
    """Converts each step to updates once, so a changed `period` or `warmup` applies to later steps only."""

    def __init__(self, warmup: int, period: float, realtime_factor: float = 1) -> None:
        self._warmup, self._period, self._realtime_factor = warmup, period, realtime_factor
        self.rate_factor = 1.0  # scales the updates for later steps
        self._step_count = 0
        self._update_count = 0
        self._pending = 0.0
        self._realtime_pending = 0.0  # separate, since simulated environments must not wait for these

    def count_pending(self, step_count: int, update_count: int, realtime: bool = False) -> int:
        """The pending updates, given the run's totals of steps and of this network's updates."""
        completed = update_count - self._update_count
        required = min(completed, int(self._pending + ROUNDING_TOLERANCE))
        self._pending -= required
        self._realtime_pending -= completed - required
        start = self._step_count if update_count else max(self._step_count, self._warmup)
        new_updates = self.rate_factor * max(0, step_count - start) / self._period
        self._step_count, self._update_count = step_count, update_count
        if realtime:
            self._realtime_pending += new_updates * self._realtime_factor
        else:
            self._pending += new_updates
        return int(self._pending + realtime * self._realtime_pending + ROUNDING_TOLERANCE)

    def state_dict(self) -> Arrays:
        values = [self._step_count, self._update_count, self._pending, self._realtime_pending]
        return {"schedule": np.array(values)}

    def load_state_dict(self, arrays: Arrays) -> None:
        step_count, update_count, self._pending, self._realtime_pending = arrays["schedule"].tolist()
        self._step_count, self._update_count = int(step_count), int(update_count)
