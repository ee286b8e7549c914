"""Counting ticks, recording episodes, and the early stop."""

import json
import os
import random
import sys
import threading

import pytest

from agent_server.core.seeds import derive_evaluation_seed, derive_training_seed
from agent_server.runs.folder import read_metrics
from agent_server.runs.headers import PolicyHeader, resolve_policy_path
from agent_server.runs.launch_config import read_config
from agent_server.server.priority import NICENESS
from agent_server.settings import resolve_settings
from env_bridge.backend import RESET
from env_bridge.ticks import Status
from env_bridge.utils.command import OperationalError
from tests.agent_server.server import tiny_agent
from tests.agent_server.server.harness import (
    SPEC,
    make_tiny_settings,
    read_episodes,
    resume_server,
    start_server,
)
from tests.support import wait_until


def test_an_episode_is_recorded_in_full(server, run):
    bridge = server.connect_bridge()
    assert bridge.send_step(Status.FIRST) == [1]
    bridge.send_step(reward=0.25)
    bridge.send_step(met=[True, False, False], reward=1.0)
    assert bridge.send_step(Status.TIMEOUT, met=[True, False, False], reward=-1.0) == [RESET]
    summary = server.stop()

    (record,) = read_episodes(run)
    assert record.pop("notes")["frames"] == 4
    assert record == {
        "type": "episode",
        "ticks": 3,
        "episode": 1,
        "status": "timeout",
        "scored": True,
        "success": False,
        "length": 3,
        "return": 0.25,
        "subgoals": {"axe": 2, "log": None, "goal": None},
        "versions": [1],
        "modes": ["follow"],
        "bridge": 1,
        "backend": "grid",
        "expert": {"inspections": 0, "checks": 0, "labels": 0},
        "path": [[0, 0], [3, 6]],
    }
    stored = json.loads((run / "summary.json").read_text())
    assert stored | {"run": str(run)} == summary
    assert (stored["ticks"], stored["resets"], stored["rows"], stored["state"]) == (3, 1, 4, "stopped")
    assert stored["mission_hash"] == SPEC.mission_hash
    assert (run / stored["policy"]).is_file()
    assert resolve_settings(read_config(run / "config.toml")) == make_tiny_settings()


@pytest.mark.parametrize("seed", range(4))
def test_ticks_stop_exactly_at_the_ceiling_and_all_belong_to_an_episode(run, seed):
    rng = random.Random(seed)
    ceiling = rng.randrange(20, 150)
    with start_server(run, make_tiny_settings(ticks=ceiling)) as server:
        bridges = {server.connect_bridge(envs=envs): [RESET] * envs for envs in (1, 3, 7)}
        tick_count = 0
        while tick_count < ceiling:
            bridge = rng.choice(list(bridges))
            statuses = [Status.RUNNING] * 6 + [Status.FAILURE, Status.CUT, Status.ABORTED]
            bridges[bridge] = bridge.send_step(
                [Status.FIRST if action == RESET else rng.choice(statuses) for action in bridges[bridge]]
            )
            tick_count += sum(action >= 0 for action in bridges[bridge])
        summary = server.wait_for_summary()
        assert all(bridge.send_step(Status.FIRST) is None for bridge in bridges)
    assert tick_count == summary["ticks"] == sum(record["length"] for record in read_episodes(run)) == ceiling
    assert (summary["state"], summary["solved"]) == ("finished", False)


def test_ticks_that_the_game_played_without_an_action_count(server):
    bridge = server.connect_bridge(realtime=True)
    bridge.send_step(Status.FIRST)
    bridge.send_step(Status.FAILURE, elapsed=5)
    status = server.connect_control().status()
    assert (status["ticks"], status["bridges"][0]["missed_ticks"]) == (5, 4)


def test_an_aborted_episode_is_not_terminated_or_scored(server, run):
    bridge = server.connect_bridge()
    bridge.play_episode(2)
    bridge.play_episode(2)
    assert bridge.play_episode(2, Status.ABORTED) == [RESET]
    assert bridge.send_step(Status.ABORTED) == [RESET]
    assert bridge.play_episode(2) is None
    summary = server.wait_for_summary()
    assert [record["status"] for record in read_episodes(run)] == ["success", "success", "aborted", "success"]
    assert summary["solved"] and summary["rows"] == 3 * 3 + 2


def test_only_consecutive_successes_solve_a_run_and_its_final_policy_is_the_best(server, run):
    bridge = server.connect_bridge()
    for ending in (Status.SUCCESS, Status.SUCCESS, Status.TIMEOUT, Status.SUCCESS, Status.SUCCESS):
        assert bridge.play_episode(3, ending) == [RESET]
    assert bridge.play_episode(3) is None
    assert server.wait_for_summary()["solved"]
    version = PolicyHeader.read_header(resolve_policy_path(run)).version
    assert (version.solved, version.ticks, version.score.episodes) == (True, 18, 6)
    assert version.score.success_rate == pytest.approx(5 / 6)


