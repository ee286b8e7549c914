// The policy versions with their buttons, and the bridges' statistics.

import { getJson, postJson } from "./api.js";
import {
  createCell, createChip, createElement, formatCount, formatScore, getById, renderIfChanged, showError,
} from "./dom.js";

const TAGS = ["live", "best", "pinned", "solved"];

async function changePolicy(action, fields) {
  try {
    await postJson(action, fields);
    showError("policy-error", null);
    await refreshVersions();
  } catch (error) {
    showError("policy-error", error);
  }
}

getById("follow").onclick = () => changePolicy("follow");
getById("rollback").onclick = () => changePolicy("rollback");

export async function refreshVersions() {
  const { live, versions } = await getJson("versions");
  const isFollowing = live?.mode === "follow";
  getById("policy-buttons").hidden = !live;
  getById("follow").disabled = isFollowing;
  getById("live").textContent =
    live ? `Live: ${isFollowing ? "the learner" : `version ${live.version}, ${live.mode}`}` : "";
  renderIfChanged(getById("versions"), versions, () =>
    versions.toReversed().map((version) => createVersionRow(version, live)),
  );
}

function createVersionRow(version, live) {
  const tags = TAGS.filter((tag) => version[tag]).map((tag) => createChip(tag, tag === "live" ? "good" : ""));
  const pin = createElement(
    "button",
    {
      hidden: !live,
      disabled: version.live,
      ariaLabel: `Pin version ${version.number}`,
      onclick: () => changePolicy("use", { version: version.number }),
    },
    "Pin",
  );
  const score = version.origin === "pushed" ? `pushed: ${version.source}` : formatScore(version.score).join(" ");
  const cells = [version.number, formatCount(version.ticks), score].map((value) => createCell(value));
  return createElement("tr", {}, ...cells, createCell(...tags), createCell(pin));
}

export function showBridges(bridges) {
  getById("bridge-panel").hidden = !bridges;
  getById("no-bridge").hidden = Boolean(bridges?.length);
  renderIfChanged(getById("bridges"), bridges ?? [], (all) => all.map(createBridgeRow));
}

function createBridgeRow(bridge) {
  const createErrorCountCell = (number) => createElement("td", { className: number ? "bad" : "" }, formatCount(number));
  const createLatencyCell = (name) => createCell(bridge.latency_ms[name]?.toFixed(2) ?? "–");
  const kind = `${bridge.backend} × ${bridge.envs}${bridge.realtime ? ", real time" : ""}`;
  return createElement(
    "tr",
    {},
    createCell(`${bridge.number} · ${kind}`, createElement("div", { className: "muted" }, bridge.name)),
    createCell(formatCount(bridge.ticks)),
    createErrorCountCell(bridge.missed_ticks),
    createErrorCountCell(bridge.aborted),
    createLatencyCell("median"),
    createLatencyCell("p99"),
  );
}
