"""Whether second readings back an action: a quick opinion first, and a thought if need be."""

from collections.abc import Sequence

from loopcap.expressions.values import as_text, likeness
from loopcap.models.local.request import Call
from loopcap.models.local.scripts import opinions, signatures
from loopcap.models.local.scripts.errors import DoubtError, PlainHaltError
from loopcap.models.local.scripts.intent import Intent
from loopcap.models.local.scripts.interpreter import Interpreter, Step
from loopcap.models.local.scripts.items import spaced
from loopcap.models.local.scripts.known import Known, is_new
from loopcap.models.local.scripts.thoughts import Thinker, parsed
from loopcap.text import brief, identifier

_UNFIT = -3  # A thought that is cut short leaves a right tool near 0, and a wrong one far below.
_MOST_LOST = 2  # calls, since each takes a thought
_AGAINST_A_THOUGHT = 2  # the log odds that it takes to overrule one


class Agreement:
    def __init__(self, intent: Intent, thinker: Thinker, known: Known) -> None:
        self._task, self._intent, self._thinker, self._known = intent.task, intent, thinker, known

    def margin(self, step: Step) -> float:
        """Return the quick opinion, which is above 0 if the tool seems to be asked for."""
        task, name = self._task, step.call.name
        # A tool with no mark may act, and one that is used alone is no mere step on the way.
        is_alone = name in task.request.actions and {*self._intent.uses} <= {identifier(name)}
        if not (is_alone or task.acts(name)):
            return 0
        subject = self._known.subject(step.call.args)
        return opinions.margin(task, step, subject) - self._intent.doubt(name)

    def backs(self, steps: Sequence[Step], done: Interpreter) -> bool:
        """Judge the calls of one tool. It may drop some of them, and back the rest."""
        thinker, progress, first = self._thinker, self._task.notebook.progress, steps[0]
        margin, doubt = self.margin(first), self._intent.doubt(first.call.name)
        calls = [step.call for step in steps]
        if not thinker.sees_all:
            return margin > 0
        if progress.is_thought:
            return self._backs_a_thought(steps, done)
        is_shaky = progress.mistakes or progress.is_doubted or self._known.lacks_any(done.limits)
        if not is_shaky and self._are_plain(steps):
            return margin > opinions.SURELY or self._is_asked_for(calls, done)
        if self._is_thought_alike(calls):
            return margin + doubt > 0 or self._is_asked_for(calls, done)
        return thinker.approves(calls, doubt / 2 + _AGAINST_A_THOUGHT)

    def _backs_a_thought(self, steps: Sequence[Step], done: Interpreter) -> bool:
        """Unless some script came to the same calls, it may not pick: it mixes up records."""
        task, known, calls = self._task, self._known, [step.call for step in steps]
        found = [pair for c in calls for pair in c.args.items() if is_new(pair[1], known.told)]
        if not (found or task.question):
            return self._is_asked_for(calls, done)
        is_pick = found and (calls[1:] or any(known.is_disputed(*pair) for pair in found))
        if is_pick and not {*map(signatures.written, calls)} <= {*task.notebook.progress.proposed}:
            return False
        return self._thinker.approves(calls, self._intent.doubt(calls[0].name) / 2)

    def _is_asked_for(self, calls: Sequence[Call], done: Interpreter) -> bool:
        """A thought on the call is the stricter, but holds a part of the request for too little."""
        doubt = self._intent.doubt(calls[0].name)
        if self._task.question or self._intent.actions[1:] or done.printed:
            return self._thinker.fits(calls[0].name, _UNFIT + doubt)
        return self._thinker.approves(calls, doubt / 2)

    def _are_plain(self, steps: Sequence[Step]) -> bool:
        """Whether the user gave each value, or named its item. Scripts err in picks and sums."""
        known = self._known
        if any(step.place.items for step in steps):  # It may only search for the one that is named.
            said = spaced(" ".join(known.told))
            is_named = all(spaced(as_text(value)) in said for value in steps[0].call.args.values())
            return len(steps) == 1 and bool(self._task.question) and is_named
        return not any(
            known.has_rivals(value) or not (isinstance(value, str) or known.is_key(name, value))
            for step in steps
            for name, value in step.call.args.items()
            if is_new(value, known.told)
        )

    def _is_thought_alike(self, calls: Sequence[Call]) -> bool:
        """Whether the model comes to the same calls, or to some, without the script in sight."""
        task = self._task
        try:
            due = Interpreter(task, parsed(self._thinker.next_lines())).due
        except ValueError:
            return False
        own = [step.call for step in due if not self._known.is_guess(step.call.args)]
        if not (others := [call for call in own if call.name == calls[0].name]):
            if task.question and any(not task.acts(call.name) for call in own):
                raise DoubtError
            return False
        if not all(self._is_among(call, calls) for call in others):
            both = (brief(", ".join(map(signatures.written, c)), 300) for c in (calls, others))
            raise PlainHaltError(f"I cannot be sure which you mean: {' or '.join(both)}.")
        # The script may lack a filter, or the thought may have lost an item.
        extra = [call for call in calls if not self._is_among(call, others)]
        if len(extra) <= _MOST_LOST:
            extra = [call for call in extra if not self._thinker.picks(call)]
        task.notebook.progress.dropped += map(signatures.written, extra)
        return True

    def _is_among(self, call: Call, others: Sequence[Call]) -> bool:
        def is_alike(other: Call) -> bool:
            shared = call.args.keys() & other.args.keys()
            return all(self._agree(call.args[name], other.args[name]) for name in shared)

        return any(map(is_alike, others))

    def _agree(self, one: object, other: object) -> bool:
        """Two writers never word a sentence alike, so the model's own words do not count."""
        return likeness(one) == likeness(other) or any(map(self._known.is_own_text, (one, other)))