def test_short_successes_do_not_solve_a_run_while_an_earlier_episode_may_still_fail(server):
    slow, fast = server.connect_bridge(), server.connect_bridge()
    slow.send_step(Status.FIRST)
    fast.play_episode(2)
    fast.send_step(Status.FIRST)
    assert all(slow.send_step(status) for status in (Status.SUCCESS, Status.FIRST))
    late = server.connect_bridge()
    assert all(late.play_episode(2) == [RESET] for _ in range(2))
    assert server.connect_control().status()["greedy"]["episodes"] == 2
    fast.send_step(Status.TIMEOUT)
    # It began after the failure, as the two late successes did.
    assert slow.send_step(Status.SUCCESS, reward=1.0) is None
    assert server.wait_for_summary()["greedy"]["episodes"] == 6


def test_no_early_stop_plays_on(run):
    with start_server(run, make_tiny_settings(early_stop=False)) as server:
        bridge = server.connect_bridge()
        assert all(bridge.play_episode(2) == [RESET] for _ in range(5))


def test_an_abandoned_greedy_episode_is_a_failure(run):
    with start_server(run, make_tiny_settings(seed=tiny_agent.ABANDONS)) as server:
        assert server.connect_bridge().play_episode(tiny_agent.ABANDON_AT, Status.RUNNING) == [RESET]
        summary = server.stop()
    assert [record["status"] for record in read_episodes(run)] == ["abandoned"]
    assert (summary["greedy"]["episodes"], summary["greedy"]["success_rate"]) == (1, 0)


def test_simulated_bridges_hold_the_replay_ratio(run):
    with start_server(run, make_tiny_settings(ticks=1200, round_ticks=10)) as server:
        server.connect_bridge().play_episode(1200, Status.TIMEOUT)
        assert server.wait_for_summary()["updates"] == 120
    learner = [record for record in read_metrics(run) if record["type"] == "learner"]
    assert [(record["ticks"], record["counters"]["updates"]) for record in learner] == [
        (500, 49),
        (1000, 99),
        (1200, 120),
    ]


def test_a_real_time_bridge_never_waits_for_the_learner(run, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(tiny_agent.TinyReplay, "add", lambda self, rows: release.wait())
    with start_server(run) as server:
        try:
            server.connect_bridge(realtime=True).play_episode(50)
            assert server.connect_control().status()["updates"] == 0
        finally:
            release.set()


@pytest.fixture
def realtime_flags(monkeypatch):
    """The `realtime` of each exchange."""
    realtime_flags, exchange = [], tiny_agent.TinyAgent.exchange
    monkeypatch.setattr(
        tiny_agent.TinyAgent,
        "exchange",
        lambda self, realtime: realtime_flags.append(realtime) or exchange(self, realtime),
    )
    return realtime_flags


def test_a_real_time_run_stops_without_running_its_pending_updates(server, realtime_flags):
    server.connect_bridge(realtime=True).play_episode(3)
    server.stop()
    assert len(realtime_flags) > 2 and all(realtime_flags)


def test_the_time_between_real_time_ticks_goes_to_the_learner_unless_a_simulator_waits(
    server, realtime_flags
):
    bridge = server.connect_bridge(realtime=True)
    for count, status in enumerate((Status.FIRST, Status.RUNNING, Status.RUNNING), 1):
        if count == 3:
            server.connect_bridge()
        bridge.send_step(status)
        wait_until(lambda count=count: len(realtime_flags) == count)
    assert realtime_flags == [True, True, False]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread a priority")
def test_the_learner_thread_loses_priority_once_a_real_time_bridge_joins(server):
    (learner,) = (thread for thread in threading.enumerate() if thread.name.startswith("learner"))
    base_niceness = os.getpriority(os.PRIO_PROCESS, 0)
    assert os.getpriority(os.PRIO_PROCESS, learner.native_id) == base_niceness
    server.connect_bridge(realtime=True)
    wait_until(
        lambda: os.getpriority(os.PRIO_PROCESS, learner.native_id) == min(base_niceness + NICENESS, 19)
    )


@pytest.mark.parametrize("fault", [tiny_agent.RAISES, tiny_agent.GOES_NAN])
def test_a_learner_that_diverges_is_never_activated_or_stored(run, fault):
    with start_server(run, make_tiny_settings(seed=fault)) as server:
        bridge, control = server.connect_bridge(), server.connect_control()
        bridge.play_episode(40, Status.TIMEOUT)  # the tiny player fails the run if it acts on a NaN
        wait_until(lambda: control.status()["state"] == "diverged")
        assert bridge.send_step(Status.FIRST) == [1]
        with pytest.raises(OperationalError, match="diverged"):
            server.stop()
    assert PolicyHeader.read(resolve_policy_path(run))[1]["weight"].item() == 8
    with resume_server(run, seed=0) as server:
        server.connect_bridge().play_episode(40, Status.TIMEOUT)
        assert server.stop()["state"] == "stopped"


def test_bridges_get_seeds_of_their_own_that_evaluation_never_uses(server):
    assert [server.connect_bridge().seed for _ in range(2)] == [
        derive_training_seed(0, 1),
        derive_training_seed(0, 2),
    ]
    pairs = [(seed, index) for seed in range(30) for index in range(30)]
    training = {derive_training_seed(*pair) for pair in pairs}
    assert len(training) == len(pairs)
    assert max(training) < min(derive_evaluation_seed(*pair) for pair in pairs)
