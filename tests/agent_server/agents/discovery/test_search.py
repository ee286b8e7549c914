"""The parts that the room worlds and the Malmo missions share."""

import json

import pytest

from agent_server.agents.discovery.anomalies import AnomalyDetector, DetectorState
from agent_server.agents.discovery.meta import MetaTable, MetaTransition
from agent_server.agents.discovery.search import EpisodeSummary, SubgoalSearch, generate_brute_force_plans
from agent_server.agents.discovery.state import Anomaly, DiscoveryState, Stage
from agent_server.agents.discovery.subgoal_tracker import SubgoalTracker
from agent_server.settings import DiscoverySettings, resolve_settings
from env_bridge.ticks import Status, TaskSpec
from env_bridge.utils.errors import InputError

SPEC = TaskSpec("toy", "", "first-person", ("",), (), (), ("stick", "dirt"), 100, True)
STICK = Anomaly(place=(1, 0, 1), reward=1, item="stick", count=1)
SUCCESS = Anomaly(place=(9, 0, 9), reward=1, success=True)


def make_tick(reward=0.0, x=0.0, held=(0, 0), status=Status.RUNNING):
    return reward, (x, 0.0, 0.0), list(held), status


def detect_anomalies(*ticks, held=(0, 0), **settings):
    detector, state = AnomalyDetector(SPEC, DiscoverySettings(**settings)), DetectorState(list(held))
    for tick in ticks:
        detector.detect_anomalies(state, *tick)
    return [(anomaly.name, anomaly.reward) for anomaly in detector.anomalies]


@pytest.mark.parametrize("lag", [-2, -1, 0, 1, 2])
def test_an_item_and_its_reward_are_one_anomaly_though_reported_apart(lag):
    ticks = [make_tick(reward=clock == 3 + lag, held=(clock >= 3, 0)) for clock in range(10)]
    assert detect_anomalies(*ticks, unrewarded_items=True) == [("stick", 1)]


