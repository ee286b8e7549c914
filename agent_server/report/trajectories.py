"""Episode trajectories, drawn on the map."""

from collections.abc import Iterator
from typing import Any

from matplotlib.collections import LineCollection

from agent_server.report.figure import Figure, Table, add_legend
from agent_server.report.groups import Comparison, Group
from agent_server.report.history import EpisodePath
from agent_server.report.map_axes import create_map_panels, render_mission_map
from env_bridge.sim import Map

PERIOD_COUNT = 4
EPISODES_PER_PERIOD = 8
STYLE_BY_SUCCESS: dict[bool, dict[str, Any]] = {
    False: {"color": "#d55e00", "linewidth": 0.9},
    True: {"color": "#0050c8", "linewidth": 1.2},
}
SPLIT_STYLE: dict[str, Any] = {
    "marker": "*",
    "markersize": 12,
    "color": "gold",
    "markeredgecolor": "black",
    "linestyle": "",
}
LABEL_BOX_STYLE = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
COLUMNS = ("group", "seed", "episode", "ticks", "won", "x", "z")


def plot_trajectories(comparison: Comparison) -> Iterator[Figure]:
    if groups := [group for group in comparison.groups if any(run.history.paths for run in group.runs)]:
        mission_map = render_mission_map(comparison.subject)
        yield from (_draw_group(group, mission_map) for group in groups)


def _draw_group(group: Group, mission_map: Map | None) -> Figure:
    run = next(run for run in group.runs if run.history.paths)
    drawing, all_axes = create_map_panels(mission_map, PERIOD_COUNT)
    plotted_paths: list[EpisodePath] = []
    for period, axes in enumerate(all_axes):
        start, stop = (run.ticks * edge // PERIOD_COUNT for edge in (period, period + 1))
        paths = [path for path in run.history.paths if start < path.ticks <= stop][-EPISODES_PER_PERIOD:]
        for succeeded, style in STYLE_BY_SUCCESS.items():
            lines = [path.points for path in paths if path.succeeded == succeeded]
            axes.add_collection(LineCollection(lines, alpha=0.7, **style))
        for split in (split for split in run.history.splits if split.ticks <= stop):
            position_xz = split.position[0], split.position[2]
            axes.plot(*position_xz, **SPLIT_STYLE)
            axes.annotate(split.at, position_xz, (6, 6), textcoords="offset points", bbox=LABEL_BOX_STYLE)
        axes.autoscale_view()  # only where there is no map
        axes.set_title(f"by {stop:,} ticks")
        plotted_paths += paths
    add_legend(
        drawing,
        {"success": STYLE_BY_SUCCESS[True], "no success": STYLE_BY_SUCCESS[False]}
        | ({"split": SPLIT_STYLE} if run.history.splits else {}),
    )
    seed = run.settings["seed"]
    rows = [
        (group.label, seed, path.episode, path.ticks, int(path.succeeded), *point)
        for path in plotted_paths
        for point in path.points
    ]
    caption = (
        f"Up to {EPISODES_PER_PERIOD} episodes from the end of each quarter of training, "
        f"with seed {seed}. North is up."
    )
    return Figure(f"paths-{group.index + 1}", f"Paths: {group.label}", caption, drawing, Table(COLUMNS, rows))
