"""What a case states, and loading cases from files."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from loopcap.errors import UsageError
from loopcap.evals.matching import TESTS, check_tests, is_test, listed
from loopcap.evals.parsing import Located, parse
from loopcap.text import brief, storable_json

T = TypeVar("T")


class CaseError(UsageError):
    """A mistake in a case, with its place."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that a name is not known, and what may have been meant."""
    known = list(known)
    close = get_close_matches(str(name), known, 1)
    cure = f"Did you mean `{close[0]}`?" if close else f"Use: {brief(', '.join(known), 500)}."
    return f"there is no {kind} `{brief(str(name), 80)}`. {cure if known else 'Take it out.'}"


def _as_text(given: Any) -> Any:
    is_number = isinstance(given, int | float) and not isinstance(given, bool)
    return str(given) if is_number else given


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty. Write what the user says")
    return text


def _checked(stated: Any) -> Any:
    check_tests(_plain(stated))
    return stated


def _plain(data: Any) -> Any:
    storable_json(data)
    return data


def _answer_test(given: Any) -> Any:
    if isinstance(given, Mapping) and not is_test(given):
        stray = next((key for key in given if key not in TESTS), "")
        problem = unknown("test", stray, TESTS)
        if isinstance(given, Located):
            raise CaseError(f"{given.where(stray)}: {problem}")
        raise ValueError(problem)
    test = given if is_test(given) else {"contains": given}
    parts = (part for name in test if name != "one_of" for part in listed(test[name]))
    if not all(isinstance(_as_text(part), str) for part in parts):
        raise ValueError("an answer is tested for texts and numbers, so put quotes around this")
    return _checked(test)


Text = Annotated[str, BeforeValidator(_as_text)]
Several = Annotated[list[T], BeforeValidator(listed)]
Data = Annotated[dict[str, Any], AfterValidator(_plain)]
Stated = Annotated[Any, AfterValidator(_checked)]
Status = Literal["answered", "waiting", "escalated", "stopped", "declined"]


class Part(BaseModel):
    """A mapping of a case file. It refuses unknown keys, and remembers where it was read."""

    model_config = ConfigDict(extra="forbid")
    _source: Located = PrivateAttr()

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Return the long form of what was given."""
        return given

    @model_validator(mode="wrap")
    @classmethod
    def _locate(cls, given: Any, build: Any) -> Any:
        if isinstance(given, cls):
            return given
        given = cls.expand(given)
        if not isinstance(given, Mapping):
            raise ValueError(f"give a mapping, with some of the keys {', '.join(cls.model_fields)}")
        source = given if isinstance(given, Located) else Located("", given)
        try:
            for key in source:
                if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                    raise CaseError(_at(source.where(key), unknown("key", key, cls.known_keys())))
            built = build(source)
        except ValidationError as error:
            raise _explained(error, source) from None
        built._source = source
        return built

    @classmethod
    def known_keys(cls) -> Iterable[str]:
        return cls.model_fields

    def states(self, key: str) -> bool:
        return key in self.model_fields_set

    def mistake(self, key: str, problem: str, inner: object = None) -> CaseError:
        """Return an error that names the line of a key, or of a key inside it."""
        value = self._source.get(key)
        is_inside = inner is not None and isinstance(value, Located)
        return CaseError(_at(value.where(inner) if is_inside else self._source.where(key), problem))  # type: ignore[union-attr]


def _at(place: str, problem: str) -> str:
    return f"{place}: {problem}" if place else problem


def _explained(error: ValidationError, source: Located) -> Exception:
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, CaseError):
        return cause
    key = first["loc"][0] if first["loc"] else None
    if first["type"] == "missing":
        return CaseError(_at(source.place, f"`{key}` is missing. Add it."))
    problem = str(cause or first["msg"]).rstrip(".")
    return CaseError(_at(source.where(key), f"`{key}`: {problem}." if key else f"{problem}."))


class Entry(Part):
    """A call that a turn lists."""

    tool: Text
    args: dict[str, Stated] = {}
    result: Annotated[Any, AfterValidator(_plain)] = None
    error: Text | None = None
    optional: bool = False
    times: Annotated[int, Field(ge=1, le=100)] = 1
    approve: bool | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"tool": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_one_ending(self) -> Self:
        if self.states("result") and self.error is not None:
            raise self.mistake("error", "a call has a `result` or an `error`. Keep one.")
        return self

    @property
    def is_played(self) -> bool:
        """Whether the case says what the call gives."""
        return self.states("result") or self.error is not None


class Check(Part):
    """A user's function, with its further arguments."""

    model_config = ConfigDict(extra="allow")
    use: Any

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping) else {"use": given}


