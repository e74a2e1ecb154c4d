"""One question, turn by turn: restate it, look it up, ask for a call, check it and run it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap import Evidence, ModelRequest, RunContext
from loopcap.agents.docs.answers import NO_ANSWER, Answer, covering, declined, numbers
from loopcap.agents.docs.guided import checks, doubts, forms, prompts, results
from loopcap.agents.docs.steps import Steps
from loopcap.agents.docs.tables.outlines import TableOutline
from loopcap.agents.docs.tables.sql import Program, compile_sql
from loopcap.agents.docs.tools import parsed, passages_in
from loopcap.agents.docs.words import sentences, terms
from loopcap.errors import UsageError
from loopcap.text import brief

Ask = Callable[[ModelRequest], Awaitable[AIMessage]]

_ATTEMPTS = 2
_MAX_TOKENS = 220
_THINK = {"thought_tokens": 300}
# Added to the log odds that an answer is confirmed. A yes or no is often implied, and not stated.
_FOR_WORDS, _FOR_A_VERDICT = 0.5, 3
_SURELY = 2  # Below these log odds, a model that can think is asked to.


@dataclass
class GuidedState:
    question: str = ""  # as it would stand alone
    replies: list[str] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)  # one for each reply that was refused
    doubt: str = ""  # the objection to the first reply, if it is no more than that
    reviews: int = 0  # objections that came from the user's own hooks


class RefusedError(Exception):
    """A reply that code does not accept, and why."""


class Guide:
    """Gives the next calls, or the answer. All that it remembers is in the run's state."""

    def __init__(self, ctx: RunContext, ask: Ask, made: Sequence[Evidence]) -> None:
        self.ctx, self.ask, self.made = ctx, ask, made
        self.state = ctx.state(GuidedState)

    async def advance(self) -> Answer | Steps:
        state = self.state
        state.question = state.question or await self.restated()
        if isinstance(found := self.lookup("excerpt"), Steps):
            return found
        if not found.ok:
            return declined(found.result.removeprefix("Error: "))
        self.passages, data = passages_in(found.result), parsed(found.result)
        self.tables = [TableOutline(**table) for table in data.get("tables", ())]
        self.nothing = Answer(" ".join([NO_ANSWER, *data.get("unread", ())]))
        last = self.ctx.messages[-1]
        if last.type == "human" and len(state.replies) > len(state.objections):
            state.objections.append(last.text)  # A hook has sent the answer back.
            state.reviews += 1
        while len(state.objections) - state.reviews < _ATTEMPTS:
            if len(state.replies) == len(state.objections):
                state.replies.append(await self.choose())
            try:
                return await self.follow(state.replies[-1])
            except (RefusedError, UsageError) as refusal:
                self.ctx.notice(f"To the model: {refusal}")
                state.objections.append(str(refusal))
        return declined(state.objections[-1])

    def lookup(self, want: str) -> Evidence | Steps:
        steps = Steps()
        steps.add("lookup", {"query": self.state.question, "want": want})
        return next((call for call in self.made if call.args == steps[0].args), steps)

    async def restated(self) -> str:
        """Make a follow-up stand alone. Keep both messages if the model drops part of it."""
        *earlier, last = (message.text.strip() for message in self.ctx.conversation)
        if len(earlier) < 2:
            return last
        # The question before may itself have been a follow-up, and its lookup holds the whole.
        calls = (c for m in self.ctx.messages for c in getattr(m, "tool_calls", ()))
        asked = [c["args"].get("query") for c in calls if c["args"].get("want") == "excerpt"]
        before, reply = brief(str([earlier[-2], *asked][-1]), 300), earlier[-1].split("\n\n")[0]
        text = f"Earlier: {before}\nReply: {brief(reply, 120)}\nLast: {brief(last, 400)}"
        said = await self.say(prompts.RESTATE, [HumanMessage(text)], forms.RESTATED)
        whole = said.removeprefix("Question: ")
        marked = " ".join(re.findall(r"(?<= )[A-Z]\w+|\w*\d\w*", last))
        is_faithful = whole and len(last) <= 400 and set(terms(marked)) <= set(terms(whole))
        return whole if is_faithful else f"{before} {last}"

    def exchange(self) -> list[BaseMessage]:
        """The excerpt with the question, and each reply so far with the objection to it."""
        state = self.state
        shown = forms.shown(state.question, self.passages, self.tables)
        messages: list[BaseMessage] = [HumanMessage(shown)]
        for reply, objection in zip_longest(state.replies, state.objections):
            messages.append(AIMessage(reply))
            messages += [HumanMessage(f"{objection} {prompts.AGAIN}")] if objection else []
        return messages

    async def choose(self) -> str:
        state = self.state
        # Left the choice, it makes up figures for a table, and repeats words that were refused.
        refused = state.replies[-1] if len(state.objections) > state.reviews else ""
        is_miscalculated = "\nCalc: " in refused and not state.doubt
        has_figures = any(numbers(passage.text) for passage in self.passages)
        is_for_table = bool(self.tables) and (not has_figures or is_miscalculated)
        may_copy, shown, more = bool(self.passages), self.exchange(), {}
        if refused and self.ctx.profile.thinking:  # Shown its mistake, it would repeat it.
            shown[1 + 2 * state.reviews :], more = [], _THINK
            if "\nSQL: " in refused:  # It would make up the rows, and add them.
                shown[0] = HumanMessage(
                    f"{shown[0].text}\n{prompts.requery(refused, state.objections[-1])}"
                )
                is_for_table = True
            elif state.doubt:
                shown[0] = HumanMessage(f"{shown[0].text}\n({state.doubt})")
        elif re.search(r"\n(Answer|Calc): ", refused) and not state.doubt:
            may_copy = False
        grammar = forms.grammar(self.tables, may_copy=may_copy, may_calculate=not is_for_table)
        said = await self.say(prompts.CHOOSE, shown, grammar, **more)
        self.ctx.notice(f"The model wrote: {brief(said, 600)}")
        return await self.with_its_sign(said)

    async def with_its_sign(self, reply: str) -> str:
        """It likes to take the smaller figure from the larger, which turns a fall into a rise."""
        notes, mark, call = reply.rpartition("\nCalc: ")
        if mark and (change := doubts.forwards(call, self.passages)):
            asked = [HumanMessage(self.state.question)]
            if await self.say(prompts.DIRECTION, asked, forms.CHANGE_OR_SIZE) == "Change":
                return notes + mark + change
        return reply

    async def follow(self, reply: str) -> Answer | Steps:
        notes, kind, text = forms.parts(reply)
        question, passages = self.state.question, self.passages
        if kind == forms.NOT_STATED or text.lower().startswith(forms.NOT_STATED.lower()):
            if self.ctx.profile.thinking and not self.state.objections:
                self.object_once(checks.overlooked_table(self.tables))
            return self.nothing
        if kind == forms.SUMMARY:
            return await self.summary()
        if kind not in ("Answer", "Calc", "SQL") or not text.strip():
            raise RefusedError("The reply was not complete.")
        if kind == "Answer" and (
            objection := checks.unbacked_words(text, notes, question, passages)
        ):
            raise RefusedError(objection)
        is_about_text = kind == "Answer" or (kind == "Calc" and numbers(text) - numbers(question))
        is_verdict = text.rstrip(".") in ("Yes", "No")
        is_rule = is_verdict or bool(kind == "Calc" and numbers(text) & numbers(question))
        missing = is_about_text and checks.unknown_subject(question, passages, is_rule=is_rule)
        if missing:
            if self.tables:
                raise RefusedError(missing)
            return Answer(f"{NO_ANSWER} {missing}")
        if kind != "SQL" and not self.state.objections:
            self.state.doubt = doubts.about(text, question, passages) or ""
            self.object_once(self.state.doubt)
        if kind == "Answer":
            claim = notes if is_verdict else text
            if not (cited := covering(claim, f"{question} {notes}", passages)):
                raise RefusedError("The text does not say that.")
            text = text if is_verdict else results.in_its_words(text, cited)
            return await self.confirmed(
                Answer(text, text.rstrip("."), cited), _FOR_A_VERDICT if is_verdict else _FOR_WORDS
            )
        if kind == "Calc":
            text = results.in_points(text) or results.in_one_scale(text, passages)
        return await self.run(compile_sql(text, self.tables), notes)

    async def run(self, program: Program, notes: str) -> Answer | Steps:
        question, steps = self.state.question, program.steps
        if objection := (
            checks.unbacked_figures(steps, question, self.passages)
            or checks.idle_call(steps, self.tables, self.passages)
            or checks.unused_part(steps, self.without_last_answer(), self.tables, self.passages)
        ):
            raise RefusedError(objection)
        # "women" may well mean 'F', so a model that is asked again and insists is believed.
        self.object_once(checks.unasked_filter(steps, question))
        had, ready = steps.match(self.made)
        if failed := next((call for call in had.values() if not call.ok), None):
            # Offered the choices, the model would take one and answer another question.
            cure = r" Give (?:doubtful_rows|decimal_mark|day_first).*"  # It is for a hosted model.
            return declined(re.sub(cure, "", failed.result.removeprefix("Error: ")))
        if ready:
            return Steps(ready)
        answer = results.answer_from(program, had, question, notes, self.passages)
        if program.relation and len(steps) == 1:
            return await self.verdict(results.comparison(had[1]), answer)
        if [step.tool for step in steps] == ["query"]:
            result = parsed(had[1].result)
            self.object_once(checks.bare_figures(steps[0], result, self.tables))
            self.object_once(checks.mean_of_one(steps[0], result))
        if any(step.tool == "query" for step in steps):
            queries = [sorted(r.rpartition("\n")[2].split()) for r in self.state.replies[-2:]]
            is_insistent = self.ctx.profile.thinking and queries[1:] == queries[:1]
            return answer if is_insistent else await self.confirmed(answer, _FOR_WORDS)
        is_from_prose = answer.cited and not any(p.is_row for p in self.passages)
        return await self.confirmed(answer, _FOR_WORDS) if is_from_prose else answer

    def without_last_answer(self) -> str:
        """A follow-up may be restated with a figure that only tells what "that" is."""
        *earlier, last = (message.text for message in self.ctx.conversation)
        told = numbers(earlier[-1].split("\n\n")[0]) - numbers(last) if earlier else set()
        words = self.state.question.split(" ")
        return " ".join(word for word in words if not numbers(word) & told)

    def object_once(self, objection: str | None) -> None:
        if objection and objection not in self.state.objections:
            raise RefusedError(objection)

    async def confirmed(self, answer: Answer, trust: float) -> Answer:
        """With only its source in sight, the model can tell a near fact from the answer."""
        question, text = self.state.question, brief(answer.text, 200)
        source = results.in_context(answer.cited[:4], self.passages)
        can_think = self.ctx.profile.thinking
        asked = [HumanMessage(prompts.to_confirm(source, question, text))]
        bias = [["Yes", trust - _SURELY * can_think]]
        said = await self.say(prompts.CONFIRM, asked, forms.YES_OR_NO, logit_bias=bias)
        if said == "No" and can_think:
            shown = forms.shown(question, self.passages, self.tables)
            asked = [HumanMessage(prompts.to_judge(shown, source, text))]
            said = await self.say(prompts.JUDGE, asked, forms.YES_OR_NO, **_THINK)
        if said == "No":
            raise RefusedError("That does not answer the question.")
        return answer

    async def verdict(self, fact: str, answer: Answer) -> Answer:
        """Ask what a comparison means: a yes, a no, or one of the things that were compared."""
        asked = HumanMessage(f"{fact}.\nQuestion: {self.state.question}")
        messages = [*self.exchange(), asked]
        said = (await self.say(prompts.CHOOSE, messages, forms.VERDICT)).rpartition("Answer: ")[2]
        said = said.partition(",")[0] if said.startswith(("Yes,", "No,")) else said.rstrip(".")
        if said not in ("Yes", "No") and not set() < {*terms(said)} <= {
            *terms(self.state.question)
        }:
            raise RefusedError("The reply was not complete.")
        return Answer(f"{said} ({fact})", said, answer.cited)

    async def summary(self) -> Answer | Steps:
        if isinstance(found := self.lookup("overview"), Steps):
            return found
        if not (passages := passages_in(found.result)):
            return self.nothing
        question = self.state.question
        said = await self.say(prompts.SUMMARISE, [HumanMessage(forms.shown(question, passages))])
        given = numbers(" ".join(f"{p.heading} {p.text}" for p in passages))
        kept = [s for _, s in sentences(said) if numbers(s) <= given and s[-1] in '.!?)"']
        text = " ".join(kept)
        if forms.NOT_STATED in said or not (cited := covering(text, question, passages)):
            return self.nothing
        part = "" if parsed(found.result).get("is_whole") else " (From part of the text.)"
        return Answer(text + part, text, cited)

    async def say(
        self,
        prompt: prompts.Prompt,
        messages: Sequence[BaseMessage],
        grammar: str = "",
        **more: object,
    ) -> str:
        fixed = prompt.turns
        options = {"max_tokens": _MAX_TOKENS, "fixed_turns": len(fixed), **more}
        held = {"grammar": grammar} if grammar else {}
        request = ModelRequest(prompt.instructions, [*fixed, *messages], options=options | held)
        reply = await self.ask(request)
        is_cut = reply.response_metadata.get("finish_reason") == "length"
        return "" if is_cut and grammar else reply.text.strip()
