"""The manual's examples work, its reference is current, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
import yaml
from langchain_core.utils.function_calling import convert_to_openai_tool
from opentelemetry import trace

import loopcap
from loopcap.models import guard
from loopcap.testing import ScriptedModel, call, load_cases
from tests.acceptance.fake_provider import example

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(*languages):
    fenced = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(fenced, page.read_text("utf-8"), re.S | re.M))
    ]


class Eager(ScriptedModel):
    """Calls the last tool on offer, with large numbers, and then answers."""

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **options):
        reply = "Hello."
        if tools and messages[-1].type == "human":
            offer = convert_to_openai_tool(tools[-1])["function"]
            args = example(offer["parameters"], 500, offer["parameters"])
            reply = {**call(offer["name"], **args), "id": "call_1"}
        self.replies.append(reply)
        return super()._generate(messages)


@pytest.mark.parametrize("code", blocks("python", "py"))
def test_an_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(guard, "load_model", lambda *_, **__: Eager())
    monkeypatch.setattr(loopcap, "load_model", guard.load_model)
    monkeypatch.setattr(trace, "set_tracer_provider", lambda _: None)  # It could never be unset.
    Path("example.py").write_text(code, "utf-8")
    names = runpy.run_path("example.py", run_name="__main__")
    if "agent.resume(" in code:
        outcome = names["outcome"]
        assert (outcome.status, [d.verdict for d in outcome.decisions]) == ("answered", ["approve"])


@pytest.mark.parametrize("code", blocks("json", "yaml"))
def test_data_is_well_formed(code, tmp_path):
    assert yaml.safe_load(code)
    if "message:" in code:
        (tmp_path / "cases.yaml").write_text(code)
        assert load_cases(tmp_path / "cases.yaml")


def test_the_reference_is_current():
    for file, text in runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]().items():
        assert file.read_text("utf-8") == text, "Run `make reference`."


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
