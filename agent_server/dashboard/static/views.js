// A card for each bridge. Only visible cards request images.

import { getJson, pollUntilAborted } from "./api.js";
import { createCell, createElement, formatCount, getById, renderIfChanged } from "./dom.js";
import { createMap } from "./map.js";

const POLL_INTERVAL_MS = 200;
const cards = new Map();

export function showViews(bridges, mission) {
  for (const [number, card] of cards) {
    if (bridges.some((bridge) => bridge.number === number)) continue;
    card.abort();
    cards.delete(number);
  }
  for (const bridge of bridges) {
    if (!cards.has(bridge.number)) cards.set(bridge.number, openCard(bridge, mission));
  }
}

function openCard(bridge, mission) {
  const card = getById("view").content.firstElementChild.cloneNode(true);
  const findPart = (selector) => card.querySelector(selector);
  const drawPath = createMap(findPart(".path"), mission.ground);
  const envSelect = findPart("select");
  findPart("h2").textContent = `Bridge ${bridge.number}`;
  envSelect.append(...Array.from({ length: bridge.envs }, (_, env) => new Option(`Environment ${env + 1}`, env)));
  envSelect.onchange = () => envSelect.blur(); // or it would capture the labeling keys
  envSelect.hidden = bridge.envs === 1;
  getById("views").append(card);

  let isVisible = false;
  const observer = new IntersectionObserver((entries) => (isVisible = entries.at(-1).isIntersecting));
  observer.observe(card);

  async function refreshCard() {
    const snapshot = isVisible && (await getJson("glimpse", { bridge: bridge.number, env: envSelect.value }));
    if (!snapshot || snapshot.env !== Number(envSelect.value)) return;
    const mode = snapshot.greedy ? "greedy" : "exploring";
    findPart(".progress").textContent =
      `${bridge.backend} · ${mode} · tick ${formatCount(snapshot.tick)} · return ${snapshot.return.toFixed(2)}`;
    if (snapshot.picture) findPart(".picture").src = snapshot.picture;
    findPart(".frame").src = snapshot.frame;
    drawPath([{ points: snapshot.path, kind: "current" }]);
    renderIfChanged(findPart(".subgoals"), [snapshot.met, snapshot.thoughts?.subgoal], ([met, current]) =>
      // An agent may select a subgoal that it discovered.
      [...new Set([...mission.subgoals, ...(current ? [current] : [])])].map((name, index) =>
        createSubgoalChip(name, met[index], name === current),
      ),
    );
    findPart(".values").replaceChildren(...(snapshot.thoughts ? createValueRows(snapshot.thoughts) : []));
  }

  const controller = new AbortController();
  controller.signal.onabort = () => {
    observer.disconnect();
    card.remove();
  };
  const showCardError = (error) => (findPart(".progress").textContent = error.message);
  pollUntilAborted(POLL_INTERVAL_MS, () => refreshCard().catch(showCardError), controller.signal);
  return controller;
}

function createSubgoalChip(name, isAchieved, isCurrent) {
  const className = isAchieved ? "chip good achieved" : "chip";
  return createElement("li", { className, ariaCurrent: isCurrent ? "step" : null }, name);
}

function createValueRows({ decisions, values, chosen }) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return decisions.map((name, index) => {
    const bar = createElement("div", { className: "bar" });
    bar.style.width = `${8 + (92 * (values[index] - low)) / (high - low || 1)}%`;
    const className = index === chosen ? "selected" : "";
    return createElement("tr", { className }, createCell(name), createCell(bar), createCell(values[index].toFixed(2)));
  });
}
