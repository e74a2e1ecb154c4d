"""Holding a case against the agent's tools and output type, before anything runs."""

from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from loopcap.errors import UsageError
from loopcap.evals.calls import is_action
from loopcap.evals.cases import Case, CaseError, Entry, Expectation, Part, Turn, unknown
from loopcap.evals.checks import function_of
from loopcap.evals.matching import TESTS, is_test, parts_of
from loopcap.evals.stand_ins import tools_of
from loopcap.evals.trial import message_for
from loopcap.graphs.program import Program
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import Tool


def validate(case: Case, program: Program) -> None:
    """Raise CaseError for what no run could ever meet."""
    tools, output_type = tools_of(program), program.loop.output_type
    try:
        program.owner(case.context)
    except UsageError as error:
        raise case.mistake("context", str(error)) from None
    for expected in [*case.turns, *filter(None, [case.decline_when])]:
        _validate_output(expected, output_type)
        for check in expected.checks:
            try:
                function_of(check, case.folder)
            except UsageError as error:
                raise _mistake(check, "use", expected, "checks", str(error)) from None
    for turn in case.turns:
        try:
            program.check_message(message_for(case, turn, "t").text)
        except UsageError as error:
            raise turn.mistake("files", str(error)) from None
        for entry in turn.actions:
            _validate_entry(entry, turn, "actions", tools)
        for entry in turn.reads:
            _validate_entry(entry, turn, "reads", tools)


def _mistake(part: Part, key: str, parent: Part, listing: str, problem: str) -> UsageError:
    """A part that was given in its short form has no line of its own."""
    own = part.mistake(key, problem)
    return own if str(own) != problem else parent.mistake(listing, problem)


def _validate_entry(
    entry: Entry, turn: Turn, listing: str, tools: Mapping[str, list[Tool]]
) -> None:
    if entry.tool not in tools:
        raise _mistake(entry, "tool", turn, listing, unknown("tool", entry.tool, tools))
    *others, last = tools[entry.tool]
    for tool in others:
        with suppress(CaseError):
            return _validate_call(entry, turn, listing, tool)
    return _validate_call(entry, turn, listing, last)


def _validate_call(entry: Entry, turn: Turn, listing: str, tool: Tool) -> None:
    home, kind = ("actions", "an action") if is_action(tool) else ("reads", "no action")
    if listing != home:
        problem = f"{tool.name} is {kind}, so list it under `{home}`."
        raise _mistake(entry, "tool", turn, listing, problem)
    if isinstance(tool, SubAgent) and entry.is_played:
        raise entry.mistake("tool", "a sub-agent always runs. State the results of its tools.")
    if not is_action(tool) and entry.states("times"):
        raise entry.mistake("times", "`times` is for actions. List a read once for each call.")
    for name, stated in entry.args.items():
        if refusal := _argument_problem(tool, name, stated):
            raise entry.mistake("args", refusal, name)


def _argument_problem(tool: Tool, name: str, stated: Any) -> str | None:
    if tool.prepare:  # Its arguments are worked out by code, and have no schema.
        return _misspelt_test(stated)
    schema = tool.offer["function"]["parameters"]
    fields = schema.get("properties", {})
    if name not in fields and not schema.get("additionalProperties"):
        return unknown(f"argument of {tool.name} named", name, fields)
    is_plain = not any(isinstance(part, dict) for part in parts_of(stated))
    if not is_plain:
        field = fields.get(name, {})
        is_scalar = field.get("type") in ("string", "integer", "number", "boolean")
        return _misspelt_test(stated, sure=is_scalar, fields=field.get("properties", ()))
    if tool.arguments is None and isinstance(stated, str | int | float):
        # A JSON schema converts nothing, so it would refuse the "5" that a case may write for 5.
        choices = fields.get(name, {}).get("enum")
        is_choice = not choices or stated in choices or str(stated) in map(str, choices)
        return None if is_choice else unknown(f"`{name}` named", stated, map(str, choices))
    others = fields.keys() - {name}
    problems = [tool.problem({name: value}, others) for value in (stated, str(stated))]
    if all(problem and problem.startswith((f"{name}:", f"{name}.")) for problem in problems):
        return f"{tool.name} would refuse this. {problems[0]}."
    return None


def _validate_output(expected: Expectation, output_type: type[BaseModel] | None) -> None:
    stated = expected.output
    fields = [*output_type.model_fields, *output_type.model_computed_fields] if output_type else []
    if output_type and isinstance(stated, dict) and not is_test(stated):
        for key in stated:
            if key not in fields and output_type.model_config.get("extra") != "allow":
                raise expected.mistake("output", unknown("field", key, fields), key)
    for key, value in stated.items() if isinstance(stated, dict) else ():
        known = _names_in(output_type.model_json_schema()) if output_type else ()
        if problem := _misspelt_test(value, fields=known):
            raise expected.mistake("output", problem, key)


def _names_in(schema: Any) -> set[str]:
    return {name for part in parts_of(schema) if isinstance(part, dict) for name in part}


def _misspelt_test(stated: Any, *, sure: bool = False, fields: Any = ()) -> str | None:
    """Find a mapping that was meant as a test: `sure` if the value can be no mapping."""
    for part in parts_of(stated):
        if isinstance(part, dict) and not is_test(part):
            strays = [key for key in part if key not in TESTS and key not in fields]
            is_close = all(get_close_matches(key, TESTS, 1, 0.86) for key in strays)
            if strays and (sure or is_close):
                return unknown("test", strays[0], TESTS)
    return None
