"""The wait for each ready agent on the embedded model: `python -m benchmarks.first_words`.

The model is loaded, and each agent has answered another message, so its fixed prompt is read.
"""

import tempfile
import time

from loopcap import load_model
from loopcap.agents import docs_agent, qa_agent, support_agent
from loopcap.events import TextDelta
from loopcap.plan_agent import plan_agent

ASKED = {
    qa_agent: ("Which tests are flaky?", "Why does checkout_pay fail?"),
    docs_agent: ("When was GPT-3 released?", "Who introduced the Transformer?"),
    support_agent: ("Where is my desk lamp?", "Have my mugs shipped?"),
    plan_agent: ("What is 17 times 23?", "What is 15% of 240?"),
}


def waits(agent, message: str, context: dict[str, str]) -> tuple[float, float]:
    """Return the seconds to the answer's first word and to its end."""
    started, first = time.perf_counter(), None
    for event in agent.stream(message, context=context):
        if first is None and isinstance(event, TextDelta):
            first = time.perf_counter() - started
    whole = time.perf_counter() - started
    return first or whole, whole


def main() -> None:
    model = load_model("local")
    print("| Agent | First word | Whole answer |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for build, messages in ASKED.items():
            agent = build(sample=True, model=model, db=f"{folder}/threads.db")
            context = {"customer_id": "c1"} if build is support_agent else {}
            _, (first, whole) = (waits(agent, message, context) for message in messages)
            name = build.__name__.removesuffix("_agent")
            print(f"| {name} | {first:.1f} s | {whole:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
