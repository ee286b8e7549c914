"""Kernels that build and traverse the linked list of each episode's rows.

A row is a number that counts from the start of the run; its index in a column is `row % capacity`.
`oldest_row` is the first row that has not been overwritten.
"""

from typing import NamedTuple

import numpy as np

from env_bridge.utils.jit import compile_entry_point, compile_inner

NO_SUCCESS = -1
MIN_DISCOUNT = 1e-9  # bounds the cost of a sum over a very long episode


class LinkColumns(NamedTuple):
    # Stored columns, which never change.
    previous_offset: np.ndarray  # 0 in an episode's first row
    terminated: np.ndarray
    truncated: np.ndarray
    is_success: np.ndarray
    is_final: np.ndarray
    rejected_step_count: np.ndarray
    # Derived columns, which change as later rows arrive.
    next_offset: np.ndarray  # 0 until the episode's next row is stored
    steps_to_success: np.ndarray  # further decisions until the segment's next success, or NO_SUCCESS
    awaits_verdict: np.ndarray
    is_excluded: np.ndarray


@compile_inner
def _get_previous_row(links: LinkColumns, row: int, oldest_row: int) -> int:
    """`row` itself if it has no stored predecessor."""
    previous_row = row - links.previous_offset[row % len(links.previous_offset)]
    return previous_row if previous_row >= oldest_row else row


@compile_inner
def _ends_segment(links: LinkColumns, index: int) -> bool:
    return links.terminated[index] or links.truncated[index]


@compile_inner
def _is_sampleable(links: LinkColumns, index: int) -> bool:
    return links.next_offset[index] > 0 and not (links.awaits_verdict[index] or links.is_excluded[index])


@compile_entry_point
def check_sampleable(links: LinkColumns, rows: np.ndarray) -> np.ndarray:
    """Whether each row has its next observation, and is neither excluded nor awaiting a verdict."""
    sampleable = np.empty(len(rows), np.bool_)
    for position, row in enumerate(rows):
        sampleable[position] = _is_sampleable(links, row % len(links.next_offset))
    return sampleable


@compile_entry_point
def link_rows(links: LinkColumns, rows: np.ndarray, oldest_row: int, history_length: int) -> np.ndarray:
    """Update the derived columns for the new `rows`. Returns the rows whose sampling weights may change."""
    capacity = len(links.next_offset)
    changed_rows = list(rows)
    for new_row in rows:
        index = new_row % capacity
        previous_row = _get_previous_row(links, new_row, oldest_row)
        links.next_offset[previous_row % capacity] = new_row - previous_row
        changed_rows.append(previous_row)

        # A row whose history has been overwritten is never sampled.
        row = new_row
        for _ in range(history_length):
            row -= links.previous_offset[row % capacity]
            if row < oldest_row:
                links.is_excluded[index] = True
                break

        # A success fills in `steps_to_success`, back to the segment's start or its previous success.
        row, step_count = new_row, 0
        while links.is_success[index]:
            links.steps_to_success[row % capacity] = step_count
            changed_rows.append(row)
            earlier_row = _get_previous_row(links, row, oldest_row)
            earlier_index = earlier_row % capacity
            if earlier_row == row or _ends_segment(links, earlier_index) or links.is_success[earlier_index]:
                break
            row, step_count = earlier_row, step_count + 1

        # A final row applies the verdict to its episode.
        row, step_count = new_row, 0
        while links.is_final[index] and _get_previous_row(links, row, oldest_row) != row:
            row, step_count = _get_previous_row(links, row, oldest_row), step_count + 1
            is_rejected = step_count <= links.rejected_step_count[index]
            if is_rejected or links.awaits_verdict[row % capacity]:
                links.is_excluded[row % capacity] |= is_rejected
                links.awaits_verdict[row % capacity] = False
                changed_rows.append(row)
    return np.array(changed_rows)


@compile_entry_point
def trace_backward(
    links: LinkColumns, rows: np.ndarray, length: int, oldest_row: int, within_segment: bool
) -> np.ndarray:
    """(n, length + 1): each row after its predecessors, the earliest of which is repeated as needed."""
    paths = np.empty((len(rows), length + 1), np.int64)
    for position, row in enumerate(rows):
        for step in range(length, -1, -1):
            paths[position, step] = row
            previous_row = _get_previous_row(links, row, oldest_row)
            if not (within_segment and _ends_segment(links, previous_row % len(links.next_offset))):
                row = previous_row
    return paths


@compile_entry_point
def trace_forward(links: LinkColumns, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Follow up to `length` sampleable transitions of each row's segment.

    Returns the rows (n, length + 1), padded with the last next observation, and the transition counts.
    """
    paths = np.empty((len(rows), length + 1), np.int64)
    counts = np.zeros(len(rows), np.int64)
    for position, row in enumerate(rows):
        in_segment = True
        for step in range(length + 1):
            paths[position, step] = row
            index = row % len(links.next_offset)
            if in_segment and step < length and _is_sampleable(links, index):
                row += links.next_offset[index]
                counts[position] += 1
                in_segment = not _ends_segment(links, index)
    return paths, counts


@compile_entry_point
def compute_lower_bounds(
    links: LinkColumns, rewards: np.ndarray, rows: np.ndarray, gamma: float, success_factor: float
) -> np.ndarray:
    """`success_factor` of the next success's discounted reward, less the costs before and after it."""
    capacity = len(rewards)
    bounds = np.full(len(rows), -np.inf)
    for position, row in enumerate(rows):
        index = row % capacity
        if links.steps_to_success[index] == NO_SUCCESS:
            continue
        bounds[position], discount = 0.0, 1.0
        while not links.is_success[index] and discount >= MIN_DISCOUNT:
            bounds[position] += discount * rewards[index]
            index, discount = (index + links.next_offset[index]) % capacity, discount * gamma
        success_reward = min(rewards[index], success_factor * rewards[index])

        later_return, later_discount = 0.0, 1.0
        while links.next_offset[index] and not _ends_segment(links, index) and later_discount >= MIN_DISCOUNT:
            next_index = (index + links.next_offset[index]) % capacity
            if links.is_final[next_index]:
                break
            later_return += later_discount * rewards[next_index]
            index, later_discount = next_index, later_discount * gamma
        if not links.terminated[index]:  # the last decision's cost is assumed to continue
            later_return += later_discount * min(rewards[index], 0.0) / (1 - gamma)
        bounds[position] += discount * (success_reward + gamma * min(later_return, 0.0))
    return bounds
