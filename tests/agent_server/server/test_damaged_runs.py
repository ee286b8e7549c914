"""Resuming and evaluating a run whose files are truncated or missing."""

import os

import pytest

from agent_server.runs.checkpoint import CHECKPOINT
from agent_server.runs.folder import METRICS, SUMMARY, read_metrics, read_summary
from agent_server.runs.headers import get_version_path, resolve_policy_path
from agent_server.runs.policy import load_policy
from agent_server.server import launch
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.agent_server.server import tiny_agent
from tests.agent_server.server.harness import (
    play_and_stop,
    read_episodes,
    read_files,
    resume_server,
    start_server,
    write_policy,
)


def truncate_file(path, byte_count):
    os.truncate(path, max(0, path.stat().st_size - byte_count))


def test_a_missing_checkpoint_is_refused_and_nothing_is_erased(run):
    with start_server(run) as server:
        play_and_stop(server, 9)
    (run / CHECKPOINT).unlink()
    before = read_files(run)
    with pytest.raises(InputError, match=r"checkpoint\.safetensors is missing.*--policy"):
        launch.resume(run, {"ticks": 100})
    assert read_files(run).items() >= {item for item in before.items() if item[0].name != ".lock"}


@pytest.mark.parametrize("byte_count", [1, 20, 300, 10**6])
def test_a_partial_record_is_dropped(run, warnings, byte_count):
    with start_server(run) as server:
        play_and_stop(server, 9, 5)
    truncate_file(run / METRICS, byte_count)
    intact = read_metrics(run)
    with resume_server(run) as server:
        play_and_stop(server, 3)
    assert read_metrics(run)[: len(intact)] == intact and read_episodes(run)[-1]["length"] == 3
    assert not warnings


@pytest.mark.parametrize("byte_count", [1, 2000, 10**6])
def test_a_truncated_final_version_falls_back_to_an_intact_one(run, warnings, byte_count):
    with start_server(run) as server:
        play_and_stop(server, 2, 2, 2, ending=Status.SUCCESS)
    truncate_file(final := resolve_policy_path(run), byte_count)
    assert load_policy(run, tiny_agent.NAME).header.version.number == 1
    assert final.name in warnings[0]
    assert run / launch.resume(run)["policy"] == get_version_path(run, 1)
    with pytest.raises(InputError, match="run's directory"):
        load_policy(final, tiny_agent.NAME)


@pytest.mark.parametrize("damage", [os.unlink, lambda path: truncate_file(path, 1)])
@pytest.mark.parametrize("learn", [True, False])
def test_a_lost_active_version_falls_back_to_the_newest_policy(run, tmp_path, warnings, damage, learn):
    first = write_policy(tmp_path / "first", action=1)
    with start_server(run, policy=first, learn=learn) as server:
        number = server.connect_control().push(write_policy(tmp_path / "second", action=3))["version"]
        play_and_stop(server, 2)
    first.unlink()
    damage(get_version_path(run, number))
    with resume_server(run) as server:
        assert server.connect_bridge().send_step(Status.FIRST) == [1]
        assert server.connect_control().push(tmp_path / "second")["version"] > number
        assert server.connect_control().rollback()["version"] != number
    assert any(f"Version {number} was live" in message for message in warnings)


def test_a_truncated_history_follows_the_learner_and_prunes_no_version(run, warnings):
    with start_server(run) as server:
        server.connect_control().use(1)
        play_and_stop(server, 2)
    truncate_file(run / "policies" / "live.json", 10)
    with resume_server(run) as server:
        listing = server.connect_control().versions()
    assert listing["live"]["mode"] == "follow" and listing["versions"][0]["pinned"]
    assert "live.json" in warnings[0]


def test_a_truncated_summary_is_written_again(run):
    with start_server(run) as server:
        summary = play_and_stop(server, 2, 2, 2, ending=Status.SUCCESS)
    truncate_file(run / SUMMARY, 10)
    launch.resume(run)
    assert read_summary(run) | {"seconds": 0, "run": ""} == summary | {"seconds": 0, "run": ""}


@pytest.mark.parametrize(("name", "remedy"), [("run.json", "from a copy"), ("config.toml", "delete it")])
def test_other_damaged_files_are_named_with_a_remedy(run, name, remedy):
    with start_server(run) as server:
        play_and_stop(server, 2)
    os.truncate(run / name, 12)
    with pytest.raises(InputError, match=f"{name}.*{remedy}"):
        launch.resume(run)
