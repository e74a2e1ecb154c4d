"""Reading the Python of a plan, which is never run."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loopcap.models.local import signatures
from loopcap.models.local.request import Tool
from loopcap.text import identifier

Items = Mapping[str, Any]  # what the variables of the loops around a line stand for
UNKNOWN: Any = object()
QUESTIONS = ("tell", "find", "check", "each", "print")
_CONSTANTS = {"true": True, "false": False, "null": None}


def parsed(code: str) -> list[ast.stmt]:
    """Return the plan's statements, as far as they are whole."""
    lines = code.splitlines()
    for end in range(len(lines), 0, -1):
        try:
            return ast.parse("\n".join(lines[:end])).body
        except (SyntaxError, ValueError, RecursionError):
            continue
    return []


def calls(nodes: Sequence[ast.AST]) -> Iterator[ast.Call]:
    return (inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Call))


def called(node: ast.AST | None) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def holds(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(inner, kinds) for inner in ast.walk(node))


def arguments(call: ast.Call, tool: Tool) -> dict[str, ast.expr]:
    names = {identifier(name): name for name in signatures.fields(tool)}
    named = {names[pair.arg]: pair.value for pair in call.keywords if pair.arg in names}
    return dict(zip(names.values(), call.args, strict=False)) | named


def literal(node: ast.expr | None, items: Items) -> Any:
    """Return what the node stands for, or UNKNOWN if it needs a result."""
    match node:
        case ast.Name(name):
            return {**_CONSTANTS, **items}.get(name, UNKNOWN)
        case ast.FormattedValue(value):
            return literal(value, items)
        case ast.JoinedStr(parts) | ast.List(parts) | ast.Tuple(parts):
            values = [literal(part, items) for part in parts]
            if UNKNOWN in values:
                return UNKNOWN
            return "".join(map(str, values)) if isinstance(node, ast.JoinedStr) else values
        case ast.Dict(keys, fields):
            pairs = {
                literal(k, {}): literal(v, items)
                for k, v in zip(keys, fields, strict=True)
                if isinstance(k, ast.Constant)
            }
            is_whole = len(pairs) == len(keys) and UNKNOWN not in pairs.values()
            return pairs if is_whole and all(isinstance(key, str) for key in pairs) else UNKNOWN
        case ast.Constant(str() | int() | float() | None as plain):
            return plain
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return UNKNOWN


def in_words(node: ast.expr, items: Items) -> str:
    """Say what the node asks for. The model reads code that is no plain question as it stands."""
    if isinstance(node, ast.Call) and called(node) in (*QUESTIONS, "ask", "cannot") and node.args:
        node = node.args[0]
    value = literal(node, items)
    words = " ".join((ast.unparse(node) if value is UNKNOWN else str(value)).split())
    unnamed = [f"{name} is {item}" for name, item in items.items() if str(item) not in words]
    return f"{words} ({', '.join(unnamed)})" if unnamed else words
