"""Versions, and changing the active policy."""

import pickle
import random
import re
import time

import numpy as np
import pytest
import safetensors.numpy

from agent_server.runs import versions
from agent_server.runs.headers import (
    PolicyHeader,
    Score,
    Version,
    get_version_path,
    read_versions,
    resolve_policy_path,
)
from agent_server.runs.migrations import FORMAT_VERSION
from agent_server.server import run_writer
from agent_server.server.client import Control
from benchmarks.fleet import find_free_address
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.agent_server.server.harness import (
    SPEC,
    TINY_FLAGS,
    make_tiny_settings,
    play_and_stop,
    read_episodes,
    resume_server,
    start_process,
    start_server,
    write_policy,
)
from tests.support import TIMEOUT_SECONDS


def test_a_push_takes_over_in_mid_episode_and_stays_out_of_replay_and_scores(server, run, tmp_path):
    bridge, control = server.connect_bridge(), server.connect_control()
    assert bridge.send_step(Status.FIRST) == [1]
    assert control.push(write_policy(tmp_path / "other", action=3)) == {"mode": "pushed", "version": 2}
    assert bridge.send_step() == [3]
    assert control.follow() == {"mode": "follow", "version": 1}
    assert bridge.send_step() == [1]
    bridge.send_step(Status.SUCCESS)
    summary = server.stop()

    (record,) = read_episodes(run)
    assert (record["length"], record["versions"], record["modes"]) == (3, [1, 2], ["follow", "pushed"])
    assert (summary["ticks"], summary["resets"], summary["rows"]) == (3, 1, 1)
    assert summary["greedy"]["episodes"] == 0
    assert resolve_policy_path(run) != get_version_path(run, 2)


def test_learning_continues_under_a_pin_but_its_successes_do_not_solve_the_run(server, run):
    bridge, control = server.connect_bridge(), server.connect_control()
    bridge.send_step(Status.FIRST)
    assert control.use(1) == {"mode": "pinned", "version": 1}
    bridge.send_step(Status.SUCCESS)
    for _ in range(5):
        bridge.play_episode(4)
    summary = server.stop()
    assert (summary["rows"], summary["greedy"]["episodes"], summary["solved"]) == (27, 0, False)
    assert read_episodes(run)[-1]["modes"] == ["pinned"]


def test_random_swaps_lose_no_tick_and_rollback_undoes_them_in_order(server, run, tmp_path):
    rng = random.Random(0)
    bridge, control = server.connect_bridge(envs=2), server.connect_control()
    bridge.send_step(Status.FIRST)
    actions, history = {None: 1, 1: 1}, [None]
    for _ in range(60):
        change = rng.choice(["push", "use", "follow"] + ["rollback"] * 2 * (len(history) > 1))
        if change == "rollback":
            control.rollback()
            history.pop()
        else:
            if change == "push":
                action = rng.randrange(2, len(SPEC.actions))
                number = control.push(write_policy(tmp_path / "other", action))["version"]
                actions[number] = action
            elif change == "use":
                number = control.use(rng.choice([number for number in actions if number]))["version"]
            else:
                number = control.follow() and None
            history += [number] * (number != history[-1])
        assert bridge.send_step() == [actions[history[-1]]] * 2
    summary = server.stop()
    assert (summary["ticks"], summary["resets"]) == (122, 2)
    with resume_server(run) as resumed:
        assert resumed.connect_bridge().send_step(Status.FIRST) == [actions[history[-1]]]


def test_rollback_without_a_change_steps_back_through_the_learners_versions(run, monkeypatch):
    monkeypatch.setattr(run_writer, "VERSION_TICKS", 8)
    with start_server(run) as server:
        server.connect_bridge().play_episode(23, Status.TIMEOUT)
        control = server.connect_control()
        assert [control.rollback()["version"] for _ in range(2)] == [2, 1]
        with pytest.raises(InputError, match="no earlier policy"):
            control.rollback()


