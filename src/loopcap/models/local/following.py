"""Following a plan: code walks its lines, and the model settles its questions."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from loopcap.models.local import checks, plans, recap, scripts, signatures
from loopcap.models.local.arguments import Arguments
from loopcap.models.local.engine import Session
from loopcap.models.local.givens import Givens
from loopcap.models.local.inquiry import Inquiry
from loopcap.models.local.notebook import Notebook
from loopcap.models.local.request import Call, Request, Tool
from loopcap.models.local.scripts import UNKNOWN, Items, called, in_words
from loopcap.text import identifier


class _StopError(Exception):
    """The rest of the plan may count on something that did not happen."""


class Follower:
    def __init__(self, session: Session, request: Request, notebook: Notebook) -> None:
        self._session, self._request, self._notebook = session, request, notebook
        givens = Givens(session, request, notebook)
        asked = recap.asked(request) + givens.calendar()
        self._plan = plans.plan_for(session, request, notebook, asked)
        self._inquiry = Inquiry(session, request, notebook, self._lookups, asked)
        self._arguments = Arguments(request.lookups, self._inquiry, givens, self._plan.wanted)
        self._due: list[Call] = []  # of one action, so that they can share a turn
        self._taken = 0
        self._facts: list[str] = []  # that settled the conditions
        self._undone: list[str] = []

    def follow(self) -> list[str]:
        """Return notes on what was not done. Until then, each turn ends in CallsWanted."""
        with suppress(_StopError):
            self._block(self._plan.lines, {})
            self._act()
        return self._undone and [*filter(None, self._facts), *self._undone]

    def _lookups(self) -> list[Tool]:
        """If the developer has marked no tool as read-only, the model tells which are."""
        return self._request.lookups or [
            tool
            for tool in self._request.allowed
            if self._notebook.confirms("reads", partial(checks.only_reads, self._session, tool))
        ]

    def _block(self, lines: Sequence[ast.stmt], items: Items) -> bool:
        """Follow the lines, and return whether the plan goes on after them."""
        for line in lines:
            match line:
                case ast.If(test, body, other):
                    holds = self._holds(test, items)
                    if holds is None or (holds and self._is_turned_round(line, items)):
                        self._skip([line], items, "it is unclear whether the condition holds")
                        if scripts.holds(line, ast.Return, ast.Continue, ast.Break, ast.Raise):
                            return False
                    elif not (holds or other):
                        self._skip(body, items, "the condition rules it out")
                    elif not self._block(body if holds else other, items):
                        return False
                case ast.For(ast.Name(variable), source, body):
                    taken = self._taken
                    for item in self._each(variable, source, body, items):
                        self._block(body, {**items, variable: item})
                        if self._taken > taken and scripts.holds(line, ast.Break, ast.Return):
                            break
                case ast.Expr(ast.Call() as call) | ast.Assign(value=ast.Call() as call):
                    self._call(call, items)
                case ast.Return() | ast.Continue() | ast.Break() | ast.Raise():
                    return False
                case _:
                    self._skip([line], items, "the plan for it could not be followed")
        return True

    def _holds(self, test: ast.expr, items: Items) -> bool | None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                holds = self._holds(operand, items)
                return None if holds is None else not holds
            case ast.BoolOp(op, values):
                decisive, verdicts = isinstance(op, ast.Or), []
                for value in values:
                    verdicts.append(self._holds(value, items))
                    if verdicts[-1] is decisive:
                        return decisive
                return None if None in verdicts else not decisive
        if not items:  # It may be about what an action before it gave.
            self._act()
        holds, fact = self._inquiry.check(in_words(test, items))
        self._facts.append(fact)
        return holds

    def _is_turned_round(self, line: ast.If, items: Items) -> bool:
        """Whether a second reading takes a plain condition of an action the other way."""
        test, is_negated = line.test, False
        if isinstance(test, ast.UnaryOp):
            test, is_negated = test.operand, True
        acts = [
            any(called(call) in self._plan.actions for call in scripts.calls(lines))
            for lines in (line.body, line.orelse)
        ]
        if acts != [True, False] or isinstance(test, ast.BoolOp):
            return False
        read = partial(checks.acts_on_yes, self._session, self._request, in_words(test, items))
        return self._notebook.confirms("way round", read) is is_negated

    def _each(self, variable: str, source: ast.expr, body: list[ast.stmt], items: Items) -> Any:
        if isinstance(listed := scripts.literal(source, items), list):
            return listed
        passed_as = (
            name
            for call in scripts.calls(body)
            if (tool := self._plan.actions.get(called(call)))
            for name, node in scripts.arguments(call, tool).items()
            if ast.unparse(node) == variable
        )
        return self._items(next(passed_as, "id or name"), in_words(source, items))

    def _items(self, name: str, what: str) -> list[Any]:
        self._act()
        if not (found := self._inquiry.each(name, what)):
            self._withhold(f"No {what} was found, so nothing was done to any.")
        return found

    def _call(self, call: ast.Call, items: Items) -> None:
        name, words = called(call), in_words(call, items)
        lookups = [identifier(tool["name"]) for tool in self._request.lookups]
        if tool := self._plan.actions.get(name):
            self._prepare(tool, scripts.arguments(call, tool), items)
        elif name == "ask":
            self._ask(words)
        elif name in (*lookups, *scripts.QUESTIONS):
            self._act()
            if not self._inquiry.tell(words):
                self._undone.append(f"No tool tells this: {words}")
        else:
            self._withhold(
                f"Not done: {words if name == 'cannot' else name}, as no tool does that."
            )

    def _prepare(self, tool: Tool, given: dict[str, ast.expr], items: Items) -> None:
        for name, node in given.items():
            if called(node) == "each" and signatures.fields(tool)[name].get("type") != "array":
                for item in self._items(name, in_words(node, items)):
                    self._prepare(tool, given | {name: ast.Name(name)}, {**items, name: item})
                return
        if self._due and self._due[0].name != tool["name"]:
            self._act()
        args = {}
        for name, value in self._arguments.of(tool, given, items):
            if value is UNKNOWN:
                self._ask(f"Which {name.replace('_', ' ')} should it be?")
            args[name] = value
        call = Call(tool["name"], args)
        check = partial(checks.is_asked_for, self._session, self._request, tool, call)
        if self._plan.is_agreed or self._notebook.confirms("asked for", check):
            self._due.append(call)
            self._taken += 1
        else:
            self._withhold("Not done, as no tool does what was asked for.")

    def _act(self) -> None:
        calls, self._due = self._due, []
        if calls:
            self._inquiry.record(calls, results := self._notebook.results(calls))
            if any(result.state != "done" for result in results):
                raise _StopError

    def _ask(self, question: str) -> NoReturn:
        self._act()
        self._withhold(f"Not done. To go on, ask: {question}")
        raise _StopError

    def _skip(self, lines: Sequence[ast.stmt], items: Items, why: str) -> None:
        whose = "".join(f" for {item}" for item in items.values())
        for name in map(called, scripts.calls(lines)):
            if name in self._plan.actions:
                self._withhold(f"Not done: {name}{whose}, as {why}.")

    def _withhold(self, note: str) -> None:
        self._notebook.withheld = True
        self._undone.append(note)
