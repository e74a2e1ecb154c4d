"""Building an agent from what a run remembers of it."""

import json
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

from loopcap import user_code
from loopcap.agent import Agent, program_of
from loopcap.errors import UsageError
from loopcap.graphs.program import Program
from loopcap.mcp.tools import load_tools
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.tools.tool import Tool

# Each function takes the options that it gave to `specialised`, and `db`.
READY = {
    "qa": "loopcap.agents.qa.agent:qa_agent",
    "docs": "loopcap.agents.docs.agent:docs_agent",
    "plan": "loopcap.plan_agent:plan_agent",
    "support": "loopcap.agents.support.agent:support_agent",
}


def load_agent(spec: Spec, db: str | Database | None) -> Agent:
    if spec.source is None:
        raise UsageError(
            "This run was started from Python. Go on with agent.resume(), or name its agent "
            "with --agent FILE.py:NAME."
        )
    if spec.source in READY:
        module, _, function = READY[spec.source].partition(":")
        agent: Agent = getattr(import_module(module), function)(**spec.options, db=db)
        return agent
    if ":" not in spec.source:
        raise UsageError(
            f"{spec.source!r} is not an agent. Use {', '.join(READY)} or FILE.py:NAME."
        )
    return as_agent(load_object(spec.source), spec.source)


def load_object(source: str) -> object:
    file, _, name = user_code.absolute(source).rpartition(":")
    if file.endswith(".json"):
        from loopcap import langgraph_json

        return langgraph_json.load(Path(file), name)
    return user_code.load_object(source)


def as_agent(found: object, source: str) -> Agent:
    """Take an agent, or a bare graph, whose tools then all count as actions."""
    if isinstance(found, Agent):
        return found
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel

    from loopcap.graphs.own.survey import takes_messages

    if not isinstance(found, StateGraph | Pregel):
        kind = type(found).__name__
        raise UsageError(f"{source} is a {kind}. It must be a loopcap Agent or a LangGraph graph.")
    return Agent.from_graph(found, input=None if takes_messages(found) else _as_input(found))


def _as_input(graph: object) -> Callable[[str, object], object]:
    """A graph that takes no messages gets the message as JSON. A function may take plain text."""
    from langgraph.graph import StateGraph

    builder = getattr(graph, "builder", graph)
    keys = list(builder.schemas[builder.input_schema]) if isinstance(builder, StateGraph) else []

    def read(message: str, _context: object) -> object:
        try:
            given = json.loads(message)
        except (ValueError, RecursionError):
            given = message
        if keys and not (isinstance(given, dict) and given.keys() <= set(keys)):
            raise UsageError(
                f"This graph takes no messages. Send a JSON object with any of {', '.join(keys)}, "
                "or wrap it with Agent.from_graph(app, input=...)."
            )
        return given

    return read


def configure(agent: Agent, spec: Spec) -> Program:
    """The agent's program, with the spec's model, limits and MCP servers."""
    program = program_of(agent)
    served = _mcp_tools(spec.mcp, frozenset(program.loop.tools)) if spec.mcp else []
    program = program.configured(spec, served)
    if spec.source and spec.source not in READY:
        program.source = user_code.absolute(spec.source)
        program.name = program.identity or program.source.rpartition(":")[2]
    return program


# A process that builds an agent for every run starts its servers once.
@cache
def _mcp_tools(config: str, taken: frozenset[str]) -> list[Tool]:
    return load_tools(config, taken)


def build(spec: Spec, db: str | Database | None) -> Program:
    return configure(load_agent(spec, db), spec)


def has_own_data(spec: Spec) -> bool:
    """Whether a ready agent does without the tests or orders that its database holds."""
    return any(map(spec.options.get, ("sample", "backend")))
