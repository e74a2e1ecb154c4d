"""What a script's calls must pass before they are sent."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from loopcap.expressions.values import as_text
from loopcap.models.local.scripts import opinions, prose, showing, signatures
from loopcap.models.local.scripts.arguments import Arguments
from loopcap.models.local.scripts.errors import PlainHaltError, UnknownError
from loopcap.models.local.scripts.givens import Givens
from loopcap.models.local.scripts.interpreter import Interpreter, Step
from loopcap.models.local.scripts.known import Known, named_among
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief, identifier

_SHORT = 400
# The model likes to add actions of its own, so these need surer second opinions.
_OF_AN_EXTRA, _OF_ONE_OF_SEVERAL = 5, 1.5


class Gates:
    def __init__(self, task: Task, givens: Givens, meant: Collection[str]) -> None:
        self._task, self._givens, self._meant = task, givens, meant

    def send(self, done: Interpreter) -> bool:
        """End the turn with the pass's next calls, if they pass. Return whether one was changed.

        Raise ValueError for a mistake that the model may mend, and HaltError for any other.
        """
        task, notebook = self._task, self._task.notebook
        due = [step for step in done.due if step.call.name not in notebook.refused]
        lookups = list(takewhile(lambda step: not task.acts(step.call.name), due))
        if not (steps := lookups or ([] if done.mistake else due)):
            return False
        known = Known(task, self._givens.calendar)
        if not lookups:
            self._check_names(steps, done, known)
        for step in steps:
            arguments = Arguments(task, known, self._givens, step)
            # A guessed id would colour the second opinion, but no lookup mends a wrong tool.
            if not self._meant and step.call.name in task.request.actions:
                return self._refuse(step, steps, done)
            arguments.check_ids()
            if not self._is_asked_for(step, known):
                return self._refuse(step, steps, done)
            if (args := arguments.checked()) != step.call.args:
                notebook.change(step.call, args)
                return True
        if not lookups:
            self._check_items(steps, known)
            if any(name.casefold()[:4] not in task.wanted.casefold() for name in done.added):
                raise ValueError("It adds a field that the request does not name.")
            self._check_condition(steps, done)
            # One tool at a time, since the next may count on it.
            tools = list({step.node: step.call.name for step in steps}.items())
            first = dict(takewhile(lambda pair: pair[1] == tools[0][1], tools))
            steps = [step for step in steps if step.node in first]
        raise notebook.sending([step.call for step in steps])

    def _refuse(self, step: Step, steps: Sequence[Step], done: Interpreter) -> bool:
        task, name = self._task, step.call.name
        is_first = name == steps[0].call.name and not any(task.acts(s.call.name) for s in done.made)
        if not is_first or (task.is_question and done.printed):
            task.notebook.refused.append(name)  # It is an extra, beside what was asked for.
            return True
        has_others = any(each.call.name != name for each in steps)
        if has_others or (self._meant and identifier(name) not in self._meant):
            raise ValueError("Another tool may be the right one.")
        nearest = brief(signatures.written(step.call), 200)
        raise PlainHaltError(f"I cannot be sure that any tool does that. The nearest is {nearest}.")

    def _check_names(self, steps: Sequence[Step], done: Interpreter, known: Known) -> None:
        """An id that was found cannot be that of somebody whom no lookup has met."""
        args = [as_text(step.call.args) for step in steps]
        used = {step.call.name for step in done.made}
        has_choice = used and any(tool["name"] not in used for tool in self._task.request.lookups)
        if has_choice and (name := known.unmet_name(args)):
            raise UnknownError(f"First look up {name}.")

    def _is_asked_for(self, step: Step, known: Known) -> bool:
        task, name = self._task, identifier(step.call.name)
        # A tool with no mark may act, and one that is used alone is no mere step on the way.
        is_alone = step.call.name in task.request.actions and set(self._meant) <= {name}
        if not (is_alone or task.acts(step.call.name)):
            return True
        meant = [each for each in self._meant if each in task.actions]
        doubt = 0.0
        if task.request.lookups and (task.is_question or name not in (meant or [name])):
            doubt = _OF_AN_EXTRA
        elif task.request.lookups and meant[1:]:
            doubt = _OF_ONE_OF_SEVERAL
        return opinions.is_asked_for(task, step, known.subject(step.call.args), doubt)

    def _check_items(self, steps: Sequence[Step], known: Known) -> None:
        """If the request names some items of a list, no other may be taken, nor all of them."""
        if len({step.node for step in steps}) == len(steps):  # With several, it may except one.
            picked = (
                v for step in steps for k, v in step.call.args.items() if k not in step.written
            )
            if any(known.has_better_rival(value) for value in picked if isinstance(value, str)):
                raise ValueError("The request's words fit another item.")
        places = (step.place for step in steps if step.place.items and not step.place.is_tested)
        items = list({as_text(place.items[-1]): place.items[-1] for place in places}.values())
        if 0 < len(named_among(items, self._task.wanted, alone=False)) < len(items):
            raise ValueError("The loop takes items that the request does not name.")

    def _check_condition(self, steps: Sequence[Step], done: Interpreter) -> None:
        """A script may drop the request's condition, turn it round, or test something else."""
        task, tested = self._task, [step for step in steps if step.place.is_tested]
        if not task.question or any(task.acts(step.call.name) for step in done.made):
            return
        unknown = UnknownError(f"First look up: {task.question}")
        if not (done.has_tested or tested):
            raise unknown
        if len({as_text(list(step.place.items)) for step in tested}) > 1:
            return  # Each item has its own answer.
        try:
            answer = prose.holds(task, self._facts(done, tested), task.question)
        except ValueError:
            if done.has_compared:
                return
            raise unknown from None
        if tested and not opinions.is_due(task, tested[0].call, answer=answer):
            raise ValueError("A second reading finds that the condition rules it out.")

    def _facts(self, done: Interpreter, tested: Sequence[Step]) -> str:
        calls = (step.call for step in done.made)
        told = dict.fromkeys(showing.gave(call, self._task.notebook.text(call)) for call in calls)
        facts = [text for text in told if len(text) < _SHORT][-3:]
        if len(facts) < len(told):
            records = [item for step in tested[:1] for item in step.place.items] or done.grounds
            facts += [text for text in map(as_text, records) if len(text) < _SHORT]
        return "; ".join(facts)
