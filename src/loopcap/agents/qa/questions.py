"""How a small model reads a question: it writes one short call, which code makes into queries.

It reads and writes slowly, so the prompt is the same for every history and can stay cached.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise, product
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from loopcap import ModelRequest
from loopcap.agents.qa import filters
from loopcap.agents.qa.facts import Facts
from loopcap.text import brief, grammar_literal

_CALLS: dict[str, dict[str, str]] = {
    "inspect": {},
    "overview": {"show": "problems"},
    "failing": {"show": "failing"},
    "started_failing": {"show": "newly_failing"},
    "most_failures": {"order": "failures"},
    "highest_failure_rate": {"order": "failure_rate"},
    "flakiest": {"show": "flaky", "order": "failure_rate"},
    "errors_ranked": {"by": "error"},
    "envs_ranked": {"by": "env"},
    "suites_ranked": {"by": "suite"},
    **{order: {"order": order} for order in ("slowest", "fastest")},
    **{show: {"show": show} for show in ("failed", "changed", "skipped")},
    **{verdict: {"show": verdict} for verdict in ("flaky", "broken", "fixed", "stable", "unsure")},
}
_NAMED = ("test", "branch", "env", "suite")
_MOST_QUERIES = 6
_MOST_WORDS = 120

_PRIMER = f"""\
# Each question about CI results is one call, with the filters that it states and no others.
# Functions: {", ".join(_CALLS)}, unrelated

# Q: Which test fails most often in Safari?
# Wants: the one with the most failures
most_failures(env="Safari", top=1)

# Q: Why does save_draft fail, and is testUpload just flaky?
# Wants: facts on named tests
inspect(test="save_draft", test="testUpload")

# Q: Which billing tests are unreliable on Python 3.9?
# Wants: flaky tests
flaky(suite="billing", env="3.9")

# Q: Is the hotfix branch safe to merge?
# Wants: tests failing now
failing(branch="hotfix")

# Q: Did anything time out in the past week?
# Wants: tests that failed
failed(error="timeout|timed out", when="past week", since="7d")

# Q: How much memory does the build use?
# Wants: memory use, which test results do not hold
unrelated()

# Q: What is newly red after commit 9be21f?
# Wants: tests that started failing
started_failing(when="9be21f", since="9be21f")

# Q: How often did the avatar crop test fail over the last 5 builds?
# Wants: facts on a named test
inspect(test="avatar crop", when="last 5 builds", since="5runs")

# Q: Name the 3 longest-running api tests on May 3
# Wants: the slowest
slowest(suite="api", top=3, when="May 3", on="05-03")

# Q: Which of Ann's tests are real bugs, apart from the gpu ones?
# Wants: broken tests, not gpu
broken(exclude="gpu", other="Ann's")

# Q: Who wrote this code?
# Wants: an author, which test results do not hold
unrelated()

