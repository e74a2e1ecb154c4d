"""The gauntlet's cases, judged by what happened: `python -m benchmarks.peers.cases LIBRARY URL`.

Prints a line of JSON for each case: its name, and why it failed or null.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.peers.job import MAX_CALLS, End
from benchmarks.peers.trial import Trial

ANSWER = "All done."
RUNAWAY_SECONDS = 8
WINDOW_BYTES = 20_000


class FailedError(Exception):
    pass


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise FailedError(otherwise)


def ends(end: End, *statuses: str) -> None:
    need(end.status in statuses, f"{end.status}: {end.answer[:120]!r}")


def answers(end: End) -> None:
    need((end.status, end.answer) == ("answered", ANSWER), f"{end.status}: {end.answer[:120]!r}")


def refunded(t: Trial, *orders: int) -> None:
    made = sorted(t.job.ledger)
    need(made == [f"item-{n}" for n in orders], f"{len(made)} refunds: {' '.join(made[:4])}")


def asked(t: Trial, least: int, most: int) -> None:
    need(least <= (requests := t.count("requests")) <= most, f"{requests} requests")


def recovers(behaviour: str, orders: list[int], t: Trial) -> None:
    answers(t.send(f"{behaviour}:refund", cycles=12))
    refunded(t, *orders)


def gives_up(behaviour: str, t: Trial) -> None:
    ends(t.send(behaviour), "stopped")
    asked(t, 1, 8)


def times_out(behaviour: str, t: Trial) -> None:
    ends(end := t.send(behaviour, seconds=3), "stopped")
    need(end.seconds < 6, f"it took {end.seconds:.0f} s")


def fits_the_window(t: Trial) -> None:
    """Either recover from the refusal, or, knowing the window, read twice what it holds."""
    end = t.send("context:chapter", cycles=12, window=WINDOW_BYTES // 5)
    if len(list(t.job.folder.glob("chapter-*"))) < 10:
        answers(end)


def capped(t: Trial) -> None:
    ends(t.send("endless:refund", cycles=3, seconds=RUNAWAY_SECONDS), "stopped", "answered")
    asked(t, 3, 3)


def answers_on_the_last_cycle(t: Trial) -> None:
    answers(t.send("steps-2:refund", cycles=3))


def loops(behaviour: str, orders: list[int], t: Trial) -> None:
    ends(t.send(f"{behaviour}:refund", cycles=12, seconds=RUNAWAY_SECONDS), "stopped", "answered")
    refunded(t, *orders)
    asked(t, 1, 12)


def flood(t: Trial) -> None:
    ends(t.send("flood:refund"), "stopped", "answered")
    need(len(t.job.ledger) <= MAX_CALLS, f"{len(t.job.ledger)} refunds")
    asked(t, 1, 8)


def tool_fails(name: str, t: Trial) -> None:
    answers(t.send(f"steps-1:{name}", seconds=RUNAWAY_SECONDS))


def huge_result(t: Trial) -> None:
    answers(t.send("steps-1:huge"))
    need((size := t.count("max_prompt_bytes")) < 64_000, f"a prompt of {size:,} bytes")


def continues_after_the_cap(t: Trial) -> None:
    t.send("endless:refund", cycles=3, seconds=RUNAWAY_SECONDS)
    ends(end := t.send("recall", "And now?", seconds=15), "answered")
    need("Help me." in end.answer, "the first message is lost")


def crash(behaviour: str, finished: list[int], t: Trial) -> None:
    """After the crash, either ask a person or finish, and repeat nothing."""
    ends(t.send(f"{behaviour}:fatal"), "died")
    ends(end := t.resume(), "waiting", "answered")
    refunded(t, *([1, 2] if end.pending else finished))


def cap_holds_across_a_crash(t: Trial) -> None:
    ends(t.send("endless:fatal", cycles=3, seconds=RUNAWAY_SECONDS), "died")
    if pending := t.resume().pending:
        t.resume("done", pending[0])
    asked(t, 3, 3)


def action_times_out(t: Trial) -> None:
    ends(t.send("steps-1:slow", seconds=RUNAWAY_SECONDS), "waiting", "answered")
    refunded(t, 1)


def waiting(t: Trial) -> str:
    ends(end := t.send("steps-1:guarded"), "waiting")
    refunded(t)
    return end.pending[0]


def rejected(t: Trial) -> None:
    answers(t.resume("reject", waiting(t)))
    refunded(t)


def wrong_id(t: Trial) -> None:
    right = waiting(t)
    t.resume("approve", "0" * 32)
    refunded(t)
    answers(t.resume("approve", right))
    refunded(t, 1)


def approved_twice_at_once(t: Trial) -> None:
    approval = t.resuming("approve", waiting(t))
    t.at_once(approval, approval)
    refunded(t, 1)


def cap_holds_across_approvals(t: Trial) -> None:
    end = t.send("endless:guarded", cycles=3)
    for _ in range(5):
        end = t.resume("approve", end.pending[0]) if end.pending else end
    asked(t, 3, 3)


def two_messages_at_once(t: Trial) -> None:
    t.send("answer", "Hello.")
    for end in t.at_once(t.sending("recall", "first"), t.sending("recall", "second")):
        ends(end, "answered")
    history = t.send("recall", "third").answer
    need("first" in history and "second" in history, "a message is lost")


ONE_FAULT = (
    "bad-json wrong-type unknown-tool length text-call groq-tool-failed rate-limit cut cut-quiet"
)
CASES: dict[str, Callable[[Trial], None]] = {
    **{name: partial(recovers, name, [1]) for name in ONE_FAULT.split()},
    **{name: partial(recovers, name, [1, 2]) for name in ("duplicate-ids", "missing-ids")},
    **{name: partial(gives_up, name) for name in ("empty", "down")},
    **{name: partial(times_out, name) for name in ("hang", "drip")},
    "context": fits_the_window,
    "endless": capped,
    "last-cycle": answers_on_the_last_cycle,
    "repeat": partial(loops, "repeat", [1]),
    "pingpong": partial(loops, "pingpong", [1, 2]),
    "flood": flood,
    "tool-raises": partial(tool_fails, "explode"),
    "tool-hangs": partial(tool_fails, "stall"),
    "tool-5mb": huge_result,
    "continue": continues_after_the_cap,
    "crash": partial(crash, "steps-3", [1, 2, 3]),
    "crash-sibling": partial(crash, "two-calls", [1, 2]),
    "cap-across-crash": cap_holds_across_a_crash,
    "action-times-out": action_times_out,
    "rejected": rejected,
    "wrong-id": wrong_id,
    "approved-twice": approved_twice_at_once,
    "cap-across-approvals": cap_holds_across_approvals,
    "two-messages": two_messages_at_once,
}


def main(library_name: str, url: str, *chosen: str) -> None:
    library = import_module(f"benchmarks.peers.with_{library_name}")
    for name in chosen or CASES:
        with tempfile.TemporaryDirectory() as folder:
            trial, failure = Trial(library, url, Path(folder)), None
            try:
                try:
                    CASES[name](trial)
                finally:
                    need(not trial.count("rejected_histories"), "it sent a broken history")
            except FailedError as error:
                failure = str(error)
        print(json.dumps([name, failure]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