class Expectation(Part):
    """What must be true of an outcome."""

    answer: Annotated[Any, BeforeValidator(_answer_test)] = None
    output: Stated = None
    checks: Several[Check] = []


class Turn(Expectation):
    message: Annotated[Text, AfterValidator(_not_blank)]
    files: Several[Text] = []
    actions: Several[Entry] = []
    ordered: bool = False
    reads: Several[Entry] = []
    replies: Several[Text] = []
    status: Annotated[Several[Status], Field(min_length=1)] = ["answered"]


class Shared(Part):
    """The keys that a case and a file's defaults both have."""

    tags: Several[Text] = []
    owner: Text | None = None
    context: Data = {}
    options: dict[str, Any] = {}
    decline_when: Expectation | None = None

    @model_validator(mode="after")
    def _can_tell_a_decline(self) -> Self:
        rule = self.decline_when
        if rule and not (rule.answer or rule.states("output") or rule.checks):
            raise self.mistake("decline_when", "`decline_when` is empty. Give it a test.")
        return self


class Defaults(Shared):
    actions: Several[Entry] = []
    reads: Several[Entry] = []
    checks: Several[Check] = []
    status: Several[Status] = []


class Case(Shared):
    """A message or a conversation, and what the agent must do about it."""

    name: Text = ""
    note: Text = ""
    history: list[Data] = []
    turns: Annotated[list[Turn], Field(min_length=1)]
    _file: Path | None = PrivateAttr(None)

    @classmethod
    def expand(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        source = given if isinstance(given, Located) else Located("", given)
        own = source.only(key for key in source if key not in Turn.model_fields)
        turn = source.only(key for key in source if key in Turn.model_fields)
        if "turns" not in own:
            own["turns"] = [turn]
        elif turn:
            key = next(iter(turn))
            raise CaseError(_at(source.where(key), f"`{key}` belongs to one of the `turns`."))
        return own

    @classmethod
    def known_keys(cls) -> Iterable[str]:
        return [*cls.model_fields, *Turn.model_fields]

    @model_validator(mode="after")
    def _has_a_name(self) -> Self:
        self.name = self.name or " ".join(self.turns[0].message.split())
        return self

    def __str__(self) -> str:
        return self.name

    @property
    def folder(self) -> Path:
        """The folder that the case's paths start from."""
        return self._file.parent if self._file else Path.cwd()

    def take(self, defaults: Defaults) -> None:
        self.tags = list(dict.fromkeys([*defaults.tags, *self.tags]))
        self.owner = self.owner or defaults.owner
        self.context = defaults.context | self.context
        self.options = defaults.options | self.options
        self.decline_when = self.decline_when or defaults.decline_when
        for turn in self.turns:
            turn.actions = [*turn.actions, *defaults.actions]
            turn.reads = [*turn.reads, *defaults.reads]
            turn.checks = [*turn.checks, *defaults.checks]
            if defaults.status and not turn.states("status"):
                turn.status = defaults.status


class CaseFile(Part):
    defaults: Defaults | None = None
    cases: list[Case]


File = str | os.PathLike[str]
Cases = File | Case | Mapping[str, Any] | Iterable[File | Case | Mapping[str, Any]]


def load_cases(file: File) -> list[Case]:
    """Read the cases of a YAML or JSON Lines file."""
    return cases_in(parse(Path(file)), Path(file))


def cases_in(data: Any, path: Path) -> list[Case]:
    if not (isinstance(data, Located) and {"cases", "defaults"} & data.keys()):
        data = Located(str(path), {"cases": listed(data or [])})
    found = _built(CaseFile, data)
    if not found.cases:
        raise CaseError(f"{path} has no cases. Write one, such as `- message: Hello`.")
    for case in found.cases:
        case._file = path.resolve()
        if found.defaults:
            case.take(found.defaults)
    return _distinct(found.cases)


def gather(given: Cases) -> list[Case]:
    """Return the cases of files, dicts and loaded cases, or of a list of those."""
    cases: list[Case] = []
    for item in [given] if isinstance(given, str | os.PathLike | Case | Mapping) else given:
        is_file = isinstance(item, str | os.PathLike)
        cases += load_cases(item) if is_file else [_built(Case, item)]  # type: ignore[arg-type]
    if not cases:
        raise CaseError("There are no cases to run. Give a file, or a list of cases.")
    return _distinct(cases)


P = TypeVar("P", bound=Part)


def _built(kind: type[P], data: Any) -> P:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise _explained(error, Located("")) from None


def _distinct(cases: list[Case]) -> list[Case]:
    names: set[str] = set()
    for case in cases:
        if case.name in names:
            problem = f"two cases are named {brief(case.name, 80)!r}. Give each its own `name`."
            raise case.mistake("name", problem)
        names.add(case.name)
    return cases
