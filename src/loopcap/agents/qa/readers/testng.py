"""TestNG's own XML, which writes a retried failure as a skip."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from loopcap.agents.qa.readers.xml_stream import Node
from loopcap.agents.qa.results import FAILED, PASS, SKIP, Cases, Result, failure, qualified, typed

_ADDRESS = re.compile(r"(?<=[\w;])@[0-9a-f]{4,8}\b")  # Java's default toString differs each time.


class _Attempt(NamedTuple):
    started: str
    is_last: bool
    parameters: str
    result: Result


def read(nodes: Iterator[Node], cases: Cases) -> None:
    methods: dict[str, list[_Attempt]] = defaultdict(list)
    thrown: dict[str, str] = {}  # The methods that an error kept from running.
    claimed = listed = 0
    for node in nodes:
        if node.parent is None:
            claimed = node.number("failed")
        elif node.tag == "test-method":
            above = node.ancestors()[1:]
            cases.date(above[0]["started-at"] if above else "")
            method = qualified(*(a["name"] for a in above), node["name"])
            attempt, error = _attempt(node), node.find("exception")
            listed += attempt.result.status == FAILED
            if node["is-config"] != "true":
                methods[method].append(attempt)
                if attempt.result == SKIP and error and "Skip" not in error["class"]:
                    thrown[method] = _error(node).message
            elif attempt.result.status == FAILED:
                cases.fault(method, attempt.result.message)
    cases.check_count("", claimed, listed)
    for method, message in thrown.items() if not listed else ():  # Else a failure explains them.
        if all(attempt.result == SKIP for attempt in methods[method]):
            cases.fault(method, message)
    for method, attempts in methods.items():
        _add(method, attempts, cases)


def _add(method: str, attempts: list[_Attempt], cases: Cases) -> None:
    # A retry's parameters can read differently, so failing that it goes by time.
    last_tries = {attempt.parameters for attempt in attempts if attempt.is_last}
    waiting: dict[str | None, Result] = {}
    for attempt in sorted(attempts, key=lambda a: (a.started, a.is_last)):
        if attempt.is_last:
            earlier = waiting.pop(attempt.parameters, None) or waiting.pop(None, None)
            cases.add(method + attempt.parameters, attempt.result.after(earlier))
        else:
            known = attempt.parameters in last_tries
            waiting[attempt.parameters if known else None] = attempt.result
    if not last_tries:
        cases.add(method + attempts[-1].parameters, attempts[-1].result)


def _error(node: Node) -> Result:
    if error := node.find("exception"):
        return typed(error["class"], error.text("message"), error.text("full-stacktrace"))
    return failure()


def _attempt(node: Node) -> _Attempt:
    retried = node["retried"] == "true"
    result = PASS if node["status"] == "PASS" else SKIP
    if retried or node["status"] not in ("PASS", "SKIP"):
        result = _error(node)
    listed = node.find("params")
    values = ", ".join(param.text("value") for param in listed.children) if listed else ""
    parameters = f"({_ADDRESS.sub('', values)})" if values else ""
    return _Attempt(
        node["started-at"], not retried, parameters, result.timed(node["duration-ms"], "ms")
    )
