"""Turning stored rows into chat messages, and back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap.notes import is_note, note
from loopcap.store.records import Call, RunRecord
from loopcap.store.schema import calls, messages, runs

# A run sees between one and two times this many earlier runs. The oldest leave in one block,
# so that the prompt's prefix seldom changes and a long thread costs what a short one does.
REMEMBERED_RUNS = 24

_RUNS: sa.BindParameter[Any] = sa.bindparam("runs", expanding=True)
_CALLS = sa.select(calls).where(calls.c.run_id.in_(_RUNS)).order_by(calls.c.position)
_MESSAGES = sa.select(messages).where(messages.c.run_id.in_(_RUNS)).order_by(messages.c.position)
_EARLIER = (
    sa.select(runs.c.id, runs.c.input, runs.c.answer)
    .where(runs.c.thread_id == sa.bindparam("thread"))
    .where(runs.c.number.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(runs.c.number)
)


@dataclass
class History:
    """What a run starts from. A scope keeps a plan step's messages out of the conversation."""

    earlier: list[BaseMessage] = field(default_factory=list)
    forgotten: int = 0
    scopes: dict[str, list[BaseMessage]] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    length: int = 0


def load(connection: sa.Connection, run: RunRecord) -> History:
    forgotten = max(0, (run.number - 1) // REMEMBERED_RUNS - 1) * REMEMBERED_RUNS
    span = {"thread": run.thread_id, "first": forgotten + 1, "last": run.number - 1}
    earlier = connection.execute(_EARLIER, span).all() if run.number > 1 else []
    ids = [*(row.id for row in earlier), run.id]
    ledgers = calls_of(connection, ids)
    rows: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in connection.execute(_MESSAGES, {"runs": ids}):
        rows[row.run_id][row.scope].append(row)

    history = History(forgotten=forgotten, calls=ledgers[run.id])
    if forgotten:
        history.earlier.append(note(f"The first {forgotten} exchanges are left out."))
    for old in earlier:
        middle = _decode(rows[old.id][""], ledgers[old.id])
        history.earlier += [HumanMessage(old.input), *middle, AIMessage(old.answer)]
    for scope, scoped in rows[run.id].items():
        history.scopes[scope] = _decode(scoped, history.calls)
        history.length += len(scoped)
    return history


def calls_of(connection: sa.Connection, run_ids: Sequence[str]) -> dict[str, dict[str, Call]]:
    ledgers: dict[str, dict[str, Call]] = defaultdict(dict)
    for row in connection.execute(_CALLS, {"runs": run_ids}).mappings():
        values = dict(row)
        ledger = ledgers[values.pop("run_id")]
        ledger[row["id"]] = Call(**values)
    return ledgers


def encode(message: BaseMessage) -> dict[str, Any]:
    """The `role` and `body` of a row. A call is stored in the ledger, so only its id is here."""
    body: dict[str, Any] = {"content": message.content}
    if not isinstance(message, AIMessage):
        return {"role": "note" if is_note(message) else "user", "body": body}
    body["calls"] = [call["id"] for call in message.tool_calls]
    if message.additional_kwargs:
        body["extra"] = message.additional_kwargs
    return {"role": "assistant", "body": body}


def _decode(rows: Iterable[Any], ledger: Mapping[str, Call]) -> list[BaseMessage]:
    decoded: list[BaseMessage] = []
    for row in rows:
        content = row.body["content"]
        if row.role != "assistant":
            decoded.append(note(content) if row.role == "note" else HumanMessage(content))
            continue
        turn = [ledger[call_id] for call_id in row.body["calls"]]
        asked = [{"id": call.id, "name": call.tool, "args": call.args} for call in turn]
        extra = row.body.get("extra", {})
        decoded.append(AIMessage(content, tool_calls=asked, additional_kwargs=extra))
        if not all(call.has_result for call in turn):
            break  # The tools node takes up this turn again, and reuses the results it has.
        decoded += [call.message() for call in turn]
    return decoded
