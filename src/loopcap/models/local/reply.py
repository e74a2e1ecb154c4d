"""One reply: tool calls, or text that is passed on as it is written."""

import json
import secrets
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessageChunk, convert_to_openai_messages
from langchain_core.messages.tool import tool_call_chunk

from loopcap.models.examples import as_text
from loopcap.models.local import cues, grammars, prompts, relevance
from loopcap.models.local.calls import CutOffError
from loopcap.models.local.choosing import Choice, Chooser
from loopcap.models.local.engine import ANSWERING, NO_THINKING, Session
from loopcap.models.local.request import Request

Emit = Callable[[str], None]
Written = list[tuple[str, str]]  # Each call's name, and its arguments as JSON.


def reply(session: Session, request: Request, emit: Emit) -> AIMessageChunk:
    """Emit the reply's text, and return the rest of it."""
    write = _by_template if request.may_call and session.engine.knows_tools else _by_prompts
    calls, cut = write(session, request, emit)
    prompt, written = session.prompt_tokens, session.written
    return AIMessageChunk(
        content="",
        # LangChain would mend cut-off arguments into a call that looks whole.
        tool_call_chunks=[
            tool_call_chunk(name=name, args=args, id=f"c{secrets.token_hex(4)}", index=index)
            for index, (name, args) in enumerate([] if cut else calls)
        ],
        response_metadata={"finish_reason": "length" if cut else "tool_calls" if calls else "stop"},
        usage_metadata={
            "input_tokens": prompt,
            "output_tokens": written,
            "total_tokens": prompt + written,
            "input_token_details": {"cache_read": max(0, prompt - session.read)},
        },
        chunk_position="last",
    )


def _by_prompts(session: Session, request: Request, emit: Emit) -> tuple[Written, bool]:
    try:
        choice = Chooser(session, request).choose() if request.may_call else Choice()
    except CutOffError:
        return [], True
    if choice.calls:
        return [(call.name, json.dumps(call.args)) for call in choice.calls], False
    return [], _answer(session, request, choice, emit)


def _answer(session: Session, request: Request, choice: Choice, emit: Emit) -> bool:
    """Write the answer, and return whether it was cut short."""
    undone = relevance.still_wanted(request) if request.current.steps else []
    hint = prompts.caution(choice.missing, [tool for tool in undone if cues.action(tool)])
    prompt = session.begin(
        ANSWERING, prompts.answering(request, relevance.model_answers(request), hint)
    )
    session.written = 0  # A call that was dropped is no part of the reply.
    options: dict[str, Any] = {"stop": request.stop, "temperature": request.temperature}
    if request.grammar:
        options["grammar"] = request.grammar
    elif request.schema:
        options["grammar"] = grammars.for_schema(session, ANSWERING, prompt, request.schema)
    return session.fill(ANSWERING, prompt, request.max_tokens, emit, **options).cut


def _by_template(session: Session, request: Request, emit: Emit) -> tuple[Written, bool]:
    """The template knows tools, so llama.cpp writes the prompt and grammar and reads the calls."""
    said = [message for message in request.messages if message.type != "system"]
    turns = convert_to_openai_messages(said, text_format="string")
    if system := (request.instructions + as_text(request.examples)).strip():
        turns.insert(0, {"role": "system", "content": system})
    offer: dict[str, Any] = {
        "tools": [{"type": "function", "function": tool} for tool in request.tools],
        "tool_choice": "required" if request.must_call else "auto",
    }
    session.begin(ANSWERING, turns, **offer)
    body = session.defused({"messages": turns, **offer}) | ({} if request.think else NO_THINKING)
    body |= {"max_tokens": request.max_tokens, "stop": request.stop}
    body["temperature"] = request.temperature
    calls: dict[int, tuple[str, str]] = {}
    cut = False
    for event in session.events("/v1/chat/completions", ANSWERING, body):
        session.written = event.get("timings", {}).get("predicted_n", 0)
        for choice in event["choices"]:
            cut = cut or choice["finish_reason"] == "length"
            if text := choice["delta"].get("content"):
                emit(text)
            for part in choice["delta"].get("tool_calls", []):
                (name, args), more = calls.get(part["index"], ("", "")), part["function"]
                calls[part["index"]] = name + more.get("name", ""), args + more.get("arguments", "")
    return list(calls.values()), cut
