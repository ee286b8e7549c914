"""The presets, as overrides of the published flat DQN defaults in `settings.py`."""

from typing import Any

Layer = dict[str, Any]

PPO = "ppo"
AGENTS = ("hg-dagger-dqn", "hg-dagger-drqn", "dqn", "drqn", "h-dqn", PPO)
DISCOVERY_AGENTS = ("uhrl", "stepwise-uhrl", "tabular-q")
FLAT_AGENTS = ("dqn", "drqn", PPO)
RECURRENT_AGENTS = ("drqn", "hg-dagger-drqn")
UHRL_AGENTS = ("uhrl", "stepwise-uhrl")

PAPER: Layer = {"threads": 2}

PAPER_HIERARCHICAL: Layer = {
    "learning": {"warmup": 20_000, "target_period": 2_000},
    "replay": {"capacity": 500_000},
    "explore": {"epsilon_steps": 2_000_000},
}

PAPER_H_DQN: Layer = {"meta": {"capacity": 50_000}}

# Schulman et al.'s Atari settings, without their annealing.
PAPER_PPO: Layer = {
    "envs": 8,
    "round_ticks": 1024,
    "network": {"dueling": True},
    "learning": {"batch": 256},
    "replay": {"capacity": 8192},
    "wide": {"bonus": 0},
    "ppo": {"rollout": 1024, "epochs": 3, "clip": 0.1, "gae_lambda": 0.95, "entropy": 0.01},
}

PIXELS: Layer = {
    "ticks": 20_000_000,
    "inputs": {
        "size": 42,
        "stack": 2,
        "last_decision": True,
        "hold": 4,
        "all_commands": True,
        "nudge_after": 16,
    },
    "network": {"torso": "small", "width": 256, "dueling": True, "shared": True},
    "learning": {
        "rate": 0.0005,
        "batch": 64,
        "period": 2,
        "spare_updates": 4,
        "warmup": 100,
        "gamma": 0.95,
        "n_step": 3,
        "target_period": 1,
        "target_rate": 0.05,
        "advantage": 0.5,
        "return_floor": 0.9,
        "mission_return": True,
        "unit_values": True,
        "shift": 1,
        "average": 0.98,
    },
    "recurrent": {"window": 4, "burn_in": 2, "stored_state": True},
    "replay": {"capacity": 100_000, "win_share": 0.25},
    "explore": {
        "epsilon_start": 0.4,
        "epsilon_end": 0.05,
        "epsilon_wins": 4,
        "longest_repeat": 8,
        "greedy_share": 0.5,
        "patience": 200,
        "impatience": 3,
    },
    "wide": {"after": 60_000},
    "hierarchy": {
        "step_cost": 0,
        "failure_cost": 0,
        "wrong_choice": "correct",
        "rechoose": True,
        "split_after": 20,
    },
    "meta": {"rate": 0.0005, "dropout": 0, "min_labels": 1, "epsilon_steps": 60, "target_period": 5},
}

RECURRENT: Layer = {"learning": {"batch": 24}}

FAST: Layer = {
    "learning": {"pose_weight": 0.1},
    "explore": {"novelty": 0.1, "epsilon_start": 0.1, "longest_repeat": 3, "patience": 0},
    "critic": {"enabled": True},
    "wide": {"after": 10_000},
}

FAST_HIERARCHICAL: Layer = {
    "solved_after": 14,
    "learning": {"rate": 0.001, "period": 1.5, "pose_weight": 1},
    "replay": {"win_share": 0},
    "explore": {"epsilon_start": 0.05},
    "critic": {"teach": True, "q_scale": 0.08, "relabel": True},
}

PIXELS_PPO: Layer = {
    "envs": 64,
    "round_ticks": 8192,  # a whole rollout, so that the next is played during its updates
    "learning": {"rate": 0.001, "batch": 256, "gamma": 0.98, "shift": 0, "average": 0},
    "recurrent": {"window": 8, "burn_in": 0},
    "replay": {"capacity": 16_384, "win_share": 0},
    "wide": {"after": 0},
}

# The mission's subgoal tests do not cover discovered subgoals, so the policy selects from frames.
DISCOVERY: Layer = {
    "solved_after": 20,
    "learning": {"mission_return": False},
    "wide": {"after": 0},
    "hierarchy": {"rechoose": True, "split_after": 0},
}

SHORT_DISCOVERY: Layer = {
    "ticks": 1_000_000,
    "discovery": {"unrewarded_items": True, "walk_episodes": 5, "train_episodes": 20},
    "rooms": {"controller": "table", "train_episodes": 100},
}

# UHRL has a single exploration phase, so that phase is longer.
SINGLE_EXPLORATION_PHASE: Layer = {"discovery": {"walk_episodes": 10}, "rooms": {"walk_episodes": 400}}

PLANNER_DISCOVERY: Layer = {"discovery": {"walk_episodes": 1, "train_episodes": 1}}


def get_preset_layers(agent: str, preset: str) -> list[Layer]:
    is_hierarchical = agent not in FLAT_AGENTS
    if agent == PPO:
        return [PAPER, PAPER_PPO] if preset == "paper" else [PIXELS, PIXELS_PPO]
    if preset == "paper":
        candidates = [(PAPER, True), (PAPER_HIERARCHICAL, is_hierarchical), (PAPER_H_DQN, agent == "h-dqn")]
    else:
        is_fast = preset == "fast"
        candidates = [
            (PIXELS, True),
            (RECURRENT, agent in RECURRENT_AGENTS),
            (FAST, is_fast),
            (FAST_HIERARCHICAL, is_fast and is_hierarchical),
        ]
    if agent in UHRL_AGENTS:
        candidates += [
            (DISCOVERY, True),
            (SHORT_DISCOVERY, preset != "paper"),
            (PLANNER_DISCOVERY, preset == "fast"),
            (SINGLE_EXPLORATION_PHASE, agent == "uhrl" and preset != "paper"),
        ]
    return [layer for layer, applies in candidates if applies]
