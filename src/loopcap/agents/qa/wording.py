"""The prompt with which a small model words an answer.

It is slow to read and easily led, so it gets the conclusions and nothing else. A grammar opens
each test's sentence with its verdict, so that none is left out; the rest is the model's own.
"""

import json
import re
from collections.abc import Sequence

from langchain_core.messages import HumanMessage

from loopcap.agents.qa.facts import Facts
from loopcap.models.caller import Prompt
from loopcap.text import brief

_INSTRUCTIONS = """\
You explain test results to a developer. Use only the facts given, and quote errors exactly.

Facts: save_draft is broken: it failed the last 4 runs in a row. Error: KeyError: 'title'
Question: Is save_draft just flaky?
Answer: save_draft is broken, because it failed the last 4 runs in a row. \
It fails with "KeyError: 'title'".

Facts: The verdict on sync_mail is unsure: it failed in its only run, which is too little to \
tell. Rerun it on the same commit. Error: expected 3 but got 2
Question: Why does sync_mail fail?
Answer: The verdict on sync_mail is unsure, because it failed in its only run, so rerun it on \
the same commit. It failed with "expected 3 but got 2".

Facts: upload is flaky: it passed on a retry in 2 runs. Error: socket closed
Facts: resize is broken: it failed all 8 of its runs. Error: width was 0
Question: Compare upload and resize.
Answer: upload is flaky, because it passed on a retry in 2 runs after a closed socket. \
resize is broken, because it failed all 8 of its runs with a width of 0."""

# A sentence ends at a full stop that is outside quotes and not inside a number or a name.
_SENTENCE = r"""
rest ::= ([^."\n] | "." [^ ."\n] | quote)+ "."
error ::= "It failed with " | "It fails with " | "Its last error was "
quote ::= "\"" [^"\n]+ "\""
"""
_TOKENS_A_SENTENCE = 70


def wording_prompt(question: str, tests: Sequence[str], facts: Facts) -> Prompt:
    lines, sentences = [], []
    for test in tests:
        error = facts.error(test)
        lines.append(f"Facts: {facts.conclusion(test)}{error and f' Error: {error}'}")
        sentences += [f"{_literal(f'{opening}, ')} rest" for opening, _ in facts.verdicts(test)]
    if len(tests) == 1 and facts.error(tests[0]):
        sentences.append("error rest")
    grammar = "root ::= " + ' " " '.join(sentences) + _SENTENCE
    asked = "\n".join([*lines, f"Question: {brief(question, 300)}"])
    options = {"grammar": grammar, "max_tokens": _TOKENS_A_SENTENCE * len(sentences)}
    return Prompt(_INSTRUCTIONS, [HumanMessage(asked)], options=options)


def _literal(text: str) -> str:
    return json.dumps(re.sub(r"[\x00-\x1f]", " ", text), ensure_ascii=False)
