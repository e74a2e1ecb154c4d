"""From a name such as `groq:openai/gpt-oss-120b` to a chat model."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from loopcap.errors import UsageError
from loopcap.models.settings import Reasoning, Settings


@dataclass(frozen=True)
class Provider:
    url: str
    key_env: str | None = None
    key_page: str = ""


PROVIDERS = {
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY", "console.groq.com/keys"),
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "platform.openai.com"),
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY", "platform.claude.com"),
    "ollama": Provider("http://127.0.0.1:11434"),
}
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
    if provider not in PROVIDERS or not model:
        forms = ", ".join(f"{known}:NAME" for known in PROVIDERS)
        raise UsageError(f"{name!r} is not a model name. Use local, local:FILE.gguf, {forms}.")
    key_env = api_key_env or PROVIDERS[provider].key_env
    key = _key(name, key_env, PROVIDERS[provider], needed=bool(api_key_env or not base_url))
    url = _checked_url(base_url) if base_url else _default_url(provider)
    if provider == "anthropic":
        return _anthropic(name, model, url, key, settings)
    return _over_http(provider, settings, name=name, model=model, base_url=url, api_key=key)


def _key(name: str, key_env: str | None, provider: Provider, *, needed: bool) -> SecretStr | None:
    if key_env is None:
        return None
    if not key_env.isidentifier() or (key_env not in os.environ and not key_env.isupper()):
        # Not quoted, since it may be the key itself.
        raise UsageError("--api-key-env takes the name of a variable that holds the key.")
    key = os.environ.get(key_env, "").strip()
    if needed and not key:
        page = f" (get one at {provider.key_page})" if key_env == provider.key_env else ""
        raise UsageError(f"{name} needs a key. Set {key_env}{page}, or use the model `local`.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{key_env} holds characters that no key has. Copy the key again.")
    return SecretStr(key) if key else None


def _default_url(provider: str) -> str:
    host = os.environ.get("OLLAMA_HOST") if provider == "ollama" else None
    if not host:
        return PROVIDERS[provider].url
    return _checked_url(host if "://" in host else f"http://{host}{':11434' * (':' not in host)}")


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web:
        raise UsageError("The base URL must look like http://HOST:PORT/v1 or https://HOST/v1.")
    if parts.username or parts.password or parts.query:
        raise UsageError(
            "The base URL is stored with the run, so it cannot hold a password or a query. "
            "Put the key in a variable and name that with --api-key-env."
        )
    return url.rstrip("/").removesuffix("/chat/completions")


def _over_http(
    provider: str,
    settings: Settings,
    *,
    name: str,
    model: str,
    base_url: str,
    api_key: SecretStr | None,
) -> BaseChatModel:
    from loopcap.models.providers.chat_completions import ChatCompletions
    from loopcap.models.providers.ollama import Ollama

    kind = Ollama if provider == "ollama" and not base_url.endswith("/v1") else ChatCompletions
    chat = kind(name=name, model=model, base_url=base_url, api_key=api_key)
    if provider == "groq":
        # Groq counts the allowance for output against the free tier's 8,000 tokens a minute.
        chat.settings["max_completion_tokens"] = 2048
        if "gpt-oss" in model:
            chat.settings["reasoning_effort"] = "low"
    elif provider == "ollama" and kind is ChatCompletions:
        chat.profile = {"max_input_tokens": _OLLAMA_DEFAULT_WINDOW}  # `/v1` cannot set it.
    limit = "max_completion_tokens" if provider == "groq" else "max_tokens"
    names = {"max_tokens": limit, "reasoning": "reasoning_effort"}
    chat.settings |= {names.get(key, key): value for key, value in settings.chosen().items()}
    return chat


def _anthropic(
    name: str, model: str, url: str, key: SecretStr | None, settings: Settings
) -> BaseChatModel:
    try:
        from langchain_anthropic import ChatAnthropic
    except ImportError as error:
        raise UsageError(f"{name} needs loopcap's `anthropic` extra. Install it.") from error
    thinks = settings.reasoning not in (None, "none")
    effort: Any = "low" if settings.reasoning == "minimal" else settings.reasoning
    return ChatAnthropic(
        name=name,
        model_name=model,
        base_url=url,
        api_key=key or SecretStr("none"),
        temperature=settings.temperature or (None if thinks else 0),
        effort=effort if thinks else None,
        thinking={"type": "disabled"} if settings.reasoning == "none" else None,
        max_tokens_to_sample=settings.max_tokens or 8192,
        max_retries=0,  # The loop retries, inside its deadline.
        timeout=None,
        stop=None,
    )
