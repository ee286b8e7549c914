"""Novelty bonuses, and the archive of routes."""

import numpy as np
import pytest

from agent_server.policies.novelty import EpisodeVisits, VisitCounts, compute_frame_cells
from agent_server.policies.route_archive import NO_ROUTE_ACTION, RouteArchive, RouteFollower

ROW = np.array([0])


def test_the_bonus_is_for_an_episodes_first_visit_and_higher_for_a_rare_cell():
    counts, visits, rows = VisitCounts(), EpisodeVisits(2), np.arange(2)
    counts.counts[[1, 2]] = 99
    cells, is_below_start = np.array([[1, 2], [3, 4]]), np.zeros(2, bool)
    common, rare = counts.record_visits(cells, visits.mark_visits(rows, cells), is_below_start)
    assert (rare / common, (common + rare) / 2) == pytest.approx((10, 1))
    visits.clear_visits(1)
    assert (counts.record_visits(cells, visits.mark_visits(rows, cells), is_below_start) > 0).tolist() == [
        False,
        True,
    ]


def test_frame_cells_ignore_noise_and_separate_views():
    frames = np.full((3, 84, 84), 120, np.uint8)
    frames[1] += np.random.default_rng(0).integers(8, size=(84, 84), dtype=np.uint8)
    frames[2, :42] = 10
    plain, noisy, other = compute_frame_cells(frames)
    assert (plain == noisy).all() and (plain != other).all()


def play_episode(follower, macro_actions, cells, succeeded=False):
    follower.begin_episode(0, follows_route=False)
    for macro_action, cell in zip(macro_actions, cells, strict=True):
        follower.record_steps(ROW, np.array([macro_action]), np.array([[cell, cell]]))
    follower.end_episode(0, succeeded)


@pytest.fixture(name="follower")
def create_follower():
    """Cell 7 is the only rare one. Its shortest route is the macro-actions 4 and 5, through cell 6."""
    counts = VisitCounts()
    counts.counts[[5, 6]] = 10**6
    follower = RouteFollower(RouteArchive(counts, np.random.default_rng(0), episode_steps=20), 1)
    play_episode(follower, [1, 2, 3, 0], [5, 6, 7, 7])
    play_episode(follower, [4, 5, 0], [6, 7, 7])
    follower.begin_episode(0, follows_route=True)
    return follower


def follow_route(follower, cells):
    macro_actions = []
    for cell in cells:
        macro_actions += follower.get_next_actions(ROW)[0].tolist()
        follower.record_steps(ROW, np.array(macro_actions[-1:]), np.array([[cell, cell]]))
    return macro_actions, follower.get_next_actions(ROW)[1].item()


def test_the_shortest_route_to_a_rare_cell_is_repeated_and_then_left_at_random(follower):
    assert follow_route(follower, [6, 7]) == ([4, 5], True)


def test_a_route_is_abandoned_where_another_cell_occurs(follower):
    assert follow_route(follower, [5, 7]) == ([4, NO_ROUTE_ACTION], False)
