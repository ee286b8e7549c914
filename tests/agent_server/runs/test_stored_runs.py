"""Runs that earlier releases wrote must open whole. If these fail, a format change lacks its migration."""

import json
import zipfile

import pytest

from agent_server import evaluate, resume
from agent_server.presets import AGENTS, DISCOVERY_AGENTS
from agent_server.runs.checkpoint import CHECKPOINT, Checkpoint
from agent_server.runs.folder import read_metrics, read_summary
from agent_server.runs.labels import read_labels
from agent_server.runs.launch_config import read_launch_config
from tests.agent_server.server.harness import read_episodes
from tests.agent_server.service.stored.make import ACTIONS, DIRECTORY, compute_actions

ARCHIVES = sorted(DIRECTORY.glob("format-*/*.zip"))
EXTRA_TICKS = 400


@pytest.fixture(params=ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def stored_run(request, run):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(run)
    return run


def test_every_released_agent_has_a_stored_run():
    assert {*AGENTS, *DISCOVERY_AGENTS} - {"ppo"} <= {path.stem for path in ARCHIVES}


def test_policy_gives_the_stored_actions(stored_run):
    assert compute_actions(stored_run) == json.loads((stored_run / ACTIONS).read_text())


def test_policy_is_evaluated_on_its_own_mission(stored_run):
    report, summary = evaluate(stored_run, episodes=2), read_summary(stored_run)
    assert (report["mission"], report["episodes"]) == (summary["mission"], 2)
    assert f"{report['version']:06d}" in summary["policy"]
    assert read_launch_config(stored_run).subject.mission.to_mission().hash == summary["mission_hash"]


def test_run_resumes_with_its_counters_replay_and_records(stored_run, warnings):
    before, records = read_summary(stored_run), read_metrics(stored_run)
    chunks = {path: path.read_bytes() for path in stored_run.glob("replay/*")}
    episode_keys = read_episodes(stored_run)[0].keys()

    after = resume(stored_run, {"ticks": before["ticks"] + EXTRA_TICKS})

    assert not warnings
    assert after["ticks"] == before["ticks"] + EXTRA_TICKS
    assert after["updates"] >= before["updates"] > 0 and after["episodes"] > before["episodes"]
    assert before.keys() <= after.keys() and episode_keys <= read_episodes(stored_run)[-1].keys()
    assert read_metrics(stored_run)[: len(records)] == records
    listed = {chunk.get_path(stored_run) for chunk in Checkpoint.read_header(stored_run / CHECKPOINT).chunks}
    assert chunks.keys() <= listed and all(path.read_bytes() == data for path, data in chunks.items())


def test_labels_open(run):
    with zipfile.ZipFile(DIRECTORY / "format-1" / "hg-dagger-dqn-human.zip") as archive:
        archive.extractall(run)
    (label,) = read_labels(run, read_launch_config(run).subject.spec)
    assert label.query.situation.frame.any() and not label.withdrawn
    assert resume(run, {"ticks": read_summary(run)["ticks"] + 20})["expert_labels"] == 1
