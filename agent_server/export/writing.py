"""Converts a stored policy to an ONNX file."""

import json
import logging
import warnings
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from agent_server.presets import AGENTS, UHRL_AGENTS
from agent_server.runs.files import write_atomically
from agent_server.runs.headers import PolicyHeader, resolve_policy_path
from agent_server.runs.policy import load_policy
from env_bridge.ticks import MAP_VIEW
from env_bridge.utils.errors import InputError
from env_bridge.utils.extras import require_extra_imports

EXPORTABLE_AGENTS = (*AGENTS, *UHRL_AGENTS)
OPSET_VERSION = 18
METADATA_FIELDS = ("mission", "view", "actions", "subgoals", "items")  # of the TaskSpec


def export_onnx(policy: str | Path, output_path: Path) -> PolicyHeader:
    """Returns the header of the exported policy version."""
    policy_path = resolve_policy_path(policy)
    run_spec = PolicyHeader.read_header(policy_path).subject
    agent_name = run_spec.agent
    if agent_name in UHRL_AGENTS and run_spec.spec.view == MAP_VIEW:
        raise InputError(f"{agent_name} plays a room world from tables, so there is no network to export")
    if agent_name not in EXPORTABLE_AGENTS:
        raise InputError(
            f"a policy of {agent_name} cannot be exported; those of {', '.join(EXPORTABLE_AGENTS)} can"
        )
    if output_path.suffix.lower() != ".onnx" or output_path.is_dir():
        raise InputError(f"--onnx takes a file whose name ends in .onnx, not {output_path}")
    with require_extra_imports("export"):
        import_module("onnxscript")
    import torch

    from agent_server.export.graph import PolicyGraph
    from agent_server.policies.network_policy import NetworkPolicy

    output_path.parent.mkdir(parents=True, exist_ok=True)
    loaded = load_policy(policy_path)
    assert isinstance(loaded.policy, NetworkPolicy)
    graph = PolicyGraph(loaded.policy).eval()
    inputs = graph.build_example_inputs()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is not installed
    with warnings.catch_warnings(action="ignore"):  # torch warns about its own internals
        program = torch.onnx.export(
            graph,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["action", "next_carry"],
            opset_version=OPSET_VERSION,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain local paths
    spec_fields = asdict(loaded.policy.spec)
    metadata = {name: spec_fields[name] for name in METADATA_FIELDS} | {"agent": agent_name}
    program.model.metadata_props["cairn"] = json.dumps(metadata)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(program.model_proto.SerializeToString())
    return loaded.header
