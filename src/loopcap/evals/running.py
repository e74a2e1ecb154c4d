"""Running every case on every model."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from langchain_core.language_models import BaseChatModel

from loopcap.blocking import blocking, in_daemon_thread
from loopcap.errors import ModelError, UsageError
from loopcap.evals import baseline as baselines
from loopcap.evals.cases import Case, Cases, File, gather, unknown
from loopcap.evals.matching import listed
from loopcap.evals.progress import Progress, agent_digest, case_digest, digest
from loopcap.evals.report import CaseResult, ModelResult, Report
from loopcap.evals.stand_ins import tools_of
from loopcap.evals.subjects import AgentSource, Subject
from loopcap.evals.trial import Trial, play
from loopcap.evals.validation import validate
from loopcap.store.database import Database
from loopcap.store.records import Spec

MAX_REPEAT = 1000
OUTAGE_CASES = 5
Model = str | BaseChatModel


def evaluate(
    agent: AgentSource,
    cases: Cases,
    *,
    model: Model | Sequence[Model] | None = None,
    repeat: int = 1,
    live: Collection[str] = (),
    baseline: File | None = None,
    min_pass: float | None = None,
    jobs: int = 1,
    resume: bool = False,
) -> Report:
    """Run an agent on cases, in a temporary database, and score what it does.

    `agent` is an Agent, a function that builds one, or a ready agent's name. `cases` is a file, a
    case, a dict, or a list of those. `model` replaces the agent's; a list compares several.
    An action does not run unless `live` names its tool. With `resume`, finished tries outlast an
    interruption.
    """
    subjects = [
        Subject(agent, Spec(name="", model=each))
        if each is None or isinstance(each, str)
        else Subject(agent, Spec(name=""), each)
        for each in listed(model) or [None]
    ]
    live = [live] if isinstance(live, str) else live
    progress = Progress() if resume else None
    return Evaluation(
        subjects, gather(cases), repeat, live, baseline, min_pass, jobs, progress
    ).run()


@dataclass(frozen=True)
class Step:
    """A try that has finished, for a display of progress."""

    done: int
    planned: int
    model: str
    trial: Trial
    is_reused: bool
    is_retry: bool


@dataclass
class _Job:
    """One case on one model."""

    subject: Subject
    model: str
    case: Case
    result: CaseResult
    key: str


@dataclass
class Evaluation:
    subjects: Sequence[Subject]
    cases: Sequence[Case]
    repeat: int = 1
    live: Collection[str] = ()
    baseline: File | None = None
    min_pass: float | None = None
    jobs: int = 1
    progress: Progress | None = None
    reuses: bool = True
    on_step: Callable[[Step], None] = lambda _: None
    _done: int = 0
    _outage: set[str] = field(default_factory=set)  # cases whose model failed, since one worked

    def run(self) -> Report:
        if not (1 <= self.repeat <= MAX_REPEAT and self.jobs >= 1):
            raise UsageError(f"Give `repeat` from 1 to {MAX_REPEAT:,}, and `jobs` of 1 or more.")
        if self.min_pass is not None and not 0 <= self.min_pass <= 1:
            raise UsageError("The least pass rate is a share from 0 to 1, such as 0.9.")
        saved = baselines.load(Path(self.baseline)) if self.baseline else None
        with Database.scratch() as self._scratch:
            report = self._report(saved)
        if self.progress:
            self.progress.clear()
        return report

    def _report(self, saved: baselines.Baseline | None) -> Report:
        plan: dict[str, list[_Job]] = {}
        for subject in self.subjects:
            jobs = self._prepare(subject, taken=plan)
            plan[jobs[0].model] = jobs
        results = [ModelResult(model=m, cases=[job.result for job in plan[m]]) for m in plan]
        before = {r.model: saved.for_model(r.model, r.cases) for r in results} if saved else {}
        for result in results:  # One model at a time, since a local one fills the memory.
            jobs = plan[result.model]
            for _ in range(self.repeat):
                blocking(self._try_all(jobs, is_retry=False))
            if known := before.get(result.model):
                while doubtful := [j for j in jobs if baselines.needs_retry(j.result, known)]:
                    blocking(self._try_all(doubtful, is_retry=True))
                result.comparison = baselines.compare(result.cases, known)
        return Report(results=results, min_pass=self.min_pass)

    def _prepare(self, subject: Subject, taken: Collection[str]) -> list[_Job]:
        """Find every mistake in the cases now, before a model is asked."""
        alike: dict[str, list[Case]] = {}
        for case in self.cases:
            alike.setdefault(repr(subject.options_for(case)), []).append(case)
        jobs: dict[str, _Job] = {}
        model, tool_names = "", set[str]()
        for group in alike.values():
            program = subject.program(group[0], self._scratch)
            program.check()
            model = model or _unused(program.loop.model.name, taken)
            tool_names |= tools_of(program).keys()
            agent = self.progress and agent_digest(program, subject.options_for(group[0]))
            for case in group:
                validate(case, program)
                result = CaseResult(name=case.name, tags=case.tags, digest=case_digest(case))
                key = digest(agent, model, case.name, result.digest, case.folder, sorted(self.live))
                jobs[case.name] = _Job(subject, model, case, result, key)
        for name in set(self.live) - tool_names:
            raise UsageError(f"It cannot run live: {unknown('tool', name, sorted(tool_names))}")
        if self.progress:
            self.progress.note_code()
        return [jobs[case.name] for case in self.cases]

    async def _try_all(self, jobs: Iterable[_Job], *, is_retry: bool) -> None:
        async def work(queue: Iterator[_Job]) -> None:
            for job in queue:
                await self._try(job, is_retry)

        queue = iter(jobs)
        workers = [asyncio.create_task(work(queue)) for _ in self.cases[: self.jobs]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    async def _try(self, job: _Job, is_retry: bool) -> None:
        result = job.result
        key = f"{job.key}-{len(result.trials) + len(result.retries)}"
        kept = self.progress.find(key) if self.progress and self.reuses else None
        if (trial := kept) is None:
            program = await in_daemon_thread(job.subject.program, job.case, self._scratch)
            trial = await play(job.case, program, self._scratch, self.live)
            if self.progress and trial.verdict != "error":
                self.progress.keep(key, trial)
        (result.retries if is_retry else result.trials).append(trial)
        self._done += not is_retry
        planned = len(self.subjects) * len(self.cases) * self.repeat
        self.on_step(Step(self._done, planned, job.model, trial, kept is not None, is_retry))
        if not is_retry:
            self._stop_in_an_outage(job, trial)

    def _stop_in_an_outage(self, job: _Job, trial: Trial) -> None:
        failed = [outcome for outcome in trial.outcomes if outcome.reason == "model_error"]
        self._outage = self._outage | {job.key} if failed else set()
        if len(self._outage) >= OUTAGE_CASES:
            said = failed[0].answer.partition("\n")[0]
            raise ModelError(f"{job.model} failed on {OUTAGE_CASES} cases in a row. {said}")


def _unused(name: str, taken: Collection[str]) -> str:
    names = (name, *(f"{name} ({number})" for number in range(2, len(taken) + 2)))
    return next(each for each in names if each not in taken)
