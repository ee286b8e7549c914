import numpy as np
import pytest

from agent_server.agents.slot_adapter import adapt_agent, adapt_policy
from agent_server.core.policy import Observations
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.agent_server.server.counting_agent import CountingAgent
from tests.agent_server.server.harness import SPEC, make_tiny_settings
from tests.agent_server.server.tiny_agent import TinyAgent, TinyPlayer


def test_a_slot_keeps_its_frames_until_its_episode_ends():
    policy = adapt_policy(TinyPlayer(SPEC, 2, 0.0))
    state = policy.initial_state(2)
    for tick, is_first in enumerate([[True, True], [False, False], [False, True]]):
        actions, state = policy.step(Observations(np.full((2, 1), tick), np.array(is_first)), state)
    assert actions.tolist() == [[2], [2]]
    assert [np.concatenate(slot.frames).tolist() for slot in state["slots"]] == [[0, 1, 2], [2]]


@pytest.mark.parametrize(("agent_class", "protocol"), [(TinyAgent, "Agent"), (CountingAgent, "BatchedAgent")])
def test_a_missing_member_is_named(monkeypatch, agent_class, protocol):
    monkeypatch.delattr(agent_class, "load_state")
    with pytest.raises(InputError, match=f"does not implement {protocol}: it has no load_state$"):
        adapt_agent(agent_class(SPEC, make_tiny_settings()))


def test_an_episode_that_is_marked_greedy_at_its_end_keeps_its_order(server, monkeypatch):
    def act(agent, slots, batch, pinned):
        if batch.done[0]:
            slots[0].notes["greedy"] = True
        return [1]

    monkeypatch.setattr(TinyAgent, "act", act)
    slow, fast = server.connect_bridge(), server.connect_bridge()
    slow.send_step(Status.FIRST)
    fast.play_episode(2)
    assert server.connect_control().status()["greedy"]["episodes"] == 0
    slow.send_step(Status.FAILURE)
    assert server.stop()["greedy"]["episodes"] == 2
