"""Each stage's subgoals and learned plan, drawn on the map, for the agents that discover subgoals."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes

from agent_server.agents.discovery.state import Stage
from agent_server.presets import UHRL_AGENTS
from agent_server.report.figure import COLORS, Figure, Table, add_legend
from agent_server.report.groups import Comparison
from agent_server.report.map_axes import create_map_panels, render_mission_map
from agent_server.report.runs import Run
from agent_server.runs.discovered_subgoals import read_discovered_subgoals
from agent_server.runs.headers import read_versions

CENTROID_STYLE: dict[str, Any] = {"marker": "o", "markersize": 13, "color": COLORS[5], "linestyle": ""}
ANOMALY_STYLE: dict[str, Any] = {"marker": "s", "markersize": 12, "color": COLORS[4], "linestyle": ""}
PLAN_STYLE = {"color": COLORS[1], "linewidth": 1.6}
COLUMNS = ("group", "seed", "stage", "ticks", "subgoal", "name", "x", "z", "place_in_plan")


def plot_discovery_stages(comparison: Comparison) -> Iterator[Figure]:
    for group in comparison.groups:
        if not (runs_with_stages := [(run, stages) for run in group.runs if (stages := _read_stages(run))]):
            continue
        run, stages = runs_with_stages[0]
        drawing, all_axes = create_map_panels(render_mission_map(comparison.subject), len(stages), columns=3)
        start = run.history.paths[0].points[0] if run.history.paths else None
        for number, (axes, stage) in enumerate(zip(all_axes, stages, strict=True), 1):
            _draw_stage(axes, stage, start)
            plan = " → ".join(map(str, stage.plan)) or "none"
            axes.set_title(f"Stage {number}, {stage.ticks:,} ticks. Plan: {plan}", wrap=True)
        add_legend(
            drawing, {"centroid": CENTROID_STYLE, "anomaly": ANOMALY_STYLE, "learned plan": PLAN_STYLE}
        )
        rows = [
            (
                group.label,
                seed_run.settings["seed"],
                number,
                stage.ticks,
                subgoal,
                name,
                *position_xz,
                _get_plan_position(stage, subgoal),
            )
            for seed_run, run_stages in runs_with_stages
            for number, stage in enumerate(run_stages, 1)
            for subgoal, (name, position_xz) in enumerate(zip(stage.names, stage.positions_xz, strict=True))
        ]
        last_stage = stages[-1]
        names = [f"{index} {name}" for index, name in enumerate(last_stage.names)]
        anomalies = ", ".join(names[len(last_stage.centroids) :]) or "none"
        caption = (
            f"With seed {run.settings['seed']}; the CSV has every seed. The arrows begin at the start of an "
            f"episode, and give the plan's order, not the path. Anomalies: {anomalies}."
        )
        title = f"Discovered subgoals: {group.label}"
        yield Figure(f"stages-{group.index + 1}", title, caption, drawing, Table(COLUMNS, rows))


def _read_stages(run: Run) -> tuple[Stage, ...]:
    if run.subject.agent not in UHRL_AGENTS or not read_versions(run.path):
        return ()
    discovery_state = read_discovered_subgoals(run.path)[1]
    return discovery_state.stages if discovery_state else ()


def _get_plan_position(stage: Stage, subgoal: int) -> int | None:
    return stage.plan.index(subgoal) + 1 if subgoal in stage.plan else None


def _draw_stage(axes: Axes, stage: Stage, start: list[float] | None) -> None:
    waypoints = [(start[0], start[1])] if start else []
    for tail, head in pairwise(waypoints + [stage.positions_xz[subgoal] for subgoal in stage.plan]):
        arrow = {"arrowstyle": "-|>", "shrinkA": 6, "shrinkB": 7, **PLAN_STYLE}
        axes.annotate("", head, tail, arrowprops=arrow, zorder=2)
    for number, position_xz in enumerate(stage.positions_xz):
        axes.plot(
            *position_xz, **(CENTROID_STYLE if number < len(stage.centroids) else ANOMALY_STYLE), zorder=3
        )
        axes.text(*position_xz, str(number), ha="center", va="center_baseline", zorder=4)
    axes.autoscale_view()  # only where there is no map
