"""Reading a plan from a few lines of Python, which is how a small model plans best.

The lines are never run. Each call becomes a step, and each variable a reference to its result.
"""

import ast
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from loopcap.graphs.planner.expressions import FUNCTIONS
from loopcap.graphs.planner.references import REFERENCE
from loopcap.graphs.planner.steps import MAX_STEPS, new_step
from loopcap.outcome import Step
from loopcap.text import brief, identifier
from loopcap.tools.tool import Tool

_ITEM = "{{item}}"


def parse_script(text: str, tools: Mapping[str, Tool], first: int = 1) -> list[Step]:
    """Return a script's steps. Raise ValueError unless every line of it is understood."""
    reader = _Reader(tools, first)
    try:
        reader.block(ast.parse(text).body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("It is not Python.") from None
    return reader.steps


class _Reader(ast.NodeTransformer):
    """Visiting an expression turns its calls into steps, and its variables into references."""

    def __init__(self, tools: Mapping[str, Tool], first: int) -> None:
        self.tools = {identifier(name): tool for name, tool in tools.items()}
        self.first = first
        self.steps: list[Step] = []
        self.names: dict[str, ast.expr] = {}
        self.given: list[ast.expr] = []  # The conditions that hold here.
        self.each: str | None = None
        self.gathered: dict[str, ast.expr] = {}  # What the loop adds to, which it may not read.

    def block(self, lines: list[ast.stmt], *, is_round: bool = False) -> None:
        for at, line in enumerate(lines):
            match line:
                case ast.Assign([ast.Name(name)], value) if name not in self.gathered:
                    self.names[name] = self._named(self.value(value))
                case ast.AugAssign(ast.Name(name), ast.Add(), value):
                    self._add(name, self.value(value), is_item=False)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [value])):
                    self._add(name, self.value(value), is_item=True)
                case ast.Expr(ast.Call(ast.Name("print"), values)):
                    for value in values:
                        self._named(self.value(value))
                case ast.Expr(value):
                    self._named(self.value(value))
                case ast.If(test, [*body, ast.Continue()], []) if is_round:
                    return self._branch(test, body, lines[at + 1 :])
                case ast.If(test, body, other):
                    self._branch(test, body, other)
                case ast.For(ast.Name(name), items, body, []):
                    self._loop(name, self.value(items), body)
                case ast.Pass():
                    pass
                case _:
                    raise ValueError(f"A plan cannot hold `{brief(ast.unparse(line), 60)}`.")
        return None

    def value(self, node: ast.expr) -> ast.expr:
        found: ast.expr = self.visit(deepcopy(node))
        return found

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.names:
            raise ValueError(f"{node.id} has no value there.")
        return self.names[node.id]

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return _field(self.value(node.value), ast.Constant(node.attr))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return _field(self.value(node.value), self.value(node.slice))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts = (p.value if isinstance(p, ast.FormattedValue) else p for p in node.values)
        return ast.Constant("".join(str(self._argument(self.value(part))) for part in parts))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        sides = [self.value(node.left), self.value(node.right)]
        if isinstance(node.op, ast.Add) and any(map(_is_text, sides)):
            return ast.Constant("".join(str(self._argument(side)) for side in sides))
        return ast.BinOp(sides[0], node.op, sides[1])

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        given, values = list(self.given), []
        for part in node.values:
            values.append(self.value(part))
            self.given.append(values[-1] if isinstance(node.op, ast.And) else _negated(values[-1]))
        self.given = given
        return ast.BoolOp(node.op, values)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self._branch(node.test, [_assigned(node.body)], [_assigned(node.orelse)])
        return self.names.pop(" ")

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        loop, *inner = node.generators
        if inner or not isinstance(loop.target, ast.Name):
            raise ValueError("A plan can go through one list at a time.")
        items, names = self.value(loop.iter), dict(self.names)
        parts = (part for each in (node.elt, *loop.ifs) for part in ast.walk(each))
        if any(isinstance(part, ast.Name) and part.id in self.tools for part in parts):
            append = ast.Attribute(ast.Name(" "), "append")
            body: list[ast.stmt] = [ast.Expr(ast.Call(append, [node.elt], []))]
            for test in reversed(loop.ifs):
                body = [ast.If(test, body, [])]
            self.names[" "] = ast.List([])
            self._loop(loop.target.id, items, body)
            found = self.names[" "]
        else:
            self.names[loop.target.id] = loop.target
            tests = list(map(self.value, loop.ifs))
            found = ast.ListComp(
                self.value(node.elt), [ast.comprehension(loop.target, items, tests, 0)]
            )
        self.names = names
        return found

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        return self.visit_ListComp(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name(name)) if name in self.tools:
                return self._call(self.tools[name], node)
            case ast.Call(ast.Name(name), args, []) if name in FUNCTIONS:
                return ast.Call(node.func, list(map(self.value, args)), [])
            case ast.Call(ast.Attribute(record, "get"), [key, *_]):
                return _field(self.value(record), self.value(key))
            case ast.Call(ast.Attribute(text, "lower"), []):  # Texts are compared without case.
                return self.value(text)
        raise ValueError(f"There is no function {brief(ast.unparse(node.func), 60)}.")

    def _call(self, tool: Tool, node: ast.Call) -> ast.expr:
        fields = tool.offer["function"]["parameters"].get("properties", {})
        if len(node.args) > len(fields):
            raise ValueError(f"{tool.name} takes only: {', '.join(fields) or 'nothing'}.")
        given = dict(zip(fields, node.args, strict=False))
        given |= {str(pair.arg): pair.value for pair in node.keywords}
        args = {}
        for name, written in given.items():
            takes_text = fields.get(name, {}).get("type") == "string"
            value = self.value(self._as_sum(written) if tool.read_only else written)
            if takes_text and tool.read_only and isinstance(value, ast.BinOp):
                args[name] = ast.unparse(value)  # A calculator gets the sum itself.
            else:
                arg = self._argument(value)
                args[name] = str(arg) if takes_text and type(arg) in (int, float) else arg
        return self._step(tool=tool.name, args=args)

    def _as_sum(self, node: ast.expr) -> ast.expr:
        """Read a quoted sum over variables, as in calc("price * 7"), as that sum."""
        with suppress(SyntaxError, ValueError):
            tree = ast.parse(ast.literal_eval(node) if _is_text(node) else "", mode="eval").body
            names = {part.id for part in ast.walk(tree) if isinstance(part, ast.Name)}
            if isinstance(tree, ast.BinOp | ast.Call) and set() < names - {*FUNCTIONS} <= {
                *self.names
            }:
                return tree
        return node

    def _argument(self, value: ast.expr) -> Any:
        match value:
            case ast.List(items) | ast.Tuple(items):
                return list(map(self._argument, items))
            case ast.Dict(keys, values) if all(key and _is_text(key) for key in keys):
                pairs = zip(filter(None, keys), values, strict=True)
                return {self._argument(key): self._argument(item) for key, item in pairs}
            case ast.Constant(str() | int() | float() | None as plain):
                return plain
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
        return self._reference(value)

    def _reference(self, value: ast.expr) -> str:
        text = ast.unparse(value)
        return text if REFERENCE.fullmatch(text) else self._step(compute=text).id

    def _named(self, value: ast.expr) -> ast.expr:
        """Make a step of a value that has to be worked out, so that the answer can use it."""
        is_plain = isinstance(value, ast.Constant | ast.List | ast.Tuple | ast.Dict)
        return value if is_plain else ast.Name(self._reference(value))

    def _step(self, **parts: Any) -> ast.Name:
        if len(self.steps) == MAX_STEPS:
            raise ValueError(f"It may have {MAX_STEPS} steps.")
        tests = (
            ast.BoolOp(ast.And(), self.given) if self.given[1:] else next(iter(self.given), None)
        )
        number, condition = self.first + len(self.steps), ast.unparse(tests) if tests else None
        self.steps.append(new_step(number, condition=condition, for_each=self.each, **parts))
        return ast.Name(f"{{{{{number}}}}}")

    def _branch(self, test: ast.expr, body: list[ast.stmt], other: list[ast.stmt]) -> None:
        test, before, ends = self.value(test), self.names, []
        for holds, lines in ((test, body), (_negated(test), other)):
            self.names = dict(before)
            self.given.append(holds)
            self.block(lines)
            self.given.pop()
            ends.append(self.names)
        yes, no = ends
        self.names = {
            name: yes[name] if yes[name] is no[name] else ast.IfExp(test, yes[name], no[name])
            for name in yes
            if name in no
        }

    def _loop(self, name: str, items: ast.expr, body: list[ast.stmt]) -> None:
        if isinstance(items, ast.List | ast.Tuple):
            for item in items.elts:
                self.names[name] = item
                self.block(body, is_round=True)
        elif self.each:
            raise ValueError("A plan can go through one list at a time.")
        else:
            self.each, changed = self._reference(items), _changed(body)
            self.gathered = {n: value for n, value in self.names.items() if n in changed}
            before = {n: value for n, value in self.names.items() if n not in (name, *changed)}
            self.names = {**before, name: ast.Name(_ITEM)}
            self.block(body, is_round=True)
            gathered, self.each, self.gathered = self.gathered, None, {}
            self.names = before | {n: self._named(value) for n, value in gathered.items()}

    def _add(self, name: str, value: ast.expr, *, is_item: bool) -> None:
        if name not in self.gathered:
            old = self.visit_Name(ast.Name(name))
            if is_item and isinstance(old, ast.List):
                self.names[name] = ast.List([*old.elts, value])
            else:
                self.names[name] = ast.BinOp(
                    old, ast.Add(), ast.List([value]) if is_item else value
                )
            return
        # From outside its loop, a step stands for the list of its results.
        every = self._step(compute=ast.unparse(value))
        added = every if is_item else ast.Call(ast.Name("sum"), [every], [])
        self.gathered[name] = ast.BinOp(self.gathered[name], ast.Add(), added)


def _field(record: ast.expr, key: ast.expr) -> ast.expr:
    if isinstance(record, ast.Name):
        path = record.id[:-2] + "." + ast.unparse(key).strip("'") + "}}"
        if REFERENCE.fullmatch(path) and not isinstance(key, ast.Name | ast.BinOp):
            return ast.Name(path)
    return ast.Subscript(record, key)


def _changed(lines: list[ast.stmt]) -> set[str]:
    found = set()
    for node in (node for line in lines for node in ast.walk(line)):
        match node:
            case ast.Attribute(ast.Name(name), "append") | ast.AugAssign(ast.Name(name)):
                found.add(name)
            case ast.Assign([ast.Name(name)]):
                found.add(name)
    return found


def _assigned(value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(" ")], value)


def _negated(test: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), test)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)
