"""The server with an agent that takes whole batches, and decisions of several ticks."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from agent_server.server import launch
from env_bridge.backend import NO_ACTION, RESET
from env_bridge.ticks import Status
from env_bridge.transport.connection import StopRequestedError
from tests.agent_server.server import counting_agent
from tests.agent_server.server.counting_agent import ACTION_REPEAT, CountingAgent
from tests.agent_server.server.harness import (
    MISSION,
    make_tiny_settings,
    read_episodes,
    start_server,
    write_policy,
)
from tests.support import wait_until


def make_settings(**changes):
    return make_tiny_settings(agent=counting_agent.NAME, early_stop=False, **changes)


@pytest.fixture
def server(run):
    with start_server(run, make_settings()) as running_server:
        yield running_server


def test_ticks_are_counted_by_the_clock_and_the_path_has_every_fourth(server, run):
    bridge = server.connect_bridge(realtime=True)
    bridge.send_step(Status.FIRST)
    assert bridge.actions.tolist() == [[1] * ACTION_REPEAT]
    bridge.send_step(elapsed=3, reward=0.5, met=[True, False, False])
    bridge.send_step(elapsed=4, met=[True, False, False])
    bridge.send_step(elapsed=6, met=[True, False, False])  # the game played two ticks without an action
    assert bridge.send_step(Status.FAILURE, elapsed=2, reward=1.0, met=[True, False, False]) == [RESET]
    assert server.connect_control().status()["bridges"][0]["missed_ticks"] == 2
    assert server.stop()["ticks"] == 15
    (record,) = read_episodes(run)
    assert (record["length"], record["return"], record["subgoals"]["axe"]) == (15, 1.5, 3)
    assert [x for x, _ in record["path"]] == [0, 4, 8, 14, 15]  # tick 12 was missed, and has no pose


def test_a_long_path_is_thinned_evenly(server, run):
    bridge = server.connect_bridge()
    bridge.send_step(Status.FIRST)
    for status in [Status.RUNNING] * 299 + [Status.FAILURE]:
        bridge.send_step(status, elapsed=ACTION_REPEAT)
    server.stop()
    assert [x for x, _ in read_episodes(run)[0]["path"]] == list(range(0, 1201, 8))


def play_random_episodes(bridge, rng):
    """Obeys the server's actions, with episodes that end at any tick. Returns the ticks played."""
    tick_count, elapsed = 0, 0
    status = np.full(len(bridge.clock), Status.FIRST)
    while bridge.send_step(status, elapsed=elapsed) is not None:
        elapsed = (bridge.actions >= 0).sum(axis=1)
        is_done = (elapsed > 0) & (rng.random(len(elapsed)) < 0.4)
        elapsed[is_done] = rng.integers(1, elapsed[is_done] + 1)
        status = np.select(
            [bridge.actions[:, 0] == RESET, bridge.actions[:, 0] == NO_ACTION, is_done],
            [Status.FIRST, status, Status.FAILURE],
            Status.RUNNING,
        )
        tick_count += elapsed.sum()
    return tick_count


@pytest.mark.parametrize("seed", range(6))
def test_the_ceiling_is_exact_when_episodes_end_within_a_decision(run, seed):
    rng = np.random.default_rng(seed)
    ceiling = int(rng.integers(5, 300))
    with start_server(run, make_settings(ticks=ceiling)) as server, ThreadPoolExecutor(3) as executor:
        bridges = [server.connect_bridge(envs=env_count) for env_count in (1, 3, 7)]
        tick_count = sum(executor.map(play_random_episodes, bridges, rng.spawn(3)))
        summary = server.wait_for_summary()
    records = read_episodes(run)
    assert tick_count == summary["ticks"] == sum(record["length"] for record in records) == ceiling
    assert {record["status"] for record in records} <= {"failure", "interrupted"}
    assert all(np.diff(record["notes"]["clocks"]).all() for record in records)  # no step arrives twice


def test_the_reserved_ticks_of_a_lost_bridge_go_to_the_others(run):
    with start_server(run, make_settings(ticks=4)) as server:
        leaving, staying = server.connect_bridge(), server.connect_bridge()
        leaving.send_step(Status.FIRST)
        leaving.connection.close()
        staying.send_step(Status.FIRST)
        assert staying.actions.tolist() == [[1, 1, 1, NO_ACTION]]
        assert staying.send_step(elapsed=3) is None
        assert server.wait_for_summary()["ticks"] == 4


def test_a_swap_keeps_the_environments_state_and_ended_episodes_stay_the_actors(server, run, tmp_path):
    bridge, control = server.connect_bridge(envs=2), server.connect_control()
    bridge.send_step(Status.FIRST)
    control.push(write_policy(tmp_path / "other", action=3, agent=counting_agent.NAME))
    assert bridge.send_step([Status.SUCCESS, Status.RUNNING]) == [RESET, 3]
    control.follow()
    assert bridge.send_step([Status.FIRST, Status.RUNNING]) == [1, 1]
    control.ask("watch", bridge=1, env=1)
    for _ in range(2):
        assert bridge.send_step() == [1, 1]
    # Before its fifth decision, of which the swap to "follow" preceded two.
    assert control.ask("watch", bridge=1, env=1)["glimpse"]["thoughts"]["values"] == [4, 2]
    bridge.send_step(Status.FAILURE)
    server.stop()
    assert [
        (record["modes"], record["scored"], record["notes"]["clocks"]) for record in read_episodes(run)
    ] == [
        (["follow"], True, [0, 1]),
        (["follow"], True, [0, 1, 2, 3]),
        (["follow", "pushed"], False, [0]),
    ]


def test_a_simulated_bridge_waits_for_pending_updates(run):
    with start_server(run, make_settings(round_ticks=1, own={"jobs_per_round": 50})) as server:
        bridge = server.connect_bridge()
        bridge.send_step(Status.FIRST)
        for _ in range(2):
            bridge.send_step()
        assert server.connect_control().status()["updates"] >= 50


def test_a_stop_does_not_wait_for_pending_updates(run):
    settings = make_settings(round_ticks=1, own={"jobs_per_round": 10**9})
    with start_server(run, settings) as server, ThreadPoolExecutor(1) as executor:
        future = executor.submit(server.connect_bridge(stop=server.ended).play_episode, 100)
        control = server.connect_control()
        wait_until(lambda: control.status()["updates"] > 100)
        summary = server.stop()
        assert isinstance(future.exception(), StopRequestedError)
    assert (summary["state"], summary["ticks"]) == ("stopped", 2)  # the first job overlaps a round


@pytest.mark.parametrize(
    ("options", "process_count"), [({}, 0), ({"realtime": True}, 1), ({"own_bridge": False}, 1)]
)
def test_the_learner_process_is_for_real_time_and_the_agent_is_closed(
    run, monkeypatch, options, process_count
):
    closed_agents, stop = [], threading.Event()
    monkeypatch.setattr(CountingAgent, "close", lambda agent: closed_agents.append(agent))
    stop.set()
    summary = launch.train(MISSION, make_settings(), out=run, backend="grid", stop=stop, **options)
    assert (summary["processes"], len(closed_agents)) == (process_count, 1)
