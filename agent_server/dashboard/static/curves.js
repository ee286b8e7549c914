// The learning curves. The legend is custom, because Plotly would read a subgoal's name as markup.

import { createElement, getById, renderIfChanged } from "./dom.js";

const COLORS = ["#339af0", "#f59f00", "#cc5de8", "#f06595", "#22b8cf", "#94d82d", "#ff8787", "#845ef7"];
const OVERALL_COLOR = "#12b886";
const DOTTED_MEASURE = "greedy_success";
const AXIS = { gridcolor: "rgba(128, 140, 160, 0.2)", zeroline: false, automargin: true };

export function showCurves(curves) {
  const colors = curves.map((curve, index) => (curve.measure === "attempt_success" ? COLORS[index % COLORS.length] : OVERALL_COLOR));
  const entries = curves.map(({ name, measure }, index) => ({ name, dotted: measure === DOTTED_MEASURE, color: colors[index] }));
  renderIfChanged(getById("legend"), entries, () => entries.map(createLegendEntry));

  const traces = curves.map((curve, index) => ({
    x: curve.ticks,
    y: curve.values,
    yaxis: curve.measure === "return" ? "y2" : "y",
    mode: curve.ticks.length > 1 ? "lines" : "markers",
    line: { color: colors[index], width: 2, dash: entries[index].dotted ? "dot" : "solid" },
    hoverinfo: "x+y",
  }));
  const layout = {
    margin: { l: 10, r: 10, t: 6, b: 10 },
    font: { family: "system-ui, sans-serif", color: getComputedStyle(getById("legend")).color },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: "x",
    uirevision: "keep the zoom",
    xaxis: { ...AXIS, title: { text: "ticks", standoff: 4 }, rangemode: "tozero" },
    yaxis: { ...AXIS, range: [-0.03, 1.03], tickformat: ".0%", fixedrange: true },
    yaxis2: { ...AXIS, overlaying: "y", side: "right", showgrid: false, fixedrange: true },
  };
  return Plotly.react(getById("curves"), traces, layout, { displayModeBar: false, responsive: true });
}

function createLegendEntry({ name, dotted, color }) {
  const entry = createElement("li", {}, name);
  entry.style.setProperty("--color", color);
  entry.style.setProperty("--dash", dotted ? "dotted" : "solid");
  return entry;
}
