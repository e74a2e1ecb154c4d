"""Writes the reference pages from the code: `make reference`. A test fails when they are stale."""

import dataclasses
import inspect
import re
import tempfile
import typing
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import typer
from fastapi import FastAPI
from pydantic import BaseModel

from loopcap import Agent, events
from loopcap.agent import GraphOptions, RunOptions
from loopcap.cli.app import app
from loopcap.server import mount

PUBLIC = [
    "loopcap",
    "loopcap.agents",
    "loopcap.agents.support",
    "loopcap.server",
    "loopcap.testing",
]
NOTICE = "Generated from the code by `make reference`."


def python() -> Iterator[str]:
    yield f"# Python\n\n{NOTICE}"
    for module in map(import_module, PUBLIC):
        yield f"## {module.__name__}"
        for name in module.__all__:
            yield from described(name, getattr(module, name))
    yield "## Further options"
    for options in (RunOptions, GraphOptions):
        yield f"{inspect.getdoc(options)} {listed(options.__annotations__)}."
    yield "## Events"
    kinds = typing.get_args(typing.get_args(events.Event)[0])
    yield table(
        ["type", "Fields", "Meaning"],
        [
            [
                listed([kind.model_fields["type"].default]),
                listed(fields(kind), "type"),
                kind.__doc__,
            ]
            for kind in kinds
        ],
    )


def described(name: str, value: object) -> Iterator[str]:
    yield f"### {name}"
    is_data = inspect.isclass(value) and fields(value)
    if inspect.isfunction(value) or (not is_data and inspect.isfunction(value.__init__)):
        yield f"`{name}{parameters(value if inspect.isfunction(value) else value.__init__)}`"
    yield inspect.cleandoc(value.__doc__ or "")
    if is_data:
        yield f"Fields: {listed(fields(value))}."
    members = vars(value).items() if inspect.isclass(value) else ()
    yield "\n".join(filter(None, (member(*each) for each in members)))


def member(name: str, value: object) -> str | None:
    function = getattr(value, "fget", None) or getattr(value, "__func__", value)
    if name.startswith(("_", "model_")) or not inspect.isfunction(function):
        return None
    told = " ".join((function.__doc__ or "").split())
    called = name if isinstance(value, property) else name + parameters(function)
    return f"- `{called}`{': ' * bool(told)}{told}"


def parameters(function: typing.Any) -> str:
    """Write a signature without its types, which differ between versions of Python."""
    kept = [
        p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")
    ]
    written = str(inspect.Signature([p.replace(annotation=p.empty) for p in kept]))
    return re.sub(r"<[^>]*>", "...", written)


def fields(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.name[0] != "_"]
    return list(kind.model_fields) if issubclass(kind, BaseModel) else []


def commands() -> Iterator[str]:
    yield f"# Commands\n\n{NOTICE}"
    found = list(leaves("loopcap", typer.main.get_command(app)))
    rows = {name: [option(p) for p in command.params if p.help] for name, command in found}
    shared = [row for row in rows["loopcap run"] if row in rows["loopcap support"]]
    yield "## Shared options\n\nEach command names those that it takes."
    yield table(["Option", "Meaning"], shared)
    for name, command in found:
        arguments = [p.metavar or p.name.upper() for p in command.params if p.opts[0][0] != "-"]
        yield f"## {name}\n\n`{' '.join([name, *arguments])}`\n\n{inspect.cleandoc(command.help)}"
        yield table(["Option", "Meaning"], [row for row in rows[name] if row not in shared])
        if taken := [row[0].strip("`").split()[0] for row in rows[name] if row in shared]:
            yield f"Shared: {listed(taken)}."


def leaves(name: str, command: typing.Any) -> Iterator[tuple[str, typing.Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from leaves(f"{name} {word}", inner)


def option(parameter: typing.Any) -> list[str]:
    words = [", ".join(parameter.opts), parameter.metavar] if parameter.opts[0][0] == "-" else []
    default = f" Default: {parameter.default}." if parameter.default else ""
    written = " ".join(filter(None, words)) or parameter.metavar or parameter.name.upper()
    return [f"`{written}`", parameter.help + default]


def routes() -> Iterator[str]:
    yield f"# Routes\n\n{NOTICE} A server gives their schemas at `/openapi.json`."
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        mount(host := FastAPI(), "/at", [Agent(db=f"{folder}/empty.db")], sign_in=lambda _: None)
        paths = host.routes[-1].app.openapi()["paths"]
    yield table(
        ["Route", "Query", "Meaning"],
        [
            [
                f"`{method.upper()} {path}`",
                listed([p["name"] for p in route.get("parameters", ()) if p["in"] == "query"]),
                route.get("description", route["summary"]),
            ]
            for path, methods in paths.items()
            for method, route in methods.items()
        ],
    )


def listed(names: typing.Iterable[str], without: str = "") -> str:
    return ", ".join(f"`{name}`" for name in names if name != without)


def table(headings: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def pages() -> dict[Path, str]:
    return {
        Path(__file__).with_name(f"{page.__name__}.md"): "\n\n".join(filter(None, page())) + "\n"
        for page in (python, commands, routes)
    }


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text, "utf-8")
