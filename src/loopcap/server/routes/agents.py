"""The agents that are served, and the QA agent's heat map."""

from typing import Any

from fastapi import APIRouter

from loopcap.agents.qa import render
from loopcap.agents.qa.loop import QaLoop
from loopcap.errors import NotFoundError
from loopcap.server import views
from loopcap.server.routes.needs import OPERATOR, InPath, TheService

router = APIRouter(tags=["agents"], dependencies=[OPERATOR])


@router.get("/agents")
def list_agents(service: TheService) -> list[views.AgentSummary]:
    return [views.agent_summary(program) for program in service.roster]


@router.get("/agents/{agent}")
def get_agent(agent: InPath, service: TheService) -> views.AgentSummary:
    return views.agent_summary(service.roster.named(agent))


@router.get("/agents/{agent}/tests")
def get_tests(agent: InPath, service: TheService) -> dict[str, Any]:
    """A QA agent's heat map: each test's verdict, and a mark for each of the last runs."""
    loop = service.roster.named(agent).loop
    if not isinstance(loop, QaLoop):
        raise NotFoundError(f"The agent {agent} has no test results. Ask a QA agent.")
    return render.as_data(loop.facts().triage)
