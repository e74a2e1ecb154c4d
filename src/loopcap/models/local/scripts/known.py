"""What has been said and found for a request, and so which of the model's values are guesses."""

import json
import re
from calendar import day_name, month_name
from collections.abc import Iterator, Sequence
from typing import Any

from loopcap.evidence import unverified
from loopcap.expressions.values import as_text
from loopcap.grounding import invented_ids, is_id_name
from loopcap.models.local import recap
from loopcap.models.local.scripts import showing, signatures
from loopcap.models.local.scripts.items import named_among, spaced
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief

_CODE = re.compile(r"\b(?:[A-Za-z]{1,12}[-_]?\d[\w-]*|\d{4}-\d\d-\d\d)")
_FIELD = re.compile(r'"\w+":')
_SENTENCE_END = re.compile(r"\n|(?<=[.;]) ")
_SHORT = 200
_RECENT = 3000  # characters of results


class Known:
    def __init__(self, task: Task, calendar: str) -> None:
        request = task.request
        self.told = [*(m.text for m in request.before_work if m.type == "human"), calendar]
        self.instructions, self._wanted = request.instructions, task.wanted
        answered = [(c, r.text) for c, r in recap.answered(request.messages) if r.status != "error"]
        self._results = [showing.value(text) for _, text in reversed(answered)]
        self._taken = {(k, as_text(v).casefold()) for c, _ in answered for k, v in c.args.items()}
        self.found = [text for call, result in answered for text in (as_text(call.args), result)]
        fields = ((tool, name) for tool in request.allowed for name in signatures.fields(tool))
        self._choices = [str(choice) for pair in fields for choice in signatures.choices(*pair)]
        replies = [m.text for m in request.before_work if m.type == "ai"]
        self._said = _starts(" ".join([*self.told[-3:], task.wanted, *replies[-1:]]))

    def was_taken(self, name: str, value: Any) -> bool:
        """Whether a tool has had it for a parameter of this name."""
        return (name, as_text(value).casefold()) in self._taken

    def is_guess(self, args: dict[str, Any]) -> bool:
        """Whether an id among them is in no source, or is that of another kind of thing."""
        found = [self.instructions, *self.found, *self._choices]
        invented = invented_ids({"name": "", "args": args, "id": None}, self.told, found)
        return any(invented) or any(self.is_other_id(*pair) for pair in args.items())

    def is_other_id(self, name: str, value: Any) -> bool:
        if not (name.endswith("_id") and isinstance(value, str)) or value.isdigit():
            return False
        as_field = re.compile(rf'"(\w+)": ?{re.escape(json.dumps(value))}')
        fields = {field for text in self.found for field in as_field.findall(text)}
        if fields and is_words(value) and not any(map(is_id_name, fields)):
            return True  # It is the thing's name.
        return bool(fields) and all(
            field.endswith("_id") and field[:-3] not in name and name[:-3] not in field
            for field in fields
        )

    def has_rivals(self, value: Any, *, in_prose: bool = False) -> bool:
        """Whether it is of one of several items that the user's words fit as well."""
        for own, others in self._items(value, in_prose=in_prose):
            best = max(len(self._said & _starts(item)) for item in own)
            return any(len(self._said & _starts(item)) >= best for item in others)
        return False

    def is_disputed(self, name: str, value: Any) -> bool:
        """Whether the user did not give it, and lone records differ in a field of this name."""
        records = (each for each in self._results if isinstance(each, dict) and name in each)
        return is_new(value, self.told) and len({as_text(each[name]) for each in records}) > 1

    def better_rival(self, value: Any) -> str:
        """Return an item of its kind with all of the request's words that its own has, and more."""
        asked = {word for word in _starts(self._wanted) if len(word) > 3 and word.isalpha()}
        is_found = is_code(value) and is_new(value, self.told)
        if not (own := [item for each, _ in self._items(value) for item in each if is_found]):
            return ""
        named = asked & _starts(_FIELD.sub("", " ".join(own)))
        alike = re.compile(rf"(?<![\w-]){_alike(value).pattern}(?![\w-])")
        listed = (item for result in self._results for item in _listed(result, alike))
        # A record that merely mentions such a code is of another kind.
        heads = ((item, item.partition(",")[0] if item[:1] == "{" else item) for item in listed)
        rivals = (item for item, head in heads if item not in own and alike.search(head))
        return brief(
            next((i for i in rivals if named < asked & _starts(_FIELD.sub("", i))), ""), _SHORT
        )

    def lacks_any(self, limits: Sequence[Any]) -> bool:
        """Whether one of a script's limits is a figure or a date that the user did not give."""
        told = [self._wanted, *self.told]
        return any(limit not in (0, 1) and is_new(limit, told) for limit in limits)

    def is_own_text(self, value: Any) -> bool:
        """Whether it is several words that neither the user nor a tool has written so."""
        words = spaced(value) if isinstance(value, str) and " " in value.strip() else ""
        return bool(words) and words not in spaced(" ".join([*self.told, *self.found]))

    def is_key(self, name: str, value: Any) -> bool:
        """Whether it names a thing, as an id does. A record's first field usually does."""
        first = f"{{{json.dumps(name)}:{json.dumps(value)},"
        return is_id_name(name) or any(first in text.replace(" ", "") for text in self.found)

    def follows_from_results(self, amount: float) -> bool:
        """Whether a figure of the results gives it, with one other figure at most."""
        found = figures_in(" ".join(self.found)[-_RECENT:])
        others = {0, *found, *figures_in(self._wanted)}
        shares = (b * by for b in figures_in(self._wanted) for by in (0.01, -0.01))
        factors = {*others, *(base + share for share in shares for base in (0, 1))}
        reached = {x for a in found for b in others for x in (a + b, abs(a - b))}
        reached |= {a * factor for a in found for factor in factors}
        return any(abs(each - amount) < 0.01 for each in reached)

    def unmet_name(self, args: Sequence[str]) -> str:
        """Return a name in the request that no call and no result has held, if there is one."""
        met = _starts(" ".join([*self.found, *args, self.instructions, *month_name, *day_name]))
        names = re.findall(r"(?<=[a-z] )[A-Z][a-z]{2,}(?: [A-Z][a-z]+)*", self._wanted)
        return next((n for n in names if n in self.told[-2] and not _starts(n) & met), "")

    def unmet_code(self, calls: Sequence[dict[str, Any]], lines: Sequence[str]) -> str:
        """Return an id of the request that nothing has held, if the calls use found values."""
        if not any(is_new(value, self.told) for args in calls for value in args.values()):
            return ""
        met = [*self.found, *map(as_text, calls), *lines]
        codes = filter(is_code, _CODE.findall(self.told[-2]))
        return next((code for code in codes if is_new(code, met)), "")

    def passes_over(self, name: str, value: Any) -> bool:
        """Whether the results list several of this field, and the request names only others."""
        listed = re.compile(rf'"{re.escape(name)}": ?"([^"]+)"')
        values = list({each for text in self.found for each in listed.findall(text)})
        named = named_among(values, self._wanted)
        return value in values and bool(named) and value not in named

    def subject(self, args: dict[str, Any]) -> str:
        """Return the listed item that a code among the arguments stands for, if any."""
        codes = (value for value in args.values() if _CODE.fullmatch(str(value)))
        items = (own[0] for code in codes for own, _ in self._items(code))
        return next((item for item in items if len(item) < _SHORT), "")

    def _items(
        self, value: Any, *, in_prose: bool = False
    ) -> Iterator[tuple[list[str], list[str]]]:
        """For each result that lists the value, yield the items that hold it, and the others."""
        if isinstance(value, str | int) and not isinstance(value, bool):
            named = re.compile(rf"(?<![\w-]){re.escape(str(value))}(?![\w-])")
            alike = _alike(value)
            for result in self._results:
                items = (
                    list(_listed(result, alike)) if isinstance(result, str) or not in_prose else []
                )
                if own := list(filter(named.search, items)):
                    yield own, [item for item in items if not named.search(item)]


