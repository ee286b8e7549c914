"""Which settings have an effect on which built-in agent."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from agent_server.core.flat_settings import flatten_settings
from agent_server.presets import AGENTS, DISCOVERY_AGENTS, FLAT_AGENTS, PPO, RECURRENT_AGENTS, UHRL_AGENTS
from agent_server.settings import Settings, resolve_settings
from env_bridge.utils.errors import InputError

NETWORK_AGENTS = (*AGENTS, *UHRL_AGENTS)
Q_AGENTS = tuple(agent for agent in NETWORK_AGENTS if agent != PPO)
HIERARCHICAL_AGENTS = tuple(agent for agent in Q_AGENTS if agent not in FLAT_AGENTS)
DAGGER_AGENTS = ("hg-dagger-dqn", "hg-dagger-drqn")
PLANNER_SETTINGS = ("explore.novelty", "critic.temperature", "critic.discount", "critic.q_scale")

# The agents that read the settings of each set of patterns. The first match applies; no match means all.
SCOPES: dict[str, tuple[str, ...]] = {
    "ppo.*": (PPO,),
    "recurrent.clip": RECURRENT_AGENTS,
    "recurrent.*": (*RECURRENT_AGENTS, PPO),
    "wide.bonus": AGENTS,
    "wide.*": tuple(agent for agent in AGENTS if agent != PPO),
    "rooms.epsilon": DISCOVERY_AGENTS,
    "discovery.* rooms.*": UHRL_AGENTS,
    "expert labels hierarchy.wrong_choice meta.temperature": DAGGER_AGENTS,
    "meta.epsilon_steps meta.target_period": ("h-dqn",),
    "hierarchy.* meta.* network.shared critic.relabel": HIERARCHICAL_AGENTS,
    "learning.period learning.spare_updates learning.warmup learning.n_step learning.double": Q_AGENTS,
    "learning.target_* learning.advantage learning.return_floor explore.* critic.*": Q_AGENTS,
    "replay.capacity learning.* inputs.* network.* device precision threads": NETWORK_AGENTS,
    "replay.*": Q_AGENTS,
}


def has_effect(name: str, settings: Settings) -> bool:
    """A plugin agent may read any setting."""
    agent = settings.agent
    if agent not in (*AGENTS, *DISCOVERY_AGENTS):
        return True
    if agent == PPO and name.startswith("recurrent.") and not settings.ppo.recurrent:
        return False
    if name in PLANNER_SETTINGS and not settings.critic.enabled:
        return False
    scopes = (agents for patterns, agents in SCOPES.items() if _matches_any(name, patterns.split()))
    return agent in next(scopes, (agent,))


def reject_ineffective_settings(settings: Settings, *stored_layers: Mapping[str, Any]) -> None:
    """A value that the preset or the stored run already has is accepted, so a config.toml stays valid."""
    identity = {"agent": settings.agent, "preset": settings.preset}
    defaults = flatten_settings(resolve_settings(*stored_layers, identity).model_dump())
    values = flatten_settings(settings.model_dump(exclude_unset=True))
    changed_names = (name for name, value in values.items() if value != defaults.get(name))
    if names := [name for name in changed_names if not has_effect(name, settings)]:
        raise InputError(
            f"{', '.join(names)} would have no effect on the agent {settings.agent} with these settings; "
            "remove that, or choose another --agent"
        )


def remove_ineffective_settings(settings: Settings) -> Settings:
    values = flatten_settings(settings.model_dump(exclude_unset=True))
    if all(has_effect(name, settings) for name in values):
        return settings
    return resolve_settings({name: value for name, value in values.items() if has_effect(name, settings)})


def _matches_any(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
