from dataclasses import replace

import pytest
import torch

from agent_server.presets import AGENTS
from env_bridge.ticks import MAP_VIEW
from env_bridge.utils.errors import InputError
from tests.agent_server.agents.toys import KeyFetch, make_agent, train_agent


@pytest.mark.parametrize("name", [*AGENTS, "uhrl"])
def test_device_cpu_keeps_every_network_off_an_available_gpu(name, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    # An optimizer step queries the accelerator, wherever its parameters are.
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: None)
    agent = make_agent(toy := KeyFetch(), name, {"device": "cpu"})
    train_agent(agent, toy, 32)
    learner = agent.controller.learner if name == "uhrl" else agent.learner
    assert {train_state.device.type for train_state in learner.train_states.values()} == {"cpu"}


def test_the_room_controller_network_refuses_a_missing_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    toy = KeyFetch()
    toy.spec = replace(toy.spec, view=MAP_VIEW)
    with pytest.raises(InputError, match="no CUDA device"):
        make_agent(toy, "uhrl", {"device": "cuda"})
