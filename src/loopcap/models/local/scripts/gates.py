"""What a script's calls must pass before they are sent."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import takewhile

from loopcap.expressions.values import as_text
from loopcap.models.local.request import Call
from loopcap.models.local.scripts import opinions, prose, showing, signatures
from loopcap.models.local.scripts.arguments import Arguments
from loopcap.models.local.scripts.errors import DoubtError, HaltError, PlainHaltError, UnknownError
from loopcap.models.local.scripts.givens import Givens
from loopcap.models.local.scripts.interpreter import Interpreter, Step
from loopcap.models.local.scripts.known import Known, is_new, named_among, unread
from loopcap.models.local.scripts.task import Task
from loopcap.models.local.scripts.thoughts import Thinker, parsed
from loopcap.text import brief, identifier

_SHORT = 400
# The model likes to add actions of its own, so these need surer second opinions.
_OF_AN_EXTRA, _OF_ONE_OF_SEVERAL = 5, 1.5
# Between these log odds a quick opinion often errs, so a thought decides.
_SURELY_NOT, _SURELY = -7, 3
_AGAINST_A_THOUGHT = 2  # the log odds that it takes to overrule one


class Gates:
    def __init__(
        self, task: Task, givens: Givens, thinker: Thinker, meant: Collection[str]
    ) -> None:
        self._task, self._givens, self._thinker, self._meant = task, givens, thinker, meant
        self._progress = task.notebook.progress

    @property
    def left_undone(self) -> list[str]:
        """The actions that the model meant to take, and that were neither sent nor refused."""
        task = self._task
        over = [*(call.name for call in task.notebook.calls), *self._progress.refused]
        meant = (name for name in task.actions if name in {*self._meant, *self._progress.called})
        return [name for each in meant if (name := task.tools[each]["name"]) not in over]

    def send(self, done: Interpreter) -> bool:
        """End the turn with the pass's next calls, if they pass. Return whether one was changed.

        Raise ValueError for a mistake that the model may mend, DoubtError if it is to think, and
        HaltError if neither would help.
        """
        task, notebook, progress = self._task, self._task.notebook, self._progress
        due = [s for s in done.due if s.call.name not in (*progress.refused, *progress.spent)]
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
                return self._refuse(step, steps)
            arguments.check_ids()
            if self._margin(step, known) < (0 if lookups else _SURELY_NOT):
                return self._refuse(step, steps)
            try:
                args = arguments.checked()
            except HaltError:  # Do not ask about an action that may be the model's own idea.
                if self._margin(step, known) < 0:
                    return self._refuse(step, steps)
                raise
            if args != step.call.args:
                notebook.change(step.call, args)
                return True
        if lookups:
            raise notebook.sending([step.call for step in steps])
        self._check_items(steps, known)
        if any(name.casefold()[:4] not in task.wanted.casefold() for name in done.added):
            raise ValueError("It adds a field that the request does not name.")
        self._check_condition(steps, done)
        # One tool at a time, since the next may count on it.
        tools = list({step.node: step.call.name for step in steps}.items())
        first = dict(takewhile(lambda pair: pair[1] == tools[0][1], tools))
        if not self._is_agreed([s for s in steps if s.call.name == tools[0][1]], done, known):
            return self._refuse(steps[0], steps)
        raise notebook.sending([step.call for step in steps if step.node in first])

    def check_ending(self, done: Interpreter) -> None:
        """A script that ends without its action may have tested the wrong thing."""
        task = self._task
        if any(task.acts(call.name) for call in task.notebook.calls) or not self._thinker.sees_all:
            return
        undone = [] if task.is_question else list(filter(task.acts, self.left_undone))
        if undone and task.question and done.has_tested and not self._has_own_limit(done):
            with suppress(ValueError):
                answer = prose.holds(task, self._facts(done, ()), task.question)
                if not any(opinions.is_due(task, Call(name, {}), answer=answer) for name in undone):
                    return
        if done.idle_filter or (undone and not done.impossible):
            raise DoubtError

    def _has_own_limit(self, done: Interpreter) -> bool:
        """Whether a test compares with a figure or a date that the user did not give."""
        told = [self._task.wanted, *Known(self._task, self._givens.calendar).told]
        return any(limit not in (0, 1) and is_new(limit, told) for limit in done.limits)

    def _is_agreed(self, steps: Sequence[Step], done: Interpreter, known: Known) -> bool:
        """Whether a second, slow reading backs the calls of one tool, if they need it."""
        progress, first = self._progress, steps[0]
        margin, least = self._margin(first, known), self._doubt(first) / 2
        if not self._thinker.sees_all:
            return margin > 0
        is_shaky = progress.mistakes or progress.is_doubted or self._has_own_limit(done)
        if progress.is_thought:
            pass
        elif not is_shaky and all(_is_plain(step, known) for step in steps):
            if margin > _SURELY:
                return True
        elif not self._is_thought_alike([step.call for step in steps], known):
            least += _AGAINST_A_THOUGHT
        elif margin + self._doubt(first) > 0:
            return True
        return self._thinker.approves(first.call, least)

    def _is_thought_alike(self, calls: Sequence[Call], known: Known) -> bool:
        """Whether the model comes to the same calls without the script in sight."""
        try:
            due = Interpreter(self._task, parsed(self._thinker.next_lines())).due
        except ValueError:
            return False
        own = [step.call for step in due if not known.is_guess(step.call.args)]
        if not (others := [call for call in own if call.name == calls[0].name]):
            if self._task.question and any(not self._task.acts(call.name) for call in own):
                raise DoubtError
            return False
        pairs = ((calls, others), (others, calls))
        if all(any(_agree(a, b) for b in rest) for some, rest in pairs for a in some):
            return True
        both = (brief(", ".join(map(signatures.written, each)), 300) for each in (calls, others))
        raise PlainHaltError(f"I cannot be sure which you mean: {' or '.join(both)}.")

    def _refuse(self, step: Step, steps: Sequence[Step]) -> bool:
        task, name = self._task, step.call.name
        has_acted = any(task.acts(call.name) for call in task.notebook.calls)
        has_others = any(each.call.name != name for each in steps)
        if has_acted or has_others or task.is_question:
            self._progress.refused.append(name)  # It is an extra, beside what was asked for.
            if has_acted or has_others or task.notebook.calls:
                return True
        nearest = brief(signatures.written(step.call), 200)
        halt = PlainHaltError(
            f"I cannot be sure that any tool does that. The nearest is {nearest}."
        )
        if task.request.lookups and (task.is_question or {*self.left_undone} - {name}):
            raise DoubtError(f"Do not call {identifier(name)}.", halt)
        raise halt

    def _check_names(self, steps: Sequence[Step], done: Interpreter, known: Known) -> None:
        """An id that was found cannot be that of somebody whom no lookup has met."""
        args = [as_text(step.call.args) for step in steps]
        used = {step.call.name for step in done.made}
        has_choice = used and any(tool["name"] not in used for tool in self._task.request.lookups)
        if has_choice and (name := known.unmet_name(args)):
            raise UnknownError(f"First look up {name}.")

    def _margin(self, step: Step, known: Known) -> float:
        task, name = self._task, step.call.name
        # A tool with no mark may act, and one that is used alone is no mere step on the way.
        is_alone = name in task.request.actions and set(self._meant) <= {identifier(name)}
        if not (is_alone or task.acts(name)):
            return 0
        return opinions.margin(task, step, known.subject(step.call.args)) - self._doubt(step)

    def _doubt(self, step: Step) -> float:
        task, name = self._task, identifier(step.call.name)
        meant = [each for each in self._meant if each in task.actions]
        if task.request.lookups and (task.is_question or name not in (meant or [name])):
            return _OF_AN_EXTRA
        return _OF_ONE_OF_SEVERAL if task.request.lookups and meant[1:] else 0

    def _check_items(self, steps: Sequence[Step], known: Known) -> None:
        """If the request names some items of a list, no other may be taken, nor all of them."""
        if len({step.call.name for step in steps}) == len(steps):  # Of several, it may except one.
            for value in (value for step in steps for value in step.call.args.values()):
                if rival := known.better_rival(value):
                    raise ValueError(f"The request's words fit {rival} better than {value}.")
        places = (step.place for step in steps if step.place.items and not step.place.is_tested)
        items = list({as_text(place.items[-1]): place.items[-1] for place in places}.values())
        if 0 < len(named_among(items, self._task.wanted, alone=False)) < len(items):
            raise ValueError("The loop takes items that the request does not name.")

    def _check_condition(self, steps: Sequence[Step], done: Interpreter) -> None:
        """A script may drop the request's condition, turn it round, or test something else."""
        task, tested = self._task, [step for step in steps if step.place.is_tested]
        if not task.question or any(task.acts(call.name) for call in task.notebook.calls):
            return
        unknown = UnknownError(f"First look up: {task.question}")
        if self._progress.is_doubted and unread(task, steps[0].call):
            raise DoubtError(about=steps[0].call)
        if self._progress.is_thought and task.notebook.calls:
            return  # The thought has weighed it, and so will another.
        if not (done.has_tested or tested):
            raise DoubtError(about=steps[0].call) if unread(task, steps[0].call) else unknown
        if len({as_text(list(step.place.items)) for step in tested}) > 1:
            return  # Each item has its own answer.
        try:
            answer = prose.holds(task, self._facts(done, tested), task.question)
        except ValueError:
            if done.has_compared:
                return
            raise unknown from None
        if tested and not opinions.is_due(task, tested[0].call, answer=answer):
            raise DoubtError

    def _facts(self, done: Interpreter, tested: Sequence[Step]) -> str:
        calls = (step.call for step in done.made)
        told = dict.fromkeys(showing.gave(call, self._task.notebook.text(call)) for call in calls)
        facts = [text for text in told if len(text) < _SHORT][-3:]
        if len(facts) < len(told):
            records = [item for step in tested[:1] for item in step.place.items] or done.grounds
            facts += [text for text in map(as_text, records) if len(text) < _SHORT]
        return "; ".join(facts)


def _is_plain(step: Step, known: Known) -> bool:
    """Whether the user gave each value, or named its item. Picks and sums are where scripts err."""
    new = {name: value for name, value in step.call.args.items() if is_new(value, known.told)}
    return not step.place.items and not any(
        known.has_rivals(value) or (not isinstance(value, str) and not known.is_key(name, value))
        for name, value in new.items()
    )


def _agree(one: Call, other: Call) -> bool:
    """Two writers never word a sentence alike, so only shorter values count."""
    pairs = (
        [as_text(c.args[k]).casefold() for c in (one, other)] for k in {*one.args} & {*other.args}
    )
    return all(a == b or min(a.count(" "), b.count(" ")) > 2 for a, b in pairs)
