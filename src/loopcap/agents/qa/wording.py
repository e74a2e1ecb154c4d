"""The prompt with which a small model words an answer.

It is slow to read and easily led, so it gets the conclusions and nothing else. A grammar opens
each test's sentence with its verdict, so that none is left out, and lets it quote only the real
error. The reasons and the advice are its own words.
"""

from collections.abc import Sequence

from langchain_core.messages import HumanMessage

from loopcap.agents.qa.facts import Facts
from loopcap.hooks import ModelRequest
from loopcap.text import brief, grammar_literal

_INSTRUCTIONS = """\
You explain test results to a developer. Use only the facts given, and quote errors exactly.

Facts: save_draft is broken: it failed the last 4 runs in a row. Error: KeyError: 'title'
Question: Is save_draft just flaky?
Answer: save_draft is broken, because it failed the last 4 runs in a row. \
It fails with "KeyError: 'title'".

Facts: The verdict on sync_mail is unsure: it failed in its only run, which is too little to \
tell. Rerun it on the same commit. Error: expected 3 but got 2
Question: Why does sync_mail fail?
Answer: The verdict on sync_mail is unsure, because it failed in its only run. It failed with \
"expected 3 but got 2". Rerun it on the same commit to tell.

Facts: upload is flaky: it passed on a retry in 2 runs. Error: socket closed
Facts: resize is broken: it failed all 8 of its runs. Error: width was 0
Question: Compare upload and resize.
Answer: upload is flaky, because it passed on a retry in 2 runs; its error was "socket closed". \
resize is broken, because it failed all 8 of its runs; its error was "width was 0"."""

# A full stop ends a sentence, unless it is inside a number or a name.
_WORDS = r'words ::= ([^."\n] | "." [^ ."\n])+'
_TOKENS_A_SENTENCE = 90


def wording_prompt(question: str, tests: Sequence[str], facts: Facts) -> ModelRequest:
    lines, sentences = [], []
    for test in tests:
        error = facts.error(test)
        lines.append(f"Facts: {facts.conclusion(test)}{error and f' Error: {error}'}")
        quote = grammar_literal(f'"{error}"')
        ending = f'{quote}? "."' if error and len(tests) > 1 else '"."'
        sentences += [
            f"{grammar_literal(f'{said}, ')} words {ending}" for said, _ in facts.verdicts(test)
        ]
        if len(tests) == 1 and error:
            sentences.append(f'"It " ("failed" | "fails") " with " {quote} "."')
        if len(tests) == 1 and "Rerun" in facts.conclusion(test):
            sentences.append('"Rerun " words "."')
    grammar = "root ::= " + ' " " '.join(sentences) + f"\n{_WORDS}"
    asked = "\n".join([*lines, f"Question: {brief(question, 300)}"])
    options = {"grammar": grammar, "max_tokens": _TOKENS_A_SENTENCE * len(sentences)}
    return ModelRequest(_INSTRUCTIONS, [HumanMessage(asked)], options=options)
