"""The built-in agents behind the service, on real backends and through real sockets."""

import json
from dataclasses import replace

import av
import gymnasium
import numpy as np
import pytest
from PIL import Image

from agent_server import evaluate, load_policy, resume, train
from agent_server.agents import load_agent_class
from agent_server.algorithms.learner import Learner
from agent_server.presets import AGENTS
from agent_server.runs.checkpoint import CHECKPOINT, Checkpoint
from agent_server.runs.headers import MissionText, PolicyHeader, RunSpec, Version, resolve_policy_path
from agent_server.runs.policy import find_non_finite_array
from agent_server.server import launch
from agent_server.setting_scope import remove_ineffective_settings
from agent_server.settings import resolve_settings
from env_bridge.backend import RESET
from env_bridge.task import build_task_spec
from env_bridge.ticks import Status
from env_bridge.utils.command import OperationalError
from tests.agent_server.server.harness import MISSION, SHORT_MISSION, read_episodes, start_server

SMALL = {
    "ticks": 300,
    "precision": "float32",
    "threads": 1,
    "network": {"width": 16},
    "learning": {"warmup": 8, "batch": 4, "period": 16},
    "recurrent": {"window": 2},
    "ppo": {"rollout": 16},
    "envs": 1,
    "round_ticks": 64,
    "replay": {"capacity": 1000},
}


def make_small_settings(**changes):
    return remove_ineffective_settings(resolve_settings(SMALL, changes))


def read_weights(run):
    return PolicyHeader.read(resolve_policy_path(run))[1]


def are_equal(first, second):
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name], equal_nan=True) for name in first
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = tmp_path_factory.mktemp("trained") / "run"
    train(SHORT_MISSION, make_small_settings(), out=run)
    return run


@pytest.mark.parametrize("preset", ["fast", "pixels", "paper"])
@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_trains_resumes_and_is_scored(run, agent, preset):
    first = train(SHORT_MISSION, make_small_settings(agent=agent, preset=preset), out=run, backend="grid")
    saved = Checkpoint.read(run / CHECKPOINT)[1]
    assert resume(run) | {"seconds": 0} == first | {"seconds": 0}
    assert are_equal(Checkpoint.read(run / CHECKPOINT)[1], saved)  # the whole state was restored
    second = resume(run, {"ticks": 500})
    assert (first["ticks"], second["ticks"]) == (300, 500)
    assert 0 < first["updates"] < second["updates"]
    assert evaluate(run, episodes=2)["episodes"] == 2


def test_the_same_seed_gives_the_same_run_and_another_seed_another(trained, tmp_path):
    for seed in (0, 1):
        train(SHORT_MISSION, make_small_settings(seed=seed), out=tmp_path / str(seed))
    assert read_episodes(tmp_path / "0") == read_episodes(trained) != read_episodes(tmp_path / "1")
    assert are_equal(*(Checkpoint.read(run / CHECKPOINT)[1] for run in (trained, tmp_path / "0")))


def test_a_loaded_policy_plays_a_gymnasium_environment(trained):
    policy = load_policy(trained)

    def play():
        with gymnasium.make("env_bridge:Cairn/TwoRoom-v0") as env:
            frame, carry, actions = env.reset(seed=1)[0], policy.start(), []
            for _ in range(20):
                action, carry = policy.act(frame, carry)
                actions.append(action)
                frame = env.step(action)[0]
        return actions

    assert play() == play()


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_a_video_shows_one_whole_episode(trained, tmp_path, suffix):
    video = tmp_path / "new" / f"episode{suffix}"
    report = evaluate(trained, episodes=1, video=video)
    assert json.loads(json.dumps(report))["mission"] == "brief" and not report["video_won"]
    if suffix == ".gif":
        with Image.open(video) as image:
            assert image.n_frames > 1 and image.width == 400
    else:
        with av.open(str(video)) as container:
            assert sum(1 for _ in container.decode(video=0)) == report["mean_ticks"] + 1 + 20


def test_a_warm_start_begins_with_the_given_weights(trained, run):
    train(SHORT_MISSION, make_small_settings(ticks=1, seed=5), out=run, policy=trained)
    assert are_equal(read_weights(run), read_weights(trained))


def test_weights_that_a_job_leaves_not_finite_end_the_run_and_reach_no_file(run, monkeypatch):
    learn = Learner.learn

    def learn_with_nan(self, *arguments):
        result = learn(self, *arguments)
        if self.update_count:
            next(iter(self.get_weights().arrays.values())).fill(np.nan)
        return result

    monkeypatch.setattr(Learner, "learn", learn_with_nan)
    with pytest.raises(OperationalError, match="diverged"):
        train(SHORT_MISSION, make_small_settings(), out=run, backend="grid")
    assert not any(
        find_non_finite_array(PolicyHeader.read(path)[1]) for path in run.glob("policies/*.safetensors")
    )


def test_swapping_between_kinds_of_agent_restarts_no_episode(trained, run, tmp_path):
    train(SHORT_MISSION, make_small_settings(agent="drqn", preset="paper", ticks=1), out=tmp_path / "other")
    with start_server(run, make_small_settings(agent="hg-dagger-drqn"), backend="sim") as server:
        control = server.connect_control()
        bridge = server.connect_bridge(spec=build_task_spec(MISSION, "sim"), realtime=True)
        bridge.send_step(Status.FIRST)
        pushes = [lambda policy=policy: control.push(policy) for policy in (trained, tmp_path / "other")]
        for change in (lambda: control.use(1), control.follow, *pushes, control.rollback, control.follow):
            change()
            assert RESET not in [bridge.send_step()[0] for _ in range(3)]
        summary = server.stop()
    assert (summary["ticks"], summary["resets"]) == (19, 1)
    assert read_episodes(run)[0]["modes"] == ["follow", "pinned", "pushed"]


def test_a_policy_that_reads_subgoal_tests_plays_a_mission_with_other_subgoals(run, tmp_path):
    spec, path = build_task_spec(MISSION, "grid"), tmp_path / "other.safetensors"
    other_spec = replace(spec, subgoals=(*spec.subgoals, "one more"))
    metadata, arrays = load_agent_class("h-dqn")(
        other_spec, make_small_settings(agent="h-dqn", preset="paper")
    ).policy.export()
    subject = RunSpec(
        agent="h-dqn", backend="grid", spec=other_spec, mission=MissionText.from_mission(SHORT_MISSION)
    )
    version = Version(number=1, ticks=0, origin="learner")
    PolicyHeader(subject=subject, version=version, player=metadata).write(path, arrays)
    assert evaluate(path, episodes=1)["episodes"] == 1
    with start_server(run) as server:
        server.connect_control().push(path)
        server.connect_bridge().play_episode(3)
        assert server.stop()["episodes"] == 1


def test_tabular_q_saves_the_updates_of_unfinished_episodes(run):
    summary = launch.train("four-rooms", {"agent": "tabular-q", "ticks": 1000}, out=run)
    assert Checkpoint.read_header(run / CHECKPOINT).agent["updates"] == summary["updates"] > 900
