"""Turning an answer into the agent's `output_type`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, ValidationError

from loopcap.models.guard import Caller, Prompt
from loopcap.models.replies import json_values, text_of
from loopcap.notes import is_request, note
from loopcap.runtime.run import Run, StopRunError
from loopcap.text import brief, call_text

ATTEMPTS = 3


def json_wanted(output_type: type[BaseModel]) -> str:
    schema = json.dumps(output_type.model_json_schema(), separators=(",", ":"))
    return f"Give the answer as one JSON object, and nothing else, to fit this schema: {schema}"


async def typed_output(
    run: Run,
    caller: Caller,
    output_type: type[BaseModel],
    messages: Sequence[BaseMessage],
    answer: str,
) -> dict[str, Any]:
    """Ask in a request of its own, since several providers take no schema beside tools."""
    with suppress(ValueError):
        return _parse(output_type, answer)
    # Results go in as text: some providers refuse a history of calls when no tools are listed.
    found = [
        f"{call_text(call.tool, call.final_args)}: {brief(call.result, 1000)}"
        for call in run.calls.values()
        if call.state == "done"
    ]
    request = next((message.text for message in reversed(messages) if is_request(message)), "")
    told = [f"Request: {request}", *found[-8:], f"Answer: {answer}", json_wanted(output_type)]
    exchange: list[BaseMessage] = [note("\n".join(told))]
    schema = {"name": "output", "schema": output_type.model_json_schema(), "strict": False}
    options = {"response_format": {"type": "json_schema", "json_schema": schema}}
    kept = f"The answer, which is not in the form {output_type.__name__}: {answer}"
    for _ in range(ATTEMPTS):
        try:
            written = text_of(await caller.ask(run, Prompt("", exchange, options=options)))
            return _parse(output_type, written)
        except StopRunError as stop:
            raise StopRunError(stop.reason, f"{stop.detail} {kept}".strip()) from None
        except ValueError as error:
            exchange += [AIMessage(written or "(nothing)"), note(f"Wrong: {error}. Try again.")]
    raise StopRunError("model_error", kept)


def _parse(output_type: type[BaseModel], text: str) -> dict[str, Any]:
    problem = "that is not JSON"
    for value in json_values(text):
        try:
            parsed = output_type.model_validate_json(json.dumps(value))
            return parsed.model_dump(mode="json", by_alias=True, round_trip=True)
        except ValidationError as error:
            problem = "; ".join(
                f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()
            )
    raise ValueError(brief(problem, 400))