def test_pruning_keeps_the_best_the_pinned_and_the_newest(run, monkeypatch):
    monkeypatch.setattr(run_writer, "VERSION_TICKS", 4)
    monkeypatch.setattr(versions, "KEEP_NEWEST", 2)
    with start_server(run, make_tiny_settings(early_stop=False)) as server:
        bridge, control = server.connect_bridge(), server.connect_control()
        control.use(1)
        control.follow()
        first_bytes = get_version_path(run, 1).read_bytes()
        for ending in [Status.SUCCESS] * 3 + [Status.FAILURE] * 6:
            bridge.play_episode(4, ending)
        server.stop()
    stored_versions = [
        PolicyHeader.read_header(path).version for path in sorted(run.glob("policies/*.safetensors"))
    ]
    assert [(version.number, version.ticks) for version in stored_versions] == [
        (1, 0),
        (5, 16),
        (9, 32),
        (10, 36),
    ]
    assert stored_versions[1].score.success_rate == 1 and resolve_policy_path(run) == get_version_path(run, 5)
    assert get_version_path(run, 1).read_bytes() == first_bytes


@pytest.mark.parametrize("change", ["pin", "push", "settings"])
def test_a_solved_version_stays_the_best_until_a_later_one_has_its_own_score(
    run, tmp_path, monkeypatch, change
):
    monkeypatch.setattr(run_writer, "VERSION_TICKS", 4)
    monkeypatch.setattr(versions, "KEEP_NEWEST", 2)
    with start_server(run) as server:
        play_and_stop(server, 2, 2, 2, ending=Status.SUCCESS)
    solved = resolve_policy_path(run)
    with resume_server(run, early_stop=False, learning={"rate": 0.1}) as server:
        bridge, control = server.connect_bridge(), server.connect_control()
        if change == "pin":
            control.use(control.versions()["versions"][0]["number"])
        elif change == "push":
            control.push(write_policy(tmp_path / "other"))
        for _ in range(6):
            bridge.play_episode(4, Status.ABORTED if change == "settings" else Status.SUCCESS)
        server.stop()
    later = [version for version in read_versions(run).values() if version.number > int(solved.stem)]
    assert resolve_policy_path(run) == solved and PolicyHeader.read_header(solved).version.solved
    assert later and not any(version.score.episodes or version.solved for version in later)


def test_a_pin_resets_the_success_streak(run):
    with start_server(run, make_tiny_settings(early_stop=False)) as server:
        bridge, control = server.connect_bridge(), server.connect_control()
        for _ in range(3):
            bridge.play_episode(2)
        control.use(1)
        bridge.play_episode(8)
        assert not server.stop()["solved"]
    assert not any(version.solved for version in read_versions(run).values())


def test_no_episode_counts_for_two_versions(run, monkeypatch):
    monkeypatch.setattr(run_writer, "VERSION_TICKS", 8)
    with start_server(run) as server:
        play_and_stop(server, 3, 30, 3, 3)
    assert sum(version.score.episodes for version in read_versions(run).values()) == 4


def test_a_single_high_return_does_not_outrank_many_good_ones():
    scores = [Score(episodes=count, mean_return=value) for count, value in ((5, -9), (20, 4), (1, 5))]
    ranked = [Version(number=n, ticks=n, origin="learner", score=score) for n, score in enumerate(scores)]
    assert Version.select_best(ranked).number == 1


def test_every_change_of_policy_is_logged(run, tmp_path):
    with start_process(
        "serve", "two-room", *TINY_FLAGS, "--out", run, "--bind", address := find_free_address()
    ) as serve:
        with Control(address, patience=TIMEOUT_SECONDS) as control:
            control.push(write_policy(tmp_path / "other"))
            control.use(1)
            control.rollback()
            control.follow()
        serve.terminate()
        changes = re.findall(r"Live policy: (.*)\.", serve.communicate(timeout=TIMEOUT_SECONDS)[1])
    assert changes == ["version 2 (pushed)", "version 1 (pinned)", "version 2 (pushed)", "the learner"]


class PicklePayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


BAD_POLICIES = {
    "cut off": lambda path: path.write_bytes(write_policy(path).read_bytes()[:-2]),
    "not a safetensors file": lambda path: path.write_bytes(write_policy(path).read_bytes()[:100]),
    "it is cut off": lambda path: path.write_bytes(b""),
    "no Cairn header": lambda path: safetensors.numpy.save_file({"weight": np.zeros(1)}, path),
    "pickle": lambda path: path.write_bytes(pickle.dumps(PicklePayload(path.with_name("executed")))),
    "not finite": lambda path: write_policy(path, weight=np.inf),
    "has actions": lambda path: write_policy(path, actions=SPEC.actions[:5]),
    "has view": lambda path: write_policy(path, view="first-person"),
    "has items": lambda path: write_policy(path, items=("apple",)),
    "chose action 99": lambda path: write_policy(path, action=99),
    "imports a module only if": lambda path: write_policy(path, agent="this:s"),
    "unknown agent": lambda path: write_policy(path, agent="nobody"),
    "format 9": lambda path: path.write_bytes(
        write_policy(path).read_bytes().replace(b'format\\": %d' % FORMAT_VERSION, b'format\\": 9')
    ),
}


def test_bad_policies_are_refused_with_the_reason_and_the_active_one_stays(server, tmp_path):
    bridge, control = server.connect_bridge(), server.connect_control()
    control.push(write_policy(tmp_path / "good", action=4))
    bridge.send_step(Status.FIRST)
    for reason, write in BAD_POLICIES.items():
        write(tmp_path / "bad")
        with pytest.raises(InputError, match=reason):
            control.push(tmp_path / "bad")
        assert bridge.send_step() == [4]
    with pytest.raises(InputError, match="no version 9"):
        control.use(9)
    assert [(version["number"], version["live"]) for version in control.versions()["versions"]] == [
        (1, False),
        (2, True),
    ]
    assert not (tmp_path / "executed").exists()


def test_a_pushed_name_is_only_a_label(server, run, tmp_path):
    data = write_policy(tmp_path / "good").read_bytes()
    server.connect_control().ask("push", body=data, source="../../elsewhere\x1b[2J")
    assert server.connect_control().versions()["versions"][-1]["source"] == "../../elsewhere?[2J"
    assert {path.name for path in tmp_path.iterdir()} == {"good", "run"}


def test_no_learn_only_plays(run, tmp_path):
    policy = write_policy(tmp_path / "given", action=5)
    with start_server(run, policy=policy, learn=False, backend=None) as server:
        bridge, control = server.connect_bridge(), server.connect_control()
        for _ in range(4):
            bridge.play_episode(3)
        assert bridge.send_step(Status.FIRST) == [5]
        status = control.status()
        assert (status["learning"], status["recent"]["success_rate"], status["subgoals"]["axe"]) == (
            False,
            1,
            1,
        )
        for change in (control.follow, control.rollback):
            with pytest.raises(InputError):
                change()
        assert server.stop()["updates"] == 0
    with resume_server(run) as server:
        assert server.connect_bridge().send_step(Status.FIRST) == [5]
        assert server.stop()["ticks"] == 14


def test_the_version_that_the_status_names_can_be_pinned_before_its_file_is_written(run, monkeypatch):
    monkeypatch.setattr(run_writer, "VERSION_TICKS", 4)
    write = PolicyHeader.write
    with start_server(run, make_tiny_settings()) as server:
        bridge, control = server.connect_bridge(), server.connect_control()
        monkeypatch.setattr(PolicyHeader, "write", lambda *arguments: (time.sleep(0.5), write(*arguments)))
        bridge.play_episode(4, Status.TIMEOUT)
        assert control.status()["live"]["version"] == 2
        assert control.use(2) == {"mode": "pinned", "version": 2}
