// Drawing an agent's graph, and on it the path that a run took.

import { Graph, layout } from "../vendor/dagre.js";
import { svg } from "./dom.js";
import { END, START } from "./path.js";

const [HEIGHT, CHARACTER] = [26, 7.3];
const nameOf = (node) => (node === START ? "start" : node === END ? "end" : node);

export function drawGraph(edges, path, isLive) {
  const graph = laidOut(edges, path);
  const taken = edgesTaken(edges, path);
  const line = (edge) =>
    svg("path.edge", {
      d: curve(graph.edge(edge.source, edge.target).points),
      "data-edge": `${nameOf(edge.source)} ${nameOf(edge.target)}`,
      "data-taken": taken.has(edge),
      "data-conditional": edge.conditional,
      "marker-end": `url(#${taken.has(edge) ? "taken" : "arrow"})`,
    });
  const box = (node) => {
    const { x, y, width, height } = graph.node(node);
    const rx = node === START || node === END ? height / 2 : 6;
    return svg(
      "g.node",
      { "data-taken": path.includes(node), "data-current": isLive && path.at(-1) === node },
      svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx }),
      svg("text", { x, y }, nameOf(node)),
    );
  };
  const label = path.length ? `Path taken: ${path.map(nameOf).join(", ")}` : "The agent's graph";
  const { width, height } = graph.graph();
  return svg(
    "svg.graph",
    { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": label },
    svg("defs", ["arrow", "taken"].map(arrowhead)),
    edges.toSorted((a, b) => taken.has(a) - taken.has(b)).map(line),
    graph.nodes().map(box),
  );
}

/**
 * Nodes may run side by side, so a node is not always reached from the one before it. It is
 * reached from the latest node that leads to it, and by every fixed edge whose source has run.
 */
function edgesTaken(edges, path) {
  const taken = new Set();
  const lastAt = new Map();
  path.forEach((node, at) => {
    const ways = edges.filter((edge) => edge.target === node && lastAt.has(edge.source));
    ways.sort((a, b) => lastAt.get(b.source) - lastAt.get(a.source));
    for (const edge of ways) if (edge === ways[0] || !edge.conditional) taken.add(edge);
    lastAt.set(node, at);
  });
  return taken;
}

/** A node that is reached by a Command may have no edge, so the path's nodes are drawn too. */
function laidOut(edges, path) {
  const graph = new Graph().setGraph({
    ranksep: 24,
    nodesep: 22,
    edgesep: 18,
    marginx: 4,
    marginy: 4,
  });
  for (const node of [START, ...edges.flatMap((edge) => [edge.source, edge.target]), ...path]) {
    graph.setNode(node, {
      width: Math.max(72, nameOf(node).length * CHARACTER + 20),
      height: HEIGHT,
    });
  }
  for (const { source, target } of edges) graph.setEdge(source, target, {});
  layout(graph);
  return graph;
}

function curve([first, ...rest]) {
  const last = rest.pop();
  const bend = ({ x, y }, at) => {
    const next = rest[at + 1];
    return next
      ? `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`
      : `Q${x} ${y} ${last.x} ${last.y}`;
  };
  return `M${first.x} ${first.y}${rest.map(bend).join("") || `L${last.x} ${last.y}`}`;
}

function arrowhead(id) {
  const size = { markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse" };
  const shape = svg("path", { d: "M0 0L7 3.5L0 7z" });
  return svg("marker", { id, refX: 6, refY: 3.5, orient: "auto", ...size }, shape);
}
