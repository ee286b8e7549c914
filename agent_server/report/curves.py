"""Reduces a run's measurements to a curve, and several seeds' curves to a mean and confidence interval."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from agent_server.report.history import Series

INTERVAL_COUNT = 100
WINDOW_SIZE = 20
CONFIDENCE = 0.95

Reducer = Callable[[Series, np.ndarray], np.ndarray]  # a value at each of the given ticks, or NaN


def compute_curve_ticks(total_ticks: int) -> np.ndarray:
    """The ticks at which a curve is sampled."""
    return np.unique(np.linspace(0, total_ticks, INTERVAL_COUNT + 1).round().astype(np.int64))


def _count_measurements(series: Series, query_ticks: np.ndarray) -> np.ndarray:
    return np.searchsorted(series.ticks, query_ticks, side="right")


def _compute_prefix_sums(series: Series) -> np.ndarray:
    return np.concatenate([[0.0], np.cumsum(series.values)])


def compute_moving_average(series: Series, query_ticks: np.ndarray) -> np.ndarray:
    """The mean of the last WINDOW_SIZE measurements, or of all since the previous point if there are more."""
    stop, sums = _count_measurements(series, query_ticks), _compute_prefix_sums(series)
    start = np.minimum(np.maximum(stop - WINDOW_SIZE, 0), np.concatenate([[0], stop[:-1]]))
    return (sums[stop] - sums[start]) / np.where(stop > start, stop - start, np.nan)


def compute_cumulative_sum(series: Series, query_ticks: np.ndarray) -> np.ndarray:
    return _compute_prefix_sums(series)[_count_measurements(series, query_ticks)]


def select_latest_values(series: Series, query_ticks: np.ndarray) -> np.ndarray:
    return np.array([0.0, *series.values])[_count_measurements(series, query_ticks)]


@dataclass(frozen=True)
class ConfidenceBand:
    """A mean over seeds and its confidence interval, which is NaN where fewer than two have a value."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seed_counts: np.ndarray


def aggregate_seeds(rows: ArrayLike, limits: tuple[float, float] = (-np.inf, np.inf)) -> ConfidenceBand:
    """Student's t interval over the first axis, ignoring NaN, clipped to `limits`."""
    from scipy.special import stdtrit

    values = np.asarray(rows, np.float64)
    seed_counts = np.isfinite(values).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(values, axis=0) / seed_counts
        standard_error = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (seed_counts - 1) / seed_counts)
    half_width = stdtrit(seed_counts - 1, (1 + CONFIDENCE) / 2) * standard_error
    return ConfidenceBand(
        mean, np.clip(mean - half_width, *limits), np.clip(mean + half_width, *limits), seed_counts
    )
