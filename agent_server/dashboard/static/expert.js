// The human expert's panel: one query at a time, labeled with one key.

import { getJson, pollUntilAborted, postJson } from "./api.js";
import { createElement, getById, renderIfChanged, showError } from "./dom.js";
import { createMap } from "./map.js";

const POLL_INTERVAL_MS = 500;
const KEYS = [..."1234567890abcdefghijklmnopqrst"];

let mission, drawPosition, query, lastLabel;
let sequenceNumber = 0; // incremented before and after each change, so odd while one is in flight

export function initLabelPanel(description) {
  mission = description;
  drawPosition = createMap(getById("query-map"), mission.ground);
  getById("expert").hidden = false;
  getById("undo").onclick = () => sendChange("unlabel", { id: lastLabel.id });
  addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
    const key = event.key.toLowerCase();
    (key === "u" ? getById("undo") : getById("label-buttons").children[KEYS.indexOf(key)])?.click();
  });
  pollUntilAborted(POLL_INTERVAL_MS, async () => {
    const initialNumber = sequenceNumber;
    const queue = await getJson("questions");
    if (initialNumber === sequenceNumber && initialNumber % 2 === 0) showQueue(queue);
  });
}

// A key pressed before the next query is shown is ignored.
async function sendChange(action, fields) {
  if (sequenceNumber % 2) return;
  sequenceNumber += 1;
  try {
    showQueue(await postJson(action, fields));
    showError("label-error", null);
  } catch (error) {
    showError("label-error", error);
  }
  sequenceNumber += 1;
}

function showQueue(queue) {
  query = queue.question;
  lastLabel = queue.labels.at(-1);
  getById("queue").textContent = `${queue.waiting} waiting · ${queue.labelled} labeled`;
  getById("undo").disabled = !lastLabel;
  getById("query").hidden = !query;
  getById("no-query").hidden = Boolean(query);
  renderIfChanged(getById("labels"), queue.labels, (labels) => labels.toReversed().map(createLabelItem));
  renderIfChanged(getById("label-buttons"), query?.met ?? [], (achieved) => achieved.map(createLabelButton));
  if (!query) return;
  const items = Object.entries(query.inventory).filter(([, count]) => count);
  const inventoryText = items.map(([item, count]) => (count > 1 ? `${count} ${item}` : item)).join(", ");
  getById("query-frame").src = query.frame;
  getById("query-inventory").textContent = `The episode failed. Here the agent held ${inventoryText || "nothing"}.`;
  drawPosition([{ points: [[query.position[0], query.position[2]]], kind: "current" }]);
}

function createLabelButton(isAchieved, index) {
  const name = mission.subgoals[index];
  const key = KEYS[index] ? [createElement("kbd", {}, KEYS[index].toUpperCase())] : [];
  const onclick = () => sendChange("label", { id: query.id, subgoal: name });
  const properties = { disabled: isAchieved, ariaKeyShortcuts: KEYS[index], onclick };
  return createElement("button", properties, ...key, isAchieved ? `${name} (achieved)` : name);
}

function createLabelItem({ id, frame, subgoal, doubted }) {
  return createElement(
    "li",
    { className: doubted ? "doubted" : "" },
    createElement("img", { src: frame, alt: "", className: "pixels" }),
    doubted ? `${subgoal}: never reached` : subgoal,
    createElement("button", { onclick: () => sendChange("unlabel", { id }) }, "Withdraw"),
  );
}
