"""The .NET formats: TRX, NUnit 2 and 3, and xUnit.net."""

from collections.abc import Iterator

from loopcap.agents.qa.readers.xml_stream import Node
from loopcap.agents.qa.results import PASS, SKIP, Cases, Result, failure, qualified

_PASSED = {"passed", "pass", "success", "warning", "completed", "passedbutrunaborted"}
_FAILED = {"failed", "fail", "failure", "error", "timeout", "aborted", "cancelled"}


def read_trx(nodes: Iterator[Node], cases: Cases) -> None:
    # The class of a test is in its definition, which may come before or after its result.
    classes: dict[str, str] = {}
    found: list[tuple[str, str, Result]] = []
    for node in nodes:
        if node.tag == "Times":
            cases.date(node["start"])
        elif node.tag == "UnitTest" and (method := node.find("TestMethod")):
            classes[node["id"]] = method["className"].partition(",")[0]
        elif node.tag == "UnitTestResult":
            for row in _data_rows(node):
                error = row.find("Output", "ErrorInfo")
                # The schema's default outcome is Error, so VSTest leaves that one out.
                result = _result(row["outcome"] or "Error", error, "Message", "StackTrace")
                found.append((node["testId"], row["testName"] or node["testName"], result))
    for test_id, name, result in found:
        cases.add(qualified(classes.get(test_id, ""), name), result)


def _data_rows(node: Node) -> list[Node]:
    inner = node.find("InnerResults")
    if inner is None or not inner.children:
        return [node]
    return [row for child in inner.children for row in _data_rows(child)]


def read_nunit(nodes: Iterator[Node], cases: Cases) -> None:
    for node in nodes:
        if cases.time is None:
            root = node.ancestors()[0]
            cases.date(root["start-time"] or f"{root['date']} {root['time']}")
        outcome = node["result"] or ("Success" if node["success"].lower() == "true" else "Failure")
        if node["executed"].lower() == "false":
            outcome = "Skipped"
        result = _result(outcome, node.find("failure"), "message", "stack-trace")
        cases.add(node["fullname"] or node["name"], result)


def read_xunit(nodes: Iterator[Node], cases: Cases) -> None:
    for node in nodes:
        if cases.time is None:
            for above in node.ancestors():
                cases.date(above["start-rtf"] or f"{above['run-date']} {above['run-time']}")
        result = _result(node["result"], node.find("failure"), "message", "stack-trace")
        cases.add(qualified(node["type"], node["name"]), result)


def _result(outcome: str, error: Node | None, *parts: str) -> Result:
    if outcome.lower() in _FAILED:
        return failure(*(error.text(part) for part in parts if error))
    return PASS if outcome.lower() in _PASSED else SKIP
