"""How a small model reads a question: it fills in a short form, which code makes into queries.

It reads and writes slowly, so the prompt is the same for every history and can stay cached. Each
field must be filled, since it forgets those that are optional.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from langchain_core.messages import BaseMessage, HumanMessage

from loopcap import ModelRequest
from loopcap.agents.qa.filters import DAYS
from loopcap.agents.qa.forms import LISTS, MONTHS, NAMED_TESTS, RANKINGS
from loopcap.text import brief, grammar_literal

_MOST_WORDS = 120

_PRIMER = f"""\
A form is filled in for each question about CI results, with what it states and nothing more.
Results hold each test's status, exception and duration, with the run's commit and time.
Names: each test, suite, branch or environment that it names.
List: one of {", ".join(LISTS)}, unrelated.

Q: Which test fails most often in Safari?
Names: Safari
Error: none
Time: none
Wants: a ranking by count of failures
List: most_failures, top 1

Q: Why does save_draft fail, and is testUpload just flaky?
Names: save_draft; testUpload
Error: none
Time: none
Wants: facts on named tests
List: named_tests

Q: Which billing tests are unreliable on Python 3.9?
Names: billing; 3.9
Error: none
Time: none
Wants: flaky tests
List: flaky

Q: Is the hotfix branch safe to merge?
Names: hotfix
Error: none
Time: none
Wants: tests that are failing now
List: failing_now

Q: Did anything time out in the past week?
Names: none
Error: timeout|timed out
Time: past week = last 7 days
Wants: tests that failed with an error
List: failed

Q: What does a build cost us?
Names: none
Error: none
Time: none
Wants: a cost, which test results do not hold
List: unrelated

Q: mail failures on arm, dev branch, on 3 May
Names: mail; arm; dev
Error: none
Time: on 3 May = on May 3
Wants: tests that failed
List: failed

Q: What is newly red after commit 9be21f?
Names: none
Error: none
Time: after commit 9be21f = since 9be21f
Wants: tests that started failing
List: started_failing

Q: How often did the avatar crop test fail over the last 5 builds?
Names: avatar crop
Error: none
Time: last 5 builds = last 5 runs
Wants: facts on a named test
List: named_tests

Q: Name the 3 longest-running api tests prior to 2031-02-09
Names: api
Error: none
Time: prior to 2031-02-09 = before 2031-02-09
Wants: the slowest
List: slowest, top 3

Q: Which of Ann's tests are real bugs, apart from the gpu ones?
Names: Ann's; not gpu
Error: none
Time: none
Wants: broken tests, not gpu
List: broken

Q: Who got a KeyError from the 2nd to the 6th of June?
Names: none
Error: KeyError
Time: 2nd to the 6th of June = Jun 2 to Jun 6
Wants: tests that failed with an error
List: failed

Q: Did the newest run break anything that used to pass?
Names: none
Error: none
Time: newest run = last 1 runs
Wants: tests that started failing
List: started_failing

Q: What message does resize give, and since which commit?
Names: resize
Error: none
Time: none
Wants: facts on a named test
List: named_tests

Q: Which search specs got repaired yesterday?
Names: search
Error: none
Time: yesterday = on yesterday
Wants: tests that are fixed
List: fixed

Q: Rank the dev tests by their share of failed runs.
Names: dev
Error: none
Time: none
Wants: a ranking by failure rate
List: highest_failure_rate, all

Q: Who wrote the resize test?
Names: resize
Error: none
Time: none
Wants: an author, which test results do not hold
List: unrelated

Q: What's different on dev since Friday?
Names: dev
Error: none
Time: since Friday = since Friday
Wants: tests whose result changed
List: changed

Earlier: What has failed in mail on arm? -> sync_mail, send_mail
Q: And on x86?
Names: mail; x86
Error: none
Time: none
Wants: mail tests that failed on x86
List: failed

Earlier: Which test is slowest? -> resize
Q: Is it flaky too?
Names: resize
Error: none
Time: none
Wants: facts on resize
List: named_tests"""


def _one_of(*texts: str) -> str:
    return " | ".join(map(grammar_literal, texts))


_GRAMMAR = rf"""root ::= "Names: " names "\nError: " line "\nTime: " time "\nWants: " wants list
line ::= [^\n]{{1,70}}
names ::= "none" | name ("; " name){{0,5}}
name ::= "not "? span
time ::= "none" | span " = " period
period ::= ({_one_of("on ", "since ", "before ", "until ")}) moment | moment " to " moment | last
last ::= "last " [0-9]{{1,4}} ({_one_of(" hours", " days", " weeks", " runs")})
moment ::= month " " [0-9]{{1,2}} | day | given
month ::= {_one_of(*MONTHS)}
day ::= {_one_of("yesterday", *map(str.title, DAYS))}
list ::= "\nList: " ((kind | "unrelated") top? | ({_one_of(*RANKINGS)}) (top | ", all")) "\n\n"
top ::= ", top " [1-9] [0-9]?
"""
_KINDS = [name for name in LISTS if name not in RANKINGS]
_ANY_LIST = f"wants ::= line\nkind ::= {_one_of(*_KINDS)}\n"
# Nor may it then want "facts on" anything.
_NO_NAMED_TESTS = rf"""wants ::= ([^f\n] | "f" [^a\n] | "fa" [^c\n]) line
kind ::= {_one_of(*(name for name in _KINDS if name != NAMED_TESTS))}
"""


def short_request(conversation: Sequence[BaseMessage], *, names_tests: bool = True) -> ModelRequest:
    lines = [f"Q: {brief(conversation[-1].text, 1000)}"]
    for asked, said in reversed(list(pairwise(conversation[-5:-1]))):
        if (asked.type, said.type) == ("human", "ai"):
            lines.insert(0, f"Earlier: {brief(asked.text, 200)} -> {_gist(said.text)}")
    text = " ".join(lines)
    # It would make up a year or a commit.
    given = re.findall(r"\b(?:\d{4}-\d\d-\d\d|(?=\w*\d)[0-9a-f]{6,40})\b", text)[:20]
    grammar = f"{_GRAMMAR}given ::= {_one_of('today', *given)}\n{_spans(text)}"
    grammar += "\n" + (_ANY_LIST if names_tests else _NO_NAMED_TESTS)
    options = {"primer": _PRIMER, "grammar": grammar, "max_tokens": 160}
    return ModelRequest(_PRIMER, [HumanMessage("\n".join(lines))], options=options)


def _spans(text: str) -> str:
    """Return the rule for any run of these words, so that the model cannot make a name up."""
    words = re.findall(r"\w(?:[^\s\"\\]*[\w\]])?", text)[-_MOST_WORDS:] or ["none"]
    rules = [f"span ::= {' | '.join(f'w{at}' for at in range(len(words)))}"]
    for at, word in enumerate(words):
        forms = dict.fromkeys((word, word.lower(), re.split(r"['\u2019-]", word)[0]))
        rest = f' (" " w{at + 1})?' if at + 1 < len(words) else ""
        rules.append(f"w{at} ::= ({' | '.join(map(grammar_literal, forms))}){rest}")
    return "\n".join(rules)


def _gist(answer: str) -> str:
    return brief(", ".join(re.findall(r"^- (.+?): ", answer, re.MULTILINE)[:5]) or answer, 100)
