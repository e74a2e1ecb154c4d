"""Keeping finished tries through an interruption, for as long as nothing they rest on changes."""

import hashlib
import json
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

import loopcap
from loopcap.evals.cases import Case, Part
from loopcap.evals.trial import Trial
from loopcap.graphs.program import Program
from loopcap.paths import cache_dir
from loopcap.tools.subagent import SubAgent

KEPT_SECONDS = 7 * 86_400
_PACKAGE = Path(loopcap.__file__).parent
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    str(_PACKAGE),
)


def digest(*parts: Any) -> str:
    text = json.dumps(parts, default=_describe, skipkeys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def case_digest(case: Case) -> str:
    """Return a value that changes with what a case asks and expects, and not with its remarks."""
    files = [case.folder / Path(file).expanduser() for turn in case.turns for file in turn.files]
    contents = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    asked = [case.owner, case.context, case.options, case.history, contents]
    return digest(asked, case.decline_when, case.turns)


def agent_digest(program: Program, options: dict[str, Any]) -> str:
    """Return a value that changes with the agent, its models, its files and loopcap itself."""
    files = _files_in([options, program.options, program.mcp])
    return digest(program.spec, _facts(program), _own_code(), [*map(_stamp, files)])


def _facts(program: Program) -> list[Any]:
    loop = program.loop
    model = loop.model.given and loop.model.model  # A graph's own models are in its code.
    settings = model.model_dump(exclude={"refused"}) if isinstance(model, BaseModel) else model
    weights = _files_in(loop.model.name.partition(":")[2])
    tools = loop.tools.values()
    return [
        [type(model), settings, [*map(_stamp, weights)]],
        loop.model.fallback and loop.model.fallback.name,
        [loop.instructions, loop.examples, [type(hook) for hook in loop.hooks]],
        loop.output_type and loop.output_type.model_json_schema(),
        [(t.offer, t.read_only, t.repeatable, t.approval, t.when, t.timeout) for t in tools],
        [_facts(t.program.under(loop)) for t in tools if isinstance(t, SubAgent)],
    ]


def _describe(value: Any) -> Any:
    if isinstance(value, BaseModel):
        stated = value.model_fields_set if isinstance(value, Part) else ()
        fields = type(value).model_fields
        # Defaults are left out, so that a key which a later version adds changes no digest.
        return {
            name: item
            for name, item in value
            if name not in fields
            or item != fields[name].default
            or (name in stated and item is None)
        }
    return getattr(value, "__qualname__", None) or repr(value)


def _files_in(value: Any) -> Iterator[Path]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_in(item)
    elif isinstance(value, str) and value:
        with suppress(OSError, ValueError):
            path = Path(value)
            is_folder = path.is_absolute() and path.is_dir()
            yield from filter(Path.is_file, sorted(path.rglob("*")) if is_folder else [path])


def _stamp(path: Path) -> str:
    with suppress(OSError):
        status = path.stat()
        return f"{path} {status.st_size} {status.st_mtime_ns}"
    return ""


@cache
def _own_code() -> str:
    return digest([_stamp(path) for path in sorted(_PACKAGE.rglob("*.py"))])


class Saved(BaseModel):
    trial: Trial
    code: dict[str, str]  # the stamp of each of the user's Python files that was loaded by then


class Progress:
    """One file for each finished try. They are deleted once the whole evaluation is over."""

    def __init__(self) -> None:
        self.folder = cache_dir() / "evals"
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._used: list[Path] = []
        self._seen: set[str] = set()
        self._code: dict[str, str] = {}
        for path in self.folder.iterdir():
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                    path.unlink()

    def note_code(self) -> None:
        """Stamp the user's modules that have been imported since the last call."""
        for name in sys.modules.copy().keys() - self._seen:
            self._seen.add(name)
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and not file.startswith(_LIBRARIES):
                self._code[file] = _stamp(Path(file))

    def find(self, key: str) -> Trial | None:
        self._used.append(path := self.folder / f"{key}.json")
        with suppress(OSError, ValidationError):  # A file that was cut short is no result.
            saved = Saved.model_validate_json(path.read_bytes())
            if all(_stamp(Path(file)) == stamp for file, stamp in saved.code.items()):
                return saved.trial
        return None

    def keep(self, key: str, trial: Trial) -> None:
        self.note_code()
        self._used.append(path := self.folder / f"{key}.json")
        with suppress(OSError, ValueError):  # The report matters more than being able to go on.
            path.write_text(Saved(trial=trial, code=self._code).model_dump_json(), "utf-8")

    def clear(self) -> None:
        for path in self._used:
            path.unlink(missing_ok=True)
