"""Checkpoints, and resuming from them."""

import errno
import os
import shutil

import pytest

from agent_server.runs import checkpoint, files
from agent_server.runs.checkpoint import CHECKPOINT, Checkpoint, Chunk
from agent_server.runs.headers import PolicyHeader, get_version_path
from agent_server.runs.launch_config import read_launch_config
from agent_server.server import launch, run_writer
from agent_server.settings import resolve_settings
from benchmarks.fleet import find_free_address
from env_bridge.ticks import Status
from env_bridge.transport.connection import StopRequestedError
from env_bridge.transport.keys import create_keys
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError
from tests.agent_server.server.harness import (
    MISSION,
    make_tiny_settings,
    play_and_stop,
    read_episodes,
    read_files,
    resume_server,
    start_server,
    write_policy,
)
from tests.support import wait_until


def read_replay_rows(run):
    chunks = Checkpoint.read_header(run / CHECKPOINT).chunks
    return [row for chunk in chunks for row in Chunk.read(chunk.get_path(run))[1]["rows"].tolist()]


@pytest.fixture
def no_checkpoint_interval(monkeypatch):
    monkeypatch.setattr(run_writer, "MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(run_writer, "MAX_CHECKPOINT_SECONDS", 0)


def test_a_resumed_run_equals_one_that_never_stopped(run, tmp_path):
    with start_server(tmp_path / "uninterrupted") as server:
        expected = play_and_stop(server, 9, 7)
    with start_server(run) as server:
        first = play_and_stop(server, 9)
    with resume_server(run) as server:
        second = play_and_stop(server, 7)
    # Each row holds one of the agent's random draws.
    assert read_replay_rows(run) == read_replay_rows(tmp_path / "uninterrupted")
    for name in ("ticks", "resets", "episodes", "rows", "greedy"):
        assert second[name] == expected[name]
    assert second["updates"] > first["updates"] and second["seconds"] > first["seconds"]
    assert [record["bridge"] for record in read_episodes(run)] == [1, 2]


def test_replay_chunks_are_written_once_and_dropped_with_their_rows(run, monkeypatch):
    monkeypatch.setattr(checkpoint, "CHUNK_ROWS", 10)
    with start_server(run, make_tiny_settings(replay={"capacity": 64})) as server:
        play_and_stop(server, 49)
    before = {path.name: path.stat().st_mtime_ns for path in (run / "replay").iterdir()}
    with resume_server(run) as server:
        play_and_stop(server, 39)
    after = {path.name: path.stat().st_mtime_ns for path in (run / "replay").iterdir()}
    assert len(before) == 5 and len(after) == 7
    assert all(after[name] == before[name] for name in sorted(before)[2:])
    with resume_server(run) as server:
        assert server.stop()["rows"] == 64


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, path.stat().st_size - 1)])
def test_lost_replay_is_reported_and_refilled(run, damage, warnings):
    with start_server(run) as server:
        play_and_stop(server, 9)
    damage(next((run / "replay").iterdir()))
    with resume_server(run) as server:
        summary = play_and_stop(server, 3)
    assert (summary["ticks"], summary["rows"], len(read_replay_rows(run))) == (12, 4, 4)
    assert "Replay is lost" in warnings[0]


def test_a_run_killed_before_its_first_checkpoint_restarts_and_keeps_its_records(run):
    with start_server(run) as server:
        play_and_stop(server, 9)
    for name in (CHECKPOINT, "summary.json", "config.toml"):
        (run / name).unlink()
    with resume_server(run) as server:
        assert play_and_stop(server, 3)["ticks"] == 3
    assert [record["length"] for record in read_episodes(run)] == [3]
    (backup,) = run.glob("before-restart-*")
    assert [record["length"] for record in read_episodes(backup)] == [9] and any(backup.glob("replay/*"))


def test_records_after_the_checkpoint_are_dropped_with_their_ticks(run, tmp_path):
    with start_server(run) as server:
        play_and_stop(server, 9)
    shutil.copy(run / CHECKPOINT, tmp_path)
    with resume_server(run) as server:
        play_and_stop(server, 5)
    shutil.copy(tmp_path / CHECKPOINT, run)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"type": "epi')
    with resume_server(run) as server:
        assert play_and_stop(server, 3)["ticks"] == 12
    assert [(record["episode"], record["ticks"]) for record in read_episodes(run)] == [(1, 9), (2, 12)]


