import numpy as np

from agent_server.core.context_id import decode_rank, encode_context_id
from agent_server.replay.buffer import make_row_dtype
from env_bridge.mission.limits import MAX_ITEMS


def test_every_item_and_reward_count_has_its_own_id_in_replay():
    ranks, item_indices, reward_counts = np.mgrid[0:64:63, : MAX_ITEMS + 1, :64].reshape(3, -1)
    inventories = np.eye(MAX_ITEMS + 1, MAX_ITEMS, dtype=np.int16)[item_indices]
    context_ids = encode_context_id(ranks, inventories, reward_counts)
    stored_ids = context_ids.astype(make_row_dtype((1, 1, 1))["context_id"])
    assert len(np.unique(stored_ids)) == len(ranks)
    assert np.array_equal(decode_rank(stored_ids), ranks)


def test_ids_in_stored_runs_keep_their_meaning():
    inventory = np.zeros(MAX_ITEMS, np.int16)
    inventory[[0, 11]] = 1, 5
    assert encode_context_id(3, inventory, 15) == 0x3F801
