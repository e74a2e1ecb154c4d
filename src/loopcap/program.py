"""An agent as the runtime sees it: a loop, the graph around it, and what a run remembers of it."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from loopcap.blocking import in_daemon_thread
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.events import Notice
from loopcap.graphs.loop import Loop
from loopcap.graphs.react import react_graph
from loopcap.models.guard import Caller
from loopcap.outcome import Ending, Outcome, Ticket
from loopcap.runtime.run import Run, running
from loopcap.store import inbox, threads, tickets
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.text import brief, redact, storable, storable_json
from loopcap.tools.declare import by_name
from loopcap.tools.tool import Tool

Escalate = Callable[[Outcome], Any]
ESCALATE_SECONDS = 30


@dataclass
class Program:
    """A ready agent with a graph of its own subclasses this."""

    loop: Loop
    name: str = "agent"
    escalate: Escalate | None = None
    source: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    mcp: str | None = None
    limits: dict[str, Any] = field(default_factory=dict)

    def graph(self) -> StateGraph[Any]:
        return react_graph(self.loop)

    def state(self, run: Run, messages: list[BaseMessage]) -> dict[str, Any]:
        """The state that the graph starts from, also after a pause or a crash."""
        return {"messages": messages}

    def owner(self, context: Mapping[str, Any]) -> str | None:
        """Whose thread this is. A thread takes messages from one owner only."""
        return None

    def check(self) -> None:
        """Raise now for what would fail every run."""
        self.loop.caller.check(needs_price=self.loop.budget.cost_usd is not None)

    def check_message(self, text: str) -> None:
        """Raise for a message that this agent could never answer, before it is accepted."""

    async def ended(self, db: Database, run_id: str) -> None:
        """Called once a run's ending, or its wait, is stored. A crash may skip it."""

    @cached_property
    def compiled(self) -> CompiledStateGraph[Any]:
        return self.graph().compile(checkpointer=False, name=self.name)

    @property
    def spec(self) -> Spec:
        caller = self.loop.caller
        return Spec(
            name=self.name,
            source=self.source,
            options=self.options,
            model=caller.given if isinstance(caller.given, str) else None,
            base_url=caller.base_url,
            api_key_env=caller.api_key_env,
            price=caller.price,
            mcp=self.mcp,
            budget=asdict(self.loop.budget),
            limits=self.limits,
            small=caller.small,
        )

    def configured(self, spec: Spec, more_tools: Iterable[Tool] = ()) -> Self:
        """A copy with the model and the limits that `spec` sets."""
        old = self.loop.caller
        # A base URL, key or price belongs to the model that it was given with.
        kept = old if spec.model in (None, old.given) else Caller(spec.model)
        caller = Caller(
            kept.given,
            spec.base_url or kept.base_url,
            spec.api_key_env or kept.api_key_env,
            spec.price or kept.price,
        )
        budget = Budget(**{**asdict(self.loop.budget), **spec.budget})
        tools = by_name([*self.loop.tools.values(), *more_tools])
        loop = replace(self.loop, caller=caller, budget=budget, tools=tools)
        limits = {k: v for k, v in spec.budget.items() if v != getattr(self.loop.budget, k)}
        return replace(self, loop=loop, mcp=spec.mcp or self.mcp, limits=self.limits | limits)

    def submit(
        self,
        db: Database,
        thread_id: str,
        text: str,
        context: Mapping[str, Any] | None = None,
        key: str | None = None,
    ) -> str:
        """Accept a message, and return the id of the run that will answer it."""
        self.check()
        if isinstance(text, str):  # The inbox explains anything else.
            self.check_message(text)
        return inbox.submit(
            db,
            thread_id,
            text,
            self.spec,
            context=context,
            owner=self.owner(context or {}),
            key=key,
            confirms=self.loop.confirms if self.loop.reads_replies else None,
        )

    def decide(self, db: Database, thread_id: str, decisions: inbox.Decisions) -> str:
        """Record a person's decisions, and return the id of the run that can go on."""
        self.check()
        return inbox.decide(db, thread_id, decisions, self._checked_edit)

    def _checked_edit(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        tool = self.loop.tools.get(name)
        if tool is None or tool.prepare:
            raise UsageError(f"A call to {name} cannot be edited. Approve or reject it.")
        try:
            tool.check(plain := storable_json(args))
        except ValueError as error:
            raise UsageError(f"The edit does not fit {name}: {error}.") from None
        return dict(plain)

    async def execute(self, run: Run, messages: list[BaseMessage]) -> Ending:
        # The budget ends a run, so LangGraph's own limit must never come first.
        config: Any = {"recursion_limit": sys.maxsize}
        final = await self.compiled.ainvoke(self.state(run, messages), config)
        ending = Ending.model_validate(final["ending"])
        if self.escalate and ending.status in ("stopped", "failed"):
            return await _escalated(self.escalate, run, ending)
        return ending


async def _escalated(escalate: Escalate, run: Run, stop: Ending) -> Ending:
    """File a ticket and tell the user's function, at most once: it may page someone."""
    assert run.journal is not None
    record = run.journal.record
    ticket = Ticket(
        id=tickets.id_for(run.id), summary=f"{brief(record.input, 500)}\n\n{stop.answer}"
    )
    if not run.progress.memo.get("escalated"):
        run.progress.memo["escalated"] = True
        await run.commit()
        outcome = threads.outcome_of(record, list(run.calls.values()))
        outcome = outcome.model_copy(update={**dict(stop), "ticket": ticket})
        try:
            async with asyncio.timeout(ESCALATE_SECONDS):
                with running(None):
                    said = await in_daemon_thread(escalate, outcome)
                    said = await said if inspect.isawaitable(said) else said
            extra = {"summary": storable(said)} if isinstance(said, str) else dict(said or {})
            extra |= {"id": str(extra["id"])} if "id" in extra else {}
            ticket = Ticket(**{**dict(ticket), **storable_json(extra)})
        except Exception as error:
            problem = brief(redact(f"{type(error).__name__}: {error}"), 300)
            run.emit(
                Notice(text=f"The escalate function failed, but the ticket is stored. {problem}")
            )
            ticket = Ticket(**dict(ticket), error=problem)  # type: ignore[call-arg]
    answer = f"{stop.answer}\n\nI have passed this to a person, as ticket {ticket.id}."
    return stop.model_copy(update={"status": "escalated", "answer": answer, "ticket": ticket})
