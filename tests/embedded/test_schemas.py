import datetime
import json
import threading
from typing import Literal

import gguf
import jsonschema
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic import BaseModel, Field

from loopcap.errors import UsageError
from loopcap.models.local import EmbeddedModel, grammars
from loopcap.models.local.engine import open_engine
from tests.embedded.conftest import GET_ORDER, REFUND, function


class Leg(BaseModel):
    day: datetime.date
    cabin: Literal["deck", "berth"]
    car: bool | None = None


class Trip(BaseModel):
    code: str = Field(pattern=r"^[A-Z]{2}\d$")
    seats: int = Field(ge=2, le=4)
    legs: list[Leg] = Field(min_length=1, max_length=1)


def arguments(model, parameters):
    tool = {"type": "function", "function": {"name": "book", "parameters": parameters}}
    reply = model.invoke("Book a ferry.", tools=[tool], tool_choice="required", max_tokens=400)
    return reply.tool_calls[0]["args"]


def test_arguments_fit_a_pydantic_schema(model):
    assert Trip.model_validate(arguments(model, Trip.model_json_schema())).legs


@pytest.mark.parametrize(
    "awkward",
    [
        {"type": "boolean", "not": {"const": None}, "x-unknown": 1},
        {"type": "boolean", "$ref": "#/$defs/missing"},
    ],
)
def test_an_awkward_schema_keeps_its_outline(model, awkward):
    schema = function("book", zq=awkward)["function"]["parameters"]
    assert arguments(model, schema) in ({"zq": True}, {"zq": False})


def test_plain_arguments_keep_their_types_after_a_forced_start(model):
    kinds = {'é"n': "integer", "maybe": "boolean", "share": "number", "sure": "boolean"}
    schema = function("", **{name: {"type": kind} for name, kind in kinds.items()})
    schema = schema["function"]["parameters"] | {"required": ['é"n', "share", "sure"]}
    jsonschema.validate(arguments(model, schema), schema | {"additionalProperties": False})


def test_one_of_several_tools_with_like_names_is_called(model):
    tools = [function(name, n={"type": "boolean"}) for name in ("get", "get_all", "get_all_é")]
    reply = model.invoke("Get all.", tools=tools, tool_choice="required", parallel_tool_calls=False)
    [call] = reply.tool_calls
    assert call["name"] in ("get", "get_all", "get_all_é")
    assert call["args"] in ({"n": True}, {"n": False})


def test_a_list_of_choices_cannot_run_on():
    schema = {"type": "array", "items": {"enum": ["wifi", "parking"]}}
    assert grammars._rewritten(schema, outline=False)["maxItems"] == 8


def test_response_format(model):
    schema = function("", zq={"enum": ["é", 3]})["function"]["parameters"]
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    jsonschema.validate(json.loads(model.invoke("Hi", response_format=form).content), schema)


def test_tool_choice(model):
    reply = model.bind_tools([GET_ORDER, REFUND], tool_choice="refund").invoke("Where is 17?")
    assert {call["name"] for call in reply.tool_calls} == {"refund"}
    assert reply.response_metadata["finish_reason"] == "tool_calls"
    with pytest.raises(UsageError, match="cancel"):
        model.bind_tools([REFUND], tool_choice="cancel").invoke("Hi")


def test_cut_off_arguments_are_no_call(model):
    reply = model.bind_tools([REFUND], tool_choice="any").invoke("Refund 17", max_tokens=3)
    assert (reply.tool_calls, reply.response_metadata["finish_reason"]) == ([], "length")


TEMPLATE = """\
{%- if tools %}<|im_start|>system
Tools: {% for tool in tools %}{{ tool.function | tojson }}{% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.mark.slow
def test_a_template_that_knows_tools_is_used(tiny_weights, tmp_path):
    from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata

    path = tmp_path / "own.gguf"
    template = {"tokenizer.chat_template": MetadataDetails(gguf.GGUFValueType.STRING, TEMPLATE)}
    writer = gguf.GGUFWriter(path, "llama")
    copy_with_new_metadata(gguf.GGUFReader(tiny_weights), writer, template, [])
    own = EmbeddedModel(str(path))
    pick = function("pick", "Pick a colour.", colour={"enum": ["red"]})
    asked = AIMessage("", tool_calls=[{"name": "pick", "args": {"colour": "red"}, "id": "1"}])
    history = [HumanMessage("Pick."), asked, ToolMessage("ok", tool_call_id="1")] * 2
    reply = own.bind_tools([pick], tool_choice="any").invoke([*history, "Pick."], max_tokens=80)
    assert open_engine(path).format is None
    assert [(c["name"], c["args"]) for c in reply.tool_calls][:1] == [("pick", {"colour": "red"})]
    assert reply.usage_metadata["output_tokens"] > 5
    open_engine(path).server.close()


def test_the_odds_of_two_tokens_come_from_the_model(engine):
    with engine.session(threading.Event()) as session:
        odds = session.odds(0, "The capital of France is", " Paris", " London")
        assert odds > 1
        assert session.odds(0, "The capital of France is", " London", " Paris") < -1
