import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_server.planner.graph_builder import fill_gaps
from agent_server.planner.sparse_grid import BlockMap, decode_keys, encode_keys

COORDINATES = st.sampled_from([-30_000_000, -1, 0, 1, 30_000_000])
HEIGHTS_BY_BLOCK = st.dictionaries(st.tuples(COORDINATES, COORDINATES), st.integers(0, 255))


def to_block_map(heights):
    return BlockMap().merge_blocks(
        encode_keys(np.reshape(list(heights), (-1, 2))), np.array(list(heights.values()))
    )


def to_dict(block_map):
    return dict(zip(map(tuple, decode_keys(block_map.keys).tolist()), block_map.heights, strict=True))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(HEIGHTS_BY_BLOCK, HEIGHTS_BY_BLOCK)
def test_block_maps_combine_as_dicts_do(first, second):
    first_map, second_map = to_block_map(first), to_block_map(second)
    minima = {block: min(height, first.get(block, height)) for block, height in (first | second).items()}
    assert list(to_dict(first_map.merge_blocks(*second_map)).items()) == sorted(minima.items())
    assert to_dict(first_map.overwrite_blocks(second_map)) == first | second
    assert to_dict(first_map) == first


def test_a_gap_counts_as_floor_unless_it_contains_a_wall():
    heights = {(0, 0): 4.0, (3, 0): 4.0}
    assert set(to_dict(fill_gaps(to_block_map(heights), BlockMap()))) == {(x, 0) for x in range(4)}
    assert to_dict(fill_gaps(to_block_map(heights), to_block_map({(2, 0): 0}))) == heights
