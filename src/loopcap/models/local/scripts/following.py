"""Taking a script in parts: follow each, send its calls, show their results, and mend its slips."""

import ast
from collections.abc import Sequence
from functools import partial

from loopcap.expressions.values import MissingFieldError, as_text, parsed
from loopcap.models.local.scripts import account, showing
from loopcap.models.local.scripts.errors import (
    FailedError,
    HaltError,
    HintError,
    PlainHaltError,
    PretendedError,
    SeveralError,
    UnknownError,
)
from loopcap.models.local.scripts.gates import Gates
from loopcap.models.local.scripts.givens import Givens
from loopcap.models.local.scripts.interpreter import Interpreter, Step
from loopcap.models.local.scripts.showing import MARK
from loopcap.models.local.scripts.task import Task
from loopcap.models.local.scripts.text import Script
from loopcap.models.local.scripts.writing import Writer

_PARTS = 12
_MISTAKES = 4


class Follower:
    def __init__(self, task: Task) -> None:
        self._task, self._script, givens = task, Script(), Givens(task)
        self._writer = Writer(task, givens.calendar)
        self._gates = Gates(task, givens, self._writer.uses)
        self._pass = Interpreter(task, ())
        self._mistakes = 0
        # How the next part is to be written.
        self._is_retry = False
        self._start: tuple[str, Sequence[str]] = ("", ())

    def follow(self) -> list[str] | str:
        """Return notes for the answer, or the answer. Until then, each turn ends in CallsWanted."""
        task, halt = self._task, None
        try:
            self._write_on("part")
            if any(message.type == "human" for message in task.request.since_request):
                self._reckon()
        except HaltError as error:
            halt = error
        task.notebook.script = str(self._script)
        notes = account.notes(task, self._pass, self._in_script, self._writer.uses, str(halt or ""))
        return str(halt) if isinstance(halt, PlainHaltError) and len(notes) == 1 else notes

    def _write_on(self, topic: str) -> None:
        for number in range(_PARTS):
            seed = self._mistakes if self._is_retry else None
            write = partial(self._writer.part, str(self._script), seed, *self._start)
            self._is_retry, self._start = False, ("", ())
            if self._take(self._task.notebook.recall(f"{topic} {number}", write)):
                return
            if self._mistakes > _MISTAKES:
                break
        raise PlainHaltError

    def _reckon(self) -> None:
        """The answer was sent back. Most often it made up a figure, so let code get that."""
        write = partial(self._writer.reckoning, str(self._script))
        if self._fixed_lines or not self._script.add(self._task.notebook.recall("sum", write)):
            return
        done = Interpreter(self._task, self._script.tree)
        if isinstance(done.mistake, MissingFieldError) and done.line:
            self._mistakes = 0
            self._mend(done.mistake, done.line)
            self._write_on("more")
        elif not (done.mistake or done.due):
            self._pass = done

    def _take(self, part: str) -> bool:
        """Add a part, and follow the script. Return whether it has come to its end."""
        script, wants_results = self._script, part.endswith(MARK)
        if not script.add(part.removesuffix(MARK)):
            self._mistakes, self._is_retry = self._mistakes + 1, True
            return False
        while True:
            self._pass = done = Interpreter(self._task, script.tree)
            if script.show(self._results(all_of_them=wants_results or bool(done.mistake))):
                return False
            try:
                if not self._gates.send(done):
                    break
            except ValueError as refusal:
                done.mistake, done.line = refusal, script.outermost(done.due[0].node)
                break
        if done.mistake and done.line:
            self._mend(done.mistake, done.line)
        elif done.idle_filter and not (self._mistakes or self._meant_actions or self._fixed_lines):
            # What it looked for may be in another lookup's result.
            self._mend(UnknownError("No item fits."), done.idle_filter)
        elif wants_results:
            indent = part.removesuffix(MARK).rpartition("\n")[2]
            script.lines.append(f"{indent}{MARK} {showing.result(as_text(done.last))}")
        else:
            return self._is_whole()
        return False

    def _results(self, *, all_of_them: bool = True) -> dict[Step, str]:
        """Return the first result of each call in the script, or those that later lines guess at.

        Showing one takes out the lines after it, so none before an action counts.
        """
        notebook, found = self._task.notebook, dict[ast.Call, tuple[Step, str]]()
        for step in self._pass.made:
            if notebook.state(step.call) == "done" and step.node.lineno >= self._fixed_lines:
                found.setdefault(step.node, (step, notebook.text(step.call)))
        return {
            step: text
            for step, text in found.values()
            if all_of_them
            or not (
                isinstance(parsed(text), int | float)
                or step.node.end_lineno == len(self._script.lines)
                or self._task.acts(step.call.name)
            )
        }

    def _mend(self, mistake: Exception, line: ast.stmt) -> None:
        """Take out the line, and say how the model is to go on. Raise HaltError if it cannot."""
        script, outermost = self._script, self._script.outermost(line)
        if isinstance(mistake, FailedError) and self._task.acts(mistake.call.name):
            raise HaltError("The rest was not done, as that call did not succeed.")
        is_final = isinstance(mistake, HaltError) and not isinstance(mistake, SeveralError)
        if is_final or outermost.lineno <= self._fixed_lines:  # It might act again, in other words.
            raise mistake if isinstance(mistake, HaltError) else PlainHaltError
        if not isinstance(mistake, HintError) and script.go_back(self._results()):
            return
        self._mistakes += 1
        if isinstance(mistake, SeveralError) and self._mistakes > 1:
            raise mistake
        hint = str(mistake) if isinstance(mistake, HintError) else ""
        hint = "" if any(each.endswith(hint) for each in script.lines) else hint
        others = {*self._task.actions, *self._in_script}
        untried = [name for name in self._task.tools if name not in others]
        # Short of a fact, it would guess at other names for it and never try another lookup.
        lacks_fact = isinstance(mistake, MissingFieldError | UnknownError)
        is_stuck = isinstance(mistake, FailedError) or self._pass.idle_filter is not None
        if isinstance(mistake, PretendedError) and self._meant_actions:
            script.cut(line)
            self._start = (" " * line.col_offset, self._meant_actions)
        elif untried and self._mistakes in ((1, 3) if lacks_fact else (2,) * is_stuck):
            script.cut(line, hint or "Another lookup is needed first.")
            self._start = (f"{' ' * line.col_offset}more{len(script.lines)} = ", untried)
        else:
            script.cut(outermost, hint)
            self._is_retry = not hint

    def _is_whole(self) -> bool:
        """Whether the script does or says something. If not, the model is to write on."""
        named, meant = self._in_script, self._meant_actions
        if "cannot" in named or named & {*self._task.actions} or not self._writer.uses:
            return True
        match self._script.tree[-1]:
            case ast.Assign([ast.Name(name)], ast.BinOp()) if not meant:  # It forgot to print it.
                return self._take(f"print({name})")
        last = ast.walk(self._script.tree[-1])
        prints = any(getattr(node, "id", "") == "print" for node in last)
        if prints and not meant and (self._pass.printed or self._task.is_question):
            return True
        self._mistakes, self._is_retry, self._start = self._mistakes + 1, True, ("", meant)
        return False

    @property
    def _meant_actions(self) -> list[str]:
        return [name for name in self._task.actions if name in self._writer.uses]

    @property
    def _in_script(self) -> set[str]:
        nodes = (node for line in self._script.tree for node in ast.walk(line))
        return {node.id for node in nodes if isinstance(node, ast.Name)}

    @property
    def _fixed_lines(self) -> int:
        """The number of lines up to the last action that was sent."""
        acted = (step for step in self._pass.made if self._task.acts(step.call.name))
        return max((step.node.lineno for step in acted), default=0)
