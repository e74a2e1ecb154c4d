"""Turning stored rows into chat messages, and back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, messages_from_dict

from loopcap.notes import is_note, note
from loopcap.store.records import Call, RunRecord, results_of
from loopcap.store.schema import calls, long_results, messages, runs

# Besides a run's own scope, "", and those of plan steps and sub-agents, there are these two.
GIVEN = "history"  # earlier messages that the caller supplied, as LangChain writes them
FILES = "files"  # the images and PDFs of the user's message

_BLOCK = 16  # Old runs leave in blocks, so that the prompt's prefix seldom changes.
_EXCHANGE_CHARS = 80  # the least that an exchange, and a call, take of a prompt
_CALL_CHARS = 200

_RUNS: sa.BindParameter[Any] = sa.bindparam("runs", expanding=True)
_REST = (long_results.c.run_id == calls.c.run_id) & (long_results.c.call_id == calls.c.id)
_WHOLE_CALLS = sa.select(calls, long_results.c.rest).outerjoin(long_results, _REST)
_CALLS = _WHOLE_CALLS.where(calls.c.run_id.in_(_RUNS)).order_by(calls.c.position)
_MESSAGES = sa.select(messages).where(messages.c.run_id.in_(_RUNS)).order_by(messages.c.position)

_OF_THREAD = runs.c.thread_id == sa.bindparam("thread")
_IN_SPAN = _OF_THREAD & runs.c.number.between(sa.bindparam("first"), sa.bindparam("last"))
_EARLIER = sa.select(runs.c.id, runs.c.input, runs.c.answer).where(_IN_SPAN).order_by(runs.c.number)
_EARLIER_CALLS = sa.select(calls).join(runs).where(_IN_SPAN, calls.c.parent == "")
_EARLIER_MESSAGES = (
    sa.select(messages)
    .join(runs)
    .where(_IN_SPAN, messages.c.scope.in_(("", GIVEN, FILES)))
    .order_by(messages.c.position)
)
_SIZES = (
    sa.select(
        runs.c.number,
        sa.func.length(runs.c.input) + sa.func.length(runs.c.answer),
        sa.select(sa.func.count()).where(calls.c.run_id == runs.c.id).scalar_subquery(),
    )
    .where(_IN_SPAN)
    .order_by(runs.c.number.desc())
)


@dataclass
class History:
    """What a run starts from. A scope keeps a step's or a sub-agent's messages to itself."""

    earlier: list[BaseMessage] = field(default_factory=list)  # up to and with the user's message
    forgotten: int = 0
    scopes: dict[str, list[BaseMessage]] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    length: int = 0


def load(connection: sa.Connection, run: RunRecord, chars: int) -> History:
    """Load a run, and no more of its thread than could fit in a prompt of `chars`."""
    history = History(calls=calls_of(connection, [run.id])[run.id])
    if run.number > 1 and chars:
        first = _oldest_within(connection, run, chars)
        history.forgotten, history.earlier = first - 1, _exchanges(connection, run, first)
    rows = _by_scope(connection.execute(_MESSAGES, {"runs": [run.id]}))[run.id]
    history.length = sum(map(len, rows.values()))
    history.earlier += _opening(run.input, rows)
    history.scopes = {scope: _decode(scoped, history.calls) for scope, scoped in rows.items()}
    return history


def calls_of(connection: sa.Connection, run_ids: Sequence[str]) -> dict[str, dict[str, Call]]:
    """Return each run's ledger, with whole results."""
    return _ledgers(connection.execute(_CALLS, {"runs": run_ids}))


def find_call(connection: sa.Connection, thread_id: str, call_id: str) -> Call | None:
    query = _WHOLE_CALLS.join(runs, runs.c.id == calls.c.run_id).where(_OF_THREAD)
    rows = connection.execute(query.where(calls.c.id == call_id), {"thread": thread_id})
    return next((ledger[call_id] for ledger in _ledgers(rows).values()), None)


