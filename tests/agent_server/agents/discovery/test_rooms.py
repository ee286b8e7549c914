"""The agents of the room worlds, behind the real service."""

import csv
import subprocess
import sys

import gymnasium
import pytest

from agent_server import evaluate, load_policy, resume, train
from agent_server.agents import load_agent_class
from agent_server.cli import main
from agent_server.runs.discovered_subgoals import read_discovered_subgoals
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission, parse_mission
from env_bridge.task import build_task_spec
from env_bridge.utils.errors import InputError
from tests.agent_server.server.harness import read_episodes
from tests.docs.pages import run_page

# A random walk of 45 steps seldom gets past the door, and never to the goal.
HALL = parse_mission(
    "",
    '''
max_ticks = 45
map = """
S..a..A...b....B.....G
"""
[things]
a = { name = "red", kind = "key", reward = 10 }
A = { name = "red door", kind = "door", reward = 10, needs = "red" }
b = { name = "blue", kind = "key", reward = 10 }
B = { name = "blue door", kind = "door", reward = 10, needs = "blue" }
G = { name = "goal", kind = "goal", reward = 40 }
''',
    "hall",
)


def make_settings(agent="stepwise-uhrl", **changes):
    rooms = {"walk_episodes": 40, "train_episodes": 40}
    return resolve_settings({"agent": agent, "ticks": 60_000, "rooms": rooms}, changes)


@pytest.fixture(scope="module")
def solved_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("solved") / "run"
    assert train(HALL, make_settings(), out=run)["solved"]
    return run


def test_stepwise_uhrl_finds_in_stages_what_one_walk_misses(solved_run, tmp_path):
    stages = read_discovered_subgoals(solved_run)[1].stages
    assert len(stages) > 1
    assert [anomaly.position_xz[0] for anomaly in stages[-1].anomalies] == [3.5, 6.5, 10.5, 15.5, 21.5]
    assert [subgoal for subgoal in stages[-1].plan if subgoal >= 4] == [4, 5, 6, 7, 8]
    assert evaluate(solved_run, episodes=2)["mean_return"] == 80
    single_stage = train(HALL, make_settings("uhrl", ticks=6000), out=tmp_path / "plain")
    assert single_stage["stages"] == 1 and single_stage["anomalies"] < 5


def test_uhrl_finds_the_four_rooms_the_key_and_the_box(tmp_path):
    train("four-rooms", resolve_settings({"agent": "uhrl", "ticks": 120_000}), out=tmp_path)
    (stage,) = read_discovered_subgoals(tmp_path)[1].stages
    assert len({(x > 8, z > 8) for x, z in stage.centroids}) == 4
    assert [anomaly.position_xz for anomaly in stage.anomalies] == [(2.5, 11.5), (11.5, 10.5)]
    assert evaluate(tmp_path, episodes=20)["all_subgoals_rate"] == 1


@pytest.mark.parametrize(
    "settings",
    [
        resolve_settings({"agent": "tabular-q"}),
        make_settings("uhrl", preset="paper", rooms={"network_updates": 600}),
    ],
    ids=["flat", "network"],
)
def test_the_flat_baseline_and_the_network_controller_learn_and_resume(tmp_path, settings):
    toml = HALL.toml_text.replace("S..a..A...b....B.....G", "a.SAbBG").replace("10, needs", "0, needs")
    first = train(parse_mission("", toml), settings.model_copy(update={"ticks": 4000}), out=tmp_path)
    second = resume(tmp_path, {"ticks": 20_000})
    assert second["solved"] and second["updates"] >= first["updates"] > 0
    assert evaluate(tmp_path, episodes=2)["success_rate"] == 1


def test_a_seed_repeats_and_a_resumed_search_continues_from_its_stage(solved_run, tmp_path):
    assert train(HALL, make_settings(ticks=4000), out=tmp_path)["stages"] == 1
    assert read_episodes(tmp_path)[:60] == read_episodes(solved_run)[:60]
    before = read_discovered_subgoals(tmp_path)[1].stage
    assert resume(tmp_path, {"ticks": 60_000})["solved"]
    assert read_discovered_subgoals(tmp_path)[1].stages[0].centroids == before.centroids


def test_a_loaded_policy_needs_the_info_and_says_so(solved_run):
    policy = load_policy(solved_run)
    with gymnasium.make("env_bridge:Cairn/Mission-v0", mission=HALL) as env:
        (frame, info), carry = env.reset(seed=0), policy.start()
        with pytest.raises(InputError, match=r"policy.act\(frame, carry, info=info\)"):
            policy.act(frame, carry)
        while "is_success" not in info:
            action, carry = policy.act(frame, carry, info=info)
            frame, *_, info = env.step(action)
    assert info["is_success"]


def test_a_server_that_does_not_learn_plays_the_policy_from_privileged_state(solved_run, tmp_path):
    train(HALL, make_settings(ticks=600), out=tmp_path, policy=solved_run, learn=False)
    assert [episode["status"] for episode in read_episodes(tmp_path)[:20]] == ["success"] * 20


def test_the_report_and_the_listing_give_every_stage(solved_run, tmp_path, capsys):
    stages = read_discovered_subgoals(solved_run)[1].stages
    main(["subgoals", str(solved_run)])
    assert capsys.readouterr().out.count("learned plan: ") == len(stages)
    main(["report", str(solved_run), "--out", str(tmp_path)])
    rows = list(csv.DictReader((tmp_path / "stages-1.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == [name for stage in stages for name in stage.names]
    assert (tmp_path / "stages-1.png").stat().st_size


def test_tables_need_no_torch(solved_run):
    script = "import sys, agent_server as a; a.load_policy(sys.argv[1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, solved_run]).returncode == 0


def test_the_flat_baseline_refuses_a_malmo_mission():
    with pytest.raises(InputError, match="only room worlds"):
        load_agent_class("tabular-q")(
            build_task_spec(load_mission("two-room"), "sim"), make_settings("tabular-q")
        )


def test_the_manuals_room_world_is_solved_and_played_as_it_says(tmp_path):
    assert len(run_page("docs/discovery.md", tmp_path, headings=["The room worlds"])) == 2
