import shutil

import pytest

from agent_server.runs.folder import LABELS
from agent_server.runs.labels import read_labels
from agent_server.server import launch
from agent_server.settings import resolve_settings
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.agent_server.server.harness import SPEC, resume_server, start_server


def make_human_settings(**changes):
    return resolve_settings({"expert": "human", "network": {"width": 16}, **changes})


def play_failed_episode(server):
    bridge = server.connect_bridge()
    bridge.play_episode(2, Status.FAILURE)
    return server.connect_control()


@pytest.fixture(scope="module")
def labeled_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("labelled") / "run"
    with start_server(run, make_human_settings()) as server:
        control = play_failed_episode(server)
        query = control.ask("questions")["question"]
        control.ask("label", id=query["id"], subgoal="goal")
        assert control.ask("unlabel", id=query["id"])["question"] == query
        control.ask("label", id=query["id"], subgoal="axe")
        assert [(label.subgoal, label.withdrawn) for label in read_labels(run, SPEC)] == [
            (2, True),
            (0, False),
        ]
        assert server.stop()["expert_labels"] == 2
    return run


def test_labels_survive_a_restart(labeled_run, run):
    shutil.copytree(labeled_run, run)
    with resume_server(run) as server:
        queue = play_failed_episode(server).ask("questions")
        assert (queue["waiting"], [label["subgoal"] for label in queue["labels"]]) == (0, ["axe"])
        assert server.stop()["expert_labels"] == 2


def test_another_run_starts_from_them_and_then_keeps_its_own(labeled_run, run, tmp_path):
    source = shutil.copy(labeled_run / LABELS, tmp_path)
    with start_server(run, make_human_settings(labels=str(source), preset="pixels")) as server:
        assert play_failed_episode(server).ask("questions")["waiting"] == 0
        summary = server.stop()
    assert (summary["expert_labels"], summary["reused_labels"]) == (0, 1)
    (tmp_path / LABELS).unlink()
    with resume_server(run) as server:
        assert server.connect_control().ask("questions")["labelled"] == 1


def test_labels_that_do_not_fit_are_refused_and_leave_no_run(labeled_run, run, tmp_path):
    truncated = tmp_path / "cut"
    truncated.write_bytes((labeled_run / LABELS).read_bytes()[:-9])
    for mission, changes, reason in (
        ("vault", {"labels": str(labeled_run)}, "are for two-room"),
        ("two-room", {"labels": str(tmp_path)}, "holds no labels"),
        ("two-room", {"labels": str(truncated)}, "cut off"),
        ("two-room", {"agent": "dqn"}, "expert would have no effect on the agent dqn"),
    ):
        with pytest.raises(InputError, match=reason):
            launch.train(mission, make_human_settings(**changes), out=run, backend="grid", own_bridge=False)
        assert not run.exists()
    with pytest.raises(InputError, match="expert = human"):
        resolve_settings({"labels": str(labeled_run)})
