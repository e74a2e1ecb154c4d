"""Reading the graphs that a project lists in its `langgraph.json`."""

import inspect
import json
import os
import sys
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from dotenv import load_dotenv
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel, ValidationError

from loopcap import user_code
from loopcap.blocking import blocking, call_user
from loopcap.errors import LoopcapError, UsageError
from loopcap.files.decoding import read_text
from loopcap.text import error_text

_MAX_BYTES = 1_000_000
_NOT_KEPT = (
    "What this graph puts in its store is lost when the process ends, and is searched without "
    "embeddings. To keep it, compile the graph with a store of your own."
)


class _Graph(BaseModel):
    path: str


class _Project(BaseModel):
    graphs: dict[str, str | _Graph]
    dependencies: list[str] = []
    env: str | dict[str, str] = {}
    auth: Any = None


class _PassingStore(InMemoryStore):
    """For a graph that expects its server to bring a store."""

    def _apply_put_ops(self, put_ops: Any) -> None:
        if put_ops:
            warnings.warn(_NOT_KEPT, stacklevel=1)
        super()._apply_put_ops(put_ops)


def sources(file: Path) -> list[str]:
    """Return FILE.json:NAME for each of a project's graphs."""
    return [f"{file.resolve()}:{name}" for name in _read(file).graphs]


def load(file: Path, name: str) -> Any:
    """Set a project's variables and import paths, and return one of its graphs."""
    project, folder = _read(file), file.parent
    if (entry := project.graphs.get(name)) is None:
        raise UsageError(f"{file} lists no graph {name}. Use one of: {', '.join(project.graphs)}.")
    if project.auth:
        warnings.warn(f"The `auth` of {file} is not used. loopcap has its own keys.", stacklevel=1)
    if isinstance(project.env, str):
        load_dotenv(folder / project.env)
    else:
        os.environ.update({**project.env, **os.environ})
    roots = [folder / each for each in project.dependencies if each.startswith(".")]
    for root in (path for each in (folder, *roots) for path in (each, each / "src")):
        _importable(root)
    where, _, variable = (entry if isinstance(entry, str) else entry.path).rpartition(":")
    try:
        return _with_store(_built(getattr(_module(folder, where), variable)), file.resolve())
    except LoopcapError:
        raise
    except Exception as error:
        cause = error_text(error)
        raise UsageError(f"Cannot load the graph {name} of {file}: {cause}") from error


def _read(file: Path) -> _Project:
    try:
        project = _Project.model_validate(json.loads(read_text(file, max_bytes=_MAX_BYTES)))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'])) or 'it'}: {first['msg']}"
    except (json.JSONDecodeError, RecursionError) as error:
        problem = str(error)
    else:
        if project.graphs:
            return project
        problem = "it lists no graph"
    example = '{"graphs": {"agent": "./agent.py:graph"}}'
    raise UsageError(f"Cannot read {file} ({problem}). It should be like {example}.")


def _module(folder: Path, where: str) -> Any:
    if not where.endswith(".py"):
        return import_module(where)
    path = root = (folder / where).resolve()
    while (root.parent / "__init__.py").is_file():
        root = root.parent
    if root == path:
        return user_code.load_file(path)
    _importable(root.parent)  # A file of a package may use relative imports.
    parts = path.relative_to(root.parent).with_suffix("").parts
    return import_module(".".join(parts).removesuffix(".__init__"))


def _importable(folder: Path) -> None:
    if folder.is_dir() and (path := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, path)


def _with_store(graph: Any, project: Path) -> Any:
    app = graph.compile() if isinstance(graph, StateGraph) else graph
    needs_one = isinstance(app, Pregel) and app.store is None
    return app.copy({"store": _store_of(project)}) if needs_one else app


@cache
def _store_of(_project: Path) -> _PassingStore:
    return _PassingStore()


def _built(found: Any) -> Any:
    """An entry may name a function that makes the graph, from a config or from nothing."""
    if isinstance(found, Pregel) or not inspect.isfunction(found):
        return found
    config: Any = [{"configurable": {}}] if inspect.signature(found).parameters else []
    return blocking(call_user(found, *config))
