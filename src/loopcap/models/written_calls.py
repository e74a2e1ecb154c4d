"""Telling a tool call that was written as text from an answer that only quotes one.

A model that means to call opens with the call, stops right after it, or uses its template's own
markup. A quotation stands inside the prose, or repeats what the model was shown.
"""

import ast
import json
import re
from collections.abc import Collection, Iterable, Iterator

_NAME = r"(?:functions\.)?(?P<name>[\w-]{1,64})"
# A chat template's markup, and then what only a call has: a name with arguments, or JSON.
_MARKUP = re.compile(
    r"(?:<tool_calls?>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*(?:[\[{<]|[\w.-]{1,64}[(\[{\n<])"
    r"|<function(?:=| name=\")[\w.-]{1,64}\"?\s*[>{]|<\|channel\|>\w{1,16}\s*(?:to=|<\|)"
)
_BARE_MARKUP = ("<tool_call>", "<tool_calls>", "[TOOL_CALLS]", "<|python_tag|>", "<|channel|>")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_JSON_START = re.compile(r"(?:\[\s*)?\{")
_JSON_NAME = re.compile(rf'"(?:name|tool|action|function)"\s*:\s*"{_NAME}"')
_JSON_ARGUMENTS = re.compile(r'"(?:arguments|args|parameters|input|action_input)"\s*:')
_REACT = re.compile(
    rf"^Action: *{_NAME} *(?:\n(?:Action Input|Observation):.*|[(\[{{].*|\Z)", re.MULTILINE
)
_FENCE = re.compile(r"\A`+(?:\w+\n)?|`+\Z")
_LONGEST_PYTHON = 10_000
_MOST_JSON_VALUES = 50


def is_written_call(text: str, tools: Collection[str], shown: Iterable[str] = ()) -> bool:
    """Return whether the text is meant as a call. `shown` is what users and tools have said."""
    bare = _FENCE.sub("", text).strip()
    if bare.startswith(_BARE_MARKUP) and (text == bare or _MARKUP.match(bare)):
        return True
    prose = _CODE.split(text.removesuffix("```"))  # A closing block of code is no quotation.
    if _is_python_call(bare, tools) or any(map(_MARKUP.search, prose)):
        return True
    found = [
        *(m[0] for m in _REACT.finditer(bare) if m["name"] in tools),
        *_json_calls_at_an_end(bare, tools),
    ]
    if not found or any(bare.startswith(call) for call in found):
        return bool(found)
    sources = [_without_spaces(source) for source in shown]
    calls = {_without_spaces(call) for call in found}
    return not all(any(call in source for source in sources) for call in calls)


def _json_calls_at_an_end(text: str, tools: Collection[str]) -> Iterator[str]:
    decoder, end = json.JSONDecoder(), 0
    for _ in range(_MOST_JSON_VALUES):
        if not (opening := _JSON_START.search(text, end)):
            return
        start = opening.start()
        try:
            end = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):  # Broken JSON goes as far as its last brace.
            end = max(text.rfind("}") + 1, opening.end()) if start else len(text)
        written = text[start:end]
        names = _JSON_NAME.findall(written) if _JSON_ARGUMENTS.search(written) else []
        if (start == 0 or end == len(text)) and any(name in tools for name in names):
            yield written


def _is_python_call(text: str, tools: Collection[str]) -> bool:
    if len(text) > _LONGEST_PYTHON or not text.endswith((")", "]")):
        return False
    names = {name.replace("-", "_") for name in tools}
    try:
        whole = ast.parse(text.replace("-", "_"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    first = whole.elts[0] if isinstance(whole, ast.List) and whole.elts else whole
    return isinstance(first, ast.Call) and ast.unparse(first.func).rpartition(".")[2] in names


def _without_spaces(text: str) -> str:
    return "".join(text.split())
