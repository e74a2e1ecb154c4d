"""Turning an answer into the agent's `output_type`."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, ValidationError

from loopcap.events import Notice
from loopcap.hooks import ModelRequest
from loopcap.models.replies import text_of
from loopcap.models.window import CHARS_PER_TOKEN, length
from loopcap.notes import is_request, note
from loopcap.outcome import Ending, Outcome
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import RunRecord
from loopcap.text import brief, call_text, storable_json

ATTEMPTS = 3
_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL | re.IGNORECASE)


@dataclass
class WrittenOutput:
    """The model's own JSON. Another process validates this, and never the dump of its result."""

    text: str | None = None


def json_wanted(output_type: type[BaseModel]) -> str:
    schema = json.dumps(output_type.model_json_schema(), separators=(",", ":"))
    return f"Give the answer as one JSON object, and nothing else, to fit this schema: {schema}"


async def typed_output(
    run: Run,
    ask: Callable[[Run, ModelRequest], Awaitable[AIMessage]],
    output_type: type[BaseModel],
    messages: Sequence[BaseMessage],
    ending: Ending,
    window: int,
) -> Ending:
    """Ask in a request of its own, since several providers take no schema beside tools."""
    answer = ending.answer
    with suppress(ValueError):
        return ending.model_copy(update={"output": await _accept(run, output_type, answer)})
    # Results go in as text: some providers refuse a history of calls when no tools are listed.
    found, too_long = _results(run, window)
    if too_long:
        left_out = (
            f"The output is made without the result of {', '.join(too_long)}: it is too long."
        )
        run.emit(Notice(text=left_out))
        ending = ending.model_copy(update={"answer": f"{answer}\n\n{left_out}"})
    request = next((message.text for message in reversed(messages) if is_request(message)), "")
    told = [f"Request: {request}", *found, f"Answer: {answer}", json_wanted(output_type)]
    exchange: list[BaseMessage] = [note("\n".join(told))]
    schema = {"name": "output", "schema": output_type.model_json_schema(), "strict": False}
    options = {"response_format": {"type": "json_schema", "json_schema": schema}}
    kept = f"The answer, which is not in the form {output_type.__name__}: {answer}"
    for _ in range(ATTEMPTS):
        try:
            written = text_of(await ask(run, ModelRequest("", exchange, options=options)))
        except StopRun as stop:
            raise StopRun(stop.reason, f"{stop.detail} {kept}".strip()) from None
        try:
            return ending.model_copy(update={"output": await _accept(run, output_type, written)})
        except ValueError as error:
            exchange += [AIMessage(written or "(nothing)"), note(f"Wrong: {error}. Try again.")]
    raise StopRun("model_error", kept)


def _results(run: Run, window: int) -> tuple[list[str], list[str]]:
    """Return each result whole, and name the calls whose results no request could hold."""
    unspent = run.budget.tokens - run.usage.input_tokens - run.usage.output_tokens
    room = min(window, unspent) * CHARS_PER_TOKEN * 0.75
    done = [call for call in run.calls.values() if call.state == "done"]
    fitting = set()
    for call in sorted(done, key=lambda call: len(call.result)):
        if (room := room - length(call.result)) > 0:
            fitting.add(call.id)
    named = {call.id: call_text(call.tool, call.final_args) for call in done}
    found = [
        f"{named[c.id]}: {c.result if c.id in fitting else '(too long to show)'}" for c in done
    ]
    return found, [brief(text, 100) for key, text in named.items() if key not in fitting]


def restored(
    outcome: Outcome[Any], record: RunRecord, output_type: type[BaseModel] | None
) -> Outcome[Any]:
    """Give a stored outcome its typed output again. One that no longer fits stays plain data."""
    if output_type and outcome.output is not None:
        written = record.progress.states.get(WrittenOutput.__name__, {}).get("text")
        with suppress(ValidationError):
            outcome.output = (
                output_type.model_validate_json(written)
                if written
                else output_type.model_validate(outcome.output, strict=False, by_name=True)
            )
    return outcome


async def _accept(run: Run, output_type: type[BaseModel], text: str) -> Any:
    """Take a reply that is JSON and nothing else. JSON inside prose may be about anything."""
    text = fenced[1] if (fenced := _FENCED.fullmatch(text.strip())) else text
    run.output, plain = await run.call(_validate, output_type, text)
    run.state(WrittenOutput).text = text
    return plain


def _validate(output_type: type[BaseModel], text: str) -> tuple[BaseModel, Any]:
    try:
        parsed = output_type.model_validate_json(text)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ValueError(brief("; ".join(problems).removeprefix(": "), 400)) from None
    dumped = parsed.model_dump_json(by_alias=True, round_trip=True)
    return parsed, storable_json(json.loads(dumped))
