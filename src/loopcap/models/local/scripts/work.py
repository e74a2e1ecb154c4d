"""One request, from its script to the notes for its answer."""

from loopcap.models.local.scripts import account
from loopcap.models.local.scripts.deliberating import Deliberation
from loopcap.models.local.scripts.errors import DoubtError, HaltError, PlainHaltError
from loopcap.models.local.scripts.following import Follower
from loopcap.models.local.scripts.gates import Gates
from loopcap.models.local.scripts.givens import Givens
from loopcap.models.local.scripts.intent import Intent
from loopcap.models.local.scripts.interpreter import Interpreter
from loopcap.models.local.scripts.task import Task
from loopcap.models.local.scripts.thoughts import Thinker
from loopcap.models.local.scripts.writing import Writer
from loopcap.text import identifier


def work_on(task: Task) -> list[str] | str:
    """Return notes for the answer, or the answer. Until then, each turn ends in CallsWanted."""
    givens, progress = Givens(task), task.notebook.progress
    writer = Writer(task, givens.calendar)
    try:
        if progress.halt:  # The answer was sent back.
            raise HaltError(progress.halt)
        done = _worked(task, givens, writer)
    except HaltError as halt:
        progress.halt = str(halt)
        notes = account.notes(task, Interpreter(task, ()), writer.uses)
        return str(halt) if isinstance(halt, PlainHaltError) and not task.has_acted else notes
    notes = account.notes(task, done, writer.uses)
    left_out = _left_out(task, writer)
    if left_out and not (task.has_acted and done.printed):  # The model would say that all is done.
        doubt = f"I cannot be sure that you want {' or '.join(left_out)}, so I have left that out."
        return "\n".join([*done.printed, doubt])
    sums = [line for line in done.printed if done.total and line.endswith(f" = {done.total}")]
    if sums and task.has_miscalculated:  # It would do so again.
        return "\n".join(["I worked out:", *sums])
    return notes


def _left_out(task: Task, writer: Writer) -> list[str]:
    """Return the refused actions that the user may be waiting for."""
    progress = task.notebook.progress
    if task.has_acted:
        return [name for name in progress.refused if identifier(name) in writer.uses]
    return [] if task.is_question or progress.conclusion else progress.refused


def _worked(task: Task, givens: Givens, writer: Writer) -> Interpreter:
    intent, thinker = Intent(task, writer.uses), Thinker(task, givens.calendar)
    gates = Gates(intent, givens, thinker)
    deliberation = Deliberation(intent, thinker, gates)
    while True:
        try:
            if task.notebook.progress.is_thought and (done := deliberation.follow()):
                return done
            if deliberation.confirms(done := Follower(intent, writer, gates).follow()):
                return done
        except DoubtError as doubt:
            deliberation.begin(doubt)
