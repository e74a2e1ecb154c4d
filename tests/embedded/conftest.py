import asyncio

import pytest

from loopcap.models.local import EmbeddedModel, weights
from loopcap.models.local.engine import open_engine

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def function(name, description="", **parameters):
    """A tool in chat-completions form, with every parameter required."""
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    tool = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": tool}


GET_ORDER = function("get_order", "Look up an order.", order_id={"type": "string"})
REFUND = function("refund", "Refund an order.", order_id={"type": "string"})
WEATHER = function("get_weather", "Get the weather for a city.", city={"type": "string"})


@pytest.fixture(scope="session")
def tiny_weights():
    return weights.prepare(TINY)


@pytest.fixture(scope="session")
def model(tiny_weights):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPCAP_THREADS", "1")
        model = EmbeddedModel(TINY)
        asyncio.run(model.warm_up())
    return model


@pytest.fixture
def engine(model):
    return open_engine(TINY)
