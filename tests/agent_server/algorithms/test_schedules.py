"""A setting that changes on resume applies to later decisions only."""

import numpy as np
import pytest

from tests.agent_server.agents.toys import Chain, KeyFetch, make_agent, resume_agent, train_agent


def count_new_updates(agent, toy, realtime=False):
    """Updates and decisions during 160 further ticks."""
    before = agent.counters()
    train_agent(agent, toy, 160, realtime)
    return tuple(agent.counters()[name] - before[name] for name in ("updates", "decisions"))


@pytest.fixture(scope="module")
def trained_agent():
    agent = make_agent(Chain(), "dqn")
    train_agent(agent, Chain(), 400)
    return agent


@pytest.mark.parametrize("changes", [{"period": 1}, {"period": 8}, {"warmup": 0}, {"warmup": 5000}], ids=str)
def test_the_update_rate_follows_the_current_period(trained_agent, changes):
    resumed = resume_agent(trained_agent, toy := Chain(), {"learning": changes})
    updates, decisions = count_new_updates(resumed, toy)
    assert updates == pytest.approx(decisions / changes.get("period", 2), abs=1)


def test_spare_real_time_updates_do_not_stall_simulated_training():
    agent = make_agent(toy := Chain(), "dqn", {"learning": {"period": 8, "spare_updates": 4}})
    train_agent(agent, toy, 400, realtime=True)
    updates, decisions = count_new_updates(resume_agent(agent, toy, {"learning": {"period": 8}}), toy)
    assert updates == pytest.approx(decisions / 8, abs=1)


@pytest.mark.parametrize("warmup", [0, 5000])
def test_a_finished_warm_up_does_not_move_epsilon(warmup):
    layer = {"explore": {"epsilon_end": 0.1, "epsilon_steps": 200}}
    agent = make_agent(toy := Chain(), "dqn", layer)
    train_agent(agent, toy, 120)
    resumed = resume_agent(agent, toy, layer, {"learning": {"warmup": warmup}})
    resumed_epsilon, original_epsilon = (
        each.shared.exploration.compute_epsilons(np.array([0]), np.array([0])) for each in (resumed, agent)
    )
    assert resumed_epsilon == original_epsilon < 1


def test_another_period_does_not_move_the_importance_exponent(trained_agent):
    resumed = resume_agent(trained_agent, Chain(), {"learning": {"period": 100}})
    original_beta, resumed_beta = (agent.learner.controllers[0].beta for agent in (trained_agent, resumed))
    assert resumed_beta == original_beta > 0.4


def test_stored_priorities_take_the_current_exponent():
    agent = make_agent(toy := Chain(), "dqn", {"replay": {"prioritized": True, "alpha": 0.4}})
    train_agent(agent, toy, 120)
    resumed = resume_agent(agent, toy, {"replay": {"prioritized": True, "alpha": 0.8}})
    rows = np.array(agent.replay.rows)
    assert resumed.replay.get_priorities(rows) == pytest.approx(agent.replay.get_priorities(rows) ** 2)


@pytest.mark.parametrize("min_labels", [1, 1000])
def test_h_dqn_updates_its_meta_controller_once_per_choice(min_labels):
    agent = make_agent(toy := KeyFetch(), "h-dqn", {"meta": {"min_labels": 10}})
    train_agent(agent, toy, 300)
    resumed = resume_agent(agent, toy, {"meta": {"min_labels": min_labels}})
    train_agent(resumed, toy, 100)
    updates = resumed.learner.meta_q_learner.update_count - agent.learner.meta_q_learner.update_count
    assert updates == resumed.counters()["choices"] - agent.counters()["choices"] > 0
