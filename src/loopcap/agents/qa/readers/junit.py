"""JUnit XML, in the dialects of the tools that write it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from loopcap.agents.qa.errors import same_kind, without_stack
from loopcap.agents.qa.readers.xml_stream import Node, Tally
from loopcap.agents.qa.results import (
    FAILED,
    MAX_NAME,
    PASS,
    PASSED,
    RETRIED,
    SKIP,
    Cases,
    Result,
    clean,
    failure,
    qualified,
    typed,
)

_FILLER_SUITES = {"Root Suite", "(empty)", "TestResults"}
_NEVER_REPEAT_A_RETRY = {"Mocha Tests", "jest tests", "vitest tests", "bun test"}
_BROWSER = re.compile(r"chrom|firefox|webkit|safari|edge\b", re.IGNORECASE)
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_PYTEST_ERROR = re.compile(r"^E {3,}(.+)", re.MULTILINE)
_FUNCTION = re.compile(r"[^\W\d][^\s\[(]*(?:$|[\[(])")
_MAX_FAULTS = 5
_FAULTS = ("failure", "error")
_RETRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_NOT_RUN = {"skipped", "skip", "notrun", "disabled", "ignored", "pending", "untested", "suppressed"}
_FAILED = {"failed", "fail", "failure", "error", "errored", "timeout", "aborted", "interrupted"}


@dataclass(slots=True)
class _Suite:
    """What the test cases under one element have in common."""

    node: Node | None
    path: list[str]
    host: str
    is_project: bool
    is_pytest: bool
    lists_retries: bool


def read(nodes: Iterator[Node], cases: Cases) -> None:
    suite = None
    projects: set[str] = set()
    tally = Tally(cases)
    repeatable: set[tuple[str, str]] = set()  # Failed tests whose name no other test can have.
    for node in nodes:
        if node.tag in _FAULTS and node.parent:
            cases.fault(_portable(node.parent["name"]), node["message"], node.text(), node["type"])
            tally.add(node, 1)
        if node.tag != "testcase":
            tally.close(node, node.number("failures", "errors"), _portable(node["name"]))
            continue
        if suite is None or node.parent is not suite.node:
            suite = _suite_of(node, cases)
            if suite.is_project:
                projects.add(suite.host)
        if suite.is_pytest and not node["name"]:
            cases.fault("", "pytest was interrupted.")
            continue
        test = qualified(*suite.path, node["classname"], node["name"]) or "(unnamed)"
        test, result = clean(test, MAX_NAME), _result(node).timed(node["time"])
        if result.status in (FAILED, RETRIED):
            tally.add(node, sum(child.tag in _FAULTS + _RETRIES for child in node.children) or 1)
        results = cases.run(suite.host).results
        earlier = results.get(test) if node["name"] else None
        if earlier and suite.is_pytest and earlier.status == result.status == FAILED:
            results[test] = _both(earlier, result)  # The test, and then its tear-down.
        elif earlier and suite.is_pytest:
            # pytest-rerunfailures writes each failed attempt as an empty, passing-looking case.
            results[test] = result.after(failure() if earlier.status == PASSED else earlier)
        elif earlier and earlier.status == FAILED and (suite.host, test) in repeatable:
            results[test] = result.after(earlier)
        else:
            cases.add(test, result, suite.host)
            if result.status == FAILED and not earlier and suite.lists_retries and _is_method(node):
                repeatable.add((suite.host, test))
    _forget_machines(cases, projects)


def _is_method(case: Node) -> bool:
    """Tell the name of a function from a title, such as `[1] FR`, which two tests can share."""
    name, stack = case["name"], "\n".join(child.text() for child in case.children)
    methods = re.findall(rf"\bat {re.escape(case['classname'])}\.([^(\n]+)\(", stack)
    if methods and "()" not in name:
        return name.startswith(tuple(methods))
    return bool(_FUNCTION.match(name))


def _suite_of(case: Node, cases: Cases) -> _Suite:
    above = case.ancestors()
    root, suites = above[0], [node for node in above if node.tag == "testsuite"]
    for node in above:
        cases.date(node["timestamp"])
    names = [_portable(suite["name"]) for suite in suites]
    host = next((suite["hostname"] for suite in reversed(suites) if suite["hostname"]), "")
    is_playwright = "id" in root.attributes or bool(_BROWSER.search(host))
    return _Suite(
        node=case.parent,
        path=[name for name in names if name != "pytest" and name not in _FILLER_SUITES],
        host=host,
        is_project=is_playwright and any(map(_SCRIPT.search, names)),
        is_pytest="pytest" in names or root["name"] == "pytest tests",
        lists_retries=root["name"] not in _NEVER_REPEAT_A_RETRY,
    )


def _portable(name: str) -> str:
    """An absolute path differs from one CI machine to the next; its last part does not."""
    return re.split(r"[/\\]", name)[-1] if re.match(r"/\w+/\S+\.\w+$|[A-Za-z]:\\", name) else name


def _forget_machines(cases: Cases, projects: set[str]) -> None:
    """`hostname` is an environment if it names a Playwright project or tells tests apart."""
    runs = list(cases.runs.values())
    if projects or not runs:
        return
    if len(runs) > 1:
        tests = [test for run in runs for test in run.results]
        if len(set(tests)) < len(tests):
            return
    for run in runs[1:]:
        runs[0].results |= run.results
    runs[0].env = ""
    cases.runs = {"": runs[0]}


def _result(case: Node) -> Result:
    state = {case["status"].lower(), case["result"].lower()}
    if faults := [child for child in case.children if child.tag in _FAULTS]:
        return reduce(_both, (_fault(node, case) for node in faults[:_MAX_FAULTS]))
    skipped = case.find("skipped")
    # CTest fails a test that it could not start, but writes it as skipped.
    is_ctest = case["status"] == "notrun" and case["name"] == case["classname"]
    if is_ctest and skipped and skipped["message"][:5] not in ("", "SKIP_"):
        return failure(skipped["message"])
    if skipped or state & _NOT_RUN:
        return SKIP
    if state & _FAILED:
        return failure()
    for child in reversed(case.children):
        if child.tag in _RETRIES:
            return Result(RETRIED, _fault(child, case).message)
    return Result(RETRIED) if case["flaky"] == "true" else PASS


def _both(first: Result, second: Result) -> Result:
    """Join two failures of one test, so that a known error cannot hide a new one."""
    if not second.message or same_kind(first.message, second.message):
        return first
    both = failure(without_stack(first.message), second.message)
    return both._replace(milliseconds=first.milliseconds)


def _fault(node: Node, case: Node) -> Result:
    message, detail = node["message"], node.text() or node.text("stackTrace")
    # Some tools put a fixed word or the test's own name where the message belongs.
    if detail and (message.lower() in _FAILED or message.endswith(case["name"][-20:] or "\0")):
        message = ""
    if "\u2500\u2500" in (heading := detail.partition("\n"))[0]:  # Playwright's ruled heading.
        message, detail = "", heading[2]
    if raised := _PYTEST_ERROR.search(detail):  # Above it is the test's source.
        message = raised[1] if not message or message.startswith("self = ") else message
    return typed(node["type"], message, detail)
