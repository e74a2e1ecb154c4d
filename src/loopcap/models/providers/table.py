"""The providers that loopcap knows by name. What sets one apart is a field of its row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Provider:
    url: str = ""  # none, where each customer has their own
    key_envs: tuple[str, ...] = ()  # the first that is set counts
    key_page: str = ""  # none, where no key is needed
    url_envs: tuple[str, ...] = ()
    url_env_path: str = ""  # what the provider's client puts after that variable
    api: Literal["chat", "responses", "anthropic", "ollama"] = "chat"  # spoken at `url`
    key_header: str = "Authorization"
    header_envs: Mapping[str, str] = field(default_factory=dict)
    more_headers_env: str = ""  # holds lines of `Name: value`, as gateways ask for
    pdf_part: Literal["file", "document_url", "image_url"] = "file"
    temperature: float | None = 0
    refuses: tuple[str, ...] = ()  # lessons that need not be learned from a refusal
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by part of a name
    cache_key: bool = False  # it caches best when told which requests belong together
    reply_tokens: int | None = None  # the limit to send when nobody chose one


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "platform.openai.com",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        api="responses",
        header_envs={"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"},
        more_headers_env="OPENAI_CUSTOM_HEADERS",
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "platform.claude.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
        api="anthropic",
    ),
    "groq": Provider(
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        "console.groq.com/keys",
        ("GROQ_BASE_URL", "GROQ_API_BASE"),
        "/openai/v1",
        more_headers_env="GROQ_CUSTOM_HEADERS",
        refuses=("max_tokens",),
        settings={"gpt-oss": {"reasoning_effort": "low"}},
        reply_tokens=16_384,
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "aistudio.google.com/apikey",
        ("GOOGLE_GEMINI_BASE_URL",),
        "/v1beta/openai",
        pdf_part="image_url",
        temperature=None,  # Google warns that its thinking models loop below their default.
        refuses=("unsigned_calls",),
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        "openrouter.ai/keys",
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
        settings={"anthropic/": {"cache_control": {"type": "ephemeral"}}},
    ),
    "deepseek": Provider(
        "https://api.deepseek.com/v1",
        ("DEEPSEEK_API_KEY",),
        "platform.deepseek.com",
        ("DEEPSEEK_API_BASE", "DEEPSEEK_BASE_URL"),
        refuses=("turns_without_reasoning",),
    ),
    "mistral": Provider(
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        "console.mistral.ai",
        ("MISTRAL_BASE_URL",),
        pdf_part="document_url",
        refuses=("stream_options",),
        cache_key=True,
    ),
    "xai": Provider(
        "https://api.x.ai/v1", ("XAI_API_KEY",), "console.x.ai", ("XAI_API_BASE", "XAI_BASE_URL")
    ),
    "azure": Provider(
        key_envs=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        key_page="ai.azure.com",
        url_envs=("AZURE_OPENAI_ENDPOINT",),
        key_header="api-key",
    ),
    "ollama": Provider(
        "http://127.0.0.1:11434", ("OLLAMA_API_KEY",), url_envs=("OLLAMA_HOST",), api="ollama"
    ),
}
