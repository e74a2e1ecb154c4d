"""Making queries from the form that a small model has filled in for a question."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice, product
from typing import Any

from langchain_core.messages import BaseMessage

from loopcap.agents.qa import filters
from loopcap.agents.qa.facts import Facts
from loopcap.agents.qa.names import words_of

NAMED_TESTS = "named_tests"
LISTS: dict[str, dict[str, str]] = {
    NAMED_TESTS: {},
    "overview": {"show": "problems"},
    "failing_now": {"show": "failing"},
    "started_failing": {"show": "newly_failing"},
    "most_failures": {"order": "failures"},
    "highest_failure_rate": {"order": "failure_rate"},
    "flakiest": {"show": "flaky", "order": "failure_rate"},
    "errors_ranked": {"by": "error"},
    "envs_ranked": {"by": "env"},
    "suites_ranked": {"by": "suite"},
    **{order: {"order": order} for order in ("slowest", "fastest")},
    **{show: {"show": show} for show in ("failed", "changed", "skipped")},
    "passing_again": {"show": "changed"},
    "never_failing": {"show": "stable"},
    **{verdict: {"show": verdict} for verdict in ("flaky", "broken", "fixed", "unsure")},
}
RANKINGS = [name for name, args in LISTS.items() if args.keys() & {"order", "by"}]
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MOST_QUERIES = 6
# After a day or a month, and so not the 2022 of "Windows 2022".
_YEAR = re.compile(
    rf"(?i)\b(?:\d\d?[a-z]{{0,2}}|(?:{'|'.join(MONTHS)})[a-z]*)[ ,./]+(20\d\d)\b(?!-)"
)


def queries(reply: str, conversation: Sequence[BaseMessage], facts: Facts) -> list[dict[str, Any]]:
    """Return the arguments of `find_tests` for a form: a set for each name of one kind."""
    form = {k: v for k, v in re.findall(r"(?m)^(\w+): (.+)", reply) if v != "none"}
    listed, _, top = form.get("List", "").removesuffix(", all").partition(", top ")
    if listed not in LISTS:
        return []
    question = conversation[-1].text
    args: dict[str, Any] = LISTS[listed] | _period(form.get("Time", ""), question)
    # Only a ranking has a top, unless the question gives the number.
    if top.isdecimal() and (listed in RANKINGS or top in filters.pieces(question)):
        args["limit"] = min(max(int(top), 1), 50)
    if _kind(args.get("when", "").partition(" ")[0], facts) == "env":  # It took that for a time.
        args = {key: args[key] for key in args.keys() - {"when", "since", "until"}}
    error = form.get("Error", "")
    if error and ((recorded := _as_recorded(error, facts)) or listed in ("failed", "failing_now")):
        args["error"], error = recorded or error, ""
    named, left = _sorted_names(form, args, conversation, facts)
    left += [error] * bool(error)
    used = [
        args.get("error"),
        args.get("exclude"),
        *left,
        *(name for each in named.values() for name in each),
    ]
    for name, kind in _overlooked(question, " ".join(map(str, used)), facts):
        # A filter of a kind that the form lacks can be applied.
        (left if kind in named or "exclude" in args else named[kind]).append(name)
    if any(name not in question for name in named.get("test", ())) and "branch" not in named:
        before = " ".join(message.text for message in conversation[-3:-2])  # "Why?" stays on it.
        named |= {kind: [n] for n, kind in _overlooked(before, "", facts) if kind == "branch"}
    if args.get("show") == "failing" and "since" in args:  # That is about one run, not a period.
        args["show"] = "failed"
    sets = islice(product(*named.values()), _MOST_QUERIES)
    chosen = [dict(zip(named, each, strict=True)) for each in sets]
    taken = {name for each in chosen for name in each.values()}
    left += [name for each in named.values() for name in each if name not in taken]
    return [args | each | ({"other": ", ".join(left)} if left else {}) for each in chosen]


def lacks_its_tests(asked: Sequence[dict[str, Any]]) -> bool:
    """Whether the form asked about named tests, and none of its names is a test's."""
    return any(args.keys().isdisjoint({"test", "show", "order", "by"}) for args in asked)


def _as_recorded(error: str, facts: Facts) -> str:
    """Return the text, or else the first of its words, that some failure's message holds."""
    words = (word for word in error.split() if not word.casefold().startswith("error"))
    return next(
        (text for text in (error, *words) if len(text) > 2 and _is_recorded(text, facts)), ""
    )


def _is_recorded(text: str, facts: Facts) -> bool:
    messages = {said for run in facts.triage.history.messages for said in run.values()}
    return any(filters.mentions(message, text) for message in messages)


