"""Going on from a script that is in doubt: read more, or think, and then write it anew."""

from collections import Counter
from collections.abc import Iterator, Sequence

from loopcap.models.local.request import Call
from loopcap.models.local.scripts import findings, showing, signatures
from loopcap.models.local.scripts.errors import DoubtError, FailedError, HaltError, PlainHaltError
from loopcap.models.local.scripts.gates import Gates
from loopcap.models.local.scripts.intent import Intent
from loopcap.models.local.scripts.interpreter import Interpreter
from loopcap.models.local.scripts.leads import sampled, unread
from loopcap.models.local.scripts.showing import MARK
from loopcap.models.local.scripts.thoughts import Thinker, parsed, tried
from loopcap.text import identifier

_THOUGHTS = 3
_DISPUTED = "I cannot be sure: two ways of working it out did not agree."


class Deliberation:
    def __init__(self, intent: Intent, thinker: Thinker, gates: Gates) -> None:
        self._task, self._intent, self._thinker, self._gates = intent.task, intent, thinker, gates
        self._progress = intent.task.notebook.progress

    def begin(self, doubt: DoubtError) -> None:
        """Most often a fact is missing, and a lookup costs less than a thought."""
        task, progress = self._task, self._progress
        progress.is_doubted = progress.is_thought = True
        progress.spent = [call.name for call in task.notebook.calls if task.acts(call.name)]
        if not self._thinker.sees_all or progress.thoughts == _THOUGHTS:
            raise doubt.otherwise
        if calls := unread(task, doubt.about):
            progress.awaited = ""
            raise task.notebook.sending(calls)
        if progress.is_disputed:  # The thought would only say the same again.
            raise PlainHaltError(_DISPUTED)
        progress.thoughts += 1
        progress.awaited = None
        if self._intent.only_asks:
            call, progress.conclusion = self._thinker.call_or_answer(str(doubt))
            progress.lines = [call]
        else:
            progress.lines = self._thinker.next_lines(str(doubt))

    def follow(self) -> Interpreter | None:
        """Return the thought's pass, or None if a new script is to go on from its results."""
        task, progress = self._task, self._progress
        if progress.awaited is not None:  # Its other lines could only guess at those results.
            self._start_anew()
            return None
        try:
            done = self._sent()
        except ValueError as mistake:
            raise DoubtError(str(mistake)) from None
        has_acted = any(task.acts(step.call.name) for step in done.made)
        if has_acted and self._intent.left_undone and not task.question:
            raise DoubtError("If a part of the request is not yet done, do it.")
        if progress.conclusion and (calls := task.notebook.calls):
            if task.notebook.succeeded:
                return done
            failure = FailedError(calls[-1], task.notebook.text(calls[-1]))
            raise PlainHaltError(f"I could not find that out. {failure}")  # It would guess why.
        if has_acted or progress.spent or done.printed or task.question:
            return done
        if progress.results_shown == len(task.notebook.calls):
            raise DoubtError("No call is to be repeated.") if done.made else PlainHaltError
        self._start_anew()
        return None

    def confirms(self, done: Interpreter) -> bool:
        """Think a question through without its script. If they differ, set up another try."""
        task, progress = self._task, self._progress
        if progress.is_disputed and not done.findings:
            raise PlainHaltError(_DISPUTED)
        is_due = progress.is_disputed or findings.works_out(parsed(progress.lines))
        if not (is_due and done.findings and self._intent.only_asks and self._thinker.sees_all):
            return True
        if calls := sampled(task, self._intent.uses):
            progress.is_thought, progress.awaited = True, ""
            raise task.notebook.sending(calls)
        call, conclusion = self._thinker.call_or_answer()
        if conclusion and not findings.are_in(task, done, conclusion):
            if progress.is_disputed:
                raise PlainHaltError(_DISPUTED)
            progress.is_disputed = True
            self._start_anew()
            progress.lines.append(f"# {conclusion} Check that with code.")
            return False
        if self._looks(tried(task, call)) and progress.thoughts < _THOUGHTS:
            progress.is_doubted = progress.is_thought = True
            progress.lines, progress.awaited = [call], None
            progress.thoughts += 1
            return False
        progress.conclusion = conclusion
        return True

    def _looks(self, done: Interpreter) -> bool:
        return any(not self._task.acts(step.call.name) for step in done.due)

    def _sent(self) -> Interpreter:
        task, progress = self._task, self._progress
        while True:
            done = Interpreter(task, parsed(progress.lines))
            progress.awaited = "" if self._looks(done) else None
            if not self._gates.send(done):
                break
        if isinstance(done.mistake, FailedError):
            done.mistake.halt_if(task.acts(done.mistake.call.name))
        if isinstance(done.mistake, HaltError) and self._intent.only_asks:
            raise DoubtError(str(done.mistake), done.mistake)  # It may have made up a function.
        if done.mistake:
            raise done.mistake
        return done

    def _start_anew(self) -> None:
        """Open a script with the results so far. It would imitate its slips and dead ends."""
        notebook, progress = self._task.notebook, self._progress
        done = notebook.succeeded
        useful = [call for call in done if showing.value(notebook.text(call)) != []] or done
        progress.lines = list(self._transcript(useful))
        progress.is_thought, progress.awaited, progress.conclusion = False, None, ""
        progress.parts = progress.mistakes = 0
        progress.results_shown = len(notebook.calls)

    def _transcript(self, calls: Sequence[Call]) -> Iterator[str]:
        """Given names that are numbered throughout, it would only write more such lines."""
        seen = Counter[str]()
        for call in calls:
            noun = identifier(call.name).rpartition("_")[2]
            seen[noun] += 1
            name = f"the_{noun}" + f"_{seen[noun]}" * (seen[noun] > 1)
            yield f"{name} = {signatures.written(call)}"
            yield f"{MARK} {showing.result(self._task.notebook.text(call))}"
