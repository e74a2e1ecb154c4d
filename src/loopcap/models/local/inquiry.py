"""Settling a plan's questions, one at a time. The model looks things up until it can."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

from loopcap.grounding import is_id_name
from loopcap.models.local import checks, grammars, limits, recap, signatures
from loopcap.models.local.engine import Session
from loopcap.models.local.known import Known, is_new
from loopcap.models.local.notebook import Notebook, Result
from loopcap.models.local.request import Call, Request, Tool
from loopcap.models.local.scripts import UNKNOWN
from loopcap.models.local.worksheet import ANSWER, RATHER_SOME, Worksheet
from loopcap.text import brief

_ROUNDS = 6
_LIST_TOKENS = 1200
_ITEM = r'("[^"\\\n]{1,120}"|0|[1-9][0-9]{0,15})'
_ITEMS = grammars.matching(rf" \[({_ITEM}(, {_ITEM})*)?\]\n")
_LINE = grammars.matching(r" [^\n]{1,200}\n")
_VERDICTS = {"yes": True, "no": False, "unknown": None}


class Inquiry:
    """`find_lookups` may have to ask the model, so it is called only if there is a question."""

    def __init__(
        self,
        session: Session,
        request: Request,
        notebook: Notebook,
        find_lookups: Callable[[], Sequence[Tool]],
        asked: str,
    ) -> None:
        self._session, self._request, self._notebook = session, request, notebook
        self._find_lookups, self._asked = find_lookups, asked
        self._made: list[Call] = []
        self._used: set[str] = set()  # the tools that have given a result
        self.known = Known(request, asked)

    @cached_property
    def _lookups(self) -> Sequence[Tool]:
        return self._find_lookups()

    @cached_property
    def _sheet(self) -> Worksheet:
        sheet = Worksheet(self._session, self._request, self._notebook, self._lookups, self._asked)
        for call, result in self.known.results:
            if call in self._made:
                sheet.show([call], [result])
        return sheet

    def tell(self, question: str) -> bool:
        """Look up what the answer will need, and return whether any lookup has it."""
        self._sheet.lines.append(f"Question: {question}")
        has_lookup = self._look(question, may_decline=True)
        self._sheet.lines.append(f"{ANSWER} See above.")
        return has_lookup

    def check(self, question: str) -> tuple[bool | None, str]:
        """Return a yes or a no, or None if the results do not tell, and the fact behind it."""
        sheet = self._sheet
        sheet.lines.append(f"Check: {question}")
        # The test is written before its figure is seen, or the model would write a true one.
        tests = self._tests(question, "Limit:")
        limit = tests[0] if len(tests) == 1 and tests[0].is_limit else None
        self._look(question, limit.field if limit else "", is_enough=True)
        if not self.known.results:
            return None, ""
        fact = sheet.finish(ANSWER, _LINE)
        if limit:
            return limit.admits(sheet.finish(f"{limit.field} =", _LINE), self.known.found), fact
        verdict = sheet.finish("So:", grammars.one_of(f" {word}" for word in _VERDICTS), 1)
        return _VERDICTS.get(verdict), fact

    def find(self, tool: Tool, name: str, what: str) -> Any:
        """Return the value for a parameter, or UNKNOWN."""
        self._sheet.lines.append(f"Find the {name}: {what or 'the one in the request'}")
        self._look(what, name)
        value = _loaded(self._sheet.value(name, grammars.of_field(tool["parameters"], name)))
        if value is UNKNOWN or self.known.is_guess({name: value}):
            return UNKNOWN
        for call, record, fellows in islice(self.known.records(value), 1):
            rivals = limits.named_alike(value, record, fellows)
            is_named = what and not any(is_new(word, [record]) for word in what.split())
            if len(rivals) > 1 and not is_named and not self._fits(call, record, what):
                fitting = [item for item, its in rivals.items() if self._fits(call, its, what)]
                if len(fitting) != 1:
                    return UNKNOWN
                return fitting[0] if isinstance(value, str) else _loaded(fitting[0])
        return value

    def each(self, name: str, what: str) -> list[Any]:
        """Return the items that fit and that the results name. A list that is cut off has none."""
        self._sheet.lines.append(f"List every {name}: {what}")
        self._look(what)
        tests = self._tests(what, "Filter:")
        listed = _loaded(self._sheet.finish(f"{ANSWER} They are", _ITEMS, _LIST_TOKENS))
        items = [] if listed is UNKNOWN else list(dict.fromkeys(listed))
        named = [(item, found) for item in items if (found := next(self.known.records(item), None))]
        for item, (_, record, fellows) in named[:1]:
            if (passing := limits.filtered(tests, item, record, fellows)) is not None:
                return passing
        return [item for item, (call, record, _) in named if self._fits(call, record)]

    def record(self, calls: Sequence[Call], results: Sequence[Result]) -> None:
        if "_sheet" in vars(self):
            self._sheet.show(calls, [result.text for result in results])
        self._made += calls
        for call, result in zip(calls, results, strict=True):
            if result.state == "done":
                self._used.add(call.name)
                self.known.add(call, result.text)

    def _tests(self, question: str, opening: str) -> list[limits.Test]:
        if not limits.may_have(question):
            return []
        return limits.read(self._sheet.finish(opening, _LINE, logit_bias=RATHER_SOME))

    def _fits(self, call: Call, record: str, what: str = "") -> bool:
        item = f"{signatures.written(call)} -> {brief(record, 600)}"
        check = partial(checks.fits, self._session, self._request, item, what)
        return self._notebook.confirms("item", check)

    def _look(
        self, question: str, field: str = "", *, is_enough: bool = False, may_decline: bool = False
    ) -> bool:
        """Make lookups, and return whether one is needed. A result with the `field` may do."""
        if not (needed := self._sheet.needed(may_decline=may_decline)):
            return False
        left = list(self._lookups)
        for done in range(_ROUNDS):
            is_due = needed["name"] not in self._used and not self.known.has_field(field)
            is_direct = is_due and not done and len(left) > 1
            wanted = self._sheet.calls([needed] if is_direct else left, must=is_due)
            calls = [self._as_asked(call, question) for call in wanted]
            new = [call for call in calls if call not in self._made]
            if sound := [call for call in new if not self._is_made_up(call, question, is_direct)]:
                self.record(sound, results := self._notebook.results(sound))
                last, left = results[-1].text, list(self._lookups)
                if is_enough and f'"{field}":' in last and "\n" not in recap.readable(last):
                    break
            elif not (calls and (is_due or new)):
                break
            elif not is_direct:
                left = [tool for tool in left if tool["name"] != calls[0].name]
        return True

    def _is_made_up(self, call: Call, question: str, is_direct: bool) -> bool:
        """Whether it looks up an id or a name that nobody gave, or skips finding an id."""
        texts = {name: value for name, value in call.args.items() if isinstance(value, str)}
        names = (text for text in texts.values() if text.istitle() and text.isalpha())
        is_unnamed = any(is_new(name, [question, *self.known.all]) for name in names)
        is_early = any(is_id_name(name) and checks.is_words(text) for name, text in texts.items())
        has_choice = len(self._lookups) > 1
        return (
            self.known.is_guess(call.args)
            or (has_choice and is_unnamed)
            or (is_direct and is_early)
        )

    def _as_asked(self, call: Call, question: str) -> Call:
        """Drop each optional choice that nobody made. It would hide what is looked for."""
        tool = next(tool for tool in self._lookups if tool["name"] == call.name)
        said = [question, *self.known.told]

        def is_unasked(name: str, value: Any) -> bool:
            is_choice = name not in signatures.required(tool) and signatures.choices(tool, name)
            return bool(is_choice) and is_new(str(value).partition("_")[0][:4], said)

        return Call(call.name, {k: v for k, v in call.args.items() if not is_unasked(k, v)})


def _loaded(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return UNKNOWN
