"""Format 1 to 2: the names of networks and their parameters, in policies and checkpoints."""

import re
from collections.abc import Iterable

import numpy as np

from agent_server.core.types import Arrays
from agent_server.runs.migrations.migration import Header, Migration

NETWORK_AGENTS = ("hg-dagger-dqn", "hg-dagger-drqn", "dqn", "drqn", "h-dqn", "uhrl", "stepwise-uhrl")

NETWORK_NAMES = {"classifier": "meta_classifier", "chooser": "meta_q_network"}
# Prefixes of parameter names, in the order in which format 1 numbered the parameters.
PARAMETER_PREFIXES = {
    "previous": "action_embedding",
    "recall": "subgoal_embedding",
    "torso": "torso",
    "neck": "projection",
    "lstm.incoming.weight": "lstm.weight_ih",
    "lstm.incoming.bias": "lstm.bias_ih",
    "lstm.recurring.weight": "lstm.weight_hh",
    "dense": "dense",
    "logits": "head",
    "values": "q_head",
    "pose": "pose_head",
}
# The network, which copy of it (checkpoints only), and the rest of the key.
KEY_PATTERN = re.compile(r"(controller\d+|classifier|chooser)\.((?:network|average|target)\.|)(.+)")


def sort_in_v1_order(names: Iterable[str]) -> list[str]:
    """One network's format 2 parameter names, by their index in format 1's optimizer state.

    `lstm.bias_hh` is omitted, since format 1 did not have it.
    """
    weights_first = sorted(names, key=lambda name: (name.rpartition(".")[0], name.endswith("bias")))
    return [
        name for prefix in PARAMETER_PREFIXES.values() for name in weights_first if name.startswith(prefix)
    ]


def rename_weights(arrays: Arrays, header: Header, agent_name: str) -> Arrays:
    if agent_name not in NETWORK_AGENTS:
        return arrays
    renamed = {_rename_key(key): array for key, array in arrays.items()}
    # `nn.LSTMCell` adds two biases where format 1 had one.
    return renamed | {
        key.removesuffix("_ih") + "_hh": np.zeros_like(array)
        for key, array in renamed.items()
        if key.endswith(".lstm.bias_ih")
    }


def _rename_key(key: str) -> str:
    if not (match := KEY_PATTERN.fullmatch(key)):
        return key
    network_name, copy_name, name = match.groups()
    if prefix := next((prefix for prefix in PARAMETER_PREFIXES if name.startswith(prefix)), None):
        name = PARAMETER_PREFIXES[prefix] + name.removeprefix(prefix)
    return f"{NETWORK_NAMES.get(network_name, network_name)}.{copy_name}{name}"


MIGRATIONS = (
    Migration("policy", convert_arrays=rename_weights),
    Migration("checkpoint", convert_arrays=rename_weights),
)
