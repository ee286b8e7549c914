"""The human expert's label queue and director, on a toy whose subgoals are listed in the wrong order."""

from dataclasses import replace

import numpy as np
import pytest

from agent_server.agents import expert
from agent_server.agents.expert import Situation
from agent_server.agents.label_queue import LabelQuery, LabelQueue
from env_bridge.backend import RESET
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.agent_server.agents.toys import (
    KeyFetch,
    compute_success_rate,
    make_agent,
    make_frame,
    resume_agent,
    train_agent,
)

SETTINGS = {
    "expert": "human",
    "hierarchy": {"rechoose": True},
    "explore": {"epsilon_end": 0.3, "epsilon_steps": 300},
}


class Misordered(KeyFetch):
    """The mission's rule would send the agent home first, and "moon" can never be met."""

    subgoals = ("home", "moon", "key")

    def apply_action(self, action):
        self.position = min(2, max(0, self.position + (action == 1) - (action == 2)))
        self.met[2] |= self.position == 2
        self.met[0] = self.met[2] and self.position == 0
        return (1, Status.SUCCESS) if self.met[0] else (-0.01, Status.RUNNING)

    def render_frame(self):
        return make_frame(self.position, *[6] * int(self.met[2]))


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.delattr(expert, "select_first_unmet")
    return Misordered()


def label_all_queries(queue, without_key="key"):
    for query in queue.list_pending_queries():
        queue.history = queue.build_history_with_label(
            query.id, "home" if query.situation.met["key"] else without_key
        )


def get_sampleable_subgoals(agent):
    rows = np.array(agent.replay.rows, int)
    return set(agent.replay.get_column("subgoal", rows[agent.replay.check_sampleable(rows)]).tolist())


def count_sampleable_rows(agent):
    return agent.replay.check_sampleable(np.array(agent.replay.rows, int)).sum()


def count_labels(agent):
    return len(agent.learner.imitation.labels)


def select_first_subgoal(agent):
    stack = Misordered().step(RESET).frames[None, :, ::2, ::2].copy()
    return Misordered.subgoals[agent.policy.compute_subgoal_logits(stack, np.array([-1])).argmax()]


def test_two_labels_define_an_order_that_the_mission_does_not_list(toy):
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS)
    for _ in range(8):
        train_agent(agent, toy, 100)
        label_all_queries(agent.label_queue)
    assert compute_success_rate(agent.policy, toy) == 1
    assert 1 <= agent.counters()["expert_labels"] <= 2 and agent.counters()["expert_checks"] == 0
    assert get_sampleable_subgoals(agent) == {0, 2}


def test_nothing_is_learned_from_a_guess_unless_its_episode_succeeds(toy):
    toy.step_limit = 3  # enough for the key, and too few to come home
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS)
    notes = train_agent(agent, toy, 300)
    assert count_sampleable_rows(agent) == count_labels(agent) == 0
    assert [query.situation.met["key"] for query in agent.label_queue.list_pending_queries()] == [False, True]
    assert {note["attempts"][0]["subgoal"] for note in notes[-10:]} == {"key"}

    toy.step_limit = 20
    train_agent(agent, toy, 300)
    assert get_sampleable_subgoals(agent) == {0, 2} and agent.counters()["expert_labels"] == 0


def test_a_guess_that_achieves_nothing_is_abandoned(toy):
    toy.step_limit, toy.apply_action = 10**6, lambda action: (0, Status.RUNNING)
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS)
    attempts = [note["attempts"][0] for note in train_agent(agent, toy, 1020)]
    assert [attempt["ticks"] for attempt in attempts] == [200, 200, 200, 400]
    assert {attempt["subgoal"] for attempt in attempts[:3]} == set(toy.subgoals)


def test_a_withdrawn_label_is_unlearned(toy):
    toy.step_limit = 3
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS)
    train_agent(agent, toy, 8)
    label_all_queries(agent.label_queue, without_key="moon")
    train_agent(agent, toy, 400)
    assert select_first_subgoal(agent) == "moon"

    agent.label_queue.history = agent.label_queue.build_history_with_withdrawal(
        agent.label_queue.labels[0].query.id
    )
    label_all_queries(agent.label_queue)
    train_agent(agent, toy, 200)
    assert select_first_subgoal(agent) == "key"
    assert agent.counters()["undone_labels"] == 1


def test_a_label_that_is_never_achieved_is_doubted(toy):
    toy.step_limit = 3
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS, {"ticks": 1000, "learning": {"warmup": 10**6}})
    train_agent(agent, toy, 8)
    label_all_queries(agent.label_queue, without_key="moon")
    toy.step_limit = 20
    notes = train_agent(agent, toy, 900)
    assert agent.label_queue.doubted == {agent.label_queue.labels[0].choice}
    assert notes[0]["attempts"][0]["subgoal"] == "moon" and notes[-1]["attempts"][0]["subgoal"] == "key"


