import pytest

from agent_server import train
from agent_server.presets import AGENTS, DISCOVERY_AGENTS
from agent_server.setting_scope import reject_ineffective_settings
from agent_server.settings import resolve_settings
from env_bridge.utils.errors import InputError


@pytest.mark.parametrize(
    ("agent", "name", "value"),
    [
        ("dqn", "meta.rate", 0.1),
        ("dqn", "expert", "human"),
        ("hg-dagger-dqn", "recurrent.window", 3),
        ("hg-dagger-dqn", "ppo.clip", 0.1),
        ("hg-dagger-dqn", "discovery.clusters", 3),
        ("h-dqn", "hierarchy.wrong_choice", "play"),
        ("ppo", "replay.prioritized", True),
        ("ppo", "recurrent.window", 3),
        ("tabular-q", "learning.rate", 0.1),
    ],
)
def test_a_setting_without_effect_is_refused_before_a_run_exists(run, agent, name, value):
    with pytest.raises(InputError, match=f"{name} would have no effect on the agent {agent}"):
        train("two-room", {"agent": agent, name: value}, out=run)
    assert not run.exists()


@pytest.mark.parametrize("agent", [*AGENTS, *DISCOVERY_AGENTS])
def test_a_runs_own_settings_are_accepted_but_no_change_to_an_unused_one(agent):
    stored = resolve_settings({"agent": agent, "ppo.epochs": 3, "rooms.attempt_steps": 9}).model_dump()
    reject_ineffective_settings(resolve_settings(stored), stored)
    with pytest.raises(InputError, match="no effect"):
        reject_ineffective_settings(resolve_settings(stored))
