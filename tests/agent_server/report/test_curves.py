import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from agent_server.report.curves import (
    WINDOW_SIZE,
    aggregate_seeds,
    compute_cumulative_sum,
    compute_curve_ticks,
    compute_moving_average,
    select_latest_values,
)
from agent_server.report.groups import build_comparisons
from agent_server.report.history import MIN_KEPT_PATHS, History, Series
from agent_server.report.runs import read_run
from tests.agent_server.report.synthetic_runs import SUBGOALS, make_episode_record, make_run


def get_subgoal_values(history):
    return {key: series.values for key, series in history.series.items() if key[1] or key[0] == "accuracy"}


def test_a_rejected_selection_counts_against_the_meta_controller_alone():
    attempts = [("axe", True, True, 30), ("goal", False, False, 0)]
    history = History(SUBGOALS, [make_episode_record(30, attempts=attempts, status="abandoned")])
    assert get_subgoal_values(history) == {
        ("accuracy", ""): [1, 0],
        ("attempt_success", "axe"): [1],
        ("actions", "axe"): [30],
        ("success_ticks", "axe"): [30],
    }
    assert history.series["success", ""].values == [0] and not history.series["return", ""].values


def test_a_flat_agent_attempts_the_subgoals_in_order():
    history = History(
        SUBGOALS,
        [make_episode_record(100, met=(10, 35, None)), make_episode_record(200, met=(None, 5, None))],
    )
    assert get_subgoal_values(history) == {
        ("attempt_success", "axe"): [1, 0],
        ("attempt_success", "log"): [1],
        ("attempt_success", "goal"): [0],
        ("actions", "axe"): [10, 100],
        ("actions", "log"): [25],
        ("actions", "goal"): [65],
        ("success_ticks", "axe"): [10],
        ("success_ticks", "log"): [25],
    }


def test_unscored_episodes_add_no_measurements():
    history = History(
        SUBGOALS, [make_episode_record(100, succeeded=True, scored=False), {"type": "learner", "ticks": 500}]
    )
    assert (history.ticks, history.series, history.paths) == (500, {}, [])


def test_an_episode_without_movement_has_no_path():
    assert not History(SUBGOALS, [make_episode_record(1, path=[[3.5, 0.5], [3.5, 0.5]])]).paths


def test_a_long_run_keeps_a_bounded_and_even_sample_of_its_paths():
    ticks = [path.ticks for path in History((), map(make_episode_record, range(5000))).paths]
    assert (
        MIN_KEPT_PATHS <= len(ticks) < 2 * MIN_KEPT_PATHS
        and len(set(np.diff(ticks))) == 1
        and ticks[-1] > 4980
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(-9, 9)), max_size=80), st.integers(1, 5000))
def test_curves_agree_with_their_definitions(points, end):
    points.sort()
    series, query_ticks = (
        Series([tick for tick, _ in points], [value for _, value in points]),
        compute_curve_ticks(end),
    )
    previous_count = 0
    for tick, mean, total, last in zip(
        query_ticks,
        *(
            reduce(series, query_ticks)
            for reduce in (compute_moving_average, compute_cumulative_sum, select_latest_values)
        ),
        strict=True,
    ):
        seen = [value for point_tick, value in points if point_tick <= tick]
        window, previous_count = seen[-max(WINDOW_SIZE, len(seen) - previous_count) :], len(seen)
        assert mean == pytest.approx(np.mean(window) if window else np.nan, nan_ok=True)
        assert (total, last) == (sum(seen), seen[-1] if seen else 0)


def test_the_interval_is_students_t_over_the_seeds_that_have_a_value():
    nan = np.nan
    band = aggregate_seeds([[1, 1, 5, nan], [2, nan, nan, nan], [6, 2, nan, nan]])
    for column, sample in enumerate(([1, 2, 6], [1, 2])):
        assert (band.low[column], band.high[column]) == pytest.approx(
            stats.ttest_1samp(sample, 0).confidence_interval()
        )
    np.testing.assert_equal(band.mean, [3, 1.5, 5, nan])
    assert band.seed_counts.tolist() == [3, 2, 1, 0] and np.isnan(band.low[2:]).all()


def test_a_solved_run_keeps_its_value_and_an_unfinished_one_drops_out(tmp_path):
    runs = [
        make_run(tmp_path / "solved", [make_episode_record(105, succeeded=True)], solved=True, seed=0),
        make_run(tmp_path / "stopped", [make_episode_record(100, succeeded=True)], state="stopped", seed=1),
        make_run(tmp_path / "slow", [make_episode_record(100), make_episode_record(1000)], seed=2),
    ]
    ((group,),) = (comparison.groups for comparison in build_comparisons([*map(read_run, runs)]))
    band = group.compute_curve("success", "", compute_moving_average, (0, 1))
    assert (band.seed_counts[10], band.seed_counts[-1], band.mean[-1], band.low[-1], band.high[-1]) == (
        2,
        2,
        0.5,
        0,
        1,
    )


@pytest.mark.parametrize(
    ("changes", "labels"),
    [
        ([{}, {"seed": 1, "ticks": 5, "threads": 2}], ["hg-dagger-dqn"]),
        ([{}, {"agent": "dqn"}], ["hg-dagger-dqn", "dqn"]),
        ([{}, {"preset": "paper"}], ["hg-dagger-dqn, fast", "hg-dagger-dqn, paper"]),
        (
            [{"envs": 2}, {"envs": 2, "learning": {"double": True}}],
            ["hg-dagger-dqn", "hg-dagger-dqn, learning.double=true"],
        ),
    ],
)
def test_groups_are_labeled_by_what_differs(tmp_path, changes, labels):
    runs = [read_run(make_run(tmp_path / str(n), **overrides)) for n, overrides in enumerate(changes)]
    assert [group.label for group in build_comparisons(runs)[0].groups] == labels


def test_reading_curves_loads_no_heavy_library():
    code = (
        "import sys, agent_server.report.groups; assert not {'torch', 'matplotlib', 'ray'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
