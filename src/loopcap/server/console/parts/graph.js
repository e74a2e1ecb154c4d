// Drawing an agent's graph: a spine from start to end, with the nodes that loop back beside it.

import { svg } from "./dom.js";
import { END, START } from "./path.js";

const [WIDTH, SPINE, SIDE, ROW, HALF_WIDTH, HALF_HEIGHT] = [320, 124, 258, 45, 42, 13];
const nameOf = (node) => ({ [START]: "start", [END]: "end" })[node] ?? node;

export function drawGraph(edges, path, isLive) {
  const places = layOut(edges);
  const taken = new Set(path.slice(1).map((node, index) => `${path[index]} ${node}`));
  const wasTaken = (edge) => taken.has(`${edge.source} ${edge.target}`);
  const has = (source, target) => edges.some((e) => e.source === source && e.target === target);

  const line = (edge) => {
    const twoWay = has(edge.target, edge.source);
    return svg("path.edge", {
      d: curve(places.get(edge.source), places.get(edge.target), twoWay),
      "data-edge": `${nameOf(edge.source)} ${nameOf(edge.target)}`,
      "data-taken": wasTaken(edge),
      "data-conditional": edge.conditional,
      "marker-end": `url(#${wasTaken(edge) ? "taken" : "arrow"})`,
    });
  };
  const box = ([node, { x, y }]) =>
    svg(
      "g.node",
      { "data-taken": path.includes(node), "data-current": isLive && path.at(-1) === node },
      svg("rect", {
        x: x - HALF_WIDTH,
        y: y - HALF_HEIGHT,
        width: 2 * HALF_WIDTH,
        height: 2 * HALF_HEIGHT,
        rx: node === START || node === END ? HALF_HEIGHT : 6,
      }),
      svg("text", { x, y }, nameOf(node)),
    );
  const label = path.length ? `Path taken: ${path.map(nameOf).join(", ")}` : "The agent's graph";
  const height = places.get(END).y + HALF_HEIGHT + 4;
  return svg(
    "svg.graph",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": label },
    svg("defs", ["arrow", "taken"].map(arrowhead)),
    edges.toSorted((a, b) => wasTaken(a) - wasTaken(b)).map(line),
    [...places].map(box),
  );
}

function layOut(edges) {
  const targets = (node) =>
    edges.filter((e) => e.source === node && e.target !== END).map((e) => e.target);
  const parents = new Map([[START, null]]); // in breadth-first order
  for (const [node] of parents) {
    for (const target of targets(node)) if (!parents.has(target)) parents.set(target, node);
  }
  const order = [...parents.keys()];
  const places = new Map();
  let y = HALF_HEIGHT + 4 - ROW;
  for (const node of [...order, END]) {
    const goesBack = (target) => order.indexOf(target) < order.indexOf(node);
    if (targets(node).length && targets(node).every(goesBack)) {
      places.set(node, { x: SIDE, y: places.get(parents.get(node)).y });
    } else {
      places.set(node, { x: SPINE, y: (y += ROW) });
    }
  }
  return places;
}

function curve(from, to, twoWay) {
  if (from.y === to.y) {
    const way = Math.sign(to.x - from.x);
    const y = from.y - way * 5 * twoWay;
    return `M${from.x + way * HALF_WIDTH} ${y}H${to.x - way * (HALF_WIDTH + 1)}`;
  }
  const way = Math.sign(to.y - from.y);
  if (from.x !== to.x) {
    const end = to.x + Math.sign(from.x - to.x) * (HALF_WIDTH + 1);
    return `M${from.x} ${from.y + way * HALF_HEIGHT}Q${from.x} ${to.y} ${end} ${to.y}`;
  }
  const rows = Math.abs(to.y - from.y) / ROW;
  if (rows === 1) {
    const x = from.x - way * 8 * twoWay;
    return `M${x} ${from.y + way * HALF_HEIGHT}V${to.y - way * (HALF_HEIGHT + 1)}`;
  }
  const [left, bend] = [from.x - HALF_WIDTH, from.x - HALF_WIDTH - 20 * rows];
  return `M${left} ${from.y}C${bend} ${from.y} ${bend} ${to.y} ${left - 1} ${to.y}`;
}

function arrowhead(id) {
  const size = { markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse" };
  const shape = svg("path", { d: "M0 0L7 3.5L0 7z" });
  return svg("marker", { id, refX: 6, refY: 3.5, orient: "auto", ...size }, shape);
}
