"""A request's plan: the model writes a few lines of Python, and code reads the calls out of them.

Asked for one call at a time, a small model drops an "if" and stops a lookup short. Writing a
program, it does neither. The program is never run.
"""

import ast
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from loopcap.models.examples import first_of_each
from loopcap.models.local import primers, recap
from loopcap.models.local.engine import PLANNING, Session
from loopcap.models.local.request import Request, Tool
from loopcap.text import brief, call_text

_PLAN_TOKENS = 200
_LEAVES = (ast.Return, ast.Continue, ast.Break, ast.Raise)


@dataclass(frozen=True)
class Step:
    tool: str
    code: str
    conditions: Sequence[str] = ()  # all must hold
    repeats: bool = False  # it stands in a loop
    is_literal: bool = False  # it needs no earlier result


def write_plan(session: Session, request: Request) -> list[Step]:
    lines = [_signature(tool) for tool in request.tools]
    if request.instructions:
        lines.append(f"# Instructions: {' '.join(request.instructions.split())}")
    for example in first_of_each(request.examples):
        asked = " ".join(example.request.split())
        call = call_text(_identifier(example.tool), example.args) if example.tool else "pass"
        lines.append(f"\n# Request: {asked}\n# To do: {asked}\n{call}")
    told = [
        *(f"Earlier: {exchange}" for exchange in recap.earlier(request, with_results=True)),
        f"Request: {recap.asked(request)}",
        *(f"Called: {result}" for result in recap.results(request.since_request, 300)),
        "To do:",
    ]
    fixed, rest = "\n".join(lines) + "\n\n", "\n".join(f"# {line}" for line in told)
    prompt = session.begin_text(PLANNING, primers.PLANNING, fixed, rest)
    limit = min(session.written + _PLAN_TOKENS, request.max_tokens)
    written = session.fill(PLANNING, prompt, limit, stop=["\n\n"]).text
    names = {_identifier(tool["name"]): tool["name"] for tool in request.tools}
    return read_steps(written.partition("\n")[2], names)


def read_steps(code: str, names: Mapping[str, str]) -> list[Step]:
    """List the calls of the named functions in order, as far as the code is whole."""
    lines = code.splitlines()
    for end in range(len(lines), 0, -1):
        try:
            tree = ast.parse("\n".join(lines[:end]))
        except (SyntaxError, ValueError):
            continue
        return list(_Reader(names).block(tree.body, (), False))
    return []


@dataclass
class _Reader:
    names: Mapping[str, str]

    def block(self, nodes: Sequence[ast.AST], given: Sequence[str], loops: bool) -> Iterator[Step]:
        for node in nodes:
            yield from self.node(node, given, loops)
            if isinstance(node, ast.If) and isinstance(node.body[-1], _LEAVES):
                given = (*given, _negated(node.test))

    def node(self, node: ast.AST, given: Sequence[str], loops: bool) -> Iterator[Step]:
        match node:
            case ast.If() | ast.IfExp() | ast.While():
                yield from self.node(node.test, given, loops)
                yield from self.block(_listed(node.body), (*given, ast.unparse(node.test)), loops)
                yield from self.block(_listed(node.orelse), (*given, _negated(node.test)), loops)
            case ast.BoolOp():
                for value in node.values:
                    yield from self.node(value, given, loops)
                    reached = ast.unparse if isinstance(node.op, ast.And) else _negated
                    given = (*given, reached(value))
            case ast.For():
                yield from self.node(node.iter, given, loops)
                yield from self.block(node.body, given, True)
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp():
                yield from self.block(node.generators, given, loops)
                tests = (ast.unparse(test) for part in node.generators for test in part.ifs)
                yield from self.node(node.elt, (*given, *tests), True)
            case ast.ExceptHandler() | ast.FunctionDef() | ast.Lambda() | ast.Match():
                pass  # Nothing tells whether these would run.
            case _:
                yield from self.block(list(ast.iter_child_nodes(node)), given, loops)
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in self.names:
                values = [*node.args, *(pair.value for pair in node.keywords)]
                is_literal = all(isinstance(value, ast.Constant) for value in values)
                yield Step(self.names[name], ast.unparse(node), given, loops, is_literal)


def _listed(body: list[ast.stmt] | ast.expr) -> Sequence[ast.AST]:
    return body if isinstance(body, list) else [body]


def _negated(test: ast.expr) -> str:
    return ast.unparse(ast.UnaryOp(ast.Not(), test))


def _signature(tool: Tool) -> str:
    required = tool["parameters"].get("required", [])
    fields = tool["parameters"].get("properties") or {}
    listed = ", ".join(name if name in required else f"{name}=None" for name in fields)
    return f'def {_identifier(tool["name"])}({listed}): "{brief(tool["description"], 300)}"'


def _identifier(name: str) -> str:
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{plain}_" if keyword.iskeyword(plain) else plain
