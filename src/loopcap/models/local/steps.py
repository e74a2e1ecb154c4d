"""Reading the calls out of a plan, which is a few lines of Python that are never run."""

import ast
import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

_LEAVES = (ast.Return, ast.Continue, ast.Break, ast.Raise)
_LONGEST_INLINED = 160  # Characters. Without a limit, each line could double a step's length.


@dataclass(frozen=True)
class Step:
    """A call. Its code holds what the plan's variables stood for, so it can be read alone."""

    tool: str = ""
    code: str = ""
    conditions: Sequence[str] = ()  # all must hold
    loops: Sequence[Sequence[str]] = ()  # each one's variable and what it goes over, outer first
    once: bool = False  # its loop ends with the first item that meets the conditions

    def for_item(self, item: Any) -> "Step":
        """Return the step for one item of its outermost loop."""
        (name, _), *inner = self.loops

        def bound(code: str) -> str:
            return _inlined(parsed(code), {name: ast.Constant(item)})

        return replace(
            self,
            code=bound(self.code),
            conditions=[bound(condition) for condition in self.conditions],
            loops=[(variable, bound(source)) for variable, source in inner],
        )

    def literal_args(self, names: Sequence[str]) -> dict[str, Any] | None:
        """Return the arguments by the parameters' names, or None if any needs a result."""
        call = parsed(self.code)
        assert isinstance(call, ast.Call)
        given = dict(zip(names, call.args, strict=False))
        given |= {str(pair.arg): pair.value for pair in call.keywords}
        if len(given) < len(call.args) + len(call.keywords):
            return None
        try:
            return {name: ast.literal_eval(value) for name, value in given.items()}
        except (ValueError, TypeError):
            return None


def parsed(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


def read_steps(code: str, tools: Mapping[str, str]) -> list[Step]:
    """List the calls of the functions that `tools` names, in order, as far as the code is whole."""
    lines = code.splitlines()
    for end in range(len(lines), 0, -1):
        try:
            steps = list(_Scope(tools).block(ast.parse("\n".join(lines[:end])).body))
            for step in steps:
                for part in (step.code, *step.conditions, *(source for _, source in step.loops)):
                    parsed(part)
        except (SyntaxError, ValueError, RecursionError):
            continue
        return steps
    return []


@dataclass
class _Scope:
    """What holds at one place in the plan."""

    tools: Mapping[str, str]
    within: Step = Step()  # the conditions and loops around it
    variables: dict[str, ast.expr] = field(default_factory=dict)

    def block(self, nodes: Sequence[ast.AST]) -> Iterator[Step]:
        for node in nodes:
            yield from self._node(node)
            if isinstance(node, _LEAVES):
                return
            for test in _exits(node):
                self.within = self._given(_negated(test)).within
            if isinstance(node, ast.stmt):
                self._assign(node)

    def _node(self, node: ast.AST) -> Iterator[Step]:
        match node:
            case ast.If() | ast.IfExp() | ast.While():
                yield from self._node(node.test)
                yield from self._given(node.test).block(_listed(node.body))
                yield from self._given(_negated(node.test)).block(_listed(node.orelse))
            case ast.BoolOp():
                scope = self
                for value in node.values:
                    yield from scope._node(value)
                    scope = scope._given(value if isinstance(node.op, ast.And) else _negated(value))
            case ast.For():
                yield from self._node(node.iter)
                self._forget(node)
                yield from self._over(node).block(node.body)
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                scope = self
                for part in node.generators:
                    yield from scope._node(part.iter)
                    scope = scope._over(part)
                    for test in part.ifs:
                        yield from scope._node(test)
                        scope = scope._given(test)
                yield from scope._node(node.value if isinstance(node, ast.DictComp) else node.elt)
            case ast.ExceptHandler() | ast.FunctionDef() | ast.Lambda() | ast.Match():
                pass  # Nothing tells whether these would run.
            case _:
                yield from self.block(list(ast.iter_child_nodes(node)))
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in self.tools:
                yield replace(self.within, tool=self.tools[name], code=self._text(node))

    def _given(self, test: ast.expr) -> "_Scope":
        within = replace(self.within, conditions=(*self.within.conditions, self._text(test)))
        return _Scope(self.tools, within, dict(self.variables))

    def _over(self, loop: ast.For | ast.comprehension) -> "_Scope":
        item = ast.Name(f"_{len(self.within.loops)}")
        variables = self.variables | {
            name.id: item if name is loop.target else ast.Attribute(item, name.id)
            for name in ast.walk(loop.target)
            if isinstance(name, ast.Name)
        }
        loops = (*self.within.loops, (item.id, self._text(loop.iter)))
        once = any(isinstance(node, ast.Break | ast.Return) for node in ast.walk(loop))
        within = replace(self.within, loops=loops, once=once or self.within.once)
        return _Scope(self.tools, within, variables)

    def _assign(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) if name not in self.tools:
                text = self._text(statement.value)
                self._forget(statement)
                if len(text) <= _LONGEST_INLINED:
                    self.variables[name] = parsed(text)
            case _:
                self._forget(statement)

    def _forget(self, statement: ast.stmt) -> None:
        """Stop inlining the variables that the statement may change."""
        for node in ast.walk(statement):
            match node:
                case (
                    ast.Name(id=name, ctx=ast.Store())
                    | ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name))))
                    | ast.Subscript(ast.Name(id=name), ctx=ast.Store())
                ):
                    self.variables.pop(name, None)

    def _text(self, node: ast.expr) -> str:
        return _inlined(node, self.variables)


def _inlined(node: ast.expr, variables: Mapping[str, ast.expr]) -> str:
    class Inliner(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return node if node.id in own else variables.get(node.id, node)

    parts = (part for part in ast.walk(node) if isinstance(part, ast.comprehension))
    own = {n.id for part in parts for n in ast.walk(part.target) if isinstance(n, ast.Name)}
    return ast.unparse(Inliner().visit(copy.deepcopy(node)))


def _exits(node: ast.AST) -> Iterator[ast.expr]:
    """Yield each condition under which an `if` skips what follows it."""
    if isinstance(node, ast.If):
        for test, body in ((node.test, node.body), (_negated(node.test), node.orelse)):
            if any(isinstance(inner, _LEAVES) for inner in body):
                yield test
            else:
                deeper = (found for inner in body for found in _exits(inner))
                yield from (ast.BoolOp(ast.And(), [test, found]) for found in deeper)


def _listed(body: list[ast.stmt] | ast.expr) -> Sequence[ast.AST]:
    return body if isinstance(body, list) else [body]


def _negated(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    return ast.UnaryOp(ast.Not(), test)
