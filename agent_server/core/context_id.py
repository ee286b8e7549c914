"""A context id encodes a subgoal, the items held when its segment began, and a count of rewards.

The items distinguish world states, such as a door that one of them opened or a reward already collected.
For a flat agent, the number of positive rewards so far replaces the subgoal as the rank.

Replay and checkpoints store the ids, so their layout is fixed. From the lowest bit: items 0 to 11, the low
4 bits of the reward count, 6 bits of rank, items 12 to 41, and the high 2 bits of the reward count.
"""

import numpy as np
from numpy.typing import ArrayLike

from env_bridge.mission.limits import MAX_ITEMS

ITEM_BITS = (*range(12), *range(22, 10 + MAX_ITEMS))
REWARD_BITS = (*range(12, 16), 52, 53)
RANK_SHIFT = 16
MAX_RANK = 63
MAX_REWARD_COUNT = 2 ** len(REWARD_BITS) - 1

_ITEM_MASKS = 1 << np.array(ITEM_BITS)
_REWARD_MASKS = np.array(
    [
        sum((count >> index & 1) << bit for index, bit in enumerate(REWARD_BITS))
        for count in range(MAX_REWARD_COUNT + 1)
    ]
)


def encode_context_id(rank: ArrayLike, inventory: np.ndarray, reward_count: ArrayLike = 0) -> np.ndarray:
    """Broadcasts over leading axes. `reward_count` counts the attempt's successes that added no item type."""
    item_mask = (inventory != 0) @ _ITEM_MASKS[: inventory.shape[-1]]
    reward_mask = _REWARD_MASKS[np.minimum(reward_count, MAX_REWARD_COUNT)]
    return np.minimum(rank, MAX_RANK) << RANK_SHIFT | reward_mask | item_mask


def decode_rank[Id: (int, np.ndarray)](context_id: Id) -> Id:
    return context_id >> RANK_SHIFT & MAX_RANK


def get_sort_key(context_id: int) -> tuple[int, int, int]:
    """Orders context ids as an episode passes through them: by rank, reward count, then items."""
    reward_count = sum((context_id >> bit & 1) << index for index, bit in enumerate(REWARD_BITS))
    return decode_rank(context_id), reward_count, context_id
