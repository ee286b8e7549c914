"""A policy with random weights, whose outputs depend strongly on its inputs."""

import torch

from agent_server.policies.model_spec import ModelSpec
from agent_server.policies.network_policy import NetworkPolicy
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission
from env_bridge.task import build_task_spec

SPEC = build_task_spec(load_mission("two-room"), "grid")


def build_random_policy(agent, preset, spec=SPEC, **overrides):
    """Zero biases and large weights, so that each selection depends on the frames and on the state."""
    torch.manual_seed(0)
    settings = resolve_settings({"agent": agent, "preset": preset, "network": {"width": 16}}, overrides)
    model_spec = ModelSpec(spec, settings)
    networks = model_spec.build_networks()
    for name, weight in networks.named_parameters():
        if "bias" in name:
            torch.nn.init.zeros_(weight)
        elif weight.ndim > 1:
            weight.data = torch.randn_like(weight) * 3 / weight[0].numel() ** 0.5
            weight.data -= weight.data.mean(tuple(range(1, weight.ndim)), keepdim=True)
    return NetworkPolicy(model_spec, networks)
