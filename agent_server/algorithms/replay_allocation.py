"""Sizes the replay buffers from the settings and the available memory."""

import numpy as np
import psutil

from agent_server.policies.model_spec import ModelSpec
from agent_server.replay.buffer import ReplayBuffer, make_row_dtype
from env_bridge.utils.errors import InputError

MAX_MEMORY_FRACTION = 0.8


def make_replay_dtype(model_spec: ModelSpec) -> np.dtype:
    return make_row_dtype((1, *model_spec.frame_shape), model_spec.stored_state_size)


def allocate_replay(model_spec: ModelSpec) -> ReplayBuffer:
    settings, row_dtype = model_spec.settings, make_replay_dtype(model_spec)
    capacity = settings.replay.capacity * model_spec.controller_count
    # Pages are committed only as the buffer fills, so a short run needs only what it stores.
    required_bytes = min(capacity, settings.ticks // settings.inputs.hold) * row_dtype.itemsize
    available_bytes = int(MAX_MEMORY_FRACTION * psutil.virtual_memory().available)
    if required_bytes > available_bytes:
        raise InputError(
            f"replay would grow to {required_bytes / 1e9:.1f} GB, and {available_bytes / 1e9:.1f} GB "
            "of memory is available; lower --replay.capacity or --ticks"
        )
    burn_in = settings.recurrent.burn_in if model_spec.is_recurrent else 0
    history_length = max(1, settings.inputs.stack - 1 + burn_in)  # the classifier reads the previous subgoal
    capacity = min(capacity, available_bytes // row_dtype.itemsize)
    return ReplayBuffer(capacity, row_dtype, model_spec.subgoal_count, history_length)


def allocate_meta_replay(model_spec: ModelSpec) -> ReplayBuffer | None:
    """Only h-DQN has one, but `meta.capacity` also bounds the labels, so it is always checked."""
    settings = model_spec.settings
    row_dtype = make_row_dtype((settings.inputs.stack, *model_spec.frame_shape))
    row_count = 2 * settings.meta.capacity  # each choice may be followed by a final row
    required_bytes, total_bytes = row_count * row_dtype.itemsize, psutil.virtual_memory().total
    if required_bytes > total_bytes:
        raise InputError(
            f"meta.capacity = {settings.meta.capacity} needs {required_bytes / 1e9:,.1f} GB "
            f"of {total_bytes / 1e9:.1f} GB of memory"
        )
    return ReplayBuffer(row_count, row_dtype) if settings.agent == "h-dqn" else None
