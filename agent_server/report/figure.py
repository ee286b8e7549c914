"""The figure and table types, and the shared plot style."""

import csv
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.figure
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from agent_server.report.groups import Group

# The Okabe-Ito palette, which is distinguishable with the common color vision deficiencies.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
LINE_STYLES = ("-", "--", ":", "-.")
WIDTH, PANEL_HEIGHT, LEGEND_ROW_HEIGHT = 10.0, 2.9, 0.22  # inches
LEGEND_WIDTH_CHARACTERS = 130  # across the figure
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")
STYLE = {
    "text.parse_math": False,  # labels are user input, and may contain dollar signs
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "savefig.dpi": 130,
}


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def to_csv(self) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows(map(_format_cell, row) for row in (self.columns, *self.rows))
        return text.getvalue().encode()


def _format_cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run it as a formula
        return "'" + value if value.lstrip(" ").startswith(FORMULA_PREFIXES) else value
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.10g}"
    return value


@dataclass(frozen=True)
class Figure:
    name: str  # of its PNG and CSV files
    title: str
    caption: str
    drawing: matplotlib.figure.Figure
    data: Table

    def to_png(self) -> bytes:
        buffer = io.BytesIO()
        self.drawing.savefig(buffer, format="png")
        return buffer.getvalue()


@contextmanager
def apply_plot_style() -> Iterator[None]:
    """Must enclose both drawing and saving."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables have the label in full
        yield


def get_line_style(group: Group) -> dict[str, Any]:
    cycle, color_index = divmod(group.index, len(COLORS))
    return {
        "color": COLORS[color_index],
        "linestyle": LINE_STYLES[cycle % len(LINE_STYLES)],
        "linewidth": 1.6,
    }


def create_panels(
    panel_count: int, height: float = PANEL_HEIGHT, columns: int = 3
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    columns = min(panel_count, columns)
    rows = math.ceil(panel_count / columns)
    drawing = matplotlib.figure.Figure((WIDTH, rows * height), layout="constrained")
    return drawing, [drawing.add_subplot(rows, columns, index + 1) for index in range(panel_count)]


def add_legend(drawing: matplotlib.figure.Figure, entries: dict[str, dict[str, Any]]) -> None:
    """Below the panels, which keep their size. `entries` has a line's style for each label."""
    labels = [textwrap.fill(label, LEGEND_WIDTH_CHARACTERS) for label in entries]
    columns = max(1, LEGEND_WIDTH_CHARACTERS // (max(map(len, labels)) + 8))
    line_count = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    drawing.set_figheight(drawing.get_figheight() + line_count * LEGEND_ROW_HEIGHT)
    handles = [Line2D([], [], **style) for style in entries.values()]
    legend = drawing.legend(
        handles, ["-"] * len(labels), loc="outside lower center", ncols=columns, frameon=False
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # `legend` itself may drop a label that starts with an underscore
