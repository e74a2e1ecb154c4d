"""Holding a call's arguments to what the user and the tools have said."""

import re
from typing import Any, NoReturn

from loopcap.grounding import is_id_name
from loopcap.models.local.request import Call
from loopcap.models.local.scripts import signatures
from loopcap.models.local.scripts.errors import (
    DoubtError,
    FailedError,
    HaltError,
    HintError,
    UnknownError,
)
from loopcap.models.local.scripts.givens import DAY, Givens
from loopcap.models.local.scripts.interpreter import Step
from loopcap.models.local.scripts.known import Known, is_code, is_new, is_words, without_codes
from loopcap.models.local.scripts.task import Task
from loopcap.text import identifier

_MOST_KINDS = 2


class Arguments:
    def __init__(self, task: Task, known: Known, givens: Givens, step: Step) -> None:
        self._task, self._known, self._givens, self._step = task, known, givens, step
        self._tool, self._acts = task.tools[identifier(step.call.name)], task.acts(step.call.name)

    def check_ids(self) -> None:
        for name, value in self._step.call.args.items():
            if name in self._step.written:
                is_unknown = self._known.is_guess({name: value})
            else:
                is_unknown = self._acts and self._known.is_other_id(name, value)
            if is_unknown:
                _look_up(name)
            if self._acts and is_code(value) and is_new(value, self._known.found):
                self._try_as_other_ids(name, value)

    def _try_as_other_ids(self, name: str, value: str) -> None:
        """The user may name a thing by way of another. A lookup that takes the id shows whose."""
        task, kind = self._task, name.removesuffix("_id")
        if kind == name or not any(kind in tool for tool in task.tools):  # It may be a role's.
            return
        keys = {tool["name"]: signatures.required(tool) for tool in task.request.lookups}
        ids = {tool: own[0] for tool, own in keys.items() if len(own) == 1 and is_id_name(own[0])}
        if not (others := {key: tool for tool, key in ids.items() if kind not in key}):
            return
        tried = [(tool, key) for tool, key in ids.items() if key == name][:1]
        for tool, key in tried or [(tool, key) for key, tool in others.items()][:_MOST_KINDS]:
            if signatures.takes_number(task.tools[identifier(tool)], key):
                continue
            self._send_once(probe := Call(tool, {key: value}))
            if tried:  # Had it succeeded, the id would have been found.
                raise FailedError(probe, task.notebook.text(probe))

    def _send_once(self, probe: Call) -> None:
        if self._task.notebook.state(probe) is None:
            raise self._task.notebook.sending([probe])

    def checked(self) -> dict[str, Any]:
        """Return the arguments without the optional ones that nobody gave."""
        args = {}
        for name, value in self._step.call.args.items():
            is_free = name in self._step.written or not self._step.place.items
            is_free &= not signatures.choices(self._tool, name)  # A second reading checks those.
            if self._acts and is_free and self._known.passes_over(name, value):
                raise ValueError(f"The request names another {name}.")
            check = self._is_given if name in self._step.written else self._is_well_derived
            if check(name, value):
                args[name] = value
            elif name in signatures.required(self._tool):
                halt = HaltError(f"To go on, ask: Which {name.replace('_', ' ')} should it be?")
                if self._may_be_implied(name, value):
                    raise DoubtError(otherwise=halt)
                raise halt
        return args

    def _may_be_implied(self, name: str, value: Any) -> bool:
        """Whether the request may give an amount by way of results, as "two more" does."""
        task = self._task
        if task.notebook.progress.is_thought or not (_is_number(value) and task.request.lookups):
            return False
        return self._speaks_of(name)

    def _speaks_of(self, name: str) -> bool:
        has_figure = any(map(str.isdigit, without_codes(self._task.wanted)))
        return has_figure or self._givens.speaks_of(self._tool, name)

    def _is_well_derived(self, name: str, value: Any) -> bool:
        known, wanted = self._known, self._task.wanted
        if not self._acts:
            return True
        if known.is_key(name, value):
            return not known.has_rivals(value, in_prose=True)
        if not _is_number(value):
            return True
        if is_new(value, known.found):  # Code worked it out.
            return bool(value >= 0 or re.search(r"(?<![\w-])-\d", " ".join([wanted, *known.found])))
        return self._speaks_of(name)

    def _is_given(self, name: str, value: Any) -> bool:
        known, said = self._known, [*self._known.told, self._task.wanted]
        is_choice = bool(signatures.choices(self._tool, name))
        if not self._acts:  # An optional choice that nobody made would hide what is looked for.
            is_free = name in signatures.required(self._tool) or not isinstance(value, str)
            return is_free or not (is_choice and is_new(value.partition("_")[0][:4], said))
        if _is_number(value) and not known.is_key(name, value):
            return self._is_given_amount(name, value)
        self._try_on_a_lookup(name, value)
        is_one_word = " " not in str(value)
        if (is_one_word and not is_new(value, said)) or self._was_tested(name, value):
            return True
        if not is_choice:
            if known.has_rivals(value) and not self._task.notebook.progress.is_thought:
                raise HintError("Code must pick the item.")
            # That today has a date does not choose it, nor does a word in the instructions.
            is_code = is_id_name(name) or (str(value)[:1].isdigit() and not DAY.match(str(value)))
            if not is_new(value, [*known.found, *[known.instructions] * is_code]):
                return True
        return self._givens.has(self._tool, name, value)

    def _is_given_amount(self, name: str, value: float) -> bool:
        known, givens = self._known, self._givens
        if not (givens.calendar or is_new(value, known.told)):  # "3 May" gives no amount.
            return True
        if givens.has(self._tool, name, value):
            return True
        if self._task.notebook.progress.is_thought and known.follows_from_results(value):
            return is_new(value, known.found) or self._speaks_of(name)
        is_found = value == 1 or not is_new(value, [*known.found, known.instructions])
        return is_found and givens.speaks_of(self._tool, name)

    def _was_tested(self, name: str, value: Any) -> bool:
        """Whether it is a loop's item that a lookup has taken, and that passed a test."""
        place = self._step.place
        return place.is_tested and value in place.items and self._known.was_taken(name, value)

    def _try_on_a_lookup(self, name: str, value: Any) -> None:
        """Words may be a thing's name where its key belongs. A lookup by that key can tell."""
        if not is_words(value) or self._known.was_taken(name, value):
            return
        notebook, lookups = self._task.notebook, self._task.request.lookups
        for tool in (tool for tool in lookups if signatures.required(tool) == [name]):
            self._send_once(probe := Call(tool["name"], {name: value}))
            if notebook.state(probe) != "done":
                raise FailedError(probe, notebook.text(probe))
            return
        if lookups and " " in value and (is_id_name(name) or self._is_unchecked_key(name)):
            _look_up(name)

    def _is_unchecked_key(self, name: str) -> bool:
        """Whether several tools open with this parameter, and none has given a result yet."""
        firsts = [signatures.required(tool)[:1] for tool in self._task.tools.values()]
        return firsts.count([name]) > 1 and not self._known.found


def _look_up(name: str) -> NoReturn:
    raise UnknownError(f"First look up the {name}.")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
