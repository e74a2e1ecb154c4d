"""A result is never abridged in silence, and reading it never fails the call."""

import asyncio
import io
import itertools
import json
import sqlite3
import threading
from base64 import b64encode
from collections import UserString, deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import numpy
import pytest
import sqlalchemy
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, SecretStr

from loopcap import ToolContext, tool
from loopcap.tools import results
from loopcap.tools.results import ToolResult, file_block

PNG = b"\x89PNG\r\n\x1a\n and so on"
IMAGE = {"type": "image", "base64": b64encode(PNG).decode(), "mime_type": "image/png"}
LONG = list(range(2000))


@pytest.fixture(params=["plain", "async", "langchain", "async langchain"])
def result_of(request):
    def run(make):
        def give():
            """Give."""
            return make()

        async def give_async():
            """Give."""
            return make()

        source = give_async if "async" in request.param else give
        source = langchain_tool(source) if "langchain" in request.param else source
        return asyncio.run(tool(source).execute({}, ToolContext({}, "r-c", "t", "r")))

    return run


class Plain:
    def __init__(self):
        self.values, self._secret = numpy.array(LONG), "hidden"


@dataclass
class Record:
    digest: bytes
    on: date


class Model(BaseModel):
    value: Any
    pin: SecretStr = SecretStr("1234")


class Markup(str):
    pass


def cursor():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute("select 'Odile' as name, 9431 as owes")


def joined_rows():
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        return connection.exec_driver_sql("select 1 as id, 2 as id").all()


def test_every_value_arrives(result_of):
    for make, expected in [
        (lambda: numpy.array(LONG), LONG),
        (lambda: {"n": numpy.int64(3), (1, 2): Decimal("1.50")}, {"n": 3, "[1,2]": "1.50"}),
        (lambda: numpy.array(["2030-01-02"], "M8[ns]"), ["2030-01-02T00:00:00.000000000"]),
        (lambda: {1: "a", "1": "b"}, [["1", "a"], ["1", "b"]]),
        (lambda: cursor().fetchall(), [{"name": "Odile", "owes": 9431}]),
        (joined_rows, [[["id", 1], ["id", 2]]]),
        (lambda: [map(str, [1]), deque([2]), range(1), {3: 4}.values()], [["1"], [2], [0], [4]]),
        (lambda: [Markup("ab"), UserString("cd"), io.StringIO("e\nf")], ["ab", "cd", "e\nf"]),
        (Plain, {"values": LONG}),
        (lambda: SimpleNamespace(a=numpy.array(LONG)), {"a": LONG}),
        (lambda: Record(b"\xff", date(2030, 1, 2)), {"digest": "base64:/w==", "on": "2030-01-02"}),
        (lambda: Model(value=numpy.array(LONG)), {"value": LONG, "pin": "**********"}),
        (lambda: Model(value=b"\xff"), {"value": "base64:/w==", "pin": "**********"}),
        (lambda: [{"type": "text", "text": "a", "by": "b"}], [dict(type="text", text="a", by="b")]),  # noqa: C408
    ]:
        assert json.loads(result_of(make).text) == expected


def test_a_cursor_is_read_in_the_thread_that_made_it():
    result = asyncio.run(tool(cursor).execute({}, ToolContext({}, "r-c", "t", "r")))
    assert result.text == '[{"name":"Odile","owes":9431}]'


def test_a_data_frame_arrives_whole(result_of):
    frame = pytest.importorskip("pandas").DataFrame({"n": LONG})
    assert json.loads(result_of(lambda: frame).text)["data"] == [[n] for n in LONG]
    assert json.loads(result_of(lambda: frame["n"]).text)["data"] == LONG


def test_nothing_and_emptiness_stay_apart(result_of):
    assert result_of(lambda: None) == ToolResult("Done.", is_none=True)
    assert result_of(lambda: "") == ToolResult("")
    assert result_of(list) == ToolResult("[]")
    failed = ToolMessage("No.", tool_call_id="c", status="error")
    assert result_of(lambda: failed) == ToolResult("No.", ok=False)


class Broken:
    def __str__(self):
        raise RuntimeError


class Terse:
    def __repr__(self):
        return "<Terse 1>"


def test_what_cannot_be_read_is_said_and_the_rest_is_kept(result_of):
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    for part, note in [
        (cycle, "contains this one"),
        (deep, "nested more than"),
        (Broken(), "could not be read"),
        ((1 / n for n in [0]), "could not be read"),
        (Terse(), "may not be all"),
        (object(), "no JSON form"),
        ("\ud800", "\ufffd"),
    ]:
        result = result_of(lambda part=part: {"id": 481, "part": part})
        assert result.ok and '"id":481' in result.text and note in result.text


@pytest.mark.parametrize("endless", [itertools.count, lambda: (yield from itertools.count())])
def test_an_endless_result_is_cut_with_a_note(result_of, endless, monkeypatch):
    monkeypatch.setattr(results, "MAX_CHARS", 100)
    *items, note = json.loads(result_of(endless).text)
    assert items[:20] == LONG[:20] and "Cut here" in note


def test_a_result_is_read_off_the_event_loop(result_of):
    class Where:
        def __str__(self):
            return str(threading.current_thread() is threading.main_thread())

    assert result_of(Where).text == "False"


def test_images_and_pdfs_become_files(result_of):
    url = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE['base64']}"}}
    for value in (PNG, IMAGE, url, {"photo": PNG}, io.BytesIO(PNG)):
        result = result_of(lambda value=value: value)
        assert result.files == [IMAGE] and IMAGE["base64"] not in result.text
    result = result_of(lambda: [{"type": "text", "text": "A chart."}, IMAGE, b"%PDF-1.7\xff"])
    assert result.text.startswith("A chart.\n[File 1")
    assert [block["type"] for block in result.files] == ["image", "file"]


def test_a_pil_image_becomes_a_file(result_of):
    image = pytest.importorskip("PIL.Image").new("CMYK", (2, 2))
    assert [block["mime_type"] for block in result_of(lambda: image).files] == ["image/png"]


def test_a_file_is_known_by_its_content():
    assert file_block(PNG, "notes.txt") == IMAGE
    assert file_block(b"RIFF\n\0\0\0WEBP")["mime_type"] == "image/webp"
    assert file_block(b"%PDF-1.7", "a.pdf")["extras"] == {"filename": "a.pdf"}
    assert file_block(b"plain words", "photo.png") is None