def bodies(connection: sa.Connection, run_id: str, scope: str) -> list[Any]:
    rows = connection.execute(_MESSAGES.where(messages.c.scope == scope), {"runs": [run_id]})
    return [row.body for row in rows]


def encode(message: BaseMessage) -> dict[str, Any]:
    """The `role` and `body` of a row. A call is stored in the ledger, so only its id is here."""
    body: dict[str, Any] = {"content": message.content}
    if not isinstance(message, AIMessage):
        body |= {"repeats": True} if message.response_metadata.get("repeats") else {}
        return {"role": "note" if is_note(message) else "user", "body": body}
    body["calls"] = [call["id"] for call in message.tool_calls]
    if message.additional_kwargs:
        body["extra"] = message.additional_kwargs
    return {"role": "assistant", "body": body}


def _oldest_within(connection: sa.Connection, run: RunRecord, chars: int) -> int:
    first = max(1, run.number - 1 - chars // _EXCHANGE_CHARS)
    span = {"thread": run.thread_id, "first": first, "last": run.number - 1}
    with connection.execute(_SIZES, span) as sizes:
        for number, text_chars, call_count in sizes:
            chars -= _EXCHANGE_CHARS + text_chars + _CALL_CHARS * call_count
            if chars <= 0:
                first = number
                break
    return first - (first - 1) % _BLOCK


def _exchanges(connection: sa.Connection, run: RunRecord, first: int) -> list[BaseMessage]:
    span = {"thread": run.thread_id, "first": first, "last": run.number - 1}
    ledgers = _ledgers(connection.execute(_EARLIER_CALLS, span))
    rows = _by_scope(connection.execute(_EARLIER_MESSAGES, span))
    told: list[BaseMessage] = []
    if first > 1:
        told.append(note(f"The first {first - 1} exchanges are left out."))
    for old in connection.execute(_EARLIER, span):
        told += _opening(old.input, rows[old.id])
        told += [*_decode(rows[old.id][""], ledgers[old.id]), AIMessage(old.answer)]
    return told


def _opening(text: str, scopes: dict[str, list[Any]]) -> list[BaseMessage]:
    given = messages_from_dict([row.body for row in scopes.pop(GIVEN, [])])
    files = [row.body for row in scopes.pop(FILES, [])]
    return [*given, HumanMessage([{"type": "text", "text": text}, *files] if files else text)]


def _by_scope(rows: Iterable[Any]) -> dict[str, dict[str, list[Any]]]:
    grouped: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        grouped[row.run_id][row.scope].append(row)
    return grouped


def _ledgers(rows: sa.Result[Any]) -> dict[str, dict[str, Call]]:
    ledgers: dict[str, dict[str, Call]] = defaultdict(dict)
    for row in rows.mappings():
        values = dict(row)
        if (rest := values.pop("rest", None)) and row["omitted"]:
            values |= {"result": row["result"] + rest, "omitted": 0}
        ledger = ledgers[values.pop("run_id")]
        ledger[row["id"]] = Call(**values)
    return ledgers


def _decode(rows: Iterable[Any], ledger: Mapping[str, Call]) -> list[BaseMessage]:
    decoded: list[BaseMessage] = []
    for row in rows:
        content = row.body["content"]
        if row.role != "assistant":
            repeats = row.body.get("repeats", False)
            decoded.append(note(content, repeats) if row.role == "note" else HumanMessage(content))
            continue
        turn = [ledger[call_id] for call_id in row.body["calls"]]
        asked = [{"id": call.id, "name": call.tool, "args": call.args} for call in turn]
        extra = row.body.get("extra", {})
        decoded.append(AIMessage(content, tool_calls=asked, additional_kwargs=extra))
        if not all(call.has_result for call in turn):
            break  # The tools node takes up this turn again, and reuses the results it has.
        decoded += results_of(turn)
    return decoded
