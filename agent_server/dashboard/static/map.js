// Paths over the mission's top-down map. The SVG's units are the world's x and z.

const MIN_EXTENT = 8; // blocks

function createSvgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function computeBounds(points) {
  const [[x, width], [y, height]] = [0, 1].map((axis) => {
    const values = points.length ? points.map((point) => point[axis]) : [0];
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const side = Math.max(high - low + 2, MIN_EXTENT);
    return [(low + high - side) / 2, side];
  });
  return { x, y, width, height };
}

// `mapImage` is null for a mission that the simulator cannot build. Returns a function that draws
// paths, each with its `points` and a `kind` that names its color.
export function createMap(parent, mapImage) {
  const svg = createSvgElement("svg", { class: "map", role: "img", "aria-label": "Map" });
  const layer = createSvgElement("g", {});
  svg.append(...(mapImage ? [createSvgElement("image", mapImage)] : []), layer);
  parent.replaceChildren(svg);

  function drawPaths(paths) {
    const { x, y, width, height } = mapImage ?? computeBounds(paths.flatMap((path) => path.points));
    svg.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
    const radius = Math.max(width, height) / (paths.length > 1 ? 90 : 45);
    layer.replaceChildren(
      ...paths.flatMap(({ points, kind }) => [
        createSvgElement("polyline", { class: kind, points: points.join(" ") }),
        createSvgElement("circle", { class: kind, cx: points.at(-1)[0], cy: points.at(-1)[1], r: radius }),
      ]),
    );
  }
  drawPaths([]);
  return drawPaths;
}
