import json

import numpy as np
import pytest

from agent_server.agents import load_agent_class
from agent_server.presets import AGENTS
from env_bridge.utils.errors import InputError
from tests.agent_server.agents.toys import (
    Chain,
    KeyFetch,
    compute_success_rate,
    make_agent,
    run_actor,
    run_jobs,
    train_agent,
)

UNTRAINED = {"learning": {"warmup": 10_000}, "meta": {"min_labels": 10_000}}


def select_home(situation):
    return "home"


def select_unknown_subgoal(situation):
    return "attic"


@pytest.mark.parametrize("name", ["hg-dagger-dqn", "hg-dagger-drqn", "h-dqn"])
def test_both_levels_learn(name):
    agent = make_agent(toy := KeyFetch(), name, {"recurrent": {"window": 3}})
    notes = train_agent(agent, toy, 1000)
    assert compute_success_rate(agent.policy, toy, 3) == 1
    labels = agent.counters()["expert_labels"]
    if name == "h-dqn":
        assert labels == 0
    else:
        right = [attempt["right"] for note in notes for attempt in note["attempts"]]
        assert labels > 0
        assert not all(right[:20])
        assert all(right[-20:])


@pytest.mark.parametrize("wrong_choice", ["abandon", "play"])
def test_attempts_from_a_wrong_subgoal_on_are_never_sampled(wrong_choice):
    toy = KeyFetch()
    toy.step_limit = 3  # too short to succeed, so every episode fails its inspection
    agent = make_agent(toy, "hg-dagger-dqn", UNTRAINED, {"hierarchy": {"wrong_choice": wrong_choice}})
    logs = run_actor(agent, toy, 600)
    run_jobs(agent)
    episodes = [log.notes["attempts"] for log in logs if log.status is not None]
    valid_steps = {"key": 0, "home": 0}
    if logs[-1].status is None and wrong_choice == "abandon":  # its choices were checked as it ran
        valid_steps["key"] += logs[-1].clock
    for attempts in episodes:
        for attempt in attempts[: [each["right"] for each in [*attempts, {"right": False}]].index(False)]:
            valid_steps[attempt["subgoal"]] += attempt["decisions"]
    rows = agent.replay.read(agent.replay.rows)
    is_sampleable = agent.replay.check_sampleable(np.array(agent.replay.rows))
    assert np.bincount(rows["subgoal"][is_sampleable], minlength=2).tolist() == list(valid_steps.values())
    assert any(not attempt["right"] for attempts in episodes for attempt in attempts)
    holds_key = rows["frame"][:, 0, -1, 0] > 0
    assert (holds_key == rows["subgoal"])[is_sampleable].all()
    counters = agent.counters()
    assert counters["expert_inspections"] == len(episodes)
    assert counters["expert_labels"] == sum(map(len, episodes))


def test_a_passed_episode_costs_checks_but_no_labels():
    agent = make_agent(toy := KeyFetch(), "hg-dagger-dqn", UNTRAINED)
    episodes = [note["attempts"] for note in train_agent(agent, toy, 600)]
    failed = [attempts for attempts in episodes if not (len(attempts) == 2 and attempts[1]["won"])]
    counters = agent.counters()
    assert 0 < len(failed) < len(episodes)
    assert counters["expert_labels"] == sum(map(len, failed))
    assert counters["expert_checks"] == counters["choices"] > counters["expert_labels"]


def test_a_users_function_is_the_expert():
    layers = {"expert": f"{__name__}:select_home", "hierarchy": {"wrong_choice": "correct"}}
    notes = train_agent(make_agent(toy := KeyFetch(), "hg-dagger-dqn", UNTRAINED, layers), toy, 200)
    assert {attempt["subgoal"] for note in notes for attempt in note["attempts"]} == {"home"}


@pytest.mark.parametrize(
    ("expert", "message"),
    [
        (f"{__name__}:select_unknown_subgoal", "returned 'attic'"),
        ("nowhere:at_all", "cannot import"),
        ("oracle", "module:function"),
    ],
)
def test_a_bad_expert_is_named(expert, message):
    with pytest.raises(InputError, match=message):
        train_agent(make_agent(toy := KeyFetch(), "hg-dagger-dqn", {"expert": expert}), toy, 5)


def test_a_hierarchy_needs_subgoals():
    with pytest.raises(InputError, match="--agent dqn"):
        make_agent(Chain(), "hg-dagger-dqn")


def test_an_unknown_agent_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match="did you mean hg-dagger-dqn"):
        load_agent_class("hg_dagger_dqn")


def test_replay_that_cannot_fit_is_refused_with_both_sizes():
    with pytest.raises(InputError, match=r"grow to \d+\.\d GB, and \d+\.\d GB"):
        make_agent(Chain(), "dqn", {"replay": {"capacity": 10**10}, "ticks": 10**10})


@pytest.mark.parametrize("name", AGENTS)
def test_a_restored_agent_continues_exactly_as_the_original(name):
    layers = {"replay": {"prioritized": True}, "learning": {"average": 0.5}, "explore": {"epsilon_end": 0.5}}
    layers |= {"recurrent": {"window": 2}, "meta": {"dropout": 0.5}, "ppo": {"rollout": 32}}
    original = make_agent(KeyFetch(), name, layers)
    train_agent(original, KeyFetch(), 250)
    metadata, arrays = original.state()
    metadata, first_row = json.loads(json.dumps(metadata)), original.replay.rows.start
    rows = original.replay.read(original.replay.rows)
    train_agent(original, KeyFetch(), 60)
    restored = make_agent(KeyFetch(), name, layers)
    restored.replay.restore(first_row, rows)
    restored.load_state(metadata, arrays)
    train_agent(restored, KeyFetch(), 60)
    assert restored.counters() == original.counters()
    policy_metadata, weights = original.policy.export()
    reloaded = load_agent_class(name).restore_player(
        original.policy.spec, policy_metadata, restored.policy.export()[1]
    )
    for key, value in reloaded.export()[1].items():
        np.testing.assert_array_equal(value, weights[key], err_msg=key)
