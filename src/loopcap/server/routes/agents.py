"""The agents that are served, and a QA agent's heat map."""

from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from loopcap.errors import NotFoundError
from loopcap.graphs.own.program import OwnProgram
from loopcap.graphs.program import Program
from loopcap.graphs.serving import Serving
from loopcap.server.routes.needs import OPERATOR, InPath, TheService

router = APIRouter(tags=["agents"], dependencies=[OPERATOR])


class ToolSummary(BaseModel):
    name: str
    description: str
    read_only: bool
    approval: bool


class Edge(BaseModel):
    source: str
    target: str
    conditional: bool


class AgentSummary(BaseModel):
    """End users may talk to an agent that `has_customers`."""

    name: str
    model: str
    has_customers: bool
    has_tests: bool
    takes_files: bool
    sample: bool
    budget: dict[str, int | float | None]
    tools: list[ToolSummary]
    graph: list[Edge]


def _summary(program: Program, serving: Serving) -> AgentSummary:
    loop = program.loop
    return AgentSummary(
        name=program.name,
        model="" if isinstance(program, OwnProgram) else loop.model.name,  # Its nodes choose.
        has_customers=serving.has_users,
        has_tests=serving.tests is not None,
        takes_files=loop.model.profile.images,
        sample=bool(program.options.get("sample")),
        budget=asdict(loop.budget),
        tools=[
            ToolSummary(
                name=tool.name,
                description=tool.description,
                read_only=tool.read_only,
                approval=bool(tool.approval),
            )
            for tool in loop.tools.values()
        ],
        graph=_edges(program),
    )


def _edges(program: Program) -> list[Edge]:
    # LangGraph finds them by a dry run, which a user's reducer may refuse.
    with suppress(Exception):
        return [
            Edge(source=edge.source, target=edge.target, conditional=edge.conditional)
            for edge in program.compiled.get_graph().edges
        ]
    return []


@router.get("/agents")
def list_agents(service: TheService) -> list[AgentSummary]:
    return [_summary(program, service.roster.serving(program.name)) for program in service.roster]


@router.get("/agents/{agent}")
def get_agent(agent: InPath, service: TheService) -> AgentSummary:
    return _summary(service.roster.named(agent), service.roster.serving(agent))


@router.get("/agents/{agent}/tests")
def get_tests(
    agent: InPath,
    service: TheService,
    q: Annotated[str, Query(max_length=500, description="Words of a name or an error.")] = "",
    verdict: Annotated[str, Query(max_length=20)] = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
) -> dict[str, Any]:
    """A QA agent's heat map: each test's verdict, and a mark for each of its last results."""
    if (tests := service.roster.named(agent).serving.tests) is None:
        raise NotFoundError(f"The agent {agent} has no test results. Ask a QA agent.")
    return tests(words=q, verdict=verdict, offset=offset, limit=limit)
