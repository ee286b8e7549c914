"""The learning curves: figures 4 to 11 of Fujimura and Kaneko (2018), success, and expert label counts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from agent_server.report.curves import (
    ConfidenceBand,
    Reducer,
    compute_cumulative_sum,
    compute_moving_average,
    select_latest_values,
)
from agent_server.report.figure import Figure, Table, add_legend, create_panels, get_line_style
from agent_server.report.groups import Comparison, Group

RATE_LIMITS, COUNT_LIMITS, NO_LIMITS = (0.0, 1.0), (0.0, np.inf), (-np.inf, np.inf)
Y_LIMIT_FACTOR = 1.2
BAND_COLUMNS = ("mean", "low", "high", "seeds")


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    axis: str
    limits: tuple[float, float]
    measures: dict[str, str]  # the title of each measure's panel
    per_subgoal: bool = False
    reduce: Reducer = compute_moving_average


CHARTS = (
    Chart(
        "success",
        "Success",
        "The fraction of training episodes that succeeded. An abandoned episode counts as a failure.",
        "success rate",
        RATE_LIMITS,
        {"success": "all episodes", "greedy_success": "greedy episodes"},
    ),
    Chart(
        "reward",
        "Reward (figure 4)",
        "The return of training episodes, without those that the agent abandoned.",
        "return",
        NO_LIMITS,
        {"return": ""},
    ),
    Chart(
        "meta-accuracy",
        "Meta-controller accuracy (figure 5)",
        "The fraction of correct subgoal selections, among those that the expert checked.",
        "accuracy",
        RATE_LIMITS,
        {"accuracy": ""},
    ),
    Chart(
        "subgoal-success",
        "Success per subgoal (figures 6 and 7)",
        "The success rate of attempts at each subgoal. A flat agent is assumed to attempt them in order.",
        "success rate",
        RATE_LIMITS,
        {"attempt_success": ""},
        per_subgoal=True,
    ),
    Chart(
        "subgoal-actions",
        "Actions per subgoal (figures 8 and 9)",
        "The cumulative number of actions per subgoal, at one action per tick.",
        "cumulative actions",
        COUNT_LIMITS,
        {"actions": ""},
        per_subgoal=True,
        reduce=compute_cumulative_sum,
    ),
    Chart(
        "subgoal-ticks",
        "Ticks per successful attempt (figures 10 and 11)",
        "The duration of the attempts that achieved their subgoal.",
        "ticks taken",
        COUNT_LIMITS,
        {"success_ticks": ""},
        per_subgoal=True,
    ),
)


def plot_learning_curves(comparison: Comparison) -> Iterator[Figure]:
    for chart in CHARTS:
        subgoals = comparison.subject.spec.subgoals if chart.per_subgoal else ("",)
        keys = [(measure, subgoal) for measure in chart.measures for subgoal in subgoals]
        if groups := [
            group for group in comparison.groups if any(group.has_measurements(*key) for key in keys)
        ]:
            # An empty panel for a subgoal is informative: no agent reached it.
            plotted_keys = [
                key
                for key in keys
                if chart.per_subgoal or any(group.has_measurements(*key) for group in groups)
            ]
            yield _draw_chart(chart, plotted_keys, groups)


def _draw_chart(chart: Chart, keys: list[tuple[str, str]], groups: list[Group]) -> Figure:
    drawing, all_axes = create_panels(len(keys))
    rows: list[tuple] = []
    for axes, (measure, subgoal) in zip(all_axes, keys, strict=True):
        for group in groups:
            band = group.compute_curve(measure, subgoal, chart.reduce, chart.limits)
            _plot_band(axes, group, group.ticks, band)
            rows += [
                (group.label, subgoal or measure, *point) for point in _list_band_rows(band, group.ticks)
            ]
        axes.set_title(subgoal or chart.measures[measure])
        axes.set_xlim(0, max(1, *(group.ticks[-1] for group in groups)))
        _format_axes(axes, "ticks of training", chart.limits)
        if not any(group.has_measurements(measure, subgoal) for group in groups):
            axes.text(0.5, 0.5, "none yet", transform=axes.transAxes, ha="center", color="gray")
    all_axes[0].set_ylabel(chart.axis)
    if chart.limits == COUNT_LIMITS:
        # One scale for all subgoals, set by the means: an interval over two seeds can be far taller.
        top = Y_LIMIT_FACTOR * max(1, *(mean for _, _, _, mean, *_ in rows))
        for axes in all_axes:
            axes.set_ylim(0, top)
    add_legend(drawing, {group.label: get_line_style(group) for group in groups})
    columns = ("group", "subgoal" if chart.per_subgoal else "measure", "ticks", *BAND_COLUMNS)
    return Figure(chart.name, chart.title, chart.caption, drawing, Table(columns, rows))


def plot_expert_labels(comparison: Comparison) -> Iterator[Figure]:
    label_counts = {
        group.index: group.compute_curve("labels", "", select_latest_values, COUNT_LIMITS).mean
        for group in comparison.groups
    }
    groups = [
        group
        for group in comparison.groups
        if group.has_measurements("success") and (label_counts[group.index] > 0).any()
    ]
    if not groups:
        return
    drawing, (axes,) = create_panels(1)
    rows = []
    for group in groups:
        band = group.compute_curve("success", "", compute_moving_average, RATE_LIMITS)
        _plot_band(axes, group, label_counts[group.index], band)
        rows += [
            (group.label, *point) for point in _list_band_rows(band, group.ticks, label_counts[group.index])
        ]
    axes.set_xlim(left=0)
    axes.set_ylabel("success rate")
    _format_axes(axes, "cumulative expert labels", RATE_LIMITS)
    add_legend(drawing, {group.label: get_line_style(group) for group in groups})
    caption = (
        "Success in training against the labels that the expert had given by then, both as means over seeds."
    )
    data = Table(("group", "ticks", "labels", *BAND_COLUMNS), rows)
    yield Figure("expert-labels", "Expert labels against success", caption, drawing, data)


def _plot_band(axes: Axes, group: Group, x_values: np.ndarray, band: ConfidenceBand) -> None:
    style = get_line_style(group)
    axes.fill_between(x_values, band.low, band.high, color=style["color"], alpha=0.15, linewidth=0)
    # A dot marks the end, and makes a curve with one point visible.
    last = np.flatnonzero(band.seed_counts)[-1:].tolist()
    axes.plot(x_values, band.mean, marker="o", markersize=3.5, markevery=last, clip_on=False, **style)


def _list_band_rows(band: ConfidenceBand, *x_values: np.ndarray) -> list[tuple]:
    columns = (*x_values, band.mean, band.low, band.high, band.seed_counts)
    return list(zip(*(column[band.seed_counts > 0].tolist() for column in columns), strict=True))


def _format_axes(axes: Axes, x_label: str, limits: tuple[float, float]) -> None:
    axes.set_xlabel(x_label)
    axes.grid()
    axes.set_axisbelow(True)
    integer_axes: list[Axis] = [axes.xaxis]
    if limits == RATE_LIMITS:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif limits == COUNT_LIMITS:
        integer_axes.append(axes.yaxis)
    for axis in integer_axes:
        axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(EngFormatter(sep=""))
