import numpy as np
import pytest

from agent_server.planner.sparse_grid import decode_keys
from agent_server.planner.transition_log import CREDIT_DECAY, LOG_CAPACITY, TransitionLog, find_wall_contacts


def add_transitions(log, macro_actions, fall_distances=0):
    paths = np.zeros((len(macro_actions), 2, 4), np.float32)
    paths[:, 0, 1] = fall_distances
    return log.add(np.zeros_like(macro_actions), np.array(macro_actions), paths)


def test_a_collision_identifies_the_wall():
    paths = np.array([[(-2.7, 4, 5.5, 0), (-2.5, 4, 5.7, 0)], [(-2.5, 4, 5.5, 0)] * 2], np.float32)
    keys, has_contact = find_wall_contacts(paths)
    assert decode_keys(keys).tolist() == [[-4, 5], [-3, 6]] and has_contact.tolist() == [True, False]


def test_a_full_log_keeps_its_newer_half_and_its_ids():
    log = TransitionLog(action_repeat=1)
    ids = add_transitions(log, np.arange(LOG_CAPACITY))
    add_transitions(log, [LOG_CAPACITY, LOG_CAPACITY + 1])
    log.assign_credit(ids[None, [-1, 0]], succeeded=np.array([True]))
    columns = log.take_snapshot().columns
    assert columns.macro_actions.tolist() == list(range(LOG_CAPACITY // 2, LOG_CAPACITY + 2))
    assert columns.macro_actions[np.isfinite(columns.credits)].tolist() == [LOG_CAPACITY - 1]


def test_credit_decays_within_each_environment():
    log = TransitionLog(action_repeat=1, first_id=100)
    older, newer = add_transitions(log, [1, 1]), add_transitions(log, [2, 2])
    log.assign_credit(np.column_stack([newer, older, [-1, 7]]), succeeded=np.array([True, False]))
    assert log.take_snapshot().columns.credits == pytest.approx([CREDIT_DECAY, 0, 1, 0])
    assert log.success_count == 1


def test_a_failure_is_traced_back_to_the_start_of_the_fall():
    log = TransitionLog(action_repeat=1)
    ids = add_transitions(log, [0] * 5, fall_distances=[1, 0, 0, 1, 1])
    log.mark_failures(ids[None, ::-1])
    assert log.take_snapshot().columns.is_fatal.tolist() == [False, False, True, True, True]
