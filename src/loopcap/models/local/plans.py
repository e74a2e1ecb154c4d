"""Asking the model for a request's plan, as a few lines of Python.

Asked for one call at a time, a small model drops an "if" and stops a lookup short. Writing a
program, it seldom does either. It has seen no result yet, so it says in words what it needs.
"""

import ast
import builtins
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from loopcap.models.examples import Example, first_of_each
from loopcap.models.local import checks, primers, recap, scripts, signatures
from loopcap.models.local.engine import CHECKING, PLANNING, Session
from loopcap.models.local.notebook import Notebook
from loopcap.models.local.request import Call, Request, Tool
from loopcap.text import identifier

_CHOICE_TOKENS, _PLAN_TOKENS = 80, 400


@dataclass(frozen=True)
class Plan:
    wanted: str  # the request, in English
    lines: Sequence[ast.stmt]
    actions: dict[str, Tool]  # those that it may take, by their names in Python
    is_agreed: bool  # they were chosen before it was written, so two readings name them


def plan_for(session: Session, request: Request, notebook: Notebook, asked: str) -> Plan:
    """The actions are chosen first, since a plan tends to use whichever it is shown."""
    actions = [tool for tool in request.allowed if tool not in request.lookups]
    choice = notebook.recall("choice", partial(_choose, session, request, actions))
    chosen = [tool for tool in actions if tool["name"] in re.findall(r"[\w-]+", choice)]
    is_agreed = bool(chosen)
    is_possible = is_agreed and "impossible" not in choice
    write = partial(_write, session, request, chosen or actions, asked, is_possible)
    wanted, _, code = notebook.recall("plan", write).partition("\n")
    lines: Sequence[ast.stmt] = scripts.parsed(code)
    called = set(map(scripts.called, scripts.calls(lines)))
    known = {identifier(tool["name"]) for tool in request.allowed}
    # With no action that fits, a model says so or makes one up, and then does what it can instead.
    if not chosen and called <= {*known, *scripts.QUESTIONS, "ask", *dir(builtins)}:
        chosen = actions
    allowed = {identifier(tool["name"]): tool for tool in chosen}
    branches = [line for line in lines if scripts.holds(line, ast.If)]
    is_plain = allowed.keys().isdisjoint(map(scripts.called, scripts.calls(branches)))
    is_plain &= "each" not in called and not any(scripts.holds(b, ast.Return) for b in branches)
    read = partial(checks.condition, session, request)
    if is_plain and called & allowed.keys() and (dropped := notebook.recall("condition", read)):
        lines = [ast.If(ast.Constant(dropped), list(lines), [])]
    return Plan(wanted, lines, allowed, is_agreed)


def _choose(session: Session, request: Request, actions: Sequence[Tool]) -> str:
    if not actions:
        return ""
    listed = primers.actions((tool["name"], tool["description"]) for tool in actions)
    rest = recap.request_lines(request, "Message")
    prompt = session.begin_text(CHECKING, primers.CHOOSING, listed, f"{rest}\n-")
    return session.fill(CHECKING, prompt, session.written + _CHOICE_TOKENS, stop=["\n\n"]).text


def _write(
    session: Session, request: Request, actions: Sequence[Tool], asked: str, is_possible: bool
) -> str:
    names = [tool["name"] for tool in request.lookups]
    lines = [
        f"# Lookups: {', '.join(map(identifier, names)) or 'none'}",
        *map(signatures.signature, actions),
        *(f"# {line}" for line in recap.instructions(request)),
        *(_worked(example, names) for example in first_of_each(request.examples)),
        "",
        *(f"# Earlier: {exchange}" for exchange in recap.earlier(request, with_results=True)),
        f"# Request: {asked}\n# Wanted:",
    ]
    prompt = session.begin_text(PLANNING, primers.PLANNING, "", "\n".join(lines))
    limit, bias = session.written + _PLAN_TOKENS, [["cannot", -3]] * is_possible
    done = session.fill(PLANNING, prompt, limit, stop=["\n\n"], logit_bias=bias)
    return done.text.rpartition("\n")[0] if done.cut else done.text


def _worked(example: Example, lookups: Sequence[str]) -> str:
    asked = " ".join(example.request.split())
    line = signatures.written(Call(example.tool, example.args)) if example.tool else "pass"
    if example.tool in lookups:
        line = f"tell({json.dumps(asked, ensure_ascii=False)})"
    return f"\n# Request: {asked}\n# Wanted: {asked}\n{line}"
