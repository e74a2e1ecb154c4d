"""One reply: tool calls, or text that is passed on as it is written."""

import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.messages.tool import tool_call_chunk

from loopcap.models.examples import as_text
from loopcap.models.local import formats, grammars, prompts
from loopcap.models.local.calls import CutOffError, write_calls
from loopcap.models.local.engine import (
    CHECKING,
    NO_THINKING,
    WITH_TOOLS,
    WITHOUT_TOOLS,
    Completion,
    Session,
)
from loopcap.models.local.formats import CALL, Format
from loopcap.models.local.request import Call, Request
from loopcap.models.local.scripts import primers
from loopcap.models.local.scripts.notebook import CallsWanted, Notebook
from loopcap.models.local.scripts.task import Task
from loopcap.models.local.scripts.work import work_on

Emit = Callable[[str], None]


@dataclass
class Written:
    """What a reply holds besides its text."""

    calls: Sequence[tuple[str, str]] = ()  # each call's name, and its arguments as JSON
    cut: bool = False
    fields: dict[str, Any] = field(default_factory=dict)  # for `additional_kwargs`


def reply(session: Session, request: Request, emit: Emit) -> AIMessageChunk:
    """Emit the reply's text, and return the rest of it."""
    try:
        done = _write(session, request, emit)
    except CutOffError:
        done = Written(cut=True)
    prompt, written = session.prompt_tokens, session.written
    ending = "length" if done.cut else "tool_calls" if done.calls else "stop"
    return AIMessageChunk(
        content="",
        # LangChain would mend cut-off arguments into a call that looks whole.
        tool_call_chunks=[
            tool_call_chunk(name=name, args=args, id=f"c{secrets.token_hex(4)}", index=index)
            for index, (name, args) in enumerate(() if done.cut else done.calls)
        ],
        additional_kwargs=done.fields,
        response_metadata={"finish_reason": ending},
        usage_metadata={
            "input_tokens": prompt,
            "output_tokens": written,
            "total_tokens": prompt + written,
            "input_token_details": {"cache_read": max(0, prompt - session.read)},
        },
        chunk_position="last",
    )


def _write(session: Session, request: Request, emit: Emit) -> Written:
    form = session.engine.format
    if request.primer and request.instructions.startswith(request.primer):
        return _continuation(session, request, emit)
    if request.may_call and form is None:
        return _by_template(session, request, emit)
    if request.may_call and form and form.is_single_turn:
        return _single_turn(session, request, form, emit)
    plans = request.think and request.tools and request.messages and not request.must_call
    if plans and form is formats.SMOLLM3:
        return (_by_plan if request.may_call else _answer)(session, request, emit)
    # On its last turn SmolLM3 keeps its tools, as a prompt without them would be read anew.
    if form and (request.may_call or (request.tools and form is formats.SMOLLM3)):
        return _calls_or_answer(session, request, form, emit)
    return _answer(session, request, emit)


def _calls_or_answer(session: Session, request: Request, form: Format, emit: Emit) -> Written:
    prompt = session.begin(WITH_TOOLS, prompts.with_tools(request, form), form.rules)
    opened = prompt + form.reply_opening
    if request.may_call and request.must_call:
        return _as_written(write_calls(session, request, form, opened))
    if _opens_call(session, opened):
        if not request.may_call:  # It would write the call out as its answer.
            return _answer(session, request, emit)
        return _as_written(write_calls(session, request, form, opened))
    said = _say(session, request, opened, emit)
    if said.stop == CALL:
        return _as_written(write_calls(session, request, form, opened + said.text))
    return Written(cut=said.cut)


def _by_plan(session: Session, request: Request, emit: Emit) -> Written:
    """Follow the request's plan up to its next calls. At its end, answer."""
    notebook = Notebook(request)
    try:
        found = work_on(Task(session, request, notebook))
    except CallsWanted as wanted:
        return replace(_as_written(wanted.calls), fields=notebook.fields())
    if isinstance(found, str):
        emit(found)
        return Written(fields=notebook.fields())
    if found:
        request = _with_notes(request, found)
    request = replace(request, max_tokens=session.written + request.max_tokens)
    return replace(_answer(session, request, emit), fields=notebook.fields())


def _with_notes(request: Request, notes: Sequence[str]) -> Request:
    """Put notes in place of the results. Shown a whole list again, the model would pick anew."""
    shown: list[BaseMessage] = []
    for asked, noted, said in primers.ANSWERS:
        shown += [HumanMessage(f"Notes:\n{noted}\n\nMessage: {asked}"), AIMessage(said)]
    *before, last = (m for m in request.before_work if m.type != "tool" and not _has_calls(m))
    # With the message last, it keeps to the message's language.
    latest = HumanMessage("\n".join(["Notes:", *notes, "", f"Message: {last.text}"]))
    # Shown an answer that was sent back, it apologises and says the same.
    objections = (m for m in request.since_request if m.type == "human")
    return replace(
        request,
        instructions=f"{request.instructions}\n\n{primers.ANSWERING}",
        messages=[*shown, *before, latest, *objections],
        fixed_turns=len(shown),
    )


def _has_calls(message: BaseMessage) -> bool:
    return isinstance(message, AIMessage) and bool(message.tool_calls)


