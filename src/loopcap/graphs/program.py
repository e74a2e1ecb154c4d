"""A program: a loop, the graph around it, and what it takes to accept messages for it."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from langchain_core.messages import BaseMessage

from loopcap import hooks
from loopcap.blocking import uninterrupted
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.graphs import direct, intake
from loopcap.graphs.loop import Loop
from loopcap.graphs.serving import Serving
from loopcap.models import spending
from loopcap.models.guard import DEFAULT_WINDOW, ModelGuard
from loopcap.outcome import Ending
from loopcap.runtime.escalation import Escalate
from loopcap.runtime.run import Run
from loopcap.store import decisions, inbox
from loopcap.store.database import Database
from loopcap.store.inbox import Message
from loopcap.store.records import Call, Spec
from loopcap.text import storable_json
from loopcap.tools.declare import by_name
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import Tool

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph, StateGraph
    from langgraph.types import Checkpointer


@dataclass
class Program:
    """An agent with a graph of its own subclasses this."""

    loop: Loop
    name: str = "agent"
    escalate: Escalate | None = None
    source: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    mcp: str | None = None
    limits: dict[str, Any] = field(default_factory=dict)
    is_named: bool = False
    serving: Serving = field(default_factory=Serving)

    has_own_graph: ClassVar[bool] = False

    def graph(self) -> "StateGraph[Any]":
        from loopcap.graphs.react import react_graph

        return react_graph(self.loop)

    def state(self, run: Run, messages: list[BaseMessage]) -> dict[str, Any]:
        """Return the state that the graph starts from, also after a pause or a crash."""
        return {"messages": messages}

    def owner(self, context: Mapping[str, Any]) -> str | None:
        """Return the owner that a message's context implies, if it does."""
        return None

    def check(self, budget: Budget | None = None) -> None:
        """Raise now for what would fail every run."""
        budget = budget or self.loop.budget
        self.loop.model.check(needs_price=budget.cost_usd is not None)
        for tool in self.loop.tools.values():
            if isinstance(tool, SubAgent):
                tool.program.under(self.loop).check(budget)

    def check_message(self, text: str) -> None:
        """Raise for a message that this agent could never answer, before it is accepted."""
        for check in hooks.methods(self.loop.hooks, "check_message"):
            check(text)

    async def execute(self, run: Run, messages: list[BaseMessage]) -> Ending:
        if run.journal and not self.has_own_graph and (unwatched := direct.unwatched_config()):
            return await direct.run_loop(self.loop, run, messages, unwatched)
        # The budget ends a run, so LangGraph's own limit must never come first.
        config: Any = {"recursion_limit": sys.maxsize}
        final = await self.compiled.ainvoke(self.state(run, messages), config)
        return Ending.model_validate(final["ending"])

    async def ended(self, db: Database) -> None:
        """Called once a run's ending, or its wait, is stored. A crash may skip it."""

    def history_chars(self, budget: Budget) -> int:
        return spending.most_history(budget, self.loop.model.profile.window or DEFAULT_WINDOW)

    @cached_property
    def compiled(self) -> "CompiledStateGraph[Any]":
        return self.graph().compile(checkpointer=False, name=self.name)

    def plain_graph(self, checkpointer: "Checkpointer") -> "CompiledStateGraph[Any]":
        """Compile the graph for use without the runtime. Refuse what it could not hold to."""
        if guarded := [t.name for loop in self.loops() for t in loop.tools.values() if t.approval]:
            raise UsageError(
                f"A compiled graph has no ledger, so it cannot hold approvals for "
                f"{', '.join(guarded)}. Use run() and resume(), or leave those tools out."
            )
        if hooks.methods(self.loop.hooks, "on_message"):
            raise UsageError(
                "A compiled graph cannot call on_message. Use run(), or drop the hook."
            )
        self.check()
        budget = self.loop.budget
        graph = self.graph().compile(checkpointer, name=self.name)
        return graph.with_config(recursion_limit=4 * (budget.cycles + budget.tool_calls) + 100)

    def loops(self) -> list[Loop]:
        """Return this agent's loop and those of all its sub-agents."""
        children = (t.program for t in self.loop.tools.values() if isinstance(t, SubAgent))
        return [self.loop, *(loop for child in children for loop in child.loops())]

    @property
    def identity(self) -> str | None:
        """The name that its threads are kept for."""
        return self.name if self.is_named else None

    @property
    def spec(self) -> Spec:
        model = self.loop.model
        facts = {name: fact for name, fact in vars(model.profile).items() if isinstance(fact, bool)}
        return Spec(
            name=self.name,
            is_named=self.is_named,
            source=self.source,
            options=self.options,
            model=model.given if isinstance(model.given, str) else None,
            model_settings=model.settings,
            base_url=model.base_url,
            api_key_env=model.api_key_env,
            price=model.price,
            mcp=self.mcp,
            budget=asdict(self.loop.budget),
            limits=self.limits,
            profile=facts,
        )

    def configured(self, spec: Spec, more_tools: Iterable[Tool] = ()) -> Self:
        """Return a copy with the model and the limits that `spec` sets."""
        old = self.loop.model
        # A base URL, key, price or setting belongs to the model that it was given with.
        kept = old if spec.model in (None, old.given) else ModelGuard(spec.model)
        model = ModelGuard(
            kept.given,
            spec.base_url or kept.base_url,
            spec.api_key_env or kept.api_key_env,
            spec.price or kept.price,
            settings=kept.settings | spec.model_settings,
            fallback=old.fallback,
        )
        tools = by_name([*self.loop.tools.values(), *more_tools])
        loop = replace(self.loop, model=model, tools=tools)
        return replace(self, loop=loop, mcp=spec.mcp or self.mcp).limited(spec.budget)

    def limited(self, limits: Mapping[str, Any]) -> Self:
        """Return a copy with these parts of the budget changed."""
        old = self.loop.budget
        changed = {name: limit for name, limit in limits.items() if limit != getattr(old, name)}
        loop = replace(self.loop, budget=replace(old, **limits))
        return replace(self, loop=loop, limits=self.limits | changed)

    def mapped(self, change: Callable[[Loop], Loop]) -> Self:
        """Return a copy in which this loop and those of all its sub-agents are changed."""
        tools = {
            name: tool.with_program(tool.program.mapped(change))
            for name, tool in self.loop.tools.items()
            if isinstance(tool, SubAgent)
        }
        return replace(self, loop=change(replace(self.loop, tools={**self.loop.tools, **tools})))

    def as_tool(self, name: str, description: str) -> SubAgent:
        return SubAgent.of(self, name, description)

    def under(self, parent: Loop) -> Self:
        """Return this agent as a sub-agent. It gets the parent's model and `deps` if it has
        none of its own, and the parent's wrappers go around its calls too."""
        own = self.loop
        theirs = [hook for hook in parent.hooks if not getattr(hook, "is_default", False)]
        loop = replace(
            own,
            model=parent.model if own.model.is_default and not own.model.fallback else own.model,
            deps=parent.deps if own.deps is None else own.deps,
            hooks=[*hooks.wrappers_only(h for h in theirs if h not in own.hooks), *own.hooks],
        )
        return replace(self, loop=loop)

    async def screened(self, run: Run, task: str) -> str:
        """Return a sub-agent's task as its `on_message` hooks leave it."""
        return await intake.screened_task(self.loop, run, task)

    async def accept(
        self, db: Database, message: Message, accepted: list[str] | None = None
    ) -> str:
        """Store a message, and return the id of the run that will answer it.

        A caller that may be cancelled passes `accepted`, which gets the id if it was stored.
        """
        accepted = [] if accepted is None else accepted
        spec, message = await uninterrupted(self._prepared, message)
        message, progress, confirms = await intake.screened(self.loop, db, message, spec)
        await uninterrupted(
            lambda: accepted.append(inbox.submit(db, message, spec, progress, confirms))
        )
        return accepted[0]

    def decide(self, db: Database, thread_id: str, given: decisions.Decisions) -> str:
        """Record a person's decisions, and return the id of the run that can go on."""
        self.check()
        return decisions.decide(db, thread_id, given, self._checked_edit)

    def _prepared(self, message: Message) -> tuple[Spec, Message]:
        spec, budget = self.spec, replace(self.loop.budget, **message.limits)
        spec.budget, spec.limits = asdict(budget), {**spec.limits, **message.limits}
        self.check(budget)
        self.check_message(message.text)
        if message.files and not self.loop.model.profile.images:
            raise UsageError(f"{self.loop.model.name} cannot see files. Choose a model that can.")
        implied = self.owner(message.context)
        if implied is not None and message.owner not in (None, implied):
            raise UsageError("The owner and the context name different people. Give one of them.")
        return spec, replace(message, owner=implied or message.owner)

    def _checked_edit(
        self, ledger: Mapping[str, Call], call: Call, args: dict[str, Any]
    ) -> dict[str, Any]:
        tool = self._tools_for(ledger, call).get(call.tool)
        if tool is None or tool.prepare or call.state == "question":
            raise UsageError(f"A call to {call.tool} cannot be edited. Approve or reject it.")
        try:
            tool.check(plain := storable_json(args))
        except ValueError as error:
            raise UsageError(f"The edit does not fit {call.tool}: {error}.") from None
        return dict(plain)

    def _tools_for(self, ledger: Mapping[str, Call], call: Call) -> Mapping[str, Tool]:
        if not call.parent:
            return self.loop.tools
        parent = ledger[call.parent]
        tool = self._tools_for(ledger, parent).get(parent.tool)
        return tool.program.loop.tools if isinstance(tool, SubAgent) else {}
