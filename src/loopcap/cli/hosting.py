"""What `serve` and `worker` share, since both must be given the same agents."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopcap.cli.docs import open_documents
from loopcap.cli.settings import ModelSettings
from loopcap.errors import UsageError
from loopcap.extras import MissingExtraError

if TYPE_CHECKING:
    from loopcap.graphs.program import Program

_OPEN_FILES = 10_240  # the most that macOS grants

Own = Annotated[
    list[str] | None,
    typer.Argument(metavar="[FILE.py:NAME]...", help="Your agents or graphs, or a langgraph.json."),
]
Documents = Annotated[
    list[Path] | None,
    typer.Option("--from", metavar="PATH", help="Documents for docs and plan. Repeatable."),
]
Chat = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Let end users talk to this agent. Repeatable."),
]


def needs_temporal() -> None:
    if not find_spec("temporalio"):
        raise UsageError("--temporal needs loopcap's `temporal` extra. Install it.")


def allow_many_connections() -> None:
    """A run holds a connection to its model and often one to its client, and many systems start a
    process with room for only 1,024 or 256."""
    with suppress(ImportError, OSError, ValueError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def programs(
    settings: ModelSettings,
    own: list[str],
    sample: bool,
    documents: list[Path],
    chat: Sequence[str] = (),
) -> "list[Program]":
    """The user's agents, then the ready ones that have data and whose names are still free."""
    from loopcap import load_model

    if settings.db:  # A support agent in the user's file must find the server's tickets.
        os.environ["LOOPCAP_DB"] = settings.db
    ready: dict[str, dict[str, Any]] = {"support": {"sample": sample}, "qa": {"sample": sample}}
    if documents or sample:
        ready["docs"] = ready["plan"] = {"paths": open_documents(documents, sample).paths}
    with redirect_stdout(sys.stderr):
        built = [
            _built(settings, source, {}, chat) for source in _sources(own, sample or documents)
        ]
    taken = {program.name for program in built}
    if any(program.serving.has_users for program in built):
        taken.add("support")  # Or a customer could choose it, and its rules, over the shop's own.
    for name in [name for name in ready if name not in taken]:
        try:
            if not settings.model:
                load_model()  # It reads no weights, but tells whether the default can be had.
            built.append(_built(settings, name, ready[name], chat))
        except MissingExtraError:  # The slim install serves the user's agents alone.
            if sample or documents or not taken:
                raise
    return built


def _sources(own: list[str], has_others: object) -> list[str]:
    from loopcap import langgraph_json, user_code

    if not (own or has_others) and Path("langgraph.json").is_file():
        own = ["langgraph.json"]
    listed = [langgraph_json.sources(Path(o)) if o.endswith(".json") else [o] for o in own]
    return [user_code.absolute(source) for sources in listed for source in sources]


def _built(
    settings: ModelSettings, source: str, options: dict[str, Any], chat: Sequence[str]
) -> "Program":
    from loopcap import catalog
    from loopcap.agent import program_of

    spec = settings.spec(source).model_copy(update={"options": options})
    agent = catalog.load_agent(spec, settings.db)
    program = program_of(agent)
    if program.serving.has_users or {program.identity, source.rpartition(":")[2]} & {*chat}:
        spec.mcp = None  # The operator's tools are not for end users.
    built = catalog.configure(agent, spec)
    if program.name in catalog.READY and program.options and source not in catalog.READY:
        # A ready agent in the user's file is served under its variable's name.
        built.name, built.is_named = source.rpartition(":")[2], False
    return built
