"""The wide stage, through real sockets and a bridge process."""

from collections import Counter

import pytest

from agent_server import evaluate, resume, train
from agent_server.runs.folder import read_metrics
from env_bridge.mission import parse_mission
from tests.agent_server.server.harness import read_episodes
from tests.env_bridge.sim.arena import draw_block, draw_cuboid, make_arena, make_tag

SMALL = {"precision": "float32", "network.width": 64, "learning.batch": 16, "learning.period": 8}
WIDE = {"wide.after": 200, "wide.envs": 16, "wide.batch": 64, "wide.period": 32, "wide.round_ticks": 256}


def make_mission(has_goal=True):
    """The ore in the floor ahead can be mined only after looking down."""
    verbs = (make_tag("command", verb) for verb in ("move", "look", "attack"))
    ore = make_tag("Item", type="diamond", reward=10)
    arena = make_arena(
        draw_cuboid("bedrock", (-1, 4, -1), (1, 6, 3)),
        draw_cuboid("air", (0, 4, 0), (0, 6, 2)),
        draw_block("diamond_ore", 0, 3, 2),
        holding=["iron_pickaxe"],
        server=make_tag("ServerQuitFromTimeUp", timeLimitMs=3000),
        commands=make_tag(
            "DiscreteMovementCommands", make_tag("ModifierList", *verbs, type="allow-list"), autoFall="true"
        ),
        handlers=make_tag("RewardForCollectingItem", ore)
        + has_goal
        * make_tag("AgentQuitFromCollectingItem", make_tag("Item", type="diamond", description="goal")),
    )
    return parse_mission(arena.xml_text, name="ore")


def count_running_episodes(run):
    """By bridge number: its environments, less those that had just ended an episode."""
    return Counter(episode["bridge"] for episode in read_episodes(run) if episode["status"] == "interrupted")


def test_a_mission_that_the_planner_cannot_play_is_learned_after_a_stall(run):
    summary = train(make_mission(), SMALL | WIDE | {"ticks": 60_000}, out=run)
    assert summary["solved"] and evaluate(run, episodes=20)["success_rate"] >= 0.9
    assert count_running_episodes(run)[2] > 8
    assert read_metrics(run)[-1]["metrics"]["td_loss"] > 0


@pytest.mark.parametrize("layer", [{"preset": "pixels"}, {"agent": "hg-dagger-drqn"}], ids=str)
def test_a_resume_and_a_warm_start_continue_the_wide_stage(run, tmp_path, layer):
    settings = SMALL | WIDE | layer | {"ticks": 1200}
    first = train(make_mission(), settings, out=run)
    second = resume(run, {"ticks": 2000})
    assert second["ticks"] == 2000 and second["updates"] > first["updates"] > 0
    assert count_running_episodes(run)[4] > 8
    newest_policy = max(run.glob("policies/*.safetensors"))
    train(make_mission(), settings | {"ticks": 100}, out=tmp_path / "warm", policy=newest_policy)
    assert count_running_episodes(tmp_path / "warm")[2] > 8


def test_a_mission_without_success_widens_at_once_unless_envs_is_given(run, tmp_path):
    train(make_mission(has_goal=False), SMALL | WIDE | {"ticks": 100}, out=run)
    train(make_mission(has_goal=False), SMALL | {"envs": 2, "ticks": 100}, out=tmp_path / "given")
    assert count_running_episodes(run) == {2: 16} and count_running_episodes(tmp_path / "given") == {2: 2}
