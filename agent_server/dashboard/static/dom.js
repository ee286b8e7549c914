// DOM construction and number formatting. Strings only ever become text nodes, never markup.

export const getById = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const createChip = (text, variant = "") => createElement("span", { className: `chip ${variant}` }, text);
export const createCell = (...children) => createElement("td", {}, ...children);

export function showError(id, error) {
  Object.assign(getById(id), { hidden: !error, textContent: error?.message ?? "" });
}

const renderedData = new WeakMap();

// Leaves unchanged content alone, so that a button keeps its focus and a click is not lost.
export function renderIfChanged(parent, data, build) {
  const key = JSON.stringify(data);
  if (renderedData.get(parent) === key) return;
  renderedData.set(parent, key);
  parent.replaceChildren(...build(data));
}

export const formatCount = (number) => (number ?? 0).toLocaleString("en");

// Returns the value and its sample size, as text.
export function formatScore(score) {
  if (!score?.episodes) return ["–", ""];
  return score.success_rate === null
    ? [score.mean_return.toFixed(2), `return over ${score.episodes}`]
    : [`${Math.round(100 * score.success_rate)}%`, `of ${score.episodes}`];
}
