"""Discovery on Malmo missions, on the grid backend, where a small network learns in seconds."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from agent_server import evaluate, load_policy, resume, train
from agent_server.agents import load_agent_class
from agent_server.cli import main
from agent_server.runs.discovered_subgoals import read_discovered_subgoals
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission
from env_bridge.mission.subgoals import Hold, Success
from env_bridge.task import open_task
from env_bridge.utils.errors import InputError
from tests.agent_server.agents.toys import run_actor
from tests.env_bridge.mission.samples import WIN_AT_GOLD, make_room_mission, make_subgoals_toml

CORRIDOR = """
<DrawCuboid x1="1" y1="4" z1="0" x2="3" y2="6" z2="4" type="bedrock"/>
<DrawCuboid x1="2" y1="4" z1="0" x2="2" y2="6" z2="3" type="air"/>
<DrawItem x="2" y="4" z="2" type="apple"/>
<DrawBlock x="2" y="4" z="4" type="gold_block"/>
"""
# The apple gives no reward, and the given subgoal can never be met.
FETCH_MISSION = make_room_mission(
    CORRIDOR, WIN_AT_GOLD, "tick_cost = 0.01\n" + make_subgoals_toml(never="region = { x = [90, 91] }")
)
SMALL = {
    "agent": "stepwise-uhrl",
    "ticks": 2000,
    "threads": 1,
    "precision": "float32",
    "network": {"width": 32},
    "learning": {"batch": 16, "warmup": 10},
}


def make_settings(**changes):
    return resolve_settings(SMALL, changes)


@pytest.fixture(scope="module")
def solved_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("solved") / "run"
    train(FETCH_MISSION, make_settings(ticks=300), out=run, backend="grid")
    summary = resume(run, {"ticks": 2000})
    assert summary["solved"] and summary["expert_labels"] == summary["expert_checks"] == 0
    return run


def test_it_finds_the_apple_and_the_success_and_plays_from_frames_alone(solved_run):
    stage = read_discovered_subgoals(solved_run)[1].stage
    assert [stage.names[subgoal] for subgoal in stage.plan] == ["apple", "success"]
    assert not load_policy(solved_run).policy.reads_facts
    assert evaluate(solved_run, episodes=10)["success_rate"] >= 0.8


def test_what_it_found_is_a_mission_for_hg_dagger(solved_run, tmp_path, capsys):
    out = tmp_path / "new" / "found.toml"
    main(["subgoals", str(solved_run), "--out", str(out)])
    found = load_mission(out)
    assert [subgoal.tests for subgoal in found.subgoals] == [(Hold(("apple",)),), (Success(),)]
    assert (found.items, found.tick_cost) == (FETCH_MISSION.items, 0.01)
    out.write_text("# edited")
    with pytest.raises(SystemExit, match="2"):
        main(["subgoals", str(solved_run), "--out", str(out)])
    assert "exists" in capsys.readouterr().err and out.read_text() == "# edited"


def test_a_warm_start_keeps_the_subgoals_that_the_heads_stand_for(solved_run, tmp_path):
    train(FETCH_MISSION, make_settings(ticks=1, seed=3), out=tmp_path, policy=solved_run, backend="grid")
    assert read_discovered_subgoals(tmp_path)[1].stage == read_discovered_subgoals(solved_run)[1].stage


@pytest.mark.parametrize("preset", ["fast", "pixels", "paper"])
def test_the_given_subgoals_and_their_tests_make_no_difference(preset):
    def record_actions(names):
        task = open_task(FETCH_MISSION, "grid")
        settings = make_settings(
            preset=preset,
            network={"torso": "small", "width": 8},
            inputs={"size": 42},
            replay={"capacity": 500},
            learning={"period": 16},
            discovery={"walk_episodes": 1, "train_episodes": 1, "max_anomalies": 2, "clusters": 2},
        )
        agent = load_agent_class(settings.agent)(replace(task.spec, subgoals=names), settings)
        recorded_actions = []

        def step(actions):
            recorded_actions.append(actions.tolist())
            return replace(task.step(actions), met=np.ones((1, len(names)), bool))

        action_repeat = agent.policy.action_repeat
        run_actor(agent, SimpleNamespace(step=step), 300 // action_repeat, 20 // action_repeat)
        assert agent.counters()["stages"] and agent.counters()["updates"]
        return recorded_actions

    assert record_actions(()) == record_actions(("one", "two"))


def test_settings_that_need_given_subgoals_are_refused():
    with pytest.raises(InputError, match="takes no expert"):
        load_agent_class("uhrl")(open_task(FETCH_MISSION, "grid").spec, make_settings(expert="human"))
