import pytest

from loopcap import Agent, tool
from tests.own_graphs.shapes import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
def wrap(world, db):
    """Wraps a graph that has the world's two tools."""

    def wrapped(graph, *more, approval=False, **options):
        marks = [tool(world.look, read_only=True), tool(world.pay, approval=approval), *more]
        return Agent.from_graph(graph, tools=marks, db=db, **options)

    return wrapped
