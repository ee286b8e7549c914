"""The results as numbers: a row for each run, and one for each group."""

from typing import Any

import numpy as np

from agent_server.report.curves import WINDOW_SIZE, aggregate_seeds
from agent_server.report.figure import Table
from agent_server.report.groups import Comparison, Group
from agent_server.report.runs import Run

COST_METRICS = ("resets", "seconds", "expert_labels")
EVALUATION_METRICS = ("success_rate", "all_subgoals_rate", "mean_return", "mean_ticks")
RATE_METRICS = ("training_success", "success_rate", "all_subgoals_rate")


def build_run_row(run: Run) -> dict[str, Any]:
    """A metric that the run lacks is NaN."""
    recent_successes = run.history.series["success", ""].values[-WINDOW_SIZE:]
    score = run.evaluation.model_dump() if run.evaluation else {}
    metrics = {
        "ticks": run.ticks,
        **{name: run.summary.get(name) for name in COST_METRICS},
        "training_success": float(np.mean(recent_successes)) if recent_successes else None,
        **{name: score.get(name) for name in ("episodes", *EVALUATION_METRICS)},
    }
    state = "solved" if run.is_solved else "finished" if run.is_finished else "unfinished"
    identifiers = {
        "run": str(run.path),
        "preset": run.settings["preset"],
        "seed": run.settings["seed"],
        "state": state,
    }
    return identifiers | {name: np.nan if value is None else value for name, value in metrics.items()}


def build_group_row(group: Group) -> dict[str, Any]:
    rows = [build_run_row(run) for run in group.runs]
    states = [row["state"] for row in rows]
    result = {"group": group.label, "preset": rows[0]["preset"], "runs": len(rows)}
    result |= {state: states.count(state) for state in ("solved", "unfinished")}
    for name in ("ticks", *COST_METRICS, "training_success", *EVALUATION_METRICS):
        limits = (0, 1) if name in RATE_METRICS else (-np.inf if name == "mean_return" else 0, np.inf)
        band = aggregate_seeds([row[name] for row in rows], limits)
        result |= {name: float(band.mean), f"{name}_low": float(band.low), f"{name}_high": float(band.high)}
    return result


def build_result_rows(comparison: Comparison) -> dict[str, list[dict[str, Any]]]:
    groups = comparison.groups
    return {
        "groups": [build_group_row(group) for group in groups],
        "runs": [{"group": group.label} | build_run_row(run) for group in groups for run in group.runs],
        "splits": [
            {
                "group": group.label,
                "seed": run.settings["seed"],
                "ticks": split.ticks,
                "subgoal": split.subgoal,
                "at": split.at,
            }
            | dict(zip("xyz", split.position, strict=True))
            for group in groups
            for run in group.runs
            for split in run.history.splits
        ],
    }


def convert_to_table(rows: list[dict[str, Any]]) -> Table:
    return Table(list(rows[0]), [list(row.values()) for row in rows])
