"""Taking a script in parts: follow each, send its calls, show their results, and mend its slips."""

import ast
from collections.abc import Sequence

from loopcap.expressions.values import MissingFieldError, as_text, parsed
from loopcap.models.local.scripts import amounts, showing
from loopcap.models.local.scripts.errors import (
    DoubtError,
    FailedError,
    HaltError,
    HintError,
    PretendedError,
    SeveralError,
    UnknownError,
)
from loopcap.models.local.scripts.gates import Gates
from loopcap.models.local.scripts.intent import Intent
from loopcap.models.local.scripts.interpreter import Interpreter, Step
from loopcap.models.local.scripts.showing import MARK
from loopcap.models.local.scripts.text import Script
from loopcap.models.local.scripts.writing import Writer
from loopcap.text import identifier

_PARTS = 12
_MISTAKES = 2  # A script that needs mending twice is seldom right in the end.


class Follower:
    def __init__(self, intent: Intent, writer: Writer, gates: Gates) -> None:
        task = self._task = intent.task
        self._intent, self._writer, self._gates = intent, writer, gates
        self._progress = task.notebook.progress
        self._script, self._pass = Script(self._progress.lines), Interpreter(task, ())
        # How the next part is to be written.
        self._is_retry = False
        self._start: tuple[str, Sequence[str]] = ("", ())

    def follow(self) -> Interpreter:
        """Return the whole script's pass. Until then, each turn ends in CallsWanted."""
        progress = self._progress
        is_whole = bool(progress.parts) and self._run()
        while not is_whole:
            if progress.parts == _PARTS:
                raise DoubtError
            seed = progress.mistakes if self._is_retry else None
            part = self._writer.part(str(self._script), seed, *self._start)
            progress.parts, self._is_retry, self._start = progress.parts + 1, False, ("", ())
            is_whole = self._take(part)
        self._gates.check_ending(self._pass)
        lacks_its_figure = self._task.has_miscalculated and not self._pass.total
        if lacks_its_figure and self._intent.only_asks and not progress.is_doubted:
            raise DoubtError
        return self._pass

    def _take(self, part: str) -> bool:
        """Add a part, and follow the script. Return whether it has come to its end."""
        code = part.removesuffix(MARK)
        if not self._script.add(code):
            self._count_mistake()
            self._is_retry = True
            return False
        self._progress.awaited = code.rpartition("\n")[2] if part != code else None
        return self._run()

    def _run(self) -> bool:
        script, indent = self._script, self._progress.awaited
        while True:
            self._pass = done = Interpreter(self._task, script.tree)
            if indent is None and not (done.mistake or self._task.has_acted):
                self._check_sums(done)
            if script.show(self._results(all_of_them=indent is not None or bool(done.mistake))):
                return False
            try:
                if not self._gates.send(done):
                    break
            except ValueError as refusal:
                done.mistake, done.line = refusal, script.outermost(done.due[0].node)
                break
        is_fresh = not (self._progress.mistakes or self._intent.actions or self._fixed_lines)
        if done.mistake and done.line:
            self._mend(done.mistake, done.line)
        elif done.idle_filter and is_fresh:  # What it looked for may be in another lookup's result.
            self._mend(UnknownError("No item fits."), done.idle_filter)
        elif indent is not None:
            script.lines.append(f"{indent}{MARK} {showing.result(as_text(done.last))}")
        else:
            return self._is_whole()
        return False

    def _check_sums(self, done: Interpreter) -> None:
        """It may take a result's quantity in place of the one that the user gave."""
        line = amounts.first_sum(self._script.tree)
        if line and (figure := amounts.unused_figure(self._task)):
            done.mistake, done.line = HintError(f"The request says {figure}."), line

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
        """Take out the line, and say how the model is to go on."""
        script, outermost = self._script, self._script.outermost(line)
        if isinstance(mistake, FailedError):
            mistake.halt_if(self._task.acts(mistake.call.name))
        if isinstance(mistake, HaltError) and not isinstance(mistake, SeveralError):
            raise mistake
        if outermost.lineno <= self._fixed_lines:  # It might act again, in other words.
            raise DoubtError
        if not isinstance(mistake, HintError) and script.go_back(self._results()):
            return
        if isinstance(mistake, SeveralError):
            raise DoubtError(otherwise=mistake)
        self._count_mistake()
        hint = str(mistake) if isinstance(mistake, HintError) else ""
        hint = "" if any(each.endswith(hint) for each in script.lines) else hint
        others, uses = {*self._task.actions, *self._progress.called}, self._intent.uses
        untried = [name for name in self._task.tools if name not in others]
        # Short of a fact, it would guess at other names for it and never try another lookup.
        lacks_fact = isinstance(mistake, MissingFieldError | UnknownError)
        if isinstance(mistake, FailedError) and identifier(mistake.call.name) not in uses:
            untried = [name for name in untried if name in uses]  # It strayed, and would again.
            lacks_fact = not self._task.notebook.succeeded
        if isinstance(mistake, PretendedError) and self._intent.actions:
            script.cut(line)
            self._start = (" " * line.col_offset, self._intent.actions)
        elif untried and lacks_fact:
            script.cut(line, hint or "Another lookup is needed first.")
            self._start = (f"{' ' * line.col_offset}more{len(script.lines)} = ", untried)
        else:
            script.cut(outermost, hint)
            self._is_retry = not hint

    def _count_mistake(self) -> None:
        self._progress.mistakes += 1
        if self._progress.mistakes == _MISTAKES:
            raise DoubtError

    def _is_whole(self) -> bool:
        """Whether the script does or says something. If not, the model is to write on."""
        named, meant = self._progress.called, self._intent.actions
        if "cannot" in named or named & {*self._task.actions} or not self._writer.uses:
            return True
        match self._script.tree[-1]:
            case ast.Assign([ast.Name(name)], ast.BinOp()) if not meant:  # It forgot to print it.
                return self._take(f"print({name})")
        last = ast.walk(self._script.tree[-1])
        prints = any(getattr(node, "id", "") == "print" for node in last)
        if prints and not meant and (self._pass.printed or self._task.is_question):
            return True
        self._count_mistake()
        self._is_retry, self._start = True, ("", meant)
        return False

    @property
    def _fixed_lines(self) -> int:
        """The number of lines up to the last action that was sent."""
        acted = (step for step in self._pass.made if self._task.acts(step.call.name))
        return max((step.node.lineno for step in acted), default=0)
