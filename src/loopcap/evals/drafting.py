"""Turning a stored thread into a case, and adding it to a file."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from loopcap import catalog
from loopcap.errors import UsageError
from loopcap.evals.calls import is_action
from loopcap.evals.cases import cases_in
from loopcap.evals.matching import figures, is_test
from loopcap.evals.parsing import JSON_LINES, parse
from loopcap.evals.saving import write
from loopcap.evals.stand_ins import tools_of
from loopcap.files.decoding import read_text
from loopcap.graphs.program import Program
from loopcap.store import history, tape, threads
from loopcap.store.database import Database
from loopcap.store.records import Call, RunRecord, Spec
from loopcap.text import brief
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import Tool

Data = dict[str, Any]


def draft(db: Database, thread_id: str, name: str | None, agent: Program | str | None) -> Data:
    """Return a case that expects what the thread's agent did."""
    with db.read() as connection:
        runs = threads.all_runs(connection, thread_id)
        ledgers = {run.id: history.calls_of(connection, [run.id])[run.id] for run in runs}
        tapes = {run.id: tape.read(connection, run.id) for run in runs}
    if runs[-1].is_active:
        raise UsageError(f"The thread is still {runs[-1].status}. Wait for it, or resume it.")
    then = runs[0].spec
    if isinstance(agent, Program):
        source, program = then.source, agent
    elif source := agent or then.source:
        spec = Spec(name=then.name, source=source, options=then.options, mcp=then.mcp)
        program = catalog.build(spec, db)
    else:
        raise UsageError("This thread was started from Python, so add --agent FILE.py:NAME.")
    tools = {name: named[0] for name, named in tools_of(program).items()}
    turns = [_turn(run, [*ledgers[run.id].values()], tapes[run.id], tools) for run in runs]
    options = then.options if source in catalog.READY else {}
    case = {
        "name": name or thread_id,
        "note": f"It answered: {brief(runs[-1].answer, 300)}",
        "context": runs[0].context,
        "options": {key: value for key, value in options.items() if value not in (None, "", [])},
        **(turns[0] if len(turns) == 1 else {"turns": turns}),
    }
    return {key: value for key, value in case.items() if value not in ({}, [])}


def _turn(
    run: RunRecord, calls: Sequence[Call], taped: Sequence[Data], tools: Mapping[str, Tool]
) -> Data:
    waits = [entry.get("waiting", {}) for entry in taped if entry["kind"] == "ending"]
    asked = {call_id for each in waits for call_id in each if each[call_id] == "approval"}
    status = "waiting" if run.ending.get("reason") == "superseded" else run.status
    turn: Data = {"message": run.input, "reads": [], "actions": [], "replies": []}
    for call in calls:
        if (tool := tools.get(call.tool)) is None or isinstance(tool, SubAgent):
            continue
        if call.code == "answered" and not is_action(tool):
            turn["replies"].append(call.result)
        elif call.ran or call.id in asked or call.state == "rejected":
            listing = "actions" if is_action(tool) else "reads"
            turn[listing].append(_entry(call, listing, call.id in asked))
    if status in ("waiting", "escalated", "stopped"):
        turn["status"] = status
    elif status == "answered" and (output := run.ending.get("output")) is not None:
        turn["output"] = _literally(output)
    elif status == "answered":
        found = {number for call in calls if call.ran for number in figures(call.result)}
        backed = [n for n in dict.fromkeys(figures(run.answer)) if n in found]
        turn["answer"] = [int(n) if n == int(n) else str(n) for n in backed]
    return {key: value for key, value in turn.items() if value != [] or key == "output"}


def _entry(call: Call, listing: str, was_asked: bool) -> Data:
    entry: Data = {"tool": call.tool}
    if call.final_args:
        entry["args"] = {name: _literally(value) for name, value in call.final_args.items()}
    if call.state == "rejected" or (was_asked and call.ran):
        entry["approve"] = call.state != "rejected"
    if call.state == "done":
        entry["result"] = call.result
    elif call.state == "failed":
        entry["error"] = call.result.removeprefix("Error: ")
    return entry | {"optional": True} if listing == "reads" else entry


def _literally(value: Any) -> Any:
    """Keep data that looks like a test from being read as one."""
    if is_test(value):
        return {"equals": value}
    if isinstance(value, dict):
        return {key: _literally(item) for key, item in value.items()}
    return [_literally(item) for item in value] if isinstance(value, list) else value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML leaves 1e3 bare, which the case reader takes as a number.
        style = '"' if re.fullmatch(r"[-+.\deE]+", data) and data.strip("eE") else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(case: Data) -> str:
    return yaml.dump([case], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def append(case: Data, path: Path) -> None:
    """Add a case at the end of a file, and leave the rest, with its comments, as it is."""
    old = read_text(path) if path.exists() else ""
    known = cases_in(data, path) if (data := parse(path, old)) else []
    if case["name"] in (each.name for each in known):
        raise UsageError(f"{path} already has a case named {case['name']!r}. Give another --name.")
    old += "\n" if old and not old.endswith("\n") else ""
    if path.suffix.lower() in JSON_LINES:
        return write(path, f"{old}{json.dumps(case, ensure_ascii=False)}\n")
    first = re.search(r"^( *)- ", old.rpartition("\ncases:")[2], re.MULTILINE)
    new = old + "\n" * bool(old) + textwrap.indent(as_yaml(case), first[1] if first else "")
    try:
        is_added = cases_in(parse(path, new), path)[-1].name == case["name"]
    except UsageError:
        is_added = False
    if not is_added:
        raise UsageError(
            f"{path} does not end with its list of cases, so it is unchanged. Leave out --output, "
            "and paste the case in."
        )
    return write(path, new)
