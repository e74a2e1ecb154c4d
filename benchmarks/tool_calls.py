"""Score a model's tool calls on cases from the Berkeley Function Calling Leaderboard."""

import asyncio
import json
import re
import sys
import time
from collections import defaultdict
from typing import Any

import loopcap
from benchmarks.cases import arguments

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list}


def is_right(case: dict[str, Any], calls: list[Any]) -> bool:
    """The leaderboard's rule: each accepted call takes the first unused call that matches it."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in case["tools"]}
    unused = list(calls)
    for accepted in case["accepted"]:
        schema = schemas[accepted["name"]]
        match = next((call for call in unused if _matches(call, accepted, schema)), None)
        if match is None:
            return False
        unused.remove(match)
    return not unused


def _matches(call: Any, accepted: dict[str, Any], schema: dict[str, Any]) -> bool:
    given, allowed = call["args"], accepted["arguments"]
    needed = {*schema.get("required", []), *(name for name in allowed if "" not in allowed[name])}
    return (
        call["name"] == accepted["name"]
        and needed <= given.keys() <= allowed.keys() & schema["properties"].keys()
        and all(_equals(given[name], allowed[name], schema["properties"][name]) for name in given)
    )


def _equals(value: Any, accepted: list[Any], schema: dict[str, Any]) -> bool:
    if schema["type"] == "number" and type(value) is int:
        value = float(value)
    return _has_type(value, schema) and (
        _plain(value) in map(_plain, accepted) or (value == [] and "" in accepted)
    )


def _has_type(value: Any, schema: dict[str, Any]) -> bool:
    if type(value) is not _TYPES.get(schema.get("type", ""), type(value)):
        return False
    return type(value) is not list or all(_has_type(v, schema.get("items", {})) for v in value)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"')
    return [_plain(item) for item in value] if isinstance(value, list) else value


def main() -> None:
    _, name, cases = arguments(__doc__, "tool-calls", "cases.jsonl")
    model = loopcap.load_model(name)
    if hasattr(model, "warm_up"):
        asyncio.run(model.warm_up())

    scores: defaultdict[str, list[bool]] = defaultdict(list)
    started = time.perf_counter()
    for case in cases:
        calls = model.bind_tools(case["tools"]).invoke(case["messages"]).tool_calls
        right = is_right(case, calls)
        scores[case["category"]].append(right)
        made = json.dumps([{call["name"]: call["args"]} for call in calls])
        print(case["id"], "right" if right else f"wrong: {made}", file=sys.stderr)
    seconds = time.perf_counter() - started

    scores["all"] = [right for category in list(scores.values()) for right in category]
    print("| Category | Right | Cases | Share |\n|---|---|---|---|")
    for category, rights in scores.items():
        print(f"| {category} | {sum(rights)} | {len(rights)} | {sum(rights) / len(rights):.0%} |")
    print(f"\n{name}: {seconds / len(cases):.1f} seconds for each case")


if __name__ == "__main__":
    main()
