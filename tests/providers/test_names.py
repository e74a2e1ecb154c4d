"""From a name and the environment to an address and a key."""

import pytest
from typer.testing import CliRunner

from loopcap import load_model
from loopcap.cli.app import app
from loopcap.errors import UsageError
from loopcap.models.providers.endpoints import find_endpoint
from tests.core.canned import says

AZURE = "https://shop.openai.azure.com"


@pytest.mark.parametrize(
    ("name", "variables", "url"),
    [
        ("openai:m", {"OPENAI_BASE_URL": "https://gate.test/v1/"}, "https://gate.test/v1"),
        ("anthropic:m", {"ANTHROPIC_BASE_URL": "https://gate.test"}, "https://gate.test"),
        ("groq:m", {"GROQ_BASE_URL": "https://gate.test"}, "https://gate.test/openai/v1"),
        ("ollama:m", {"OLLAMA_HOST": ":11500"}, "http://127.0.0.1:11500"),
        ("ollama:m", {"OLLAMA_HOST": "[::1]"}, "http://[::1]:11434"),
        ("ollama:m", {"OLLAMA_HOST": "localhost/"}, "http://localhost:11434"),
        ("azure:m", {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/"}, f"{AZURE}/openai/v1"),
        (
            "azure:m",
            {"AZURE_OPENAI_ENDPOINT": AZURE, "OPENAI_API_VERSION": "2025-04-01"},
            f"{AZURE}/openai/deployments/m?api-version=2025-04-01",
        ),
    ],
)
def test_the_address_comes_from_the_provider_s_own_variable(monkeypatch, name, variables, url):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert find_endpoint(name, None, None).url == url


def test_a_broken_variable_never_sends_the_key_to_the_public_api(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-gateway-s-key")
    monkeypatch.setenv("OPENAI_BASE_URL", "gate.test/v1")
    with pytest.raises(UsageError, match="OPENAI_BASE_URL must look like"):
        load_model("openai:m")


def test_a_gateway_s_headers_are_sent_and_never_shown(server, monkeypatch):
    monkeypatch.setenv("GROQ_CUSTOM_HEADERS", "X-Team: shop\r\nX-Auth: Bearer a:secret\n")
    server.replies.append(says("Hi"))
    model = load_model("groq:m", server.url)
    model.invoke("Go")
    assert [server.headers[0][name] for name in ("X-Team", "X-Auth")] == ["shop", "Bearer a:secret"]
    assert "a:secret" not in repr(model)
    monkeypatch.setenv("GROQ_CUSTOM_HEADERS", "a secret alone")
    with pytest.raises(UsageError, match="GROQ_CUSTOM_HEADERS cannot be sent"):
        load_model("groq:m", server.url)


def test_other_names_go_to_langchain_with_each_setting_under_the_package_s_name(monkeypatch):
    from langchain.chat_models import base
    from langchain_core.language_models import FakeListChatModel

    class Package(FakeListChatModel):
        model: str
        responses: list[str] = ["Hi"]  # noqa: RUF012
        max_output_tokens: int | None = None

    monkeypatch.setattr(base, "_get_chat_model_creator", lambda provider: Package)
    model = load_model("google_genai:gemini-x", max_tokens=50)
    assert (model.model, model.max_output_tokens) == ("gemini-x", 50)
    with pytest.raises(UsageError, match="takes no temperature"):
        load_model("google_genai:gemini-x", temperature=1)


@pytest.mark.parametrize(
    ("name", "cure"), [("cohere:command", "langchain-cohere"), ("opnai:m", "openai:NAME")]
)
def test_a_name_that_cannot_be_loaded_says_why(name, cure):
    with pytest.raises(UsageError, match=cure):
        load_model(name)


def test_the_flags_reach_the_request(server, db, tmp_path):
    (tmp_path / "flagged.py").write_text("from loopcap import Agent\nagent = Agent()")
    server.replies.append(says("Hi"))
    command = ["run", f"{tmp_path}/flagged.py:agent", "Go", "--db", str(db)]
    command += ["--model", "openai:m", "--base-url", server.url]
    flags = ["--temperature", "0.5", "--max-reply-tokens", "70", "--reasoning", "low"]
    assert CliRunner().invoke(app, command + flags).exit_code == 0
    sent = [server.bodies[0][name] for name in ("temperature", "max_tokens", "reasoning_effort")]
    assert sent == [0.5, 70, "low"]
