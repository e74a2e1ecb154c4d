"""The speed of an embedded turn that calls a tool, against llama.cpp alone.

Both get the same weights, threads, prompt and schema, and both keep the prompt's fixed start.
"""

import argparse
import asyncio
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xllamacpp
from langchain_core.messages import HumanMessage

from loopcap.models.local import EmbeddedModel, formats, prompts, weights
from loopcap.models.local.cores import thread_count
from loopcap.models.local.request import Request

Turn = Callable[[str], dict[str, Any]]  # From a message to the call's name and arguments.
TOOLS = [
    {
        "name": name,
        "description": description,
        "parameters": {
            "type": "object",
            "properties": {key: {"type": "string"}},
            "required": [key],
            "additionalProperties": False,
        },
    }
    for name, description, key in [
        ("get_order", "Look up an order.", "order_id"),
        ("get_weather", "Get a city's weather.", "city"),
    ]
]
STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
MESSAGES = [
    "Where is order 17?",
    "Is it raining in Oslo?",
    "Has order 902 left?",
    "Lima's weather?",
]


def bare(path: Path) -> Turn:
    """xllamacpp in this process with its own defaults, writing the whole call under a grammar."""
    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.verbosity = str(path), 4096, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = thread_count()
    params.api_keys = [os.urandom(16).hex()]
    server, form = xllamacpp.Server(params), formats.SMOLLM3
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": tool["name"]}, "arguments": tool["parameters"]},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for tool in TOOLS
    ]
    # Without the tags around the call, which is in its favour.
    grammar = f"%llguidance {{}}\nstart: %json {json.dumps({'anyOf': calls, 'x-guidance': STYLE})}"

    def turn(message: str) -> dict[str, Any]:
        request = Request.of([HumanMessage(message)], None, {"tools": TOOLS})
        prompt = formats.chatml(prompts.with_tools(request, form)) + form.reply_opening + form.first
        body = {"prompt": prompt, "grammar": grammar, "temperature": 0, "n_predict": 100}
        return dict(json.loads(server.handle_completions(body)["choices"][0]["text"]))

    return turn


def ours(model: EmbeddedModel) -> Turn:
    def turn(message: str) -> dict[str, Any]:
        options = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
        [call] = model.invoke(message, **options).tool_calls
        return {"name": call["name"], "arguments": call["args"]}

    return turn


def timed(turn: Turn, message: str) -> tuple[float, dict[str, Any]]:
    start = time.perf_counter()
    call = turn(message)
    return time.perf_counter() - start, call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    if (count := parser.parse_args().rounds) < 1:
        parser.error("give at least one round")
    model = EmbeddedModel()
    asyncio.run(model.warm_up())
    turns = [ours(model), bare(weights.prepare(weights.DEFAULT))]
    for turn in turns:
        turn("Find order 1.")
    # The two take turns, so that other load on the machine falls on both.
    rounds = [[timed(turn, MESSAGES[n % len(MESSAGES)]) for turn in turns] for n in range(count)]

    mine, alone = (statistics.median(each[who][0] for each in rounds) for who in (0, 1))
    ratio = statistics.median(theirs[0] / own[0] for own, theirs in rounds)
    same = sum(own[1] == theirs[1] for own, theirs in rounds)
    print("| loopcap | llama.cpp alone | Times as fast | Same call |\n|---|---|---|---|")
    print(f"| {mine:.1f} s | {alone:.1f} s | {ratio:.2f} | {same} of {count} |")
    print(f"\n{thread_count()} threads, median of {count} rounds")


if __name__ == "__main__":
    main()
