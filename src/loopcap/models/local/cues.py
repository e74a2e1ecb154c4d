"""What plain English says about a request or a tool, where a small model would miss it."""

import re

from loopcap.models.local.request import Tool

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_READS = re.compile(r"get|list|find|search|look|lookup|fetch|read|show|check|status|info|details")
_ACTS = re.compile(
    r"approve|book|buy|cancel|charge|close|create|delete|deploy|drop|email|issue|pay|place|post|"
    r"publish|refund|remove|reset|restart|schedule|sell|send|set|start|stop|transfer|update|write"
)
_ENQUIRY = re.compile(
    r"\W*(what|where|when|who|which|why|how|is|are|was|were|has|have|did|does)\b[^.?!]*\??\s*",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"(?<!check )(?<!see )(?<!me )(?<!know )"
    r"\b(if|unless|provided that|as long as) (?!you |possible)"
    r"(.{1,200}?)(?:[,;.?!](?:\s|$)| then |$)",
    re.IGNORECASE,
)
_SEQUENCE = re.compile(r"\b(?:then|after|afterwards|result)\b", re.IGNORECASE)


def words(text: str) -> list[str]:
    """The words of prose, or of a name in snake_case or camelCase."""
    return [word.lower() for word in _WORD.findall(text)]


def stems(text: str) -> set[str]:
    return {word.rstrip("s")[:4] for word in words(text) if len(word) > 2}


def reads(tool: Tool) -> bool:
    return any(_READS.fullmatch(word) for word in words(tool["name"]))


def action(tool: Tool) -> str:
    """The verb, if the tool is named for changing something."""
    verb = "".join(words(tool["name"])[:1])
    return verb if _ACTS.fullmatch(verb) and not reads(tool) else ""


def takes_any_question(tool: Tool) -> bool:
    return tool["parameters"].get("required") in (["query"], ["question"], ["q"])


def rules_out(request: str, tool: Tool) -> bool:
    """Neither "Where is my refund?" nor "Do not refund it" asks for a refund."""
    if not (verb := action(tool)):
        return False
    refusal = rf"(?:\bnot|n.t|\bdont|\bnever|\bwithout|\bno)(?: want| need)?(?: to| an?)? {verb}"
    return bool(_ENQUIRY.fullmatch(request) or re.search(refusal, request, re.IGNORECASE))


def condition(request: str) -> tuple[str, bool] | None:
    """The clause that an action depends on, and whether it must be true or false."""
    found = _CONDITION.search(request)
    return (found[2], found[1].lower() != "unless") if found else None


def has_stages(request: str) -> bool:
    """Whether a later call depends on what an earlier one returns."""
    return bool(condition(request) or _SEQUENCE.search(request))
