import numpy as np
import pytest

from agent_server.algorithms.distillation import find_ineffective_actions
from tests.agent_server.algorithms.experiences import FRAME_SHAPE, make_ends, make_learner, make_transitions

GAMMA = 0.8


@pytest.mark.parametrize(("agent_name", "window"), [("dqn", 1), ("drqn", 3)])
@pytest.mark.parametrize("n_step", [1, 3])
def test_batches_match_a_reference_on_interleaved_episodes(agent_name, window, n_step):
    """Each frame is filled with the number of its row, and the buffer has wrapped around."""
    layer = {"learning": {"n_step": n_step, "batch": 64}, "replay": {"capacity": 70}, "inputs": {"stack": 2}}
    learner = make_learner(agent_name, layer, {"recurrent": {"window": window, "burn_in": 2}})
    rng, row_count = np.random.default_rng(n_step), 120
    episode_ids, (terminated, truncated) = rng.integers(4, size=row_count), rng.random((2, row_count)) < 0.15
    frames = np.broadcast_to(np.arange(row_count)[:, None, None, None], (row_count, *FRAME_SHAPE))
    transitions = make_transitions(episode_ids, frame=frames, terminated=terminated, truncated=truncated)
    learner.replay.add(transitions)

    batch = learner.controllers[0].sample()

    frames, next_frames = (
        inputs.frames[:, inputs.burn_in_mask.shape[1] :, :, 0, 0].tolist()
        for inputs in (batch.observations, batch.next_observations)
    )
    assert batch.observations.frames.min() >= learner.replay.rows.start
    for sequence, first_row in enumerate(batch.rows[:, 0]):
        episode = np.flatnonzero(episode_ids == episode_ids[first_row]).tolist()
        start = episode.index(first_row)
        segment_ends = [index + 1 for index, row in enumerate(episode) if terminated[row] or truncated[row]]
        stop = min(index for index in (*segment_ends, len(episode) - 1) if index > start)
        assert batch.mask[sequence].tolist() == [start + step < stop for step in range(window)]
        for step, index in enumerate(range(start, min(stop, start + window))):
            next_index = min(index + n_step, stop)
            rewards = transitions.reward[episode[index:next_index]]
            expected_discount = 0 if terminated[episode[next_index - 1]] else GAMMA ** len(rewards)
            expected_reward = rewards @ GAMMA ** np.arange(len(rewards))
            assert batch.rewards[sequence, step].item() == pytest.approx(expected_reward, abs=1e-5)
            assert batch.discounts[sequence, step].item() == pytest.approx(expected_discount)
            assert batch.actions[sequence, step] == transitions.action[episode[index]]
            assert frames[sequence][step] == [episode[max(0, index - 1)], episode[index]]
            assert next_frames[sequence][batch.next_steps[sequence, step]] == episode[next_index - 1 :][:2]


def test_a_repeated_action_is_ineffective_only_once_it_has_ended():
    replay, rows = make_learner("dqn").replay, np.array([0, 1])
    replay.add(make_transitions([0, 1] * 3, action=np.ones(6)))
    assert find_ineffective_actions(replay, rows).tolist() == [False, False]
    replay.add(make_transitions([1], action=np.ones(1), is_success=np.ones(1)), make_ends([0, 1]))
    assert find_ineffective_actions(replay, rows).tolist() == [True, False]
