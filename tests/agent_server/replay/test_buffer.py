from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from agent_server.replay.buffer import NEAR_SUCCESS_STEPS, ReplayBuffer, make_row_dtype
from agent_server.replay.sum_tree import SumTrees
from agent_server.replay.transitions import EpisodeEnds, Transitions

CAPACITY, SUBGOAL_COUNT, ENV_COUNT, STACK_SIZE, LOOKAHEAD = 24, 3, 3, 3, 4
GAMMA, SUCCESS_FACTOR = 0.8, 0.9
ROW_DTYPE = make_row_dtype((1, 1, 2))


def encode_frames(numbers):
    return np.array(numbers, "<u2").view(np.uint8).reshape(-1, 1, 1, 2)


def decode_frames(frames):
    return np.ascontiguousarray(frames).view("<u2")[..., 0, 0].tolist()


def make_transitions(episode_ids, **columns):
    count = len(episode_ids)
    defaults = {"frame": encode_frames([0] * count)} | dict.fromkeys(
        ("action", "reward", "terminated"), np.zeros(count)
    )
    return Transitions(episode_id=np.array(episode_ids), **defaults | columns)


def make_ends(episode_ids):
    return EpisodeEnds(episode_id=np.array(episode_ids), frame=encode_frames([0] * len(episode_ids)))


@dataclass
class ReferenceStep:
    row: int
    subgoal: int = 0
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    is_success: bool = False
    needs_inspection: bool = False
    is_final: bool = False
    is_rejected: bool = False


@dataclass
class ReferenceEpisode:
    """A plain list of steps, of which nothing is ever overwritten."""

    id: int
    steps: list = field(default_factory=list)

    def list_segment(self, index):
        """The transitions from `index` to the end of its segment."""
        segment = []
        for step in self.steps[index:]:
            if step.is_final:
                break
            segment.append(step)
            if step.terminated or step.truncated:
                break
        return segment

    def list_history(self, index):
        return [self.steps[max(0, index - age)].row for age in reversed(range(STACK_SIZE))]

    def is_sampleable(self, index, oldest_row):
        step = self.steps[index]
        is_inspected = self.steps[-1].is_final or not step.needs_inspection
        has_history = self.list_history(index)[0] >= oldest_row
        return index < len(self.steps) - 1 and is_inspected and has_history and not step.is_rejected

    def count_steps_to_success(self, index):
        return next((count for count, step in enumerate(self.list_segment(index)) if step.is_success), -1)

    def compute_lower_bound(self, index):
        if (distance := self.count_steps_to_success(index)) < 0:
            return -np.inf
        segment = self.list_segment(index)
        rewards = [step.reward for step in segment]
        rewards += [0 if segment[-1].terminated else min(rewards[-1], 0)] * 200
        discounted = np.array(rewards) * GAMMA ** np.arange(len(rewards))
        at_success = min(discounted[distance], SUCCESS_FACTOR * discounted[distance])
        return discounted[:distance].sum() + at_success + min(discounted[distance + 1 :].sum(), 0)


rarely = st.sampled_from([False, False, False, True])
step_columns = st.fixed_dictionaries(
    {"subgoal": st.integers(0, SUBGOAL_COUNT - 1), "reward": st.integers(-2, 2)}
    | dict.fromkeys(("terminated", "truncated", "is_success", "needs_inspection"), rarely)
)


class BufferAgainstReference(RuleBasedStateMachine):
    """Each frame encodes the number of its row."""

    def __init__(self):
        super().__init__()
        self.replay = self.make_buffer()
        self.chunks = []  # the columns as they were right after each addition
        self.episodes, self.open_episodes = [], {}
        self.row_count = 0
        self.rng = np.random.default_rng(0)

    def make_buffer(self):
        return ReplayBuffer(CAPACITY, ROW_DTYPE, SUBGOAL_COUNT, history_length=STACK_SIZE - 1)

    def add_step(self, episode, **columns):
        episode.steps.append(ReferenceStep(self.row_count, **columns))
        self.row_count += 1
        return episode.steps[-1]

    def add_block(self, block):
        rows = self.replay.add(block)
        self.chunks.append((int(rows[0]), self.replay.read(range(rows[0], rows[-1] + 1))))

    @rule(steps=st.lists(st.tuples(st.integers(0, ENV_COUNT - 1), step_columns), min_size=1, max_size=30))
    def add_transitions(self, steps):
        frames, episode_ids = encode_frames(self.row_count + np.arange(len(steps))), []
        for env_index, columns in steps:
            if env_index not in self.open_episodes:
                self.open_episodes[env_index] = ReferenceEpisode(1000 - len(self.episodes))
                self.episodes.append(self.open_episodes[env_index])
            self.add_step(self.open_episodes[env_index], **columns)
            episode_ids.append(self.open_episodes[env_index].id)
        columns = {name: np.array([columns[name] for _, columns in steps]) for name in steps[0][1]}
        self.add_block(make_transitions(episode_ids, frame=frames, **columns))

    @rule(env_index=st.integers(0, ENV_COUNT - 1), rejected_count=st.sampled_from([0, 0, 1, 3]))
    def end_episode(self, env_index, rejected_count):
        if (episode := self.open_episodes.pop(env_index, None)) is None:
            assert not len(self.replay.add(make_ends([-1])))
            return
        for step in episode.steps[::-1][:rejected_count]:
            step.is_rejected = True
        frame = encode_frames([self.add_step(episode, is_final=True).row])
        self.add_block(
            EpisodeEnds(
                episode_id=np.array([episode.id]), frame=frame, rejected_step_count=np.array([rejected_count])
            )
        )

    @rule()
    def restore_from_chunks(self):
        """Like a checkpoint, this keeps the chunks that have a stored row, and abandons the open episodes."""
        oldest_row, self.replay, self.open_episodes = self.replay.rows.start, self.make_buffer(), {}
        for first_row, columns in self.chunks:
            if first_row + len(columns["action"]) > oldest_row:
                self.replay.restore(first_row, columns)

    def list_sampleable_steps(self):
        return [
            (episode, index, step)
            for episode in self.episodes
            for index, step in enumerate(episode.steps)
            if episode.is_sampleable(index, self.replay.rows.start)
        ]

    @invariant()
    def stores_the_newest_rows_once(self):
        assert self.replay.rows == range(max(0, self.row_count - CAPACITY), self.row_count)

    @invariant()
    def samples_exactly_the_sampleable_rows_of_a_subgoal(self):
        for subgoal in range(SUBGOAL_COUNT):
            steps_to_success = {
                step.row: episode.count_steps_to_success(index)
                for episode, index, step in self.list_sampleable_steps()
                if step.subgoal == subgoal
            }
            assert set(self.replay.sample([subgoal], 4 * CAPACITY, self.rng)) == steps_to_success.keys()
            near_success_rows = self.replay.sample([subgoal], 4 * CAPACITY, self.rng, near_success=True)
            assert set(near_success_rows) == {row for row, count in steps_to_success.items() if count >= 0}

    @invariant()
    def traversals_stay_in_their_episode(self):
        replay = self.replay
        for episode, index, step in self.list_sampleable_steps():
            rows = np.array([step.row])
            assert decode_frames(replay.stack_frames(rows, STACK_SIZE)) == [episode.list_history(index)]
            count, limit = 0, min(LOOKAHEAD, len(episode.list_segment(index)))
            while count < limit and episode.is_sampleable(index + count, replay.rows.start):
                count += 1
            expected_path = [episode.steps[index + min(offset, count)].row for offset in range(LOOKAHEAD + 1)]
            paths, counts = replay.trace_forward(rows, LOOKAHEAD)
            assert (paths.tolist(), counts.tolist()) == ([expected_path], [count])
            assert replay.get_column("steps_to_success", rows) == episode.count_steps_to_success(index)
            (bound,) = replay.compute_lower_bounds(rows, GAMMA, SUCCESS_FACTOR)
            assert bound == pytest.approx(episode.compute_lower_bound(index), abs=1e-6)


