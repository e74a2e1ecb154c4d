"""A report as JUnit XML: a suite for each model, and a test for each case."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from loopcap.evals.rendering import describe_misses, label
from loopcap.evals.report import CaseResult, ModelResult, Report
from loopcap.evals.saving import check_replaceable
from loopcap.text import brief, printable


def check_target(path: Path) -> None:
    check_replaceable(path, "<testsuite", "a JUnit report")


def as_xml(report: Report) -> str:
    root = Element("testsuites", name="loopcap eval")
    for result in report.results:
        suite = SubElement(root, "testsuite", name=result.model)
        for case in result.cases:
            _add_case(suite, result, case, report.min_pass)
        if result.comparison or report.min_pass is not None:
            gate = SubElement(suite, "testcase", classname="loopcap eval", name=result.model)
            if failures := result.failures(report.min_pass):
                SubElement(gate, "failure", message=failures[0]).text = "\n".join(failures)
        suite.set("time", f"{result.usage.seconds:.3f}")
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for group in (root, *root):
        group.attrib |= {name: str(len([*group.iter(tag)])) for name, tag in counted.items()}
    indent(root)
    text = printable(tostring(root, encoding="unicode", xml_declaration=False))
    legal = re.sub("[\ufffe\uffff]", "\ufffd", text)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{legal}\n'


def _add_case(
    suite: Element, result: ModelResult, case: CaseResult, min_pass: float | None
) -> None:
    seconds = sum(trial.usage.seconds for trial in case.trials)
    test = SubElement(
        suite, "testcase", classname=result.model, name=case.name, time=f"{seconds:.3f}"
    )
    misses = [trial for trial in case.trials + case.retries if not trial.is_right]
    if not misses:
        return
    worst = max(misses, key=lambda trial: len(trial.wrong_actions))
    if result.comparison:
        fails = case.name in result.comparison.regressed
    else:
        fails = min_pass is None or bool(worst.wrong_actions)
    # A miss that the gate accepts must not turn a passing job's report red.
    kind = "skipped" if not fails else "error" if worst.verdict == "error" else "failure"
    message = f"{label(worst)}: {brief(worst.problems[0], 300)}"
    SubElement(test, kind, message=message).text = describe_misses(case)