def _period(time: str, question: str) -> dict[str, str]:
    """Read "on 3 May = on May 3": the user's words, and the model's plain form of them."""
    when, _, period = time.rpartition(" = ")
    days = re.sub(r"([A-Z]\w\w) (\d\d?)", _month_and_day, period).lower()
    match _with_years(days.split(), _YEAR.findall(question)):
        case ["last", number, unit]:
            found = {"since": f"{number} {unit}"}
        case ["on", day]:
            found = {"since": day, "until": day}
        case ["before", day]:
            found = {"until": _day_before(day)}
        case ["since" | "until" as end, day]:
            found = {end: day}
        case [first, "to", last]:
            found = {"since": first, "until": last}
        case _:
            return {}
    return {"when": when, **found}


def _with_years(words: list[str], years: list[str]) -> list[str]:
    """Give days the years that the question states. The form has none, lest one be made up."""
    days = [word for word in words if re.fullmatch(r"\d\d-\d\d", word)]
    if not (days and years):
        return words
    first, last = int(years[0]), int(years[-1])
    ends = iter([first - (first == last and days[0] > days[-1]), last])
    return [f"{next(ends)}-{word}" if word in days else word for word in words]


def _month_and_day(found: re.Match[str]) -> str:
    return f"{MONTHS.index(found[1]) + 1:02}-{found[2]:0>2}" if found[1] in MONTHS else found[0]


def _day_before(moment: str) -> str:
    if moment in filters.DAYS:
        return filters.DAYS[filters.DAYS.index(moment) - 1]
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(f"{date.today().year}-{moment}"[-10:])
        return str(day - timedelta(1))[-len(moment) :]
    return "yesterday" if moment == "today" else moment


def _sorted_names(
    form: dict[str, str], args: dict[str, Any], conversation: Sequence[BaseMessage], facts: Facts
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the form's names by kind, and those that the history does not know."""
    named: dict[str, list[str]] = defaultdict(list)
    left, question = [], conversation[-1].text.casefold()
    asked = " ".join(m.text for m in conversation if m.type == "human").casefold()
    is_about_tests = form["List"].startswith(NAMED_TESTS)
    names = dict.fromkeys(filter(None, form.get("Names", "").split("; ")))
    for name in (name for name in names if name.casefold() not in ("test", "tests")):
        if name.startswith("not ") and "exclude" not in args:
            args["exclude"] = name.removeprefix("not ")
        elif not is_about_tests and name.casefold() not in asked and _kind(name, facts) == "test":
            continue  # A follow-up's list is not narrowed to the last answer's.
        elif parts := _known_parts(name, facts, is_test=is_about_tests):
            for part, kind in parts:
                named[kind].append(part)
        elif "error" not in args and (error := _as_recorded(name, facts)):
            args["error"] = error
        elif is_about_tests and "error" not in args:
            named["test"].append(name)  # The refusal suggests near names.
        elif not filters.mentions(f"{args.get('error')} {args.get('when')}", name):
            left.append(name)
    for each in named.values():  # "And this one?" is not about the last one too.
        each[:] = dict.fromkeys([name for name in each if name.casefold() in question] or each)
    return named, left


def _known_parts(name: str, facts: Facts, *, is_test: bool) -> list[tuple[str, str]]:
    kind, fitting = _kind(name, facts), facts.names.match(name).tests
    if is_test and kind == "suite" and len(fitting) == 1:
        kind = "test"
    if kind or fitting:
        return [(name, kind or "test")]
    words = (word for word in re.split(r"[ /]", name) if word != name)
    return [(word, kind) for word in words if (kind := _kind(word, facts))]


def _kind(name: str, facts: Facts) -> str:
    """Tell what a name is the name of, which only the history knows."""
    history = facts.triage.history
    if facts.names.is_name(name):
        return "test"
    with suppress(filters.FilterError):
        return filters.branch_named(name, history) and "branch"
    with suppress(filters.FilterError):
        return "env" if filters.envs_named(name, history) else ""
    with suppress(filters.FilterError):
        return "suite" if filters.suite_members(name, facts.tests) else ""
    return ""


def _overlooked(question: str, used: str, facts: Facts) -> Iterator[tuple[str, str]]:
    """Yield the question's branches, environments and test names that the form has left out."""
    labels = [*facts.choices["branch"], *facts.triage.history.results]
    known = {label.casefold() for label in labels}
    known.update(filters.suite_of(test).casefold() for test in facts.tests)
    suites = [set(words_of(suite).split()) for suite in map(filters.suite_of, facts.tests)]
    known.update(w for w in set().union(*suites) if len(w) > 3 and not all(w in s for s in suites))
    known.update(part for env in facts.choices["env"] for part in filters.pieces(env)[:1])
    held = filters.pieces(used)
    for word in dict.fromkeys(re.findall(r"\w(?:[\w./:-]*\w)?", question[:4000])):
        is_code = re.search(r"_|::|[a-z][A-Z]", word) and facts.names.is_name(word)
        is_name = is_code or (word.casefold() in known and not word.isdecimal())
        is_used = any(filters.is_akin(a, b) for a in filters.pieces(word) for b in held)
        if is_name and not is_used and (kind := _kind(word, facts)):
            yield word, kind
