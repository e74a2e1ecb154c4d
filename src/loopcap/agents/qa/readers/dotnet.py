"""The .NET formats: TRX, NUnit 2 and 3, and xUnit.net."""

import re
from collections.abc import Iterator

from loopcap.agents.qa.readers.xml_stream import Node, Tally
from loopcap.agents.qa.results import FAILED, PASS, SKIP, Cases, Result, failure, qualified, typed

_ECHO = re.compile(r"\[FAIL\]$|'2'.*testingplatform/exitcodes")
_PASSED = {"passed", "pass", "success", "warning", "completed", "passedbutrunaborted"}
# Any other outcome is a failure, also one that a later version adds.
_SKIPPED = {"skipped", "skip", "ignored", "inconclusive", "notexecuted", "notrun", "explicit"}


def read_trx(nodes: Iterator[Node], cases: Cases) -> None:
    # The class of a test is in its definition, which may come before or after its result.
    classes: dict[str, str] = {}
    found: list[tuple[str, str, Result]] = []
    summary = None
    for node in nodes:
        if node.tag == "ResultSummary":
            summary = node
        elif node.tag == "Times":
            cases.date(node["start"])
        elif node.tag == "UnitTest" and (method := node.find("TestMethod")):
            classes[node["id"]] = method["className"].partition(",")[0]
        elif node.tag == "UnitTestResult":
            for row in _data_rows(node):
                error = row.find("Output", "ErrorInfo")
                # The schema's default outcome is Error, so VSTest leaves that one out.
                result = _result(row["outcome"] or "Error", error, "Message", "StackTrace")
                name = row["testName"] or node["testName"]
                found.append((node["testId"], name, result.timed(row["duration"])))
    for test_id, name, result in found:
        cases.add(qualified(classes.get(test_id, ""), name), result)
    if summary:
        _check_summary(summary, [name for _, name, r in found if r.status == FAILED], cases)


def _check_summary(summary: Node, failed: list[str], cases: Cases) -> None:
    """Find a crash of the test host, which leaves the tests that it cut off unlisted."""
    infos = summary.find("RunInfos")
    for info in infos.children if infos else ():
        # Failed tests are errors of the run too: in xUnit.net's log, and as exit code 2.
        echo = _ECHO.search(info.text("Text"))
        if _is_failure(info["outcome"] or "Error") and not (echo and failed):
            cases.fault("", info.text("Text"))
    outcome, counters = summary["outcome"], summary.find("Counters")
    if outcome and _is_failure(outcome) and not (failed and outcome == "Failed"):
        cases.fault("", f"The outcome of the run is {outcome}.")
    if counters and not failed:  # A test with data rows may be counted along with its rows.
        cases.check_count("", counters.number("failed", "error", "timeout", "aborted"), 0)


def _data_rows(node: Node) -> list[Node]:
    inner = node.find("InnerResults")
    if inner is None or not inner.children:
        return [node]
    rows = [row for child in inner.children for row in _data_rows(child)]
    failed = [_is_failure(row["outcome"] or "Error") for row in (node, *rows)]
    return [node, *rows] if failed[0] and not any(failed[1:]) else rows


def read_nunit(nodes: Iterator[Node], cases: Cases) -> None:
    tally = Tally(cases)
    said = None  # The last failure that was a suite's own.
    for node in nodes:
        name = node["fullname"] or node["name"]
        if node.tag == "failure":
            said = node
        elif node.tag == "test-case":
            if cases.time is None:
                root = node.ancestors()[0]
                cases.date(root["start-time"] or f"{root['date']} {root['time']}")
            result = _result(_nunit_outcome(node), node.find("failure"), "message", "stack-trace")
            tally.add(node, result.status == FAILED)
            cases.add(name, result.timed(node["duration"] or node["time"]))
        else:
            text = said.text("message") if said and said.parent is node else ""
            failed = bool(node["result"] or node["success"]) and _is_failure(_nunit_outcome(node))
            if failed and (node["site"] == "TearDown" or node["label"] == "Cancelled"):
                cases.fault(name, text or node["label"] or node["site"])
            tally.close(node, node.number("failed", "failures", "errors") or failed, name, text)


def _nunit_outcome(node: Node) -> str:
    if "Invalid" in (node["label"], node["result"]) or node["result"] == "NotRunnable":
        return "Failure"
    if node["executed"].lower() == "false":
        return "Skipped"
    return node["result"] or ("Success" if node["success"].lower() == "true" else "Failure")


def read_xunit(nodes: Iterator[Node], cases: Cases) -> None:
    tally = Tally(cases)
    for node in nodes:
        error = node.find("failure")
        if node.tag == "error":  # A fixture's clean-up, or a crash.
            cases.fault(node["name"] or node["type"], _xunit_error(error).message)
            tally.add(node, 1)
        elif node.tag == "test":
            for above in node.ancestors() if cases.time is None else ():
                cases.date(above["start-rtf"] or f"{above['run-date']} {above['run-time']}")
            failed = _is_failure(node["result"])
            tally.add(node, failed)
            result = _xunit_error(error) if failed else _result(node["result"], None)
            cases.add(qualified(node["type"], node["name"]), result.timed(node["time"]))
        else:
            tally.close(node, node.number("failed", "errors"), node["name"])


def _xunit_error(error: Node | None) -> Result:
    if error is None:
        return failure()
    return typed(error["exception-type"], error.text("message"), error.text("stack-trace"))


def _is_failure(outcome: str) -> bool:
    return outcome.lower() not in _PASSED and outcome.lower() not in _SKIPPED


def _result(outcome: str, error: Node | None, *parts: str) -> Result:
    if _is_failure(outcome):
        return failure(*(error.text(part) for part in parts if error))
    return PASS if outcome.lower() in _PASSED else SKIP
