"""`loopcap qa` on its second use, against a plain ReAct loop: `python -m benchmarks.qa_speed`.

Both answer the sample question in a new process, with the same weights, threads and tools. The
plain loop is llama.cpp alone with the model card's prompt, and keeps its cache between turns.
Needs Linux or macOS.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

from loopcap.agents.qa.facts import Facts
from loopcap.agents.qa.load import Source
from loopcap.agents.qa.tools import NAMES, Tools

QUESTION = "Is login_redirect flaky or genuinely broken? Compare it with checkout_pay."
MAX_TURNS = 4
# From the model card of SmolLM2-1.7B-Instruct (Apache-2.0).
CARD_PROMPT = """\
You are an expert in composing functions. You are given a question and a set of possible \
functions. \nBased on the question, you will need to make one or more function/tool calls to \
achieve the purpose. \nIf none of the functions can be used, point it out and refuse to answer. \n\
If the given question lacks the parameters required by the function, also point it out.

You have access to the following tools:
<tools>TOOLS</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
The example format is as follows. Please make sure the parameter type is correct. If no function \
call is needed, please make the tool calls an empty list '[]'.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>"""


def plain_loop(weights: str, threads: int, tools: str) -> str:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel = weights, 4096, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.hostnames, params.warmup, params.verbosity = ["127.0.0.1"], False, 1
    server, facts = xllamacpp.Server(params), Facts(Source(sample=True))
    messages = [
        {"role": "system", "content": CARD_PROMPT.replace("TOOLS", tools)},
        {"role": "user", "content": QUESTION},
    ]
    for _ in range(MAX_TURNS):
        request = {"messages": messages, "temperature": 0, "max_tokens": 256}
        text = str(server.handle_chat_completions(request)["choices"][0]["message"]["content"])
        if not (calls := re.search(r"<tool_call>(\[\s*\{.*\])</tool_call>", text, re.DOTALL)):
            break
        results = f"Results:\n{run_calls(calls[1], facts)}\n\nNow answer the question in words."
        messages += [{"role": "assistant", "content": text}, {"role": "user", "content": results}]
    return text


def run_calls(written: str, facts: Facts) -> str:
    tools: dict[str, Any] = {name: getattr(Tools(lambda: facts), name) for name in NAMES}
    try:
        return "\n".join(tools[call["name"]](**call["arguments"]) for call in json.loads(written))
    except Exception as error:
        return f"Error: {error}"


def is_right(answer: str) -> bool:
    def says(test: str, verdict: str) -> bool:
        return bool(
            re.search(rf"{test}\W* (test )?is (\w+ly |a )?{verdict}", answer, re.IGNORECASE)
        )

    return says("login_redirect", "flaky") and says("checkout_pay", "broken")


def timed(name: str, *arguments: str) -> tuple[float, float]:
    """Run a module, print its row, and return its seconds and CPU seconds."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, used = time.perf_counter(), cpu()
    ran = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    if ran.returncode:
        sys.exit(ran.stderr)
    seconds, used = time.perf_counter() - started, cpu() - used
    answer = " ".join(ran.stdout.split())
    right = "yes" if is_right(answer) else "no"
    print(f"| {name} | {seconds:.1f} | {used:.1f} | {right} | {answer} |", flush=True)
    return seconds, used


def compare(model: str) -> None:
    from loopcap.agent import program_of
    from loopcap.agents import qa_agent
    from loopcap.models.local import cores, weights

    path = weights.prepare(weights.resolve(model.partition(":")[2]))
    tools = [tool.offer for tool in program_of(qa_agent(sample=True)).loop.tools.values()]
    print("| | Seconds | CPU seconds | Right | Answer |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        ask = ("loopcap", "qa", "--sample", QUESTION, "--model", model, "--db", f"{scratch}/db")
        timed("loopcap qa, first use", *ask)
        ours = timed("loopcap qa, second use", *ask)
    setup = (str(path), str(cores.thread_count()), json.dumps(tools))
    plain = timed("plain loop", "benchmarks.qa_speed", "--plain", *setup)
    print(f"\n{plain[0] / ours[0]:.1f} times as fast; {plain[1] / ours[1]:.1f} times less CPU.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local", help="local, or local:PATH.gguf")
    parser.add_argument("--plain", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        weights, threads, tools = options.plain
        print(plain_loop(weights, int(threads), tools))
    else:
        compare(options.model)


if __name__ == "__main__":
    main()