def _opens_call(session: Session, prompt: str) -> bool:
    """Look at the reply's first token. A model that forgets the tag still means a call."""
    return session.complete(WITH_TOOLS, prompt, n_predict=1).text.startswith(("<tool", "{"))


def _say(session: Session, request: Request, prompt: str, emit: Emit) -> Completion:
    """Write text, up to the opening of a call if one may follow."""
    options = _answer_options(session, request, WITH_TOOLS, prompt)
    banned = ["<think>", "</think>"] if session.engine.format is formats.SMOLLM3 else []
    if request.may_call:
        options["stop"] = [*request.stop, CALL]
    else:
        banned.append(CALL)
    options["logit_bias"] = [[token, False] for token in banned]
    return session.fill(WITH_TOOLS, prompt, request.max_tokens, emit, **options)


def _single_turn(session: Session, request: Request, form: Format, emit: Emit) -> Written:
    """Ask for calls until some succeed, and then for an answer from a prompt without tools."""
    results = [message for message in request.since_request if isinstance(message, ToolMessage)]
    if request.must_call or all(result.status == "error" for result in results):
        prompt = session.begin(WITH_TOOLS, prompts.with_tools(request, form), form.rules)
        opening = f"{form.first}{{"
        if (
            request.must_call
            or session.complete(WITH_TOOLS, prompt, n_predict=8, stop=[opening]).stop
        ):
            return _as_written(write_calls(session, request, form, prompt))
    return _answer(session, request, emit)


def _as_written(calls: Sequence[Call]) -> Written:
    return Written([(call.name, json.dumps(call.args)) for call in calls])


def _answer(session: Session, request: Request, emit: Emit) -> Written:
    form = session.engine.format
    turns = prompts.without_tools(request, form)
    fixed = max(0, min(request.fixed_turns, len(turns) - 2))
    if request.thought_tokens and form is formats.SMOLLM3 and request.instructions:
        prompt = session.thought(WITH_TOOLS, turns, request.thought_tokens, fixed)
        options = _answer_options(session, request, WITH_TOOLS, prompt)
        limit = session.written + request.max_tokens
        return Written(cut=session.fill(WITH_TOOLS, prompt, limit, emit, **options).cut)
    # A weighted choice is a short check, which must not make the model forget its main prompt.
    slot = CHECKING if request.logit_bias else WITHOUT_TOOLS
    prompt = session.begin(slot, turns, fixed=fixed)
    prompt += form.reply_opening if form else ""
    options = _answer_options(session, request, slot, prompt)
    if request.tools and form is formats.SMOLLM3:  # It may go on to make up results like those.
        options["logit_bias"] = [*request.logit_bias, ["Result", False]]
    return Written(cut=session.fill(slot, prompt, request.max_tokens, emit, **options).cut)


def _continuation(session: Session, request: Request, emit: Emit) -> Written:
    """Go on from worked examples, which a small model follows better than an instruction."""
    fixed = request.instructions.removeprefix(request.primer)
    gap = "" if request.instructions.endswith("\n\n") else "\n\n"
    rest = gap + "\n\n".join(message.text for message in request.messages) + "\n"
    prompt = session.begin_text(WITHOUT_TOOLS, request.primer, fixed, rest)
    options = _answer_options(session, request, WITHOUT_TOOLS, prompt)
    return Written(cut=session.fill(WITHOUT_TOOLS, prompt, request.max_tokens, emit, **options).cut)


def _answer_options(session: Session, request: Request, slot: int, prompt: str) -> dict[str, Any]:
    options: dict[str, Any] = {"stop": request.stop, "temperature": request.temperature}
    if request.logit_bias:
        options["logit_bias"] = request.logit_bias
    if request.grammar:
        options["grammar"] = request.grammar
    elif request.schema:
        options["grammar"] = grammars.for_schema(session, slot, prompt, request.schema)
    return options


def _by_template(session: Session, request: Request, emit: Emit) -> Written:
    """The template knows tools, so llama.cpp writes the prompt and grammar and reads the calls."""
    turns = convert_to_openai_messages(request.messages, text_format="string")
    if system := (request.instructions + as_text(request.examples)).strip():
        turns.insert(0, {"role": "system", "content": system})
    offer: dict[str, Any] = {
        "tools": [{"type": "function", "function": tool} for tool in request.tools],
        "tool_choice": "required" if request.must_call else "auto",
    }
    session.begin(WITH_TOOLS, turns, **offer)
    body = session.defused({"messages": turns, **offer}) | ({} if request.think else NO_THINKING)
    body |= {"max_tokens": request.max_tokens, "stop": request.stop}
    body["temperature"] = request.temperature
    calls: dict[int, tuple[str, str]] = {}
    cut = False
    for event in session.events("/v1/chat/completions", WITH_TOOLS, body):
        session.written = event.get("timings", {}).get("predicted_n", 0)
        for choice in event["choices"]:
            cut = cut or choice["finish_reason"] == "length"
            if text := choice["delta"].get("content"):
                emit(text)
            for part in choice["delta"].get("tool_calls", []):
                (name, args), more = calls.get(part["index"], ("", "")), part["function"]
                calls[part["index"]] = name + more.get("name", ""), args + more.get("arguments", "")
    return Written(list(calls.values()), cut)
