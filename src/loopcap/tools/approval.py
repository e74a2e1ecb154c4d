"""Asking a tool's approval rule whether a person must agree. A rule that cannot decide asks."""

import inspect
from collections.abc import Collection
from math import isnan
from typing import Any

from loopcap.errors import UsageError
from loopcap.tools.arguments import walk
from loopcap.tools.parameters import (
    Function,
    ToolContext,
    bound_names,
    context,
    innermost,
    suppliers_of,
)

_NAMES_FOR_ALL = ("args", "arguments", "kwargs")


class _WatchedArguments(dict[str, Any]):
    """Notes the keys that a rule looks up, to tell whether it knows this tool's parameters."""

    def __init__(self, args: dict[str, Any]) -> None:
        super().__init__(args)
        self.looked_up: set[object] = set()

    def __getitem__(self, key: str) -> Any:
        self.looked_up.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self.looked_up.add(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def check_rule(rule: Function, tool: str, names: Collection[str]) -> None:
    """Refuse a rule that could never decide about a tool with these parameters."""
    source = innermost(rule)
    if any(map(inspect.iscoroutinefunction, (rule, source, type(source).__call__))):
        raise UsageError(f"The approval rule of {tool} is async. Give a plain function.")
    try:
        named, _, unknown = _sort_parameters(rule, names)
    except ValueError:
        raise UsageError(f"The approval rule of {tool} has no signature. Use a lambda.") from None
    if len(unknown) > 1 or (unknown and named):
        raise UsageError(
            f"The approval rule of {tool} names {', '.join(unknown)}, but the tool's parameters "
            f"are: {', '.join(names) or 'none'}. Rename it, or bind it with functools.partial."
        )


def rule_allows(
    rule: Function, args: dict[str, Any], names: Collection[str], ctx: ToolContext | None
) -> bool:
    """Say whether the rule clearly answers that no approval is needed. It may raise anything."""
    if any(isinstance(part, float) and isnan(part) for part in walk(args)):
        return False  # Every comparison with NaN is false.
    named, contexts, unknown = _sort_parameters(rule, names)
    if len(unknown) > 1 or (unknown and named):
        return False
    signature, watched = inspect.signature(rule), _WatchedArguments(args)
    given = {name: args[name] for name in named if name in args}
    given |= {name: context(ctx) for name in contexts} | dict.fromkeys(unknown, watched)
    positional = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(given.pop(name))
        elif parameter.kind is parameter.VAR_KEYWORD:
            given |= {key: value for key, value in args.items() if key not in signature.parameters}
    verdict = rule(*positional, **given)
    if inspect.iscoroutine(verdict):
        verdict.close()
    # One parameter that the tool lacks takes all the arguments, or else was renamed.
    meant_all = all(name in _NAMES_FOR_ALL or name.startswith("_") for name in unknown)
    understood = watched.looked_up <= set(names) and bool(watched.looked_up or meant_all)
    return understood and bool(verdict == False)  # noqa: E712 (NumPy's false counts, None does not)


def _sort_parameters(rule: Function, names: Collection[str]) -> tuple[list[str], ...]:
    """Split a rule's parameters into the tool's own, those for the context, and the rest."""
    bound, suppliers = bound_names(rule), suppliers_of(rule)
    named, contexts, unknown = [], [], []
    for name, parameter in inspect.signature(rule).parameters.items():
        if name in bound or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            unknown += [f"*{name}"] * (parameter.kind is parameter.VAR_POSITIONAL)
        elif suppliers.get(name) is context or (name == "ctx" and name not in names):
            contexts.append(name)
        elif name in names:
            named.append(name)
        else:
            unknown.append(name)
    return named, contexts, unknown
