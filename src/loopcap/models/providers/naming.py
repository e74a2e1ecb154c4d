"""From a name such as `groq:openai/gpt-oss-120b` to a chat model."""

import os
from typing import Any

from langchain_core.language_models import BaseChatModel

from loopcap.errors import UsageError
from loopcap.models.providers import packages
from loopcap.models.providers.endpoints import (
    Endpoint,
    checked_url,
    find_endpoint,
    read_headers,
    read_key,
)
from loopcap.models.providers.table import PROVIDERS, Provider
from loopcap.models.settings import Reasoning, Settings

_OLLAMA_DEFAULT_WINDOW = 4096


def default_name() -> str:
    if chosen := os.environ.get("LOOPCAP_MODEL"):
        return chosen
    if os.environ.get("GROQ_API_KEY", "").strip():
        return f"groq:{os.environ.get('LLM_MODEL') or 'openai/gpt-oss-120b'}"
    return "local"


def load_model(
    name: str | None = None,
    base_url: str | None = None,
    *,
    api_key_env: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    reasoning: Reasoning | None = None,
) -> BaseChatModel:
    """Return the LangChain chat model for `provider:name`, or `local` for the embedded one.

    `base_url` points a provider at another server; `api_key_env` names the variable with its key.
    `max_tokens` limits one reply, and `reasoning` is how hard the model thinks.
    """
    settings = Settings(temperature, max_tokens, reasoning)
    name = name or default_name()
    provider, _, model = name.partition(":")
    if provider == "local":
        if base_url:
            raise UsageError("A base URL needs a model on that server, such as openai:NAME.")
        from loopcap.models.local import EmbeddedModel

        embedded = EmbeddedModel(source=model, **settings.chosen())
        embedded.name = name
        return embedded
    if not model:
        raise UsageError(f"{name!r} is not a model name. {packages.FORMS}")
    if provider not in PROVIDERS:
        key = read_key(name, api_key_env, needed=True) if api_key_env else None
        return packages.from_langchain(name, base_url and checked_url(base_url), key, settings)
    endpoint = find_endpoint(name, base_url, api_key_env)
    if PROVIDERS[provider].api == "anthropic":
        return packages.anthropic(name, endpoint, settings)
    return _served(name, PROVIDERS[provider], endpoint, settings)


def _served(name: str, row: Provider, endpoint: Endpoint, settings: Settings) -> BaseChatModel:
    from loopcap.models.providers.ollama import Ollama
    from loopcap.models.providers.served import ServedModel

    model = name.partition(":")[2]
    sent: dict[str, Any] = {"temperature": row.temperature}
    for part, tuned in row.settings.items():
        sent |= tuned if part in model else {}
    renamed = {"reasoning": "reasoning_effort"}
    chosen = {renamed.get(key, key): value for key, value in settings.chosen().items()}
    is_ollama = row.api == "ollama" and not endpoint.url.endswith("/v1")
    served = (Ollama if is_ollama else ServedModel)(
        name=name,
        model=model,
        base_url=endpoint.url,
        api_key=endpoint.key,
        key_header="Authorization" if endpoint.has_token else row.key_header,
        headers=read_headers(row),
        provider=row,
        settings=sent | chosen,
        chosen=frozenset(chosen),
        refused=set(row.refuses),
    )
    if row.api == "responses" and endpoint.url == row.url:  # Other servers start with chat.
        served.refused.add("chat_route")
    if row.api == "ollama" and not is_ollama:
        served.profile = {"max_input_tokens": _OLLAMA_DEFAULT_WINDOW}  # `/v1` cannot set it.
    return served
