"""Format 1 to 2: optimizer state by parameter name, replay as linked rows, and labels apart from replay."""

import numpy as np

from agent_server.core.state_dict import add_key_prefix, extract_key_prefix
from agent_server.core.types import Arrays
from agent_server.runs.migrations.migration import Header, Migration
from agent_server.runs.migrations.v1_weights import NETWORK_AGENTS, sort_in_v1_order

# Format 1's names of the optimizers' state, and torch's.
ADAM_KEYS = {"steps": "step", "means": "exp_avg", "squares": "exp_avg_sq"}
RMSPROP_KEYS = {"steps": "step", "squares": "square_avg"}


def convert_chunk(arrays: Arrays, header: Header, agent_name: str) -> Arrays:
    """The agents of room worlds share names with network agents, but have other columns."""
    return _convert_rows(arrays) if agent_name in NETWORK_AGENTS and "trail_age" in arrays else arrays


def convert_checkpoint(arrays: Arrays, header: Header, agent_name: str) -> Arrays:
    if agent_name not in NETWORK_AGENTS or "controller0.counts" not in arrays:
        return arrays
    arrays, totals = dict(arrays), header["agent"]
    for index, decision_count in enumerate(totals["decisions"]):
        _convert_q_learner(arrays, f"controller{index}", decision_count)
    meta_rows = {
        name: arrays.pop(f"meta_replay.{name}") for name in extract_key_prefix("meta_replay", arrays)
    }
    if agent_name == "h-dqn":
        _convert_q_learner(arrays, "meta_q_network", totals["counts"]["choices"])
        arrays |= add_key_prefix("meta_replay", _convert_rows(meta_rows))
    if "sound_from" in arrays:
        _convert_optimizer(arrays, "meta_classifier", RMSPROP_KEYS)
        # Each label was an episode of one transition and a final row.
        is_label = (meta_rows["left"] > 0) & (agent_name != "h-dqn")
        classifier_arrays = {
            "labels.frames": meta_rows["frame"][is_label],
            "labels.subgoals": meta_rows["option"][is_label].astype(np.int64),
            "first_valid_row": arrays.pop("sound_from"),
            "pending_epoch_count": np.array([0]),
        }
        arrays |= add_key_prefix("meta_classifier", classifier_arrays)
    return arrays


def _convert_q_learner(arrays: Arrays, prefix: str, step_count: int) -> None:
    _convert_optimizer(arrays, prefix, ADAM_KEYS)
    update_count, _, reward_scale = arrays.pop(f"{prefix}.counts").tolist()
    arrays[f"{prefix}.update_count"] = np.array([int(update_count)])
    arrays[f"{prefix}.reward_scale"] = np.array([reward_scale])
    # Without a stored schedule, the run continues from its totals with no update pending.
    arrays.setdefault(f"{prefix}.schedule", np.array([step_count, update_count, 0.0, 0.0]))


def _convert_optimizer(arrays: Arrays, prefix: str, keys: dict[str, str]) -> None:
    """A parameter that format 1 did not have gets no state, like one that has not been updated yet."""
    for index, name in enumerate(sort_in_v1_order(extract_key_prefix(f"{prefix}.network", arrays))):
        for old_key, new_key in keys.items():
            arrays[f"{prefix}.optimizer.{name}.{new_key}"] = arrays.pop(f"{prefix}.{old_key}.{index}")


def _convert_rows(columns: Arrays) -> Arrays:
    """Format 1 stored whole episodes in consecutive rows, and only those that had passed inspection."""
    ends_segment, row_count = columns["left"] == 1, len(columns["left"])
    return {
        **{name: columns[name] for name in ("frame", "pose", "reward", "subgoal")},
        "recurrent_state": columns["state"],
        "previous_action": columns["previous"],
        "action": columns["option"],
        "context_id": columns["stage"],
        "action_mask": columns["barred"],
        "terminated": ends_segment & columns["terminal"],
        "truncated": ends_segment & ~columns["terminal"],
        "is_success": columns["to_win"] == 0,
        "needs_inspection": np.zeros(row_count, bool),
        "is_final": columns["left"] == 0,
        "rejected_step_count": np.zeros(row_count, np.int32),
        "previous_offset": (columns["age"] > 0).astype(np.int64),
    }


MIGRATIONS = (
    Migration("checkpoint", convert_arrays=convert_checkpoint),
    Migration("replay chunk", convert_arrays=convert_chunk),
)
