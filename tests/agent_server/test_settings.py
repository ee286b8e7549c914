import pytest
from torch import nn

from agent_server.policies.model_spec import ModelSpec
from agent_server.presets import AGENTS
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission
from env_bridge.task import build_task_spec
from env_bridge.utils.errors import InputError


def resolve_paper_settings(agent):
    return resolve_settings({"agent": agent, "preset": "paper"})


@pytest.mark.parametrize(
    ("agents", "capacity", "warmup", "target_period", "epsilon_steps"),
    [
        (("dqn", "drqn"), 1_000_000, 50_000, 10_000, 1_000_000),
        (("hg-dagger-dqn", "hg-dagger-drqn"), 500_000, 20_000, 2_000, 2_000_000),
    ],
)
def test_paper_matches_the_published_tables(agents, capacity, warmup, target_period, epsilon_steps):
    for settings in map(resolve_paper_settings, agents):
        learning, explore, meta = settings.learning, settings.explore, settings.meta
        assert (learning.rate, learning.batch, learning.gamma, learning.period) == (0.00025, 32, 0.99, 4)
        assert (learning.warmup, learning.target_period, learning.target_rate) == (warmup, target_period, 1)
        assert (explore.epsilon_start, explore.epsilon_end, explore.epsilon_steps) == (1, 0.1, epsilon_steps)
        assert settings.replay.capacity == capacity
        assert dict(settings.inputs) == {
            "size": 84,
            "stack": 4,
            "last_decision": False,
            "hold": 1,
            "all_commands": False,
            "nudge_after": 0,
        }
        assert (settings.recurrent.window, settings.recurrent.clip, learning.n_step) == (10, 10, 1)
        assert dict(settings.hierarchy) == {
            "step_cost": 0.01,
            "failure_cost": 1,
            "wrong_choice": "abandon",
            "rechoose": False,
            "split_after": 0,
        }
        assert (meta.rate, meta.dropout, meta.temperature) == (0.00025, 0.5, 0.1)
        assert (meta.capacity, meta.min_labels, meta.period) == (10_000, 100, 20)
        extras = (
            learning.double,
            learning.advantage,
            learning.return_floor,
            learning.shift,
            learning.average,
        )
        extras += (settings.network.dueling, settings.network.shared, settings.replay.prioritized)
        extras += (settings.replay.win_share, explore.patience, explore.greedy_share, settings.critic.enabled)
        assert not any(extras)


@pytest.mark.parametrize("agent", ["hg-dagger-dqn", "hg-dagger-drqn"])
def test_paper_has_the_published_networks(agent):
    networks = ModelSpec(
        build_task_spec(load_mission("two-room"), "sim"), resolve_paper_settings(agent)
    ).build_networks()
    assert list(networks) == ["controller0", "controller1", "controller2", "meta_classifier"]

    def list_weight_shapes(network):
        return [tuple(weight.shape) for name, weight in network.named_parameters() if "weight" in name]

    torso = [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3)]
    hidden = [(4 * 512, 3136), (4 * 512, 512)] if agent.endswith("drqn") else [(512, 3136)]
    assert list_weight_shapes(networks["controller0"]) == [*torso, *hidden, (7, 512)]
    assert list_weight_shapes(networks["meta_classifier"]) == [*torso, (512, 3136), (3, 512)]
    dropouts = [layer.p for layer in networks["meta_classifier"].modules() if isinstance(layer, nn.Dropout)]
    assert dropouts == [0.5] * 4


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("preset", ["fast", "pixels"])
def test_every_difference_between_presets_is_a_setting(agent, preset):
    settings = resolve_settings({"agent": agent, "preset": preset})
    assert resolve_settings(
        resolve_paper_settings(agent).model_dump(), {"preset": preset}
    ) == resolve_paper_settings(agent).model_copy(update={"preset": preset})
    assert resolve_settings(settings.model_dump()) == settings


def test_later_layers_override_setting_by_setting():
    settings = resolve_settings({"learning": {"rate": 0.1, "batch": 7}}, {"learning": {"rate": 0.2}})
    assert (settings.learning.rate, settings.learning.batch) == (0.2, 7)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"learning": {"gama": 0.9}}, "did you mean learning.gamma"),
        ({"dueling": True}, "did you mean network.dueling"),
        ({"preset": "papre"}, "'fast', 'pixels' or 'paper'"),
        ({"learning": {"gamma": 1.5}}, "learning.gamma = 1.5"),
        ({"learning": 3}, "setting learning = 3"),
        ({"inputs": {"hold": 1}}, "critic.enabled needs inputs.hold"),
        ({"preset": "pixels", "critic": {"enabled": True}}, "read position"),
    ],
)
def test_bad_settings_are_explained(layer, message):
    with pytest.raises(InputError, match=message):
        resolve_settings(layer)


def test_choices_may_be_typed_in_any_case_but_names_keep_theirs():
    typed = {"agent": "DRQN", "preset": "Paper", "expert": "My:Label", "network": {"torso": "SMALL"}}
    normalized = {"agent": "drqn", "preset": "paper", "expert": "My:Label", "network": {"torso": "small"}}
    assert resolve_settings(typed) == resolve_settings(normalized)
    assert resolve_settings(typed).expert == "My:Label"