TestBufferAgainstReference = BufferAgainstReference.TestCase
TestBufferAgainstReference.settings = settings(
    max_examples=30, stateful_step_count=15, deadline=None, derandomize=True
)


def test_a_transition_is_sampled_before_its_episode_ends():
    replay, rng = ReplayBuffer(16, ROW_DTYPE), np.random.default_rng(0)
    replay.add(make_transitions([7, 8]))
    assert not replay.can_sample([0])
    replay.add(make_transitions([8]))
    assert set(replay.sample([0], 20, rng)) == {1}


def test_near_success_rows_are_the_last_steps_before_it():
    replay, step_count = ReplayBuffer(128, ROW_DTYPE), NEAR_SUCCESS_STEPS + 10
    replay.add(
        make_transitions([0] * step_count, is_success=np.arange(step_count) == step_count - 1), make_ends([0])
    )
    rows = replay.sample([0], 400, np.random.default_rng(0), near_success=True)
    assert set(rows) == set(range(10, step_count))


def test_excluded_rows_stay_excluded():
    replay, rng = ReplayBuffer(16, ROW_DTYPE), np.random.default_rng(0)
    replay.add(make_transitions([0, 0]))
    replay.exclude_rows(np.array([0]))
    replay.add(make_transitions([0], is_success=np.array([True])), make_ends([0]))
    replay.update_priorities(np.array([0]), np.array([1.0]))
    assert set(replay.sample([0], 50, rng)) == set(replay.sample([0], 50, rng, near_success=True)) == {1, 2}


def test_prioritized_sampling_has_the_right_frequencies_and_weights():
    replay = ReplayBuffer(16, ROW_DTYPE)
    replay.add(make_transitions([0] * 4), make_ends([0]))
    rows, priorities = np.arange(4), np.array([1.0, 2.0, 4.0, 9.0])
    replay.update_priorities(rows, priorities)
    rng = np.random.default_rng(1)
    sampled_rows = np.concatenate([replay.sample([0], 5, rng) for _ in range(4000)])
    assert np.bincount(sampled_rows) / len(sampled_rows) == pytest.approx(priorities / 16, abs=0.01)
    assert replay.compute_importance_weights(rows, beta=0.5) == pytest.approx([1, 2**-0.5, 1 / 2, 1 / 3])


def test_new_rows_get_the_highest_priority_so_far():
    replay = ReplayBuffer(16, ROW_DTYPE)
    replay.add(make_transitions([0]), make_ends([0]))
    replay.update_priorities(np.array([0]), np.array([7.0]))
    replay.update_priorities(np.array([0]), np.array([2.0]))
    replay.add(make_transitions([1]), make_ends([1]))
    assert replay.get_priorities(np.arange(4)).tolist() == [2, 0, 7, 0]


def test_a_sum_tree_never_samples_a_leaf_of_weight_zero():
    rng, trees = np.random.default_rng(2), SumTrees(2, 37)
    for _ in range(200):
        weights = rng.random(5) * 10.0 ** rng.integers(-9, 9) * (rng.random(5) < 0.5)
        trees[rng.integers(2, size=5), rng.integers(37, size=5)] = weights
        if trees.totals[1]:
            assert (trees[np.ones(16, int), trees.sample(1, 16, rng)] > 0).all()


def test_a_full_size_frame_costs_little_more_than_its_pixels():
    assert make_row_dtype((1, 84, 84)).itemsize < 84 * 84 + 100
