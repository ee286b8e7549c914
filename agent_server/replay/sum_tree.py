"""Sampling in proportion to weights, in logarithmic time."""

import numpy as np

from env_bridge.utils.jit import compile_entry_point


class SumTrees:
    """`tree_count` sum trees of `size` leaves each, indexed by a pair of arrays (trees, leaves)."""

    def __init__(self, tree_count: int, size: int) -> None:
        self._leaf_count = 1 << (size - 1).bit_length()
        self._sums = np.zeros((tree_count, 2 * self._leaf_count))
        # Compiles both kernels now, so that no real-time episode waits for them.
        self[np.zeros(0, np.int64), np.zeros(0, np.int64)] = 0.0
        _find_leaves(self._sums[0], np.zeros(0))

    @property
    def totals(self) -> np.ndarray:
        return self._sums[:, 1]

    def __getitem__(self, key: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        trees, leaves = key
        return self._sums[trees, self._leaf_count + leaves]

    def __setitem__(self, key: tuple[np.ndarray, np.ndarray], weights: np.ndarray | float) -> None:
        trees, leaves = key
        nodes = self._leaf_count + leaves
        _set_weights(self._sums, trees.astype(np.int64), nodes, np.full(len(nodes), weights, np.float64))

    def sample(self, tree: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Stratified: one leaf from each of `count` equal intervals of the tree's total weight."""
        prefix_sums = (np.arange(count) + rng.random(count)) * (self.totals[tree] / count)
        return _find_leaves(self._sums[tree], prefix_sums)


@compile_entry_point
def _set_weights(sums: np.ndarray, trees: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> None:
    for index, node in enumerate(nodes):
        tree = trees[index]
        sums[tree, node] = weights[index]
        while node > 1:
            node //= 2
            # Recomputed from the children, since adding differences would accumulate rounding errors.
            sums[tree, node] = sums[tree, 2 * node] + sums[tree, 2 * node + 1]


@compile_entry_point
def _find_leaves(sums: np.ndarray, prefix_sums: np.ndarray) -> np.ndarray:
    leaf_count = len(sums) // 2
    leaves = np.empty(len(prefix_sums), np.int64)
    for index, prefix_sum in enumerate(prefix_sums):
        node = 1
        while node < leaf_count:
            node *= 2
            if prefix_sum >= sums[node] and sums[node + 1] > 0:
                prefix_sum -= sums[node]
                node += 1
        leaves[index] = node - leaf_count
    return leaves
