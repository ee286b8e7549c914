"""The planner alone: no network is trained, and none selects an action."""

import pickle
import threading
from contextlib import closing

import numpy as np
import pytest

from agent_server.agents.dqn_agent import DqnAgent
from agent_server.planner import planner as planner_module
from agent_server.planner.planner import NO_PLANNED_ACTION, Planner
from agent_server.policies.model_spec import ModelSpec
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission, parse_mission
from env_bridge.task import build_task_spec, open_task
from env_bridge.ticks import Status
from tests.agent_server.agents.toys import run_actor
from tests.docs.pages import ROOT
from tests.env_bridge.sim.arena import make_arena

TWO_ROOM = load_mission("two-room")


def run_exploration(mission, tick_count, *layers, env_count=1):
    """The closed agent, the length of each successful episode, and each episode's notes."""
    task = open_task(mission, size=env_count, seed=0)
    with closing(DqnAgent(task.spec, resolve_settings({"explore": {"greedy_share": 0}}, *layers))) as agent:
        episodes = run_actor(agent, task, tick_count // agent.policy.action_repeat, env_count=env_count)
    success_lengths = [episode.clock for episode in episodes if episode.status == Status.SUCCESS]
    return agent, success_lengths, [episode.notes for episode in episodes]


def record_successes(planner, context_ids, positions, realtime=False):
    """One successful decision per row, with macro-action 1, at the given x and z."""
    context_ids, count = np.array(context_ids), len(context_ids)
    poses, is_true = np.zeros((count, 5), np.float32), np.ones(count, bool)
    poses[:, [0, 2]] = positions
    macro_actions = np.zeros(count, np.int64), np.ones(count, np.int64)
    paths = poses[:, None].repeat(5, 1)
    history = planner.record_decisions(
        context_ids, planner.create_history(count), *macro_actions, paths, is_true
    )
    planner.conclude_attempts(context_ids, history, is_true, ~is_true, realtime)
    return poses


@pytest.fixture
def planner():
    model_spec = ModelSpec(build_task_spec(TWO_ROOM, "sim"), resolve_settings())
    with closing(Planner(model_spec, np.random.default_rng(0))) as planner:
        yield planner


@pytest.fixture(scope="module")
def two_room_result():
    return run_exploration(TWO_ROOM, 7000)


def test_the_planner_succeeds_early_and_then_quickly(two_room_result):
    _, success_lengths, _ = two_room_result
    assert len(success_lengths) >= 10  # a random policy succeeds in one 2,000-tick episode of a hundred
    assert np.median(success_lengths[-8:]) < 230


def test_a_batch_of_environments_shares_one_planner():
    _, success_lengths, _ = run_exploration(TWO_ROOM, 2000, env_count=8)
    assert len(success_lengths) >= 20 and np.median(success_lengths[-8:]) < 230


def test_motion_is_measured(two_room_result):
    agent = two_room_result[0]
    key_sets, motion = [item.keys for item in agent.model_spec.macro_actions], agent.shared.planner.motion
    forward, right = (key_sets.index({verb: "1", "attack": "1"}) for verb in ("move", "turn"))
    displacements = motion.build_table(motion.stats).displacements
    assert displacements[forward, forward] == pytest.approx((4 * 0.216, 0, 0), abs=0.05)
    assert displacements[right, right, 2] == pytest.approx(4 * 9, abs=1)


def test_sufficient_subgoals_are_not_split(two_room_result):
    assert two_room_result[0].shared.splitter.splits == []


def test_a_stalled_subgoal_is_split_at_the_items_found():
    mission = load_mission(ROOT / "benchmarks/worlds/vault-two-subgoals.toml")
    agent, success_lengths, notes = run_exploration(mission, 14_000)
    splits = agent.shared.splitter.splits
    assert {("goal", "apple"), ("goal", "pumpkin")} <= {(split["subgoal"], split["at"]) for split in splits}
    assert [split for note in notes for split in note.get("splits", [])] == splits
    assert len(success_lengths) >= 5
    assert {attempt["subgoal"] for note in notes for attempt in note.get("attempts", [])} == {"log", "goal"}

    expected_context_ids = agent.shared.planner.take_updated_plans().keys()
    agent.exchange(realtime=False)
    with closing(DqnAgent(agent.model_spec.spec, agent.model_spec.settings)) as restored:
        restored.load_state(*agent.state())
        assert restored.policy.export()[0]["splits"] == splits
        assert restored.shared.planner.take_updated_plans().keys() == expected_context_ids


def test_plan_size_follows_the_positions_visited(monkeypatch):
    graphs, build_graph = [], planner_module.build_graph
    monkeypatch.setattr(
        planner_module, "build_graph", lambda *args: graphs.append(build_graph(*args)) or graphs[-1]
    )
    mission = parse_mission(
        make_arena().xml_text, "max_ticks = 100\n[start]\nx = [-500, 500]\nz = [-500, 500]"
    )
    agent, _, notes = run_exploration(mission, 1000, {"agent": "dqn"})
    blocks = agent.shared.planner.take_snapshot().state_dict()["log.0.floors"]
    assert len(notes) >= 9 and np.ptp(blocks[:, :2], axis=0).min() > 500
    assert len(blocks) < len(graphs[-1].keys) <= 4 * 4 * len(blocks) + 1


def test_each_row_is_answered_by_the_plan_of_its_context(planner):
    positions = [(0.5, 0.5), (-20_000.5, 30_000.5)]
    poses = record_successes(planner, [1, 0], positions)
    planner.motion.stats.counts[:] = 10
    macro_actions = planner.select_actions(
        np.array([0, 1, 0, 2]), poses[[0, 0, 1, 1]], np.zeros(4, int), False
    )
    assert macro_actions.tolist() == [NO_PLANNED_ACTION, 1, 1, NO_PLANNED_ACTION]


def test_a_plan_is_taken_once_and_can_be_pickled(planner):
    poses = record_successes(planner, [0], [(0.5, 0.5)])
    (plan,) = planner.take_updated_plans().values()
    expected = plan.compute_q_values(poses, [0])
    assert expected.any() and planner.take_updated_plans() == {}
    np.testing.assert_equal(pickle.loads(pickle.dumps(plan)).compute_q_values(poses, [0]), expected)


def test_a_snapshot_is_unaffected_by_later_decisions(planner):
    record_successes(planner, [0], [(0.5, 0.5)])
    snapshot = planner.take_snapshot()
    expected = {key: array.copy() for key, array in snapshot.state_dict().items()}
    record_successes(planner, [0, 1], [(3.7, 0.5), (0.5, 0.5)])
    np.testing.assert_equal(snapshot.state_dict(), expected)
    assert planner.take_snapshot().state_dict()["log.0.wins"] == 2


def test_successes_that_outpace_planning_leave_no_backlog(planner, monkeypatch):
    release, calls, build_graph = threading.Event(), [], planner_module.build_graph
    monkeypatch.setattr(
        planner_module, "build_graph", lambda *args: calls.append(release.wait(60)) or build_graph(*args)
    )
    for _ in range(10):
        record_successes(planner, [0], [(0.5, 0.5)], realtime=True)
    release.set()
    record_successes(planner, [0], [(0.5, 0.5)])
    assert planner.take_updated_plans()[0].success_count == 11
    assert len(calls) <= 3


def test_close_ends_the_planning_thread(planner):
    earlier_threads = set(threading.enumerate())
    record_successes(planner, [0], [(0.5, 0.5)])
    (thread,) = set(threading.enumerate()) - earlier_threads
    planner.close()
    assert not thread.is_alive()


@pytest.mark.parametrize(("action_repeat", "is_loaded"), [(4, True), (2, False)])
def test_a_warm_start_loads_the_logs_only_with_the_same_action_repeat(action_repeat, is_loaded):
    earlier, _, _ = run_exploration(TWO_ROOM, 12)
    earlier.exchange(realtime=False)
    settings = resolve_settings({"inputs": {"hold": action_repeat}})
    with closing(DqnAgent(earlier.model_spec.spec, settings)) as agent:
        agent.warm_start(*earlier.policy.export(), earlier.state()[1])
        assert bool(agent.shared.planner.take_snapshot().logs) == is_loaded
