"""Recognising a report by its content and reading it."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO

from loopcap.agents.qa.readers import dotnet, gotest, json_reports, junit, table, testng, xml_stream
from loopcap.agents.qa.readers.xml_stream import Node
from loopcap.agents.qa.results import Cases, NotAReportError, Run
from loopcap.errors import UsageError
from loopcap.files.decoding import open_text
from loopcap.text import brief

_HEAD_CHARACTERS = 64 * 1024
_MAX_WARNINGS = 3
_GO_EVENT = re.compile(r'^\{[^\n]{0,600}"Action": ?"', re.MULTILINE)

# For each root element: the reader, and the elements that it wants whole.
_XML: dict[str, tuple[Callable[[Iterator[Node], Cases], None], set[str]]] = {
    "testsuites": (junit.read, {"testcase", "error", "failure"}),
    "testsuite": (junit.read, {"testcase", "error", "failure"}),
    "TestRun": (dotnet.read_trx, {"Times", "UnitTestResult", "UnitTest", "ResultSummary"}),
    "test-run": (dotnet.read_nunit, {"test-case", "failure"}),
    "test-results": (dotnet.read_nunit, {"test-case", "failure"}),
    "test-suite": (dotnet.read_nunit, {"test-case", "failure"}),
    "assemblies": (dotnet.read_xunit, {"test", "error"}),
    "assembly": (dotnet.read_xunit, {"test", "error"}),
    "testng-results": (testng.read, {"test-method"}),
}


def read_report(stream: IO[bytes], name: str) -> tuple[list[Run], list[str]]:
    """Return the runs in a file, and warnings. Only a table can hold more than one for an env."""
    head = _head(stream, name)
    cases = Cases()
    if head.startswith("<"):
        _read_xml(stream, name, cases)
    elif _GO_EVENT.search(head):
        with open_text(stream, name) as text:
            gotest.read(text, name, cases)
    elif re.match(r'\{\s*("|\}|$)|\[\s*[{\]"]', head):
        with open_text(stream, name) as text:
            json_reports.read(text, name, cases)
    else:
        return table.read(stream, name), []
    # A report with no tests is still a run, so that the one before is not taken for the latest.
    runs = list(cases.runs.values()) or [cases.run()]
    runs[0].results |= cases.faults
    for run in runs:
        run.time = cases.time
    faults = islice(cases.faults.items(), _MAX_WARNINGS)
    return runs, [f"{name}: {where} failed. {brief(r.message, 200)}" for where, r in faults]


def _head(stream: IO[bytes], name: str) -> str:
    stream.seek(0)
    if stream.read(2) == b"PK":
        return ""  # A workbook.
    try:
        with open_text(stream, name) as text:
            head = text.read(_HEAD_CHARACTERS).lstrip("\ufeff \t\n")
    except UsageError:
        raise NotAReportError(name, "it is not text") from None
    if not head and name.lower().endswith((".xml", ".trx", ".json", ".jsonl", ".csv")):
        raise UsageError(f"{name} is empty. Check that the test run finished.")
    if not head:
        raise NotAReportError(name, "it is empty")
    return head


def _read_xml(stream: IO[bytes], name: str, cases: Cases) -> None:
    with open_text(stream, name) as text:
        nodes = xml_stream.walk(text, name, {root: tags for root, (_, tags) in _XML.items()})
        read, _ = _XML[next(nodes).tag]
        read(nodes, cases)
