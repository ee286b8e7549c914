"""Sets of (x, z) coordinates as sorted integer keys, whose cost follows their count, not their extent."""

from typing import NamedTuple

import numpy as np

from env_bridge.utils.jit import compile_entry_point, compile_inner

X_STRIDE = 2**32  # a key is x * X_STRIDE + z, so keys sort by x and then by z
NOT_FOUND = -1


class BlockMap(NamedTuple):
    """The lowest height observed in each block. Its arrays are never modified, so threads can share it."""

    keys: np.ndarray = np.zeros(0, np.int64)  # sorted and unique
    heights: np.ndarray = np.zeros(0)

    def merge_blocks(self, keys: np.ndarray, heights: np.ndarray) -> BlockMap:
        """`keys` may have any order, and duplicates."""
        order = keys.argsort()
        return BlockMap(*_merge_sorted(*self, keys[order], heights[order].astype(np.float64)))

    def overwrite_blocks(self, other: BlockMap) -> BlockMap:
        """The union, with the heights of `other` where both have a block."""
        union = self.merge_blocks(*other)
        union.heights[union.keys.searchsorted(other.keys)] = other.heights
        return union


def encode_keys(coordinates: np.ndarray) -> np.ndarray:
    """The key of the grid square that contains each (x, z) along the last axis."""
    indices = np.floor(coordinates).astype(np.int64)
    return indices[..., 0] * X_STRIDE + indices[..., 1]


def decode_keys(keys: np.ndarray) -> np.ndarray:
    x = (keys + X_STRIDE // 2) // X_STRIDE
    return np.stack([x, keys - x * X_STRIDE], axis=-1)


@compile_inner
def find_insertion_index(sorted_keys: np.ndarray, key: int) -> int:
    """`np.searchsorted`, whose numba version takes seconds to compile."""
    low, high = 0, len(sorted_keys)
    while low < high:
        middle = (low + high) // 2
        if sorted_keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@compile_inner
def find_key(sorted_keys: np.ndarray, key: int) -> int:
    index = find_insertion_index(sorted_keys, key)
    return index if index < len(sorted_keys) and sorted_keys[index] == key else NOT_FOUND


@compile_entry_point
def _merge_sorted(
    keys: np.ndarray, heights: np.ndarray, new_keys: np.ndarray, new_heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    total = len(keys) + len(new_keys)
    merged_keys, merged_heights = np.empty(total, np.int64), np.empty(total, np.float64)
    index = new_index = count = 0
    for _ in range(total):
        if new_index == len(new_keys) or (index < len(keys) and keys[index] <= new_keys[new_index]):
            key, height = keys[index], heights[index]
            index += 1
        else:
            key, height = new_keys[new_index], new_heights[new_index]
            new_index += 1
        if count and merged_keys[count - 1] == key:
            merged_heights[count - 1] = min(merged_heights[count - 1], height)
        else:
            merged_keys[count], merged_heights[count] = key, height
            count += 1
    return merged_keys[:count], merged_heights[:count]
