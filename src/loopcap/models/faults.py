"""Telling one failure of a model call from another, whichever client raised it."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from langchain_core import exceptions

from loopcap.errors import PromptTooLongError
from loopcap.text import brief, redact

Kind = Literal[
    "mistake",  # the server could not read what the model wrote
    "too_long",
    "reply_limit",  # the request allows a longer reply than the server does
    "rate_limit",
    "outage",
    "key",
    "credit",  # the account has no money or quota left
    "name",
    "declined",  # the model would not answer
    "refused",
]

CURES: dict[Kind, str] = {
    "key": "Set {key_env} to a key that may use this model.",
    "credit": "Add credit or raise the limit in the provider's billing, or use another model.",
    "name": "Check the model's name (--model or LOOPCAP_MODEL) and its base URL.",
    "outage": "Check that the server is up and reachable, then send the message again.",
    "rate_limit": "Wait a while, then send the message again.",
    "too_long": "Shorten the message, or use a model with a larger window.",
    "reply_limit": "Lower the limit on a reply (--max-reply-tokens, or max_tokens).",
    "declined": "Word the request another way, or use another model.",
    "refused": "Run `loopcap doctor` with this model to see what it takes.",
}

# Servers have no codes for these, so their words are all there is to go by.
_TOO_LONG = re.compile(
    r"context.{0,12}(length|window|size|limit)|(prompt|input) (is )?too long"
    r"|too many (input )?tokens|maximum.{0,30}(model|input|prompt) length|token count.{0,40}exceeds"
    r"|exceeds? model maximum|reduce the length of the messages",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:length is|limit is|limit|size \(|length of|length \(|tokens >|allowed \(|maximum \()"
    r" ?(\d{1,3}(?:,\d{3})+\b|\d{3,})",
    re.IGNORECASE,
)
_REPLY_LIMIT = re.compile(
    r"(?:max_(?:completion_|output_)?tokens.{0,80}?(?:or equal to|at most|<=|\d >|\[1,)"
    r"|too large.{0,200}?output tokens per minute.{0,20}?Limit)\W{0,3}(\d{2,})",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credits)|credit.balance|spend(ing)?.limit|billing_(hard|not)"
    r"|specified (api|workspace) usage limits|Quota exceeded.{0,200}limit: 0\b|quotaId\W+\w*PerDay",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api.key.(not valid|invalid|expired)", re.I)
_WAIT = re.compile(r"try (?:again )?in (?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?)(m?s))?", re.I)
_NETWORK = re.compile("Connect|Timeout|Transport|Network")
_MISTAKES = ("tool_use_failed", "output_parse_failed", "json_validate_failed")
_STATUS_OF_CLASS = {
    exceptions.ModelAuthenticationError: 401,
    exceptions.ModelPermissionDeniedError: 403,
    exceptions.ModelNotFoundError: 404,
    exceptions.ModelRateLimitError: 429,
}
_STATUS_OF_TYPE = {"overloaded_error": 529, "api_error": 500, "rate_limit_error": 429}


@dataclass(frozen=True)
class Fault:
    kind: Kind
    text: str
    wait: float | None = None  # as long as the server asked for
    limit: int | None = None  # the window, or the longest reply, that the server named
    generation: str = ""  # what the model wrote, for a mistake

    def advice(self, model: str, key_env: str) -> str:
        cure = CURES.get(self.kind, "").format(key_env=key_env)
        return f"{model}: {self.text.rstrip('.')}. {cure}".strip()


def classify(error: Exception, key: str | None) -> Fault:
    text = brief(redact(str(error), key), 500) or type(error).__name__
    body = getattr(error, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else None
    details: Mapping[str, Any] = body if isinstance(body, dict) else {}
    status, code = _status(error, details), details.get("code")
    said = f"{error} {details}"[:8000]

    if code in _MISTAKES or "error parsing tool call" in text:  # Ollama's has status 500.
        return Fault("mistake", text, generation=str(details.get("failed_generation") or ""))
    if status == 402 or (status in (400, 403, 429, 502) and _NO_CREDIT.search(said)):
        return Fault("credit", text)
    if found := _REPLY_LIMIT.search(said):
        return Fault("reply_limit", text, limit=int(found[1]))
    if (
        isinstance(error, PromptTooLongError | exceptions.ContextOverflowError)
        or status == 413
        or "request too large" in said.lower()  # This one is a 429 that no wait cures.
        or (status != 429 and _TOO_LONG.search(said))
    ):
        limit = _WINDOW.search(said)
        return Fault("too_long", text, limit=int(limit[1].replace(",", "")) if limit else None)
    if status in (401, 403) or _BAD_KEY.search(said):
        return Fault("key", text)
    if status == 404 or code in ("model_not_found", "model_decommissioned", "invalid_model"):
        return Fault("name", text)
    if code in ("content_filter", "invalid_prompt") or isinstance(
        error, exceptions.ModelRefusalError
    ):
        return Fault("declined", text)
    if status in (429, 498):
        return Fault("rate_limit", text, wait=_wait(error, said))
    passing = _may_pass(error, status, details)
    return Fault("outage" if passing else "refused", text, wait=_wait(error, said))


def _status(error: BaseException, details: Mapping[str, Any]) -> int | None:
    """Find the HTTP status wherever a client keeps it."""
    response = getattr(error, "response", None)
    places = [
        getattr(error, "status_code", None),
        getattr(response, "status_code", None),
        getattr(error, "code", None),
        isinstance(response, dict) and response.get("ResponseMetadata", {}).get("HTTPStatusCode"),
        _STATUS_OF_TYPE.get(str(details.get("type"))),  # An error in mid-stream comes with 200.
        *(status for kind, status in _STATUS_OF_CLASS.items() if isinstance(error, kind)),
    ]
    found = next((int(s) for s in places if isinstance(s, int) and 300 <= s < 600), None)
    return found or (error.__cause__ and _status(error.__cause__, {})) or None


def _may_pass(error: Exception, status: int | None, details: Mapping[str, Any]) -> bool:
    if _headers(error).get("x-should-retry") == "false":
        return False
    if status == 422:  # Groq's may pass. A validator's list of wrong fields does not.
        return "detail" not in str(details)
    if status:
        return status in (408, 409) or (status >= 500 and status != 501)
    return getattr(error, "is_retryable", False) or any(
        _NETWORK.search(kind.__name__) for kind in type(error).__mro__
    )


def _headers(error: Exception) -> Mapping[str, str]:
    return getattr(getattr(error, "response", error), "headers", None) or {}


def _wait(error: Exception, text: str) -> float | None:
    headers = _headers(error)
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) / unit) >= 0:
                return seconds
    with suppress(ValueError):
        return max(
            parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0
        )
    if (found := _WAIT.search(text)) and any(found.groups()):
        hours, minutes, seconds = (float(part or 0) for part in found.groups()[:3])
        return hours * 3600 + minutes * 60 + seconds / (1000 if found[4] == "ms" else 1)
    return None
