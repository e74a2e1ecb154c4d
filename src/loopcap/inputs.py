"""Turning what a caller passes to `run` into a message that can be stored."""

import json
import os
from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    convert_to_messages,
    messages_to_dict,
)

from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.outcome import Outcome
from loopcap.store.inbox import Message, thread_for_key
from loopcap.store.records import new_id
from loopcap.text import brief, storable, storable_json
from loopcap.tools.results import file_block

File = str | os.PathLike[str] | bytes
MAX_FILES = 20
MAX_FILE_BYTES = 20_000_000  # for all the files of a message, which is what providers take
MAX_HISTORY_CHARS = 30_000_000


def message_of(
    agent: str | None,
    given: str | HumanMessage,
    thread_id: str | None,
    context: Mapping[str, Any] | None = None,
    key: str | None = None,
    owner: str | None = None,
    budget: Budget | None = None,
    history: Iterable[Any] = (),
    files: Iterable[File] = (),
) -> Message:
    text, blocks = _parts(given)
    blocks += read_files([files] if isinstance(files, str | bytes | os.PathLike) else list(files))
    if (
        len(blocks) > MAX_FILES
        or sum(len(b.get("base64", "")) for b in blocks) * 0.75 > MAX_FILE_BYTES
    ):
        raise _too_large()
    if budget is not None and not isinstance(budget, Budget):
        raise UsageError("The budget must be a loopcap.Budget, such as Budget(cycles=3).")
    if thread_id is None:
        thread_id = thread_for_key(owner, agent, key) if isinstance(key, str) else new_id("t_")
    limits = asdict(budget) if budget else {}
    return Message(thread_id, text, context or {}, key, owner, blocks, _earlier(history), limits)


def read_files(files: Sequence[File]) -> list[dict[str, Any]]:
    if len(files) > MAX_FILES:
        raise _too_large()
    return [_read(file) for file in files]


def _read(file: File) -> dict[str, Any]:
    name, data = "", file
    if not isinstance(data, bytes):
        try:
            name = (path := Path(data).expanduser()).name
            with path.open("rb") as opened:
                data = opened.read(MAX_FILE_BYTES + 1)
        except (OSError, TypeError, ValueError) as error:
            why = getattr(error, "strerror", "it is not a path")
            raise UsageError(
                f"Cannot read {brief(str(file), 200)}: {why}. Give a path or bytes."
            ) from None
    return _block(data, name)


def decoded_files(files: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """Read files that came over the network, each as its name and its bytes in base64."""
    try:
        read = [(b64decode(data, validate=True), storable(name)) for name, data in files]
    except ValueError:
        raise UsageError("A file's data is not base64. Encode it, without line breaks.") from None
    if len(read) > MAX_FILES or sum(len(data) for data, _ in read) > MAX_FILE_BYTES:
        raise _too_large()
    return [_block(*file) for file in read]


def _block(data: bytes, name: str) -> dict[str, Any]:
    if len(data) > MAX_FILE_BYTES:
        raise _too_large()
    if block := file_block(data, name):
        return block
    raise UsageError(
        f"{name or 'A file'} is not a PNG, JPEG, GIF, WebP or PDF. Convert it, or put its text "
        "in the message."
    )


def _too_large() -> UsageError:
    return UsageError(
        f"A message can have {MAX_FILES} files of {MAX_FILE_BYTES // 10**6} MB in all. Send fewer "
        "or smaller ones."
    )


def _parts(given: object) -> tuple[str, list[dict[str, Any]]]:
    if isinstance(given, str):
        return given, []
    if not isinstance(given, HumanMessage):
        raise UsageError(
            f"The message is a {type(given).__name__}. Give text or a HumanMessage, and pass "
            "earlier messages as history=."
        )
    blocks = [dict(block) for block in given.content_blocks if block["type"] != "text"]
    if other := next((b["type"] for b in blocks if b["type"] not in ("image", "file")), None):
        raise UsageError(f"The message holds {other} content. Only text, images and PDFs are sent.")
    return str(given.text), storable_json(blocks)


def _earlier(history: Iterable[Any]) -> list[dict[str, Any]]:
    given: list[Any] = []
    for item in [history] if isinstance(history, str) else history:
        if isinstance(item, Outcome):
            given += [HumanMessage(item.input), AIMessage(item.answer)]
        else:
            given.append(item)
    try:
        messages = convert_to_messages(given)
        plain: list[dict[str, Any]] = storable_json(messages_to_dict(messages))
    except (ValueError, NotImplementedError, LookupError) as error:
        raise UsageError(
            f"The history is not a list of messages: {brief(str(error), 200)} Give LangChain "
            'messages, or dicts such as {"role": "user", "content": "Hi"}.'
        ) from None
    if len(json.dumps(plain)) > MAX_HISTORY_CHARS:
        raise UsageError(f"A history can have {MAX_HISTORY_CHARS:,} characters. Shorten it.")
    if not _is_whole(messages):
        raise UsageError("In the history, each tool call must be followed by exactly one result.")
    return plain


def _is_whole(messages: Sequence[BaseMessage]) -> bool:
    unanswered: list[str | None] = []
    for message in messages:
        if (answered := getattr(message, "tool_call_id", None)) in unanswered:
            unanswered.remove(answered)
        elif unanswered or answered:
            return False
        else:
            unanswered = [call["id"] for call in getattr(message, "tool_calls", ())]
    return not unanswered
