"""Going through a script as far as the results so far allow. It calls no tool itself."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from loopcap.evidence import unverified
from loopcap.expressions.functions import FUNCTIONS, RANKINGS, members
from loopcap.expressions.values import as_text, plain
from loopcap.grounding import is_id_name
from loopcap.models.local.request import Call, Tool
from loopcap.models.local.scripts import showing, signatures
from loopcap.models.local.scripts.errors import FailedError, HaltError, PretendedError, UnknownError
from loopcap.models.local.scripts.lenience import Lenient
from loopcap.models.local.scripts.prose import Prose
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief

_OWN = ("one", "next", "print", "cannot", "ask", *FUNCTIONS, *RANKINGS)
_EXITS = (ast.Continue, ast.Break, ast.Return)
_SHORT_RECORD = 300


class _WaitingError(Exception):
    """A value needs a result that is not there yet."""


@dataclass(frozen=True)
class Place:
    """Where in its branches and loops a script is."""

    is_tested: bool = False
    items: tuple[Any, ...] = ()  # of the loops around it


@dataclass(frozen=True, eq=False)
class Step:
    call: Call
    node: ast.Call
    written: frozenset[str]  # the arguments that are the model's own, and no result's
    place: Place


class Interpreter(Lenient):
    """One pass. What waits for a result is left out, so that other calls can share its turn."""

    def __init__(self, task: Task, script: Sequence[ast.stmt]) -> None:
        super().__init__(task)
        self.due: list[Step] = []
        self.made: list[Step] = []
        self.printed: list[str] = []
        self.findings: list[Any] = []  # the printed values that came from results
        self.impossible: list[str] = []
        self.has_tested = False
        self.grounds: list[Any] = []  # the records that the last test rested on
        self.last: Any = None  # the value of the last line
        self.line: ast.stmt | None = None  # the last that was begun
        self.idle_filter: ast.stmt | None = None  # the first test or search that no item passed
        self.mistake: Exception | None = None
        self._waiting: set[str] = set()
        self._written: set[str] = set()  # variables that hold nothing from a result
        self._place, self._has_filtered = Place(), False
        try:
            with suppress(_WaitingError):
                self._block(script)
        except (ValueError, HaltError) as mistake:
            self.mistake = mistake
        except RecursionError:
            self.mistake = ValueError("It is nested too deeply.")

    @property
    def total(self) -> str:
        """What the last line worked out, if it was a sum."""
        return as_text(self.last) if isinstance(self.last, Decimal) else ""

    def _block(self, lines: Sequence[ast.stmt]) -> ast.stmt | None:
        """Follow the lines, and return the `continue` or its like that ended them early."""
        for self.line in lines:
            line = self.line
            try:
                if leaving := self._follow(line):
                    return leaving
            except _WaitingError:
                self._waiting |= set(_assigned(line))
                if isinstance(line, ast.If | ast.For):  # It may yet rule out the rest.
                    raise
        return None

    def _follow(self, line: ast.stmt) -> ast.stmt | None:
        match line:
            case ast.If():
                return self._branch(line)
            case ast.For(target, source, body, []):
                return self._loop(target, source, body)
            case ast.Assign([ast.Subscript(record, key)], value):
                self._set_field(record, key, value)
            case ast.Assign([target], value):
                self._assign(target, self.value(value), value)
            case ast.AugAssign(target, op, value):
                self._assign(target, self.value(total := ast.BinOp(target, op, value)), total)
            case ast.Expr(ast.Call(ast.Attribute(target, "append"), [item])):
                longer = ast.BinOp(target, ast.Add(), ast.List([item]))
                self._assign(target, self.value(longer), longer)
            case ast.Expr(ast.Call(ast.Attribute(target, "sort"), [], options)):
                ordered = ast.Call(ast.Name("sorted"), [target], options)
                self._assign(target, self.value(ordered), ordered)
            case ast.Expr(ast.Call(ast.Name(name))) if name not in (*self.task.tools, *_OWN):
                raise HaltError(f"No tool does this: {name.replace('_', ' ')}.")
            case ast.Expr(value):
                self.last = self.value(value)
            case ast.Continue() | ast.Break() | ast.Return():
                return line
            case ast.Pass() | ast.Import() | ast.ImportFrom():
                pass
            case _:
                raise ValueError(f"A script cannot hold `{brief(ast.unparse(line), 60)}`.")
        return None

    def _branch(self, line: ast.If) -> ast.stmt | None:
        holds, outside = self.truth(line.test), self._place
        self.has_tested, self.grounds = True, self.records[-1:]
        self._place = replace(outside, is_tested=True)
        try:
            return self._block(line.body if holds else line.orelse)
        finally:  # After a possible early exit, all that follows depends on the test.
            self._place = self._place if _holds([line], *_EXITS) else outside

    def _loop(self, target: ast.expr, source: ast.expr, body: list[ast.stmt]) -> ast.stmt | None:
        items, outside, leaving, waits = members(self.value(source)), self._place, None, False
        for item in items:
            self._place = Place(outside.is_tested or self._has_filtered, (*outside.items, item))
            self._assign(target, item, source)
            try:
                leaving = self._block(body)
            except _WaitingError:
                if _holds(body, ast.Break, ast.Return):
                    raise
                waits = True
            if isinstance(leaving, ast.Break | ast.Return):
                break
        self._place = outside
        if not isinstance(leaving, ast.Break):  # To use the last item after all is a slip.
            self.names = {k: v for k, v in self.names.items() if k not in set(_names(target))}
        if waits:
            raise _WaitingError
        return leaving if isinstance(leaving, ast.Return) else None

    def _assign(self, target: ast.expr, value: Any, source: ast.expr) -> None:
        names = set(_names(target))
        self._written = self._written | names if self._is_written(source) else self._written - names
        self._waiting -= names
        self.bind(target, value)
        self.last = value

    def _set_field(self, record: ast.expr, key: ast.expr, value: ast.expr) -> None:
        whole, name, (item,) = self.each(self.value, [record, key, ast.List([value])])
        if not isinstance(whole, dict):
            raise ValueError(f"{ast.unparse(record)} is no record.")
        if (
            any(f'"{name}":' in self.task.notebook.text(step.call) for step in self.made)
            and name in whole
        ):
            raise PretendedError
        whole[as_text(name)] = self.last = deepcopy(item)  # It must not come to hold itself.
        self._written.discard(ast.unparse(record))

    def _is_written(self, node: ast.expr) -> bool:
        known = self.names.keys() | self.task.tools.keys()
        if any(name in known and name not in self._written for name in _names(node)):
            return False
        # A sum over a figure that was copied from a result is as good as one over the result.
        parts = ast.walk(node) if isinstance(node, ast.BinOp) else ()
        figures = [
            str(n) for part in parts if type(n := getattr(part, "value", 0j)) in (int, float)
        ]
        found = [self.task.notebook.text(step.call) for step in self.made] if figures else []
        return all(unverified(figure, found) for figure in figures)

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in self._waiting:
            raise _WaitingError
        value = super().value(node)
        if any(loop.ifs for loop in getattr(node, "generators", ())):
            self._has_filtered = True
            self.idle_filter = self.idle_filter or (None if value else self.line)
        return value

    def item(self, record: Any, key: str) -> Any:
        """A record that leaves out its id has the one by which it was looked up."""
        if isinstance(record, dict) and is_id_name(key) and not any(map(is_id_name, record)):
            calls = (step.call for step in reversed(self.made))
            read = (c for c in calls if showing.value(self.task.notebook.text(c)) == record)
            match [*next(read, Call("", {})).args.items()]:
                case [(name, value)] if key in (name, "id") and is_id_name(name):
                    return value
        return super().item(record, key)

    def each(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        found = []
        for item in items:
            with suppress(_WaitingError):
                found.append(work(item))
        if len(found) < len(items):
            raise _WaitingError
        return found

    def call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name(name)) if name in self.task.tools:
                return self._result(self.task.tools[name], node)
            case ast.Call(ast.Name("print"), parts):
                values = self.each(self.value, parts)
                self.printed += (
                    t for pair in zip(parts, values, strict=True) for t in self._told(*pair)
                )
                return values[-1] if values else None
            case ast.Call(ast.Name("cannot"), [what, *_]):
                self.impossible.append(as_text(self.value(what)))
                return None
            case ast.Call(ast.Name("ask"), [question, *_]):
                if self.task.question and self.task.request.lookups and not (self.made or self.due):
                    raise UnknownError(f"First look up: {self.task.question}")
                raise HaltError(f"To go on, ask: {as_text(self.value(question))}")
        return super().call(node)

    def _told(self, node: ast.expr, value: Any) -> Iterator[str]:
        """Say what a printed value is. The model's own words are no fact."""
        texts = ((step.call, self.task.notebook.text(step.call)) for step in self.made)
        if len(given := [pair for pair in texts if showing.value(pair[1]) == value]) == 1:
            yield showing.gave(*given[0])
            return
        if isinstance(node, ast.Subscript):  # A field means little without its record.
            yield from (t for t in map(as_text, self.records[-1:]) if len(t) < _SHORT_RECORD)
        if not self._is_written(node) or isinstance(node, ast.BinOp | ast.Name):
            self.findings.append(value)
            label = "" if isinstance(node, ast.JoinedStr) else f"{brief(ast.unparse(node), 160)} = "
            yield label + brief(as_text(value), 1500)

    def _result(self, tool: Tool, node: ast.Call) -> Any:
        notebook = self.task.notebook
        given = signatures.arguments(tool, node, only_reads=tool in self.task.request.lookups)
        values = dict(zip(given, self.each(self.value, [*given.values()]), strict=True))
        for name in (name for name in given if signatures.takes_number(tool, name)):
            values[name] = self.figure(ast.Name(name), values[name])
        values = plain(values)
        call = notebook.as_sent(Call(tool["name"], signatures.fitted(tool, values)))
        written = frozenset(name for name in call.args if self._is_written(given[name]))
        step = Step(call, node, written, self._place)
        if (state := notebook.state(call)) is None:
            self.due.append(step)
            raise _WaitingError
        self.made.append(step)
        if state != "done":
            raise FailedError(call, notebook.text(call))
        if (value := showing.value(notebook.text(call))) == []:
            self.idle_filter = self.idle_filter or self.line
        return Prose(value) if isinstance(value, str) and " " in value.strip() else value


def _holds(lines: Sequence[ast.stmt], *kinds: type[ast.AST]) -> bool:
    return any(isinstance(inner, kinds) for line in lines for inner in ast.walk(line))


def _names(node: ast.AST) -> Iterator[str]:
    return (part.id for part in ast.walk(node) if isinstance(part, ast.Name))


def _assigned(line: ast.stmt) -> Iterator[str]:
    for node in ast.walk(line):
        match node:
            case ast.Assign([target]) | ast.AugAssign(target) | ast.Attribute(target, "append"):
                yield from _names(getattr(target, "value", target))
