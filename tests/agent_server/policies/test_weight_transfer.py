import numpy as np
import pytest
import torch

from agent_server.algorithms.train_state import to_arrays
from agent_server.policies.model_spec import ModelSpec
from agent_server.policies.weight_transfer import fit_weights
from agent_server.settings import resolve_settings
from env_bridge.task import build_task_spec
from tests.env_bridge.sim.arena import make_arena


@pytest.mark.parametrize("was_dueling", [False, True])
def test_weights_with_fewer_outputs_select_the_same_macro_actions(was_dueling):
    spec = build_task_spec(make_arena(), "sim")
    earlier = {"inputs.all_commands": False, "wide.after": 0, "network.dueling": was_dueling}
    source, target = (ModelSpec(spec, resolve_settings({"agent": "dqn"}, layer)) for layer in (earlier, {}))
    torch.manual_seed(0)
    networks = source.build_networks()
    fitted = target.load_networks(fit_weights(to_arrays(networks.state_dict()), source, target))
    inputs = torch.randint(256, (200, 1, 2, 42, 42), dtype=torch.uint8), torch.randint(7, (200, 1)), None
    expected, actual = (
        modules["controller0"](*inputs)[0][:, 0, 0].detach() for modules in (networks, fitted)
    )
    assert actual.shape[1] > expected.shape[1] and len(expected.argmax(1).unique()) > 1
    np.testing.assert_array_equal(actual.argmax(1), expected.argmax(1))
