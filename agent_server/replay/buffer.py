"""A ring buffer of transitions from interleaved episodes."""

from collections.abc import Sequence

import numpy as np

from agent_server.core.types import Arrays
from agent_server.replay import links
from agent_server.replay.sum_tree import SumTrees
from agent_server.replay.transitions import EpisodeEnds, Transitions

NEAR_SUCCESS_STEPS = 40


def make_row_dtype(frame_shape: tuple[int, ...], state_size: int = 0) -> np.dtype:
    """The stored columns: the fields of `Transitions` and `EpisodeEnds`, with a link for `episode_id`."""
    return np.dtype(
        [
            ("frame", np.uint8, frame_shape),
            ("pose", np.float32, (5,)),
            ("recurrent_state", np.float16, (state_size,)),
            ("previous_action", np.int16),
            ("action", np.int16),
            ("reward", np.float32),
            ("bonus", np.float32),
            ("log_probability", np.float32),
            ("context_id", np.int64),
            ("action_mask", np.int64),
            ("subgoal", np.int16),
            ("terminated", bool),
            ("truncated", bool),
            ("is_success", bool),
            ("needs_inspection", bool),
            ("is_final", bool),  # a row of `EpisodeEnds`
            ("rejected_step_count", np.int32),
            ("previous_offset", np.int64),  # rows back to the episode's previous row; 0 in its first
        ]
    )


