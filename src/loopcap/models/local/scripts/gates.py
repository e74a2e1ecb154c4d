"""What a script's calls must pass before they are sent, and what its ending must."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from loopcap.expressions.values import as_text
from loopcap.models.local import recap
from loopcap.models.local.scripts import conditions, signatures
from loopcap.models.local.scripts.agreement import Agreement
from loopcap.models.local.scripts.arguments import Arguments
from loopcap.models.local.scripts.errors import (
    DoubtError,
    HaltError,
    HintError,
    PlainHaltError,
    UnknownError,
)
from loopcap.models.local.scripts.givens import Givens
from loopcap.models.local.scripts.intent import Intent
from loopcap.models.local.scripts.interpreter import Interpreter, Step
from loopcap.models.local.scripts.items import named_among, unheeded_word
from loopcap.models.local.scripts.known import Known, is_code
from loopcap.models.local.scripts.opinions import SURELY_NOT
from loopcap.models.local.scripts.thoughts import Thinker
from loopcap.text import brief, identifier


class Gates:
    def __init__(self, intent: Intent, givens: Givens, thinker: Thinker) -> None:
        self._task, self._intent, self._givens, self._thinker = intent.task, intent, givens, thinker
        self._progress = intent.task.notebook.progress
        self._known = Known(intent.task, givens.calendar)
        self._agreement = Agreement(intent, thinker, self._known)

    def send(self, done: Interpreter) -> bool:
        """End the turn with the pass's next calls, if they pass. Return whether one was changed.

        Raise ValueError for a mistake that the model may mend, DoubtError if it is to think, and
        HaltError if neither would help.
        """
        task, progress = self._task, self._progress
        barred = {*progress.refused, *progress.spent, *progress.dropped}
        due = [s for s in done.due if barred.isdisjoint([s.call.name, signatures.written(s.call)])]
        if not progress.is_thought:
            acting = (signatures.written(s.call) for s in due if task.acts(s.call.name))
            progress.proposed = sorted({*progress.proposed, *acting})
        lookups = list(takewhile(lambda step: not task.acts(step.call.name), due))
        if not (steps := lookups or ([] if done.mistake else due)):
            return False
        if not lookups:
            self._check_names(steps, done)
        least = 0 if lookups else SURELY_NOT
        if any(self._changes(step, done, least) for step in steps):
            return True
        if lookups:
            raise task.notebook.sending([step.call for step in steps])
        return self._send_actions(steps, done)

    def check_ending(self, done: Interpreter) -> None:
        """Doubt a script that found nothing, stopped at a bare id, or left out its action."""
        task = self._task
        if task.has_acted or not self._thinker.sees_all:
            return
        undone = [] if task.is_question else list(filter(task.acts, self._intent.left_undone))
        is_fair = undone and not self._known.lacks_any(done.limits)
        if is_fair and conditions.rules_out(task, undone, done):
            return
        stops_at_an_id = task.untried and not self._progress.is_doubted and is_code(done.last)
        if done.idle_filter or stops_at_an_id or (undone and not done.impossible):
            raise DoubtError

    def _changes(self, step: Step, done: Interpreter, least: float) -> bool:
        """Check one call's tool and arguments. Return whether it was changed or refused."""
        task = self._task
        arguments = Arguments(task, self._known, self._givens, step)
        # A guessed id would colour the second opinion, but no lookup mends a wrong tool.
        if not self._intent.uses and step.call.name in task.request.actions:
            return self._refuse(step, done)
        arguments.check_ids()
        if (margin := self._agreement.margin(step)) < least:
            return self._refuse(step, done)
        try:
            args = arguments.checked()
        except HaltError:  # Do not ask about an action that may be the model's own idea.
            if margin < 0:
                return self._refuse(step, done)
            raise
        if args != step.call.args:
            task.notebook.change(step.call, args)
        return args != step.call.args

    def _send_actions(self, steps: Sequence[Step], done: Interpreter) -> bool:
        task, dropped = self._task, len(self._progress.dropped)
        self._check_items(steps)
        if any(name.casefold()[:4] not in task.wanted.casefold() for name in done.added):
            raise ValueError("It adds a field that the request does not name.")
        conditions.check_before(task, steps, done)
        # One tool at a time, since the next may count on it.
        tool = steps[0].call.name
        if not self._agreement.backs([step for step in steps if step.call.name == tool], done):
            return self._refuse(steps[0], done)
        if len(self._progress.dropped) > dropped:
            return True
        tools = {step.node: step.call.name for step in steps}
        first = set(takewhile(lambda node: tools[node] == tool, tools))
        raise task.notebook.sending([step.call for step in steps if step.node in first])

    def _refuse(self, step: Step, done: Interpreter) -> bool:
        """With nothing else to do or tell, code answers. The model would make up a cause."""
        task, name = self._task, step.call.name
        self._progress.refused.append(name)
        has_more_to_do = any(each.call.name not in self._progress.refused for each in done.due)
        has_more_to_tell = task.is_question or (done.printed and not task.question)
        if task.has_acted or has_more_to_do or (task.notebook.calls and has_more_to_tell):
            return True
        nearest = brief(signatures.written(step.call), 200)
        halt = PlainHaltError(f"I cannot be sure how to do that. The nearest call is {nearest}.")
        if task.request.lookups and (task.is_question or self._intent.left_undone):
            raise DoubtError(f"Do not call {identifier(name)}.", halt)
        raise halt

    def _check_names(self, steps: Sequence[Step], done: Interpreter) -> None:
        """What was found cannot be about somebody or something that no lookup has met."""
        # A branch that is not taken accounts for its ids too.
        acting = [x for x in self._progress.code if any(f"{a}(" in x for a in self._task.actions)]
        calls = [step.call.args for step in steps]
        if self._known.found and (code := self._known.unmet_code(calls, acting)):
            raise UnknownError(f"First look up {code}.")
        args = [as_text(step.call.args) for step in steps]
        used = {step.call.name for step in done.made}
        has_choice = used and any(tool["name"] not in used for tool in self._task.request.lookups)
        if has_choice and (name := self._known.unmet_name(args)):
            raise UnknownError(f"First look up {name}.")

    def _check_items(self, steps: Sequence[Step]) -> None:
        """If the request names some items of a list, no other may be taken, nor all of them."""
        if len({step.call.name for step in steps}) == len(steps):  # Of several, it may except one.
            for value in (value for step in steps for value in step.call.args.values()):
                if rival := self._known.better_rival(value):
                    raise ValueError(f"The request's words fit {rival} better than {value}.")
        items = _looped(step for step in steps if not step.place.is_tested)
        if 0 < len(named_among(items, self._task.wanted, alone=False)) < len(items):
            raise ValueError("The loop takes items that the request does not name.")
        # The restating may have lost a detail, so the user's own words count too.
        asked = f"{self._task.wanted} {recap.asked(self._task.request)}"
        if word := unheeded_word(_looped(steps), asked, "\n".join(self._progress.code)):
            raise HintError(f'The request also says "{word}".')


def _looped(steps: Iterable[Step]) -> list[Any]:
    items = (step.place.items[-1] for step in steps if step.place.items)
    return list({as_text(item): item for item in items}.values())