def resume_with_labels(agent, toy, *layers):
    """Like the server, loads new label objects after the checkpoint."""
    resumed = resume_agent(agent, toy, SETTINGS, *layers)
    resumed.label_queue.history = tuple(map(replace, agent.label_queue.history))
    return resumed


def make_labeled_agent(toy):
    """An agent with two labels that it has not processed yet."""
    toy.step_limit = 3
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS)
    train_agent(agent, toy, 300)
    label_all_queries(agent.label_queue)
    return agent


@pytest.mark.parametrize("has_director_state", [True, False])
def test_a_resume_does_not_add_labels_to_replay_again(toy, has_director_state):
    agent = make_labeled_agent(toy)
    agent.exchange(realtime=False)()
    if not has_director_state:
        metadata, arrays = agent.state()
        agent.state = lambda: ({key: value for key, value in metadata.items() if key != "director"}, arrays)
    resumed = resume_with_labels(agent, toy)
    resumed.exchange(realtime=False)()
    assert count_labels(resumed) == count_labels(agent) == 2


def test_a_checkpoint_before_the_learner_applies_a_label_change_does_not_lose_it(toy):
    agent = make_labeled_agent(toy)
    agent.exchange(realtime=False)
    agent = resume_with_labels(agent, toy)
    agent.exchange(realtime=False)()
    assert count_labels(agent) == 2

    agent.label_queue.history = agent.label_queue.build_history_with_withdrawal(
        agent.label_queue.labels[0].query.id
    )
    agent.exchange(realtime=False)
    agent = resume_with_labels(agent, toy)
    agent.exchange(realtime=False)()
    assert count_labels(agent) == 1


def test_a_resume_keeps_the_queries_and_the_guess_statistics(toy):
    toy.step_limit, toy.apply_action = 10**6, lambda action: (0, Status.RUNNING)
    layer = {"learning": {"warmup": 10**6}}
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS, layer)
    train_agent(agent, toy, 610)
    resumed = resume_with_labels(agent, toy, layer)
    (query,), (original,) = (
        resumed.label_queue.list_pending_queries(),
        agent.label_queue.list_pending_queries(),
    )
    assert query.id == original.id and np.array_equal(query.situation.frame, original.situation.frame)
    assert train_agent(resumed, toy, 410)[0]["attempts"][0]["ticks"] == 400


def test_a_resume_keeps_the_doubted_labels_and_the_confirmed_order(toy):
    toy.step_limit = 3
    layer = {"ticks": 1000, "learning": {"warmup": 10**6}}
    agent = make_agent(toy, "hg-dagger-dqn", SETTINGS, layer)
    train_agent(agent, toy, 8)
    label_all_queries(agent.label_queue, without_key="moon")
    toy.step_limit = 20
    train_agent(agent, toy, 900)
    resumed = resume_with_labels(agent, toy, layer)
    assert resumed.label_queue.doubted == agent.label_queue.doubted != frozenset()
    toy.step_limit = 3  # no success is possible, so only an order confirmed earlier admits trajectories
    train_agent(resumed, toy, 40)
    assert count_sampleable_rows(resumed) > count_sampleable_rows(agent)


def make_query(x, held=0):
    return LabelQuery(
        Situation(make_frame(), {"a": False, "b": True, "c": False}, {"log": held}, (x, 0, 0, 0, 0))
    )


def test_the_queue_never_asks_twice_about_one_position():
    queue = LabelQueue()
    first, far, holding = make_query(0), make_query(9), make_query(0, held=1)
    for query in (first, make_query(1), far, holding):
        queue.add_query(query)
    assert queue.list_pending_queries() == [first, holding]
    queue.history = queue.build_history_with_label(first.id, "c")
    for query in (make_query(1), far):
        queue.add_query(query)
    assert queue.list_pending_queries() == [far, holding]
    queue.history = queue.build_history_with_withdrawal(first.id)
    assert queue.list_pending_queries() == [first, holding] and not queue.labels


def test_the_queue_rejects_invalid_labels():
    queue = LabelQueue()
    queue.add_query(query := make_query(0))
    for subgoal in ("b", "nonsense"):
        with pytest.raises(InputError, match="unmet subgoals: a, c"):
            queue.build_history_with_label(query.id, subgoal)
    with pytest.raises(InputError, match="no label to withdraw"):
        queue.build_history_with_withdrawal(query.id)
    queue.history = queue.build_history_with_label(query.id, "a")
    with pytest.raises(InputError, match="is not pending"):
        queue.build_history_with_label(query.id, "c")