def _alike(value: Any) -> re.Pattern[str]:
    return re.compile(re.sub(r"\d+", r"\\d+", re.escape(str(value))))


def _listed(value: Any, alike: re.Pattern[str]) -> Iterator[str]:
    if isinstance(value, str):
        yield from filter(alike.search, _SENTENCE_END.split(value))
    elif isinstance(value, list):
        yield from map(as_text, value)
    elif isinstance(value, dict):
        lists = (each for each in value.values() if isinstance(each, list))
        yield from (item for each in lists for item in _listed(each, alike))


def figures_in(text: str) -> set[float]:
    return set(map(float, re.findall(r"\d+(?:\.\d+)?", without_codes(text))))


def _starts(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{3,}|\d+", text.casefold())}


def is_code(value: Any) -> bool:
    return isinstance(value, str) and bool(_CODE.fullmatch(value)) and not value[0].isdigit()


def is_words(value: Any) -> bool:
    """Where an id belongs, these are more often the thing's name."""
    return isinstance(value, str) and (" " in value or not any(map(str.isdigit, value)))


def without_codes(text: str) -> str:
    """The digits of an id or a date are no amount."""
    return _CODE.sub(" ", text)


def is_new(value: Any, sources: Sequence[str]) -> bool:
    """Whether it is a figure, a date or a word that nobody wrote so. Prose is the model's own."""
    if type(value) in (int, float):
        return bool(unverified(f"{abs(value):.15g}", map(without_codes, sources)))
    if not isinstance(value, str) or " " in value.strip():
        return False
    return not any(value.casefold() in source.casefold() for source in sources)
