"""The tests that a team may set aside as known flakes, in the forms that test runners read."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from loopcap.agents.qa.causes import headline
from loopcap.agents.qa.errors import same_kind, without_stack
from loopcap.agents.qa.rules import QUIET
from loopcap.agents.qa.triage import Finding, Triage
from loopcap.text import count, flat

Format = Literal["text", "json", "pytest", "playwright", "surefire", "go"]

_JAVA_METHOD = re.compile(r"((?:\w+\.)*[\w$]+)\.(\w+)(?:\(\))?")
_GO_TEST = re.compile(r"\S+ > ((?:Test|Example|Fuzz)\S*)")
_SPEC = re.compile(r"[^\s#[][^\n\u203a]*?\.[cm]?[jt]sx? > [^\n\u203a]+")


@dataclass
class Entry:
    test: str
    envs: list[str]
    reason: str
    way_out: str
    errors: list[str]  # One of each kind that it is known to flake with.


def quarantine(triage: Triage) -> list[Entry]:
    """List the known flakes that do not fail in some other way, in any environment."""
    by_test: dict[str, list[Finding]] = defaultdict(list)
    for finding in triage.findings:
        by_test[finding.test].append(finding)
    entries = []
    for test, findings in by_test.items():
        flaky = [finding for finding in findings if finding.is_known]
        if flaky and not any(f.blocks({"unsure"}) or f.verdict == "broken" for f in findings):
            errors: list[str] = []
            for error in (error for finding in flaky for error in finding.flakes):
                if not any(same_kind(error, known) for known in errors):
                    errors.append(error)
            passes = min(finding.passes_in_a_row for finding in flaky)
            cause = next(filter(None, map(headline, errors)), "")
            way_out = (
                f"Fix {f'the cause of {cause!r}' if cause else 'it'}. It leaves the list after "
                f"{count(QUIET - passes, 'more passing run')} in a row, or as soon as it breaks."
            )
            envs = [finding.env for finding in flaky if finding.env]
            reason = f"{flaky[0].reason} Failed {flaky[0].failures} of {flaky[0].runs}."
            entries.append(Entry(test, envs, reason, way_out, [*map(without_stack, errors)]))
    return entries


def written(entries: list[Entry], form: Format, tests: Collection[str]) -> tuple[str, list[Entry]]:
    """Return the list in a format, and the entries that it cannot single out among `tests`."""
    if form == "json":
        return json.dumps([asdict(entry) for entry in entries], indent=1), []
    if form == "pytest":
        return _pytest_plugin(entries), []
    if form == "go":
        return _go_pattern(entries, tests)
    groups = _parents(tests, " > ") if form == "playwright" else set()
    lines, left_out = [], []
    for entry in entries:
        # To Playwright, a title also selects the group of that name.
        if entry.test not in groups and (selector := _SELECTORS[form](entry.test)):
            lines += [f"# {flat(entry.reason)}", f"# {flat(entry.way_out)}", selector, ""]
        else:
            left_out.append(entry)
    return "\n".join(lines).rstrip() or "# No test is in quarantine.", left_out


def _playwright(test: str) -> str:
    """Write a line for --test-list-invert, which cannot tell namesakes apart."""
    is_plain = _SPEC.fullmatch(test) and test.isprintable() and not re.search(r" #\d+$", test)
    return test if is_plain else ""


def _surefire(test: str) -> str:
    """Write a line of an excludesFile, which cannot name one case of a parameterised method."""
    found = _JAVA_METHOD.fullmatch(test.replace(" > ", "."))
    return f"{found[1].replace('.', '/')}#{found[2]}" if found else ""


_SELECTORS: dict[Format, Callable[[str], str]] = {
    "text": flat,
    "playwright": _playwright,
    "surefire": _surefire,
}


def _parents(names: Collection[str], separator: str) -> set[str]:
    paths = (name.split(separator) for name in names)
    return {separator.join(path[:end]) for path in paths for end in range(1, len(path))}


def _go_pattern(entries: list[Entry], tests: Collection[str]) -> tuple[str, list[Entry]]:
    """Write a pattern for -skip. It knows no packages, and takes a test's subtests with it."""
    listed = {entry.test for entry in entries}
    others = (_GO_TEST.fullmatch(test) for test in tests if test not in listed)
    sound = {found[1] for found in others if found}
    sound |= _parents(sound, "/")
    covered = _parents(listed, "/")  # These fail because a listed subtest does.
    patterns, left_out = [], []
    for entry in entries:
        if (found := _GO_TEST.fullmatch(entry.test)) and found[1] not in sound:
            patterns.append("/".join(f"^{re.escape(part)}$" for part in found[1].split("/")))
        elif entry.test not in covered:
            left_out.append(entry)
    return "|".join(dict.fromkeys(patterns)) or "^$", left_out


def _pytest_plugin(entries: list[Entry]) -> str:
    """Write a plugin that needs nothing but pytest, so loopcap can live in another environment."""
    here = Path(__file__).parent
    plugin = (here / "pytest_plugin.txt").read_text(encoding="utf-8")
    comparison = (here / "errors.py").read_text(encoding="utf-8").split('"""\n', 1)[1]
    rows = "".join(
        f"    {entry.test.replace(' > ', '.')!a}: (\n        {entry.reason!a},\n"
        f"        {entry.way_out!a},\n        {entry.errors!a},\n    ),\n"
        for entry in entries
    )
    head, _, hooks = plugin.partition("\n\n\n")
    table = f"# Each test's reason, way out and known errors.\nQUARANTINE = {{\n{rows}}}"
    return f"{head}\n{comparison}\n\n{table}\n\n\n{hooks}".rstrip()
