"""Telling one failure of a model call from another, whichever client raised it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.exceptions import ContextOverflowError

from loopcap.errors import PromptTooLongError
from loopcap.text import brief, redact

Kind = Literal["mistake", "too_long", "rate_limit", "outage", "key", "name", "refused"]

_TOO_LONG = re.compile(
    r"context.{0,12}(length|window|size)|prompt (is )?too long|too many tokens|request too large"
    r"|maximum.{0,30}(model|input) length",
    re.IGNORECASE,
)
_LIMIT = re.compile(r"(?:length is|limit|size \(|length of|tokens >) ?(\d{3,})", re.IGNORECASE)
_WAIT = re.compile(r"try again in (?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?)(m?s))?", re.I)
_NETWORK = re.compile("Connect|Timeout|Transport|Network")


@dataclass(frozen=True)
class Fault:
    kind: Kind
    text: str
    wait: float | None = None  # as long as the server asked for
    limit: int | None = None  # the window that the server named
    generation: str = ""  # what the model wrote, for a mistake


def classify(error: Exception, key: str | None) -> Fault:
    text = brief(redact(str(error), key), 500) or type(error).__name__
    status = getattr(error, "status_code", None)
    body = getattr(error, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else None
    details: Mapping[str, Any] = body if isinstance(body, dict) else {}
    code = details.get("code")

    if code in ("tool_use_failed", "output_parse_failed", "json_validate_failed") or (
        "error parsing tool call" in text  # Ollama sends this one with status 500.
    ):
        return Fault("mistake", text, generation=str(details.get("failed_generation") or ""))
    if (
        isinstance(error, PromptTooLongError | ContextOverflowError)
        or status == 413
        or (status != 429 and _TOO_LONG.search(f"{code} {text}"))
    ):
        limit = _LIMIT.search(text)
        return Fault("too_long", text, limit=int(limit[1]) if limit else None)
    if status in (401, 403) or code == "invalid_api_key":
        return Fault("key", text)
    if status == 404 or code in ("model_not_found", "model_decommissioned"):
        return Fault("name", text)
    if status in (429, 498) and code != "insufficient_quota":
        return Fault("rate_limit", text, wait=_wait(error, text))
    if isinstance(status, int):
        passing = status >= 500 or status in (408, 409, 422)
    else:
        passing = getattr(error, "is_retryable", False) or any(
            _NETWORK.search(kind.__name__) for kind in type(error).__mro__
        )
    return Fault("outage" if passing else "refused", text, wait=_wait(error, text))


def _wait(error: Exception, text: str) -> float | None:
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    with suppress(ValueError):
        if (seconds := float(headers.get("retry-after", ""))) >= 0:
            return seconds
    if (found := _WAIT.search(text)) and any(found.groups()):
        hours, minutes, seconds = (float(part or 0) for part in found.groups()[:3])
        return hours * 3600 + minutes * 60 + seconds / (1000 if found[4] == "ms" else 1)
    return None
