"""Writes a report: a self-contained HTML page, and each figure as PNG and CSV beside it."""

import base64
import logging
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from agent_server.report import curves
from agent_server.report.discovery import plot_discovery_stages
from agent_server.report.figure import Figure, apply_plot_style, get_line_style
from agent_server.report.groups import Comparison, build_comparisons
from agent_server.report.learning import plot_expert_labels, plot_learning_curves
from agent_server.report.runs import read_runs
from agent_server.report.tables import build_result_rows, convert_to_table
from agent_server.report.trajectories import plot_trajectories
from agent_server.runs.sweep_records import read_manifest

log = logging.getLogger(__name__)

PAGE_NAME = "report.html"
# To add a figure, add its function here. One that has nothing to show yields nothing.
FIGURES: list[Callable[[Comparison], Iterable[Figure]]] = [
    plot_learning_curves,
    plot_expert_labels,
    plot_trajectories,
    plot_discovery_stages,
]
BACKEND_DESCRIPTIONS = {"sim": "the simulator", "grid": "the grid world", "malmo": "a Malmo client"}


def write_report(directories: Sequence[Path], output_directory: Path) -> Path:
    """Report on every run in or under `directories`, and return the page's path."""
    runs, errors = read_runs(directories)
    omissions = [f"Omitted from this report: {error}" for error in errors]
    for omission in omissions:
        log.warning("%s", omission)
    sweeps = [
        read_manifest(directory) for directory in dict.fromkeys(run.path.resolve().parent for run in runs)
    ]
    comparisons = build_comparisons(runs)
    output_directory.mkdir(parents=True, exist_ok=True)
    with apply_plot_style():
        sections = [
            _build_section(comparison, output_directory, _format_file_prefix(comparison, comparisons))
            for comparison in comparisons
        ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters["number"] = lambda value, format_spec: (
        "\N{EN DASH}" if math.isnan(value) else format(value, format_spec)
    )
    page = templates.get_template(PAGE_NAME).render(
        title=(len(sweeps) == 1 and sweeps[0].title) or "Cairn report",
        notes=dict.fromkeys([*(sweep.note for sweep in sweeps if sweep.note), *omissions]),
        sections=sections,
        window=curves.WINDOW_SIZE,
        confidence=f"{curves.CONFIDENCE:.0%}",
    )
    (output_directory / PAGE_NAME).write_text(page, encoding="utf-8", errors="replace")
    return output_directory / PAGE_NAME


def _format_file_prefix(comparison: Comparison, comparisons: list[Comparison]) -> str:
    if len(comparisons) == 1:
        return ""
    words = re.findall(r"[A-Za-z0-9]+", comparison.title)
    return "-".join([str(comparisons.index(comparison) + 1), *words])[:80] + "-"


def _build_section(comparison: Comparison, output_directory: Path, prefix: str) -> dict[str, Any]:
    def write_file(name: str, content: bytes) -> dict[str, str]:
        (output_directory / (prefix + name)).write_bytes(content)
        return {"name": prefix + name, "base64": base64.b64encode(content).decode()}

    tables = build_result_rows(comparison)
    return {
        "title": comparison.title,
        "backend": BACKEND_DESCRIPTIONS[comparison.subject.backend],
        "colors": {group.label: get_line_style(group)["color"] for group in comparison.groups},
        **tables,
        "files": {
            name: write_file(f"{name}.csv", convert_to_table(rows).to_csv())
            for name, rows in tables.items()
            if rows
        },
        "figures": [
            {
                "title": figure.title,
                "caption": figure.caption,
                "png": write_file(f"{figure.name}.png", figure.to_png()),
                "csv": write_file(f"{figure.name}.csv", figure.data.to_csv()),
            }
            for plot_figures in FIGURES
            for figure in plot_figures(comparison)
        ],
    }