class ReplayBuffer:
    """Stores each frame once: a transition's next observation is its episode's next row.

    Rows are numbered from the start of the run, and their stored columns never change. A row is sampled
    once its next row is stored, and until one of its `history_length` predecessors is overwritten.
    """

    def __init__(
        self, capacity: int, row_dtype: np.dtype, subgoal_count: int = 1, history_length: int = 0
    ) -> None:
        self.capacity, self._history_length = capacity, history_length
        self.rows = range(0)
        self.max_priority = 1.0
        self._columns: Arrays = {
            name: np.zeros((capacity, *row_dtype[name].shape), row_dtype[name].base)
            for name in row_dtype.names or ()
        }
        self._derived_columns: Arrays = {
            "next_offset": np.zeros(capacity, np.int64),
            "steps_to_success": np.zeros(capacity, np.int32),
            "awaits_verdict": np.zeros(capacity, bool),
            "is_excluded": np.zeros(capacity, bool),
        }
        self._all_columns = self._columns | self._derived_columns
        self._links = links.LinkColumns(*(self._all_columns[name] for name in links.LinkColumns._fields))
        self._priorities = SumTrees(subgoal_count, capacity)
        self._near_success = SumTrees(subgoal_count, capacity)
        self._open_episode_ids = self._open_episode_rows = no_rows = np.zeros(0, np.int64)
        # Compiles the kernels now, so that no real-time episode waits for them.
        self._append_rows(self.read(self.rows))
        self.trace_backward(no_rows, 0)
        self.trace_forward(no_rows, 0)
        self.compute_lower_bounds(no_rows, 1.0, 1.0)

    def add(self, *blocks: Transitions | EpisodeEnds) -> np.ndarray:
        """Append `blocks` in order. Returns the new rows that the buffer holds."""
        if not blocks:
            return np.zeros(0, np.int64)
        episode_ids = np.concatenate([block.episode_id for block in blocks]).astype(np.int64)
        columns = {
            name: np.zeros((len(episode_ids), *column.shape[1:]), column.dtype)
            for name, column in self._columns.items()
        }
        stop = 0
        for block in blocks:
            start, stop = stop, stop + len(block.episode_id)
            columns["is_final"][start:stop] = isinstance(block, EpisodeEnds)
            for name, values in vars(block).items():
                if name != "episode_id" and values is not None:
                    columns[name][start:stop] = values
        started_ids = np.concatenate([self._open_episode_ids, episode_ids[~columns["is_final"]]])
        if not (has_transitions := np.isin(episode_ids, started_ids)).all():
            columns = {name: column[has_transitions] for name, column in columns.items()}
            episode_ids = episode_ids[has_transitions]
        rows = self.rows.stop + np.arange(len(episode_ids))
        columns["previous_offset"] = self._link_episodes(episode_ids, rows, columns["is_final"])
        self._append_rows(columns)
        return rows[-self.capacity :]

    def _link_episodes(self, episode_ids: np.ndarray, rows: np.ndarray, is_final: np.ndarray) -> np.ndarray:
        """The `previous_offset` of the new `rows`. Records the last row of each open episode."""
        open_count = len(self._open_episode_ids)
        all_ids = np.concatenate([self._open_episode_ids, episode_ids])
        all_rows = np.concatenate([self._open_episode_rows, rows])
        order = np.argsort(all_ids, kind="stable")
        same_episode = all_ids[order[1:]] == all_ids[order[:-1]]
        earlier, later = order[:-1][same_episode], order[1:][same_episode]
        offsets = np.zeros(len(all_ids), np.int64)
        offsets[later] = all_rows[later] - all_rows[earlier]
        is_open = np.concatenate([np.ones(open_count, bool), ~is_final])
        is_open[earlier] = False
        self._open_episode_ids, self._open_episode_rows = all_ids[is_open], all_rows[is_open]
        return offsets[open_count:]

    def _append_rows(self, columns: Arrays) -> None:
        stop = self.rows.stop + len(columns["action"])
        rows = np.arange(max(self.rows.stop, stop - self.capacity), stop)
        self._evict_before(stop - self.capacity)
        self.rows = range(self.rows.start, stop)
        indices = rows % self.capacity
        for name, column in self._columns.items():
            column[indices] = columns[name][len(columns[name]) - len(rows) :]
        self._links.next_offset[indices] = 0
        self._links.steps_to_success[indices] = links.NO_SUCCESS
        self._links.awaits_verdict[indices] = self._columns["needs_inspection"][indices]
        self._links.is_excluded[indices] = False
        self._refresh_weights(links.link_rows(self._links, rows, self.rows.start, self._history_length))

    def _evict_before(self, row: int) -> None:
        if row <= self.rows.start:
            return
        rows = np.arange(self.rows.start, min(row, self.rows.stop))
        self.exclude_rows(rows)
        for _ in range(self._history_length):
            rows = rows + self.get_column("next_offset", rows)
            self.exclude_rows(rows)
        self.rows = range(row, max(row, self.rows.stop))

    def exclude_rows(self, rows: np.ndarray) -> None:
        """Never sample `rows` again."""
        self._links.is_excluded[rows % self.capacity] = True
        self._refresh_weights(rows)

    def _refresh_weights(self, rows: np.ndarray) -> None:
        leaves, sampleable = self._get_leaves(rows), self.check_sampleable(rows)
        priorities, steps = self._priorities[leaves], self.get_column("steps_to_success", rows)
        self._priorities[leaves] = sampleable * np.where(priorities > 0, priorities, self.max_priority)
        self._near_success[leaves] = sampleable & (steps >= 0) & (steps < NEAR_SUCCESS_STEPS)

    def _get_leaves(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.get_column("subgoal", rows), rows % self.capacity

    def get_column(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._all_columns[name][rows % self.capacity]

    def check_sampleable(self, rows: np.ndarray) -> np.ndarray:
        return links.check_sampleable(self._links, rows)

    def trace_backward(self, rows: np.ndarray, length: int, within_segment: bool = False) -> np.ndarray:
        """(*rows.shape, length + 1): each row after its predecessors, the first repeated as needed."""
        paths = links.trace_backward(self._links, rows.ravel(), length, self.rows.start, within_segment)
        return paths.reshape(*rows.shape, length + 1)

    def trace_forward(self, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """See `links.trace_forward`."""
        return links.trace_forward(self._links, rows.ravel(), length)

    def stack_frames(self, rows: np.ndarray, stack_size: int) -> np.ndarray:
        """(*rows.shape, channels, height, width), oldest frame first."""
        frames = self.get_column("frame", self.trace_backward(rows, stack_size - 1))
        return frames.reshape(*rows.shape, -1, *frames.shape[-2:])

    def compute_lower_bounds(self, rows: np.ndarray, gamma: float, success_factor: float) -> np.ndarray:
        """A lower bound on each row's return; -inf where no success follows in its segment."""
        rewards = self._columns["reward"]
        bounds = links.compute_lower_bounds(self._links, rewards, rows.ravel(), gamma, float(success_factor))
        return bounds.reshape(rows.shape)

    def count_near_success(self, subgoals: Sequence[int]) -> int:
        return int(self._near_success.totals[subgoals].sum())

    def can_sample(self, subgoals: Sequence[int]) -> bool:
        return bool(self._priorities.totals[subgoals].any())

    def sample(
        self, subgoals: Sequence[int], count: int, rng: np.random.Generator, near_success: bool = False
    ) -> np.ndarray:
        """`count` rows, divided evenly among those `subgoals` that have any; no rows if none has.

        Draws by priority, or with `near_success` uniformly from the last steps before a success.
        """
        trees = self._near_success if near_success else self._priorities
        nonempty = [subgoal for subgoal in subgoals if trees.totals[subgoal] > 0]
        if not nonempty or not count:
            return np.zeros(0, np.int64)
        count_per_subgoal = -(-count // len(nonempty))
        indices = np.concatenate([trees.sample(subgoal, count_per_subgoal, rng) for subgoal in nonempty])
        return self.rows.start + (rng.permutation(indices)[:count] - self.rows.start) % self.capacity

    def get_priorities(self, rows: np.ndarray) -> np.ndarray:
        return self._priorities[self._get_leaves(rows)]

    def update_priorities(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        self._priorities[self._get_leaves(rows)] = priorities * self.check_sampleable(rows)
        self.max_priority = float(priorities.max(initial=self.max_priority))

    def compute_importance_weights(self, rows: np.ndarray, beta: float) -> np.ndarray:
        """For `rows` that were drawn by priority. The largest weight of each subgoal is 1."""
        subgoals, priorities = self.get_column("subgoal", rows), self.get_priorities(rows)
        min_priorities = np.full(len(self._priorities.totals), np.inf)
        np.minimum.at(min_priorities, subgoals, priorities)
        return (priorities / min_priorities[subgoals]) ** -beta

    def read(self, rows: range) -> Arrays:
        indices = np.arange(rows.start, rows.stop) % self.capacity
        return {name: column[indices] for name, column in self._columns.items()}

    def restore(self, first_row: int, columns: Arrays) -> None:
        """Append rows from `read`, oldest first. An episode without a final row is truncated at its last."""
        if first_row != self.rows.stop:
            self._evict_before(self.rows.stop)
            self.rows = range(first_row, first_row)
        zeros = np.zeros(len(columns["action"]), np.float32)
        self._append_rows({"bonus": zeros, "log_probability": zeros} | columns)  # older runs lack these
