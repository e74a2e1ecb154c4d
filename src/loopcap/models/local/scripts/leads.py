"""The lookups that code can make by itself, since their keys are settled."""

from collections.abc import Collection
from typing import Any

from loopcap.models.local.request import Call
from loopcap.models.local.scripts import showing, signatures
from loopcap.models.local.scripts.known import is_words
from loopcap.models.local.scripts.task import Task
from loopcap.text import identifier

_MOST = 3


def unread(task: Task, about: Call | None) -> list[Call]:
    """Return a few not yet tried whose every key is given by a call, or by a lone record."""
    notebook, fields = task.notebook, dict[str, Any]()
    for call in notebook.calls:
        match showing.value(notebook.text(call)):
            case [dict(record)] | dict(record):
                fields |= record
    fields |= about.args if about else {}
    keys = {name: value for name, value in fields.items() if _may_be_key(value)}
    needs = {tool["name"]: signatures.required(tool) for tool in task.untried}
    ready = [name for name in needs if keys.keys() >= {*needs[name]}]
    calls = [Call(name, {key: keys[key] for key in needs[name]}) for name in ready]
    return [*calls, *(call for call in _elsewhere(task) if call.name not in ready)][:_MOST]


def sampled(task: Task, meant: Collection[str]) -> list[Call]:
    """Return, for a listed item, each meant lookup that has given no result yet.

    Without its fields in sight, the model makes do with a field of the list that sounds alike.
    """
    notebook = task.notebook
    results = (showing.value(notebook.text(call)) for call in notebook.succeeded)
    firsts = [each[0] for each in results if isinstance(each, list) and each[1:]]
    idle = {*meant} - {identifier(call.name) for call in notebook.succeeded}
    calls = (
        Call(tool["name"], {key: record[key] for key in keys})
        for tool in task.request.lookups
        if identifier(tool["name"]) in idle and (keys := signatures.required(tool))
        for record in firsts[:1]
        if isinstance(record, dict) and record.keys() >= {*keys}
    )
    return [call for call in calls if notebook.state(call) is None]


def _elsewhere(task: Task) -> list[Call]:
    """If every lookup has failed, the first key may name a thing of another kind."""
    if task.notebook.succeeded or not task.notebook.calls or task.has_acted:
        return []
    match [*task.notebook.calls[0].args.values()]:
        case [str(key)]:
            return [
                Call(tool["name"], {names[0]: key})
                for tool in task.untried
                if len(names := signatures.required(tool)) == 1
                and not (signatures.takes_number(tool, *names) or signatures.choices(tool, *names))
            ]
    return []


def _may_be_key(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and not is_words(value))
