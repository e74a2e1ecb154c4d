"""Handing a run that stopped to a person."""

import time
from collections.abc import Callable
from typing import Any

from loopcap.blocking import call_user, within
from loopcap.events import Notice
from loopcap.outcome import Ending, Outcome, Ticket
from loopcap.runtime.run import Run, running
from loopcap.store import threads, tickets
from loopcap.text import brief, error_text, storable, storable_json

Escalate = Callable[[Outcome], Any]
ESCALATE_SECONDS = 30


async def escalated(escalate: Escalate | None, run: Run, ending: Ending) -> Ending:
    """Give a stop a ticket, and tell the user's function at most once: it may page someone."""
    if escalate is None or run.journal is None or ending.status not in ("stopped", "failed"):
        return ending
    record = run.journal.record
    summary = f"{brief(record.input, 500)}\n\n{ending.answer}"
    ticket = run.progress.ticket or Ticket(id=tickets.id_for(run.id), summary=summary)
    if not run.progress.escalated:
        run.progress.escalated = True
        await run.commit()
        outcome = threads.outcome_of(record, list(run.ledger.values()))
        outcome = outcome.model_copy(update={**dict(ending), "ticket": ticket})
        ticket = run.progress.ticket = await _amended(escalate, run, outcome, ticket)
    answer = f"{ending.answer}\n\nI have passed this to a person, as ticket {ticket.id}."
    return ending.model_copy(update={"status": "escalated", "answer": answer, "ticket": ticket})


async def _amended(escalate: Escalate, run: Run, outcome: Outcome, ticket: Ticket) -> Ticket:
    deadline = time.monotonic() + ESCALATE_SECONDS
    try:
        with running(None):
            said = await within(lambda: deadline - time.monotonic(), call_user(escalate, outcome))
        extra = {"summary": storable(said)} if isinstance(said, str) else dict(said or {})
        extra |= {"id": str(extra["id"])} if "id" in extra else {}
        return Ticket(**{**dict(ticket), **storable_json(extra)})
    except Exception as error:
        problem = error_text(error, 300)
        run.emit(Notice(text=f"The escalate function failed, but the ticket is stored. {problem}"))
        return Ticket(**dict(ticket), error=problem)  # type: ignore[call-arg]
