"""A loopback stand-in for each named provider, written from its SDK and its reported refusals."""

from tests.providers.stand_ins import chat
from tests.providers.stand_ins.anthropic import Anthropic
from tests.providers.stand_ins.ollama import Ollama
from tests.providers.stand_ins.openai import OpenAI

STAND_INS = {
    "openai": OpenAI,
    "anthropic": Anthropic,
    "groq": chat.Groq,
    "gemini": chat.Gemini,
    "openrouter": chat.OpenRouter,
    "deepseek": chat.DeepSeek,
    "mistral": chat.Mistral,
    "xai": chat.Xai,
    "azure": chat.Azure,
    "ollama": Ollama,
}
