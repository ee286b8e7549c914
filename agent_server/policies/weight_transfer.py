"""Fits a stored policy's weights to networks with more macro-actions, a dueling head or an explorer head."""

import numpy as np

from agent_server.core.types import Arrays
from agent_server.policies.model_spec import ModelSpec

NEW_ACTION_HANDICAP = 1.0  # keeps a macro-action that the policy never had from being greedy


def fit_weights(weights: Arrays, source: ModelSpec, target: ModelSpec) -> Arrays:
    """Weights that select the same macro-actions. Any other mismatch is left for `check_weights` to name."""
    fitted = dict(weights)
    for key, array in weights.items():
        if not key.startswith("controller"):
            continue
        if ".q_head." in key:
            fitted[key] = _fit_q_head(array, source, target)
        elif key.endswith(".action_embedding") and len(array) < target.macro_action_count:
            fitted[key] = np.pad(array, ((0, target.macro_action_count - len(array)), (0, 0)))
    return fitted


def _fit_q_head(array: np.ndarray, source: ModelSpec, target: ModelSpec) -> np.ndarray:
    """`array` is the weight or the bias. Each head has a row for the value if dueling, and one per action."""
    was_dueling, is_dueling = source.settings.network.dueling, target.settings.network.dueling
    source_head_count = source.head_count + source.has_explorer_head
    row_count, remainder = divmod(len(array), source_head_count)
    new_count = target.macro_action_count - (row_count - was_dueling)
    if remainder or new_count < 0 or was_dueling > is_dueling or source.head_count != target.head_count:
        return array
    heads = array.reshape(source_head_count, row_count, -1)
    if source.settings.critic.teach and target.settings.critic.teach:
        heads = heads * (target.settings.critic.q_scale / source.settings.critic.q_scale)
    mean_rows = heads[:, int(was_dueling) :].mean(1, keepdims=True)
    new_rows = np.repeat(mean_rows - NEW_ACTION_HANDICAP * (array.ndim == 1), new_count, axis=1)
    heads = np.concatenate([*[mean_rows] * (is_dueling > was_dueling), heads, new_rows], axis=1)
    head_indices = np.minimum(np.arange(target.head_count + target.has_explorer_head), source_head_count - 1)
    return heads[head_indices].reshape(-1, *array.shape[1:])
