"""The ways in which models have learnt to be offered tools, and to call them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

CALL = "<tool_call>"


@dataclass(frozen=True)
class Format:
    rules: str  # opens the system turn, so that all agents share its cached reading
    offer: str  # lists the tools, in place of TOOLS
    first: str  # before the first call
    between: str
    last: str
    reply_opening: str = ""  # of a reply without a thought
    is_single_turn: bool = False  # it never learnt to read results and go on


# The tags and the words around them are those of SmolLM3's chat template (Apache-2.0).
TAGGED = Format(
    rules=(
        "You get facts and do things by calling tools, one step at a time. Never guess an id or "
        "another argument: get it from another tool first, or else ask the user. If a request has "
        "a condition, look up the facts before you act. Do only what the user asked for. If no "
        "tool does exactly that, call none and say that you cannot. When you have all that you "
        "need, answer in a sentence or two, in the user's language."
    ),
    offer=(
        "### Tools\n\nYou may call one or more functions to assist with the user query.\n"
        "You are provided with function signatures within <tools></tools> XML tags:\n\n"
        "<tools>\nTOOLS\n</tools>\n\nFor each function call, return a json object with function "
        "name and arguments within <tool_call></tool_call> XML tags:\n<tool_call>\n"
        '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>'
    ),
    first=f"{CALL}\n",
    between=f"\n</tool_call>\n{CALL}\n",
    last="\n</tool_call>",
)
SMOLLM3 = replace(
    TAGGED,
    rules=f"## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n{TAGGED.rules}",
    reply_opening="<think>\n\n</think>\n",
)
THINKING = "## Metadata\n\nReasoning Mode: /think\n\n## Custom Instructions\n\n"  # for SmolLM3
# SmolLM2 learnt to call tools under these words, which are from its model card (Apache-2.0).
SMOLLM2 = Format(
    rules=(
        "You are an expert in composing functions. You are given a question and a set of possible "
        "functions. \nBased on the question, you will need to make one or more function/tool "
        "calls to achieve the purpose. \nIf none of the functions can be used, point it out and "
        "refuse to answer. \nIf the given question lacks the parameters required by the function, "
        "also point it out.\n\nThe output MUST strictly adhere to the following format, and NO "
        "other text MUST be included.\nThe example format is as follows. Please make sure the "
        "parameter type is correct. If no function call is needed, please make the tool calls an "
        "empty list '[]'.\n<tool_call>[\n"
        '{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},\n'
        "... (more tool calls as required)\n]</tool_call>"
    ),
    offer="You have access to the following tools:\n<tools>TOOLS</tools>",
    first=f"{CALL}[",
    between=", ",
    last="]</tool_call>",
    is_single_turn=True,
)


def of_template(template: str, abilities: Mapping[str, bool]) -> Format | None:
    """Return the format for a chat template, or None if the template writes calls itself."""
    if "named SmolLM" in template:
        return SMOLLM3 if "xml_tools" in template else SMOLLM2
    return None if abilities["supports_tools"] else TAGGED


def chatml(turns: Iterable[Mapping[str, Any]]) -> str:
    """Write SmolLM3's prompt.

    Its own template drops calls from the history, and begins with the date and the thinking
    mode, either of which would spoil a cached prefix.
    """
    written = (f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in turns)
    return "".join(written) + "<|im_start|>assistant\n"