def test_an_item_without_a_reward_counts_once_and_only_if_asked_for_and_not_held_at_the_start():
    digging = [make_tick(held=(1, clock // 4)) for clock in range(16)]
    assert detect_anomalies(*digging, held=(1, 0)) == []
    assert detect_anomalies(*digging, held=(1, 0), unrewarded_items=True) == [("dirt", 0)]


def test_rewards_count_once_per_position_and_an_index_is_reserved_for_the_success():
    ticks = [
        tick for x in (0, 1, 5, 9, 13) for tick in (make_tick(1, x), make_tick(), make_tick(), make_tick(-1))
    ]
    names = [name for name, _ in detect_anomalies(*ticks, make_tick(status=Status.SUCCESS), max_anomalies=3)]
    assert names == ["reward at 0,0", "reward at 5,0", "success"]


def test_brute_force_plans_come_in_the_published_order():
    assert list(generate_brute_force_plans(2, 2)) == [(0,), (1,), (0, 1), (1, 0)]


def test_the_plan_is_the_most_rewarding_order_up_to_its_last_reward():
    start, meta = (0, 0), MetaTable()
    meta.learn_episode([MetaTransition(start, 5, 15, (2, 0), (5,))])
    meta.learn_episode(
        [
            MetaTransition(start, 4, 10, (1, 0), (4,)),
            MetaTransition((1, 0), 5, 10, (3, 0), (5,)),
            MetaTransition((3, 0), 0, 0, (3, 0)),
        ]
    )
    restored = MetaTable()
    restored.load_state_dict(json.loads(json.dumps(meta.state_dict())))
    assert meta.compute_plan() == restored.compute_plan() == (4, 5) and restored.entries == meta.entries


def make_search(agent="stepwise-uhrl", **settings):
    discovery = {"clusters": 1, "walk_episodes": 1, "train_episodes": 1} | settings
    search = SubgoalSearch(SPEC, resolve_settings({"agent": agent, "discovery": discovery}))

    def add_episode(*anomalies):
        search.add_episode(EpisodeSummary(search.state.batch, [(0.5, 0.5)]), anomalies, 0)
        return search.state.phase, search.state.detour

    return search, add_episode


def test_stages_try_one_brute_force_plan_after_another_until_the_stop_subgoal():
    search, add_episode = make_search()
    phases = [add_episode(STICK) for _ in range(4)] + [add_episode(STICK, SUCCESS) for _ in range(2)]
    assert phases == [
        ("train", ()),
        ("walk", (0,)),
        ("walk", (1,)),
        ("walk", (0, 1)),
        ("train", ()),
        ("final", ()),
    ]
    assert [stage.detour for stage in search.state.stages] == [(), (0, 1)]


@pytest.mark.parametrize("settings", [{"agent": "uhrl"}, {"stop": "Stick"}, {"stop": "1, 1"}])
def test_plain_uhrl_or_another_stop_subgoal_ends_the_search_sooner(settings):
    _, add_episode = make_search(**settings)
    assert [add_episode(STICK)[0] for _ in range(2)] == ["train", "final"]


def test_the_search_gives_up_after_its_rounds():
    search, add_episode = make_search(plan_length=1, rounds=2)
    assert [add_episode(STICK)[1] for _ in range(6)] == [(), (0,), (1,), (0,), (1,), ()]
    assert search.state.gave_up and search.state.phase == "final"


def test_an_unknown_stop_subgoal_is_refused():
    with pytest.raises(InputError, match=r"expected success, an item of toy \(stick, dirt\)"):
        make_search(stop="stone")


def test_a_walk_follows_the_plan_then_the_brute_force_plan_then_seeks_the_next_anomaly():
    detector = AnomalyDetector(SPEC, DiscoverySettings())
    detector.anomalies = (STICK,)
    stage = Stage(centroids=((0, 0), (10, 0)), anomalies=(STICK,), plan=(2,))
    tracker = SubgoalTracker(DiscoveryState(stages=(stage,), detour=(1,)), detector, 2, [0, 0])
    ticks = [make_tick(), make_tick(1, held=(1, 0)), make_tick(x=8, held=(1, 0)), make_tick(1, held=(1, 1))]
    assert [tracker.record_step([reward], [pose], *rest) for reward, pose, *rest in ticks] == [2, 1, 3, 4]
    assert [choice.subgoal for choice in tracker.build_summary(False, False).meta_transitions] == [2, 3]


@pytest.mark.parametrize("reward_tick", range(1, 6))
def test_an_item_reported_once_per_decision_is_paired_with_its_reward(reward_tick):
    detector = AnomalyDetector(SPEC, DiscoverySettings(unrewarded_items=True))
    tracker = SubgoalTracker(DiscoveryState(), detector, 2, [0, 0])
    poses = [[x, 0, 0, 0, 0] for x in range(12)]
    rewards = [float(tick == reward_tick) for tick in range(12)]
    for start in (0, 4, 8):
        tracker.record_step(rewards[start : start + 4], poses[start : start + 4], [1, 0], Status.RUNNING)
    assert detector.anomalies == (Anomaly(place=(reward_tick, 0, 0), reward=1, item="stick", count=1),)
    assert tracker.summary.positions == [(x + 0.5, 0.5) for x in range(12)]


@pytest.mark.parametrize(("status", "expected"), [(Status.CUT, 0.99 * 5), (Status.TIMEOUT, 0)])
def test_the_meta_controller_bootstraps_from_a_truncation(status, expected):
    anomalies = tuple(Anomaly(place=(x, 0, 0), reward=5) for x in (10, 20))
    state = DiscoveryState(
        stages=(Stage(centroids=((0, 0),), anomalies=anomalies, plan=(1,)),), phase="train"
    )
    tracker = SubgoalTracker(state, AnomalyDetector(SPEC, DiscoverySettings()), 1, [])
    tracker.record_step([0], [[0] * 5], [], status)
    table = MetaTable()
    table.learn_episode([MetaTransition((0, 0), 2, 5, None, (2,))])
    table.learn_episode(
        tracker.build_summary(is_greedy=False, truncated=status == Status.CUT).meta_transitions
    )
    assert table.entries[0, 0][1].value == pytest.approx(expected)


def test_a_choice_that_keeps_failing_until_truncation_loses_to_one_that_succeeds():
    state, table = (0, 0), MetaTable()
    table.learn_episode([MetaTransition(state, 1, 10, None, (1,))])
    table.learn_episode([MetaTransition(state, 2, 5, None, (2,))])
    for _ in range(60):
        table.learn_episode([MetaTransition(state, 1, 0, state)])
    assert table.compute_plan() == (2,)
