// Selects the run, and keeps each part of the page up to date.

import { getJson, pollUntilAborted, selectedRun } from "./api.js";
import { showCurves } from "./curves.js";
import { createElement, formatCount, formatScore, getById, renderIfChanged, showError } from "./dom.js";
import { initLabelPanel } from "./expert.js";
import { createMap } from "./map.js";
import { refreshVersions, showBridges } from "./tables.js";
import { showViews } from "./views.js";

const STATUS_INTERVAL_MS = 1000;
const HISTORY_INTERVAL_MS = 2000;
const RUNS_INTERVAL_MS = 5000;
const STATE_CLASSES = { running: "good", solved: "good", diverged: "bad", "no reply": "bad" };

const getRunUrl = (run) => `?${new URLSearchParams({ run })}`;
const errors = new Map();
let mission;

// Polls `step`, and shows its error at the top of the page until it succeeds again.
function pollWithErrorBanner(intervalMs, step) {
  pollUntilAborted(intervalMs, async () => {
    await step().then(() => errors.delete(step), (error) => errors.set(step, error));
    showError("error", errors.values().next().value);
    if (errors.has(refreshStatus)) showState("no reply");
  });
}

function showState(state) {
  const className = `chip ${STATE_CLASSES[state] ?? ""}`;
  Object.assign(getById("state"), { hidden: false, textContent: state, className });
}

async function refreshRuns() {
  if (selectedRun === null) return location.replace(getRunUrl(await getJson("first")));
  const runs = await getJson("runs");
  renderIfChanged(getById("runs"), runs, () => runs.map((run) => new Option(run, run, false, run === selectedRun)));
}

async function refreshStatus() {
  const status = await getJson("status");
  mission ??= await openRun(status);
  if (status.start !== mission.start) return location.reload(); // the server was restarted
  showState(status.solved && status.state === "finished" ? "solved" : status.state);
  getById("about").textContent = `${status.agent} · ${status.preset} · ${status.backend} · seed ${status.seed}`;
  renderIfChanged(getById("statistics"), listStatistics(status), (all) => all.map(createTile));
  showViews(status.bridges ?? [], mission);
  showBridges(status.bridges);
  await refreshVersions();
}

async function openRun({ start, asks: hasHumanExpert }) {
  const description = await getJson("mission");
  document.title = `${description.name} · Cairn`;
  getById("mission").textContent = description.name;
  getById("run").hidden = false;
  if (hasHumanExpert) initLabelPanel(description);
  const drawPaths = createMap(getById("paths"), description.ground);
  let drawnOffset;
  pollWithErrorBanner(HISTORY_INTERVAL_MS, async () => {
    const { read, curves, paths } = await getJson("history");
    if (read === drawnOffset) return;
    drawPaths(paths.map(({ points, won }) => ({ points, kind: won ? "success" : "other" })));
    await showCurves(curves);
    drawnOffset = read;
  });
  return { ...description, start };
}

function listStatistics(status) {
  const isRunning = "ticks_per_second" in status;
  return [
    ["Ticks", formatCount(status.ticks), isRunning ? `${formatCount(Math.round(status.ticks_per_second))}/s` : ""],
    ["Greedy episodes", ...formatScore(status.greedy)],
    ["Episodes", formatCount(status.episodes)],
    ["Updates", formatCount(status.updates)],
    ["Expert labels", formatCount(status.expert_labels)],
    ["Time", formatDuration(Math.round(status.seconds))],
  ];
}

function formatDuration(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours) return `${hours} h ${minutes} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

function createTile([name, value, detail = ""]) {
  const term = createElement("dt", {}, name, createElement("small", {}, detail));
  return createElement("div", {}, term, createElement("dd", {}, value));
}

getById("runs").onchange = (event) => location.assign(getRunUrl(event.target.value));
pollWithErrorBanner(RUNS_INTERVAL_MS, refreshRuns);
if (selectedRun !== null) pollWithErrorBanner(STATUS_INTERVAL_MS, refreshStatus);