def test_an_idle_server_still_saves(run, monkeypatch):
    monkeypatch.setattr(run_writer, "MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(run_writer, "OVERDUE_SECONDS", 0.1)
    with start_server(run) as server:
        bridge = server.connect_bridge()
        bridge.send_step(Status.FIRST)
        bridge.connection.close()
        wait_until((run / CHECKPOINT).exists)
        assert Checkpoint.read_header(run / CHECKPOINT).tally.ticks == 1


def test_a_slow_bridge_does_not_move_the_rounds(run, monkeypatch):
    monkeypatch.setattr(run_writer, "OVERDUE_SECONDS", 0)
    with start_server(run, make_tiny_settings(ticks=40, round_ticks=10)) as server:
        server.connect_bridge().play_episode(40, Status.TIMEOUT)
        assert server.wait_for_summary()["updates"] == 4


@pytest.mark.parametrize("writes_left", range(7, 12))
def test_a_full_disk_at_any_write_leaves_a_run_that_resumes(
    run, monkeypatch, no_checkpoint_interval, writes_left
):
    countdown = iter(range(writes_left, -99, -1))

    def fsync(descriptor):
        if next(countdown) <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as disk:
        disk.setattr(files.os, "fsync", fsync)
        with start_server(run) as server:
            bridge = server.connect_bridge(stop=server.ended)
            with pytest.raises(StopRequestedError):
                bridge.play_episode(1000)
            with pytest.raises(OperationalError, match=r"No space left.*cairn resume"):
                server.wait_for_summary()
    saved = Checkpoint.read_header(run / CHECKPOINT).tally.ticks
    rows = read_replay_rows(run)
    with resume_server(run) as server:
        assert play_and_stop(server, 3)["ticks"] == saved + 3
    assert read_replay_rows(run)[:-4] == rows
    assert not list(run.rglob("*.partial"))


def test_a_finished_run_stays_finished_until_it_is_given_more_ticks(run):
    with start_server(run) as server:
        bridge = server.connect_bridge()
        for _ in range(3):
            bridge.play_episode(2)
        solved = server.wait_for_summary()
    before = read_files(run)
    assert launch.resume(run) == launch.resume(run, {"seed": 5}) == solved
    assert launch.train(MISSION, make_tiny_settings(seed=5), out=run, or_resume=True) == solved
    assert read_files(run) == before
    with resume_server(run, ticks=10) as server:
        server.connect_bridge().play_episode(4, Status.TIMEOUT)
        assert server.wait_for_summary()["ticks"] == 10


def test_two_processes_cannot_share_a_run_directory(server, run):
    with pytest.raises(InputError, match="in use"):
        launch.resume(run)
    assert server.connect_bridge().send_step(Status.FIRST) == [1]


def test_a_run_never_overwrites_anything(run, tmp_path):
    with start_server(run) as server:
        play_and_stop(server, 2)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    for out, reason in ((run, "already holds a run"), (tmp_path, "not empty")):
        with pytest.raises(InputError, match=reason):
            launch.train(MISSION, make_tiny_settings(), out=out)
    with pytest.raises(InputError, match=r"two-room .* cannot continue as .* vault"):
        launch.train("vault", make_tiny_settings(), out=run, or_resume=True, backend="grid")
    with pytest.raises(InputError, match="cannot continue as dqn"):
        launch.resume(run, {"agent": "dqn"})
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before


def test_a_run_that_cannot_start_leaves_no_files(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot listen"):
        launch.train(MISSION, make_tiny_settings(), bind=server.address)
    with pytest.raises(InputError, match="unknown agent"):
        launch.train(
            MISSION, make_tiny_settings(agent="nobody"), out=tmp_path / "new" / "out", own_bridge=False
        )
    assert list(tmp_path.iterdir()) == [server.run]


def test_a_damaged_checkpoint_is_refused_and_kept(run):
    with start_server(run) as server:
        play_and_stop(server, 2)
    os.truncate(run / CHECKPOINT, 50)
    with pytest.raises(InputError, match=r"cut off.*--policy"):
        launch.resume(run)
    assert len(read_episodes(run)) == 1


def test_a_warm_start_takes_the_policy_and_survives_a_kill_before_the_first_checkpoint(run, tmp_path):
    def read_first_weight(run_directory):
        return PolicyHeader.read(get_version_path(run_directory, 1))[1]["weight"].item()

    with start_server(run, policy=write_policy(tmp_path / "given", weight=50)) as server:
        assert server.connect_control().status()["live"]["mode"] == "follow"
        server.stop()
    (run / CHECKPOINT).unlink()
    shutil.rmtree(run / "policies")
    with resume_server(run) as server:
        server.stop()
    with start_server(tmp_path / "next", policy=run) as server:
        server.stop()
    assert (read_first_weight(run), read_first_weight(tmp_path / "next")) == (
        50,
        1050,
    )  # only a run has a checkpoint
    with pytest.raises(InputError, match="same --agent"):
        other = write_policy(tmp_path / "other", agent="dqn")
        launch.train(MISSION, make_tiny_settings(), out=tmp_path / "no", policy=other, own_bridge=False)


@pytest.mark.parametrize("make_settings", [dict, resolve_settings])
def test_train_with_resume_keeps_what_is_not_given_again(run, tmp_path, make_settings):
    create_keys(keys := tmp_path / "keys")
    settings = make_tiny_settings(ticks=8, seed=4, learning={"rate": 0.25, "batch": 5})
    options = {"backend": "grid", "realtime": True, "bind": find_free_address(), "keys": keys}
    launch.train(MISSION, settings, out=run, **options)
    before = read_launch_config(run)

    changes = make_settings({"ticks": 12, "learning.batch": 64})  # the preset's value
    assert launch.train(MISSION, changes, out=run, or_resume=True)["ticks"] == 12
    expected = before.settings | {"ticks": 12, "learning": before.settings["learning"] | {"batch": 64}}
    assert read_launch_config(run) == before.model_copy(update={"settings": expected})