# Earlier: How many tests are failing on arm? -> sync_mail, resize
# Q: And on x86?
# Wants: tests failing now
failing(env="x86")"""

# The line breaks belong to the call, as one token holds them and the closing bracket.
_GRAMMAR = rf"""root ::= "# Wants: " [^\n]{{1,70}} "\n" call "\n\n"
call ::= name "(" (arg (", " arg){{0,5}})? ")" | "unrelated()"
name ::= {" | ".join(map(grammar_literal, _CALLS))}
arg ::= key "=\"" span "\"" | "error=\"" [^"\\\n]{{1,60}} "\"" | "top=" [1-9] [0-9]? | time
key ::= "test" | "branch" | "env" | "suite" | "exclude" | "other"
time ::= "when=\"" span "\"" (", " ("since" | "until" | "on") moment (", until" moment)?)?
moment ::= "=\"" (ago | day | [0-9-]{{5,10}} | [0-9a-f]{{6,40}}) "\""
ago ::= [0-9]{{1,4}} ("h" | "d" | "w" | "runs")
day ::= {" | ".join(map(grammar_literal, ("today", "yesterday", *filters.DAYS)))}
"""


def short_request(conversation: Sequence[BaseMessage]) -> ModelRequest:
    lines = [f"Q: {brief(conversation[-1].text, 1000)}"]
    for asked, said in reversed(list(pairwise(conversation[-5:-1]))):
        if (asked.type, said.type) == ("human", "ai"):
            lines.insert(0, f"Earlier: {brief(asked.text, 200)} -> {_gist(said.text)}")
    grammar = _GRAMMAR + _spans(" ".join(lines))
    options = {"primer": _PRIMER, "grammar": grammar, "max_tokens": 120}
    text = "\n".join(f"# {line}" for line in lines)
    return ModelRequest(_PRIMER, [HumanMessage(text)], options=options)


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


def queries(reply: str, conversation: Sequence[BaseMessage], facts: Facts) -> list[dict[str, Any]]:
    """Return the arguments of `find_tests` for a model's call: a set for each name in it."""
    try:
        call = ast.parse(reply.strip(), mode="eval").body
        if not isinstance(call, ast.Call):
            return []
        args: dict[str, Any] = dict(_CALLS[ast.unparse(call.func)])
        given = [("test", ast.literal_eval(value)) for value in call.args]
        given += [(str(pair.arg), ast.literal_eval(pair.value)) for pair in call.keywords]
    except (KeyError, SyntaxError, TypeError, ValueError):
        return []
    named: dict[str, list[str]] = defaultdict(list)
    left = []
    wants = reply.strip().rpartition("\n")[0].casefold()
    for key, value in _meant(given, dict(args), conversation):
        # A name that the history knows is a filter. It is left out only if the summary says so.
        is_stray = key == "other" or (key == "exclude" and wants and value.casefold() not in wants)
        key = _kind(value, "other", facts) if is_stray else key
        if key in _NAMED:
            alike = named[_kind(value, key, facts)]
            alike += [] if value.casefold() in map(str.casefold, alike) else [value]
        elif key == "error":
            args[key] = f"{args.get(key, '')}|{value}".lstrip("|")
        elif key == "top" and value.isdecimal():
            args["limit"] = min(max(int(value), 1), 50)
        elif key == "on":
            args["since"] = args["until"] = value
        elif key in ("when", "since", "until") or (key == "exclude" and key not in args):
            args[key] = value
        else:
            left.append(value)
    args |= _moments(args)
    used = " ".join(
        map(str, [*args.values(), *left, *(v for each in named.values() for v in each)])
    )
    for name in _overlooked(conversation[-1].text, used, facts):
        kind = _kind(name, "other", facts)  # A filter of a kind that the call lacks can be applied.
        (left if kind in (*named, "other") or "exclude" in args else named[kind]).append(name)
    chosen = [
        dict(zip(named, each, strict=True))
        for each in islice(product(*named.values()), _MOST_QUERIES)
    ]
    used = " ".join(map(str, [*args.values(), *left, *(v for c in chosen for v in c.values())]))
    left += [v for values in named.values() for v in values if v not in used]
    if not ("test" in named or args.keys() & {"show", "order", "by"}):  # It would list every test.
        args["show"] = "failed" if chosen[0] or args else "problems"
    return [args | each | ({"other": ", ".join(left)} if left else {}) for each in chosen]


def _moments(args: dict[str, Any]) -> dict[str, Any]:
    """Return what code can read from the user's words for the time. The model may put "today"."""
    when, given = args.get("when", ""), args.keys() & {"since", "until"}
    if day := filters.day_in(when):
        return dict.fromkeys(given, day)
    return {"since": when} if not given and filters.is_moment(when) else {}


def _meant(
    given: list[tuple[str, Any]], args: dict[str, Any], conversation: Sequence[BaseMessage]
) -> Iterator[tuple[str, str]]:
    """Yield the arguments, without those that a small model adds out of habit."""
    pairs = dict.fromkeys((key, str(value)) for key, value in given)
    asked = " ".join(m.text for m in conversation if m.type == "human").casefold()
    answered = " ".join(m.text for m in conversation if m.type == "ai")
    for key, value in pairs:
        if key == "top":  # Only a ranking has a top, unless the question gives the number.
            is_idle = not (args.keys() & {"order", "by"} or value in filters.pieces(asked))
        elif key in ("test", "suite") and "show" in args and value.casefold() not in asked:
            is_idle = value in answered  # A follow-up's list is not narrowed to the last one.
        else:
            is_idle = key != "exclude" and ("exclude", value) in pairs
        if not (is_idle or value.casefold() in ("test", "tests")):
            yield key, value


def _kind(name: str, guess: str, facts: Facts) -> str:
    """Tell what a name is the name of. Only the history knows, so the model's guess breaks ties."""
    history, kinds = facts.triage.history, []
    if facts.names.is_name(name):
        kinds.append("test")
    with suppress(filters.FilterError):
        kinds += ["branch"] if filters.branch_named(name, history) else []
    with suppress(filters.FilterError):
        kinds += ["env"] if filters.envs_named(name, history) else []
    with suppress(filters.FilterError):
        kinds += ["suite"] if filters.suite_members(name, facts.tests) else []
    if guess == "test" and kinds == ["suite"] and len(facts.names.match(name).tests) == 1:
        return guess
    if guess == "suite" and not kinds and facts.names.match(name).tests:
        return "test"
    return guess if guess in kinds or not kinds else kinds[0]


def _overlooked(question: str, used: str, facts: Facts) -> Iterator[str]:
    """Yield the question's branches, environments and test names that the call has left out."""
    labels = [*facts.choices["branch"], *facts.triage.history.results]
    known = {label.casefold() for label in labels}
    known.update(filters.suite_of(test).casefold() for test in facts.tests)
    known.update(part for env in facts.choices["env"] for part in filters.pieces(env)[:1])
    held = filters.pieces(used)
    for word in dict.fromkeys(re.findall(r"\w(?:[\w./:-]*\w)?", question[:4000])):
        is_code = re.search(r"_|::|[a-z][A-Z]", word) and facts.names.is_name(word)
        is_name = is_code or (word.casefold() in known and not word.isdecimal())
        if is_name and not any(filters.is_akin(a, b) for a in filters.pieces(word) for b in held):
            yield word
