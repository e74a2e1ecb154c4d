"""A recording: all that reached a thread from outside, and what its agent did about it."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field, ValidationError, field_validator

from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.evals import saving
from loopcap.files.decoding import read_text
from loopcap.outcome import Ending, Status, Step
from loopcap.store import history, tape, threads
from loopcap.store.database import Database
from loopcap.store.helpdesk import unread_replies
from loopcap.store.records import RESULTS, Call, CallState, Spec

FORMAT = "loopcap-recording"
VERSION = 1
MAX_BYTES = 2**28


class Entry(BaseModel):
    calls: int = 0  # how many the ledger held at that moment


class Offer(Entry):
    """Digests of what the following requests tell the model."""

    kind: Literal["offer"]
    instructions: str
    tools: dict[str, str]
    format: int = 1  # of the digests


class Instructions(Entry):
    """What the agent's instructions function gave on the day."""

    kind: Literal["instructions"]
    text: str


class Reply(Entry):
    kind: Literal["reply"]
    message: dict[str, Any]

    @field_validator("message")
    @classmethod
    def _is_message(cls, fields: dict[str, Any]) -> dict[str, Any]:
        try:
            AIMessage(**{"content": "", **fields})
        except (TypeError, AttributeError, LookupError) as error:
            raise ValueError("it is not a model's reply") from error
        return fields


class Returned(Entry):
    """What a tool of a user's graph returned, where that was more than its text."""

    kind: Literal["returned"]
    position: int
    value: str


class Stop(Entry):
    """A request that got no reply: the model failed, or time, tokens or money ran out."""

    kind: Literal["stop", "lost"]
    reason: str = "model_error"
    detail: str = ""


class Ended(Entry):
    """A pause or an end."""

    kind: Literal["ending"]
    status: Status
    reason: str | None = None
    waiting: dict[str, CallState] = {}

    @property
    def is_cut(self) -> bool:
        """Whether it came from outside the graph, at a moment that no replay can find again."""
        return self.reason in ("crashes", "error") or (self.status, self.reason) == _CANCELLED


class Decision(Entry):
    kind: Literal["decision"]
    verdicts: dict[str, Literal["approve", "reject", "done", "retry", "answer"]]
    edits: dict[str, dict[str, Any]] = {}
    answers: dict[str, Any] = {}
    reasons: dict[str, str] = {}
    by: str | None = None


class Typed(Entry):
    """A message that was taken as a yes or a no."""

    kind: Literal["message"]
    text: str


_CANCELLED = ("cancelled", None)
Taped = Annotated[
    Offer | Instructions | Reply | Returned | Stop | Ended | Decision | Typed,
    Field(discriminator="kind"),
]


class RecordedRun(BaseModel):
    id: str
    agent: Spec
    operators: list[tuple[str, str]] = []  # who wrote what on a ticket since the run before
    input: str
    context: dict[str, Any] = {}
    owner: str | None = None
    history: list[dict[str, Any]] = []
    files: list[dict[str, Any]] = []
    tape: list[Taped] = []
    calls: list[Call] = []
    plan: list[Step] | None = None
    ending: Ending

    @field_validator("calls")
    @classmethod
    def _have_codes(cls, calls: list[Call]) -> list[Call]:
        """The first recordings held the sentences alone."""
        for call in calls:
            known = (code for code, said in RESULTS.items() if said == (call.state, call.result))
            call.code = call.code or next(known, "")
        return calls

    @field_validator("agent")
    @classmethod
    def _has_limits(cls, spec: Spec) -> Spec:
        try:
            Budget(**spec.limits)
        except TypeError as error:
            raise ValueError("its limits are not those of a budget") from error
        return spec


class Recording(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    thread_id: str
    folder: str = ""  # where it was saved, so that its paths can follow it to another checkout
    runs: Annotated[list[RecordedRun], Field(min_length=1)]

    def as_data(self) -> dict[str, Any]:
        heading = {"format": self.format, "version": self.version}
        return heading | self.model_dump(exclude_defaults=True)


def export(db: Database, thread_id: str) -> Recording:
    # Where the model was served is of no use without it, and may be private.
    kept = {"name", "is_named", "source", "options", "model", "mcp", "limits", "profile"}
    with db.read() as connection:
        runs = [
            RecordedRun(
                id=run.id,
                agent=Spec(**run.spec.model_dump(include=kept)),
                input=run.input,
                context=run.context,
                owner=threads.find(connection, thread_id).owner,
                history=history.bodies(connection, run.id, history.GIVEN),
                files=history.bodies(connection, run.id, history.FILES),
                tape=tape.read(connection, run.id),  # type: ignore[arg-type]
                calls=list(history.calls_of(connection, [run.id])[run.id].values()),
                plan=run.progress.plan,
                ending=Ending(status=run.status, answer=run.answer, **run.ending),
            )
            for run in threads.all_runs(connection, thread_id)
        ]
    for run in runs:
        run.operators = [(said.author or "", said.text) for said in unread_replies(db, run.id)]
    return Recording(thread_id=thread_id, runs=runs)


def save(recording: Recording, path: Path) -> None:
    recording.folder = str(path.resolve().parent)
    text = json.dumps(recording.as_data(), indent=2, ensure_ascii=False)
    is_stream = path.exists() and not (path.is_file() or path.is_dir())  # such as /dev/stdout
    if not is_stream:
        saving.check_replaceable(path, FORMAT, "a recording")
    saving.write(path, f"{text}\n", in_place=is_stream)


def load(path: Path) -> Recording:
    cure = "Make one with `loopcap export THREAD --output FILE`."
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a recording: {error}. {cure}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise UsageError(f"{path} is not a recording. {cure}")
    if data.get("version") != VERSION:
        raise UsageError(f"{path} is not a recording of version {VERSION}. Upgrade loopcap.")
    try:
        recording = Recording.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path} is damaged at {where}: {first['msg']}. {cure}") from None
    for run in recording.runs:
        paths = run.agent.model_dump(include={"source", "options", "mcp"})
        moved = _moved(paths, recording.folder, path.resolve().parent)
        run.agent = run.agent.model_copy(update=moved)
    return recording


def _moved(value: Any, old: str, new: Path, depth: int = 3) -> Any:
    """Point each path at what stands in the same place beside the recording, if anything does."""
    if depth and isinstance(value, dict):
        return {key: _moved(item, old, new, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list):
        return [_moved(item, old, new, depth - 1) for item in value]
    if not (old and isinstance(value, str) and Path(value).is_absolute()):
        return value
    try:
        beside = os.path.normpath(new / os.path.relpath(value, old))
        file, found, _ = beside.rpartition(".py:")
        return beside if Path(f"{file}.py" if found else beside).exists() else value
    except (ValueError, OSError):  # another drive, or no path at all
        return value
