"""Loading models from their providers' LangChain packages."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from loopcap.errors import UsageError
from loopcap.models.providers.endpoints import Endpoint
from loopcap.models.providers.table import PROVIDERS
from loopcap.models.settings import Settings
from loopcap.text import brief, redact

FORMS = f"Use local, local:FILE.gguf, {', '.join(f'{known}:NAME' for known in PROVIDERS)}."
# What the packages call each setting.
FIELDS = {
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens", "max_output_tokens", "num_predict", "max_new_tokens"),
    "reasoning": ("reasoning_effort", "thinking_level"),
}
_CLAUDE_REPLY_TOKENS = 16_384  # The API wants a limit, and thinking counts towards it.
_THINKING_SHARE = {"minimal": 0.1, "low": 0.2, "medium": 0.4}


def field_for(model: object, setting: str) -> str | None:
    fields = getattr(type(model), "model_fields", {})
    return next((name for name in FIELDS[setting] if name in fields), None)


def anthropic(name: str, endpoint: Endpoint, settings: Settings) -> BaseChatModel:
    try:
        from langchain_anthropic import ChatAnthropic
    except ImportError as error:
        raise UsageError(f"{name} needs loopcap's `anthropic` extra. Install it.") from error
    key = endpoint.key or SecretStr("none")
    limit = settings.max_tokens or _CLAUDE_REPLY_TOKENS
    credential: dict[str, Any] = {"auth_token" if endpoint.has_token else "api_key": key}
    claude = ChatAnthropic(
        name=name,
        model_name=name.partition(":")[2],
        base_url=endpoint.url.removesuffix("/messages").removesuffix("/v1"),
        temperature=settings.temperature,
        max_tokens_to_sample=limit,
        max_retries=0,  # The loop retries, inside its deadline.
        timeout=None,
        stop=None,
        **credential,
    )
    facts: dict[str, Any] = dict(claude.profile or {})
    effort: Any = settings.reasoning
    if effort in (None, "none"):
        claude.thinking = effort and {"type": "disabled"}
        if settings.temperature is None and facts.get("temperature"):
            claude.temperature = 0
    elif facts.get("temperature") and "max" not in facts.get("reasoning_effort_levels", ()):
        # Older models think within a number of tokens, not by effort.
        budget = max(1024, int(limit * _THINKING_SHARE.get(effort, 0.75)))
        claude.thinking = {"type": "enabled", "budget_tokens": budget}
    else:
        claude.thinking = {"type": "adaptive"}
        claude.reasoning_effort = "low" if effort == "minimal" else effort
    return claude


def from_langchain(
    name: str, base_url: str | None, key: SecretStr | None, settings: Settings
) -> BaseChatModel:
    """Load a name that only LangChain's `init_chat_model` knows."""
    given: dict[str, Any] = {"base_url": base_url, "api_key": key and key.get_secret_value()}
    given = {option: value for option, value in given.items() if value}
    # Only the class can say what it calls a setting, and a package sends unknown ones to its API.
    model = _init_chat_model(name, given)
    for setting, value in settings.chosen().items():
        if not (field := field_for(model, setting)):
            raise UsageError(f"{name} takes no {setting} setting. Leave it out.")
        given[field] = value
    if settings.chosen():
        model = _init_chat_model(name, given)
    model.name = name
    return model


def _init_chat_model(name: str, options: dict[str, Any]) -> BaseChatModel:
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        raise UsageError(
            f"{name!r} is not a model name that loopcap knows. {FORMS} For LangChain's other "
            "providers, install loopcap's `langchain` extra."
        ) from None
    provider, _, model = name.partition(":")
    try:
        loaded: BaseChatModel = init_chat_model(model, model_provider=provider, **options)
    except Exception as error:  # Each package has its own errors, for a missing key and so on.
        said = brief(redact(str(error), options.get("api_key")), 700).rstrip(".")
        raise UsageError(f"Cannot load {name}: {said}. {FORMS}") from None
    return loaded
