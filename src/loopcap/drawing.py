"""Drawing a compiled graph, with no network."""

from typing import Any

from langgraph.graph.state import CompiledStateGraph

from loopcap.errors import UsageError


def draw(compiled: CompiledStateGraph[Any], form: str) -> bytes:
    """Return the graph as `ascii`, `mermaid` or `png`."""
    graph = compiled.get_graph()
    if form == "png":
        try:
            return graph.draw_png(None)
        except ImportError as error:
            raise UsageError("Drawing a PNG needs loopcap's `draw` extra. Install it.") from error
    if form == "mermaid":
        return graph.draw_mermaid().encode()
    picture = "\n".join(line.rstrip() for line in graph.draw_ascii().splitlines())
    # The picture has no arrowheads, and draws an edge and its way back as one line.
    edges = sorted(
        f"{e.source} {'..>' if e.conditional else '-->'} {e.target}" for e in graph.edges
    )
    return "\n".join([picture, "", *edges, ""]).encode()
