"""Finding a provider's URL and key, in the variables that its own client reads."""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import SecretStr

from loopcap.errors import UsageError
from loopcap.models.providers.table import PROVIDERS, Provider

_ROUTE = re.compile(r"/(chat/completions|responses)$")
_HEADER = re.compile(r"([\w.-]+) *:([ -~]*)", re.ASCII)
_OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: SecretStr | None
    key_env: str | None

    @property
    def has_token(self) -> bool:
        """Whether the key is a bearer token, which some providers take in another header."""
        return self.key_env in ("ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN")


def find_endpoint(name: str, base_url: str | None, api_key_env: str | None) -> Endpoint:
    provider, _, model = name.partition(":")
    row = PROVIDERS[provider]
    url = checked_url(base_url) if base_url else _url_from_environment(row)
    if not (url or row.url):
        raise UsageError(f"{name} needs an address. Set {row.url_envs[0]}, or give --base-url.")
    if provider == "azure" and url:
        url = _azure_url(url, model)
    key_env = api_key_env or _first_set(row.key_envs)
    key = read_key(name, key_env, needed=bool(api_key_env)) if key_env else None
    if not key and not url and row.key_page:
        raise UsageError(
            f"{name} needs a key. Set {' or '.join(row.key_envs)} (get one at {row.key_page}), "
            "or use the model `local`."
        )
    return Endpoint(url or row.url, key, key_env)


def read_key(name: str, key_env: str, *, needed: bool) -> SecretStr | None:
    if not key_env.isidentifier() or (key_env not in os.environ and not key_env.isupper()):
        # Not quoted, since it may be the key itself.
        raise UsageError("--api-key-env takes the name of a variable that holds the key.")
    key = os.environ.get(key_env, "").strip()
    if needed and not key:
        raise UsageError(f"{name} needs a key. Set {key_env}, or use the model `local`.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{key_env} holds characters that no key has. Copy the key again.")
    return SecretStr(key) if key else None


def read_headers(row: Provider) -> dict[str, SecretStr]:
    lines = [(v, f"{h}:{os.environ[v]}") for h, v in row.header_envs.items() if os.getenv(v)]
    more = os.environ.get(row.more_headers_env, "")
    lines += [(row.more_headers_env, line) for line in more.splitlines() if line.strip()]
    headers = {}
    for variable, line in lines:
        if not (found := _HEADER.fullmatch(line.strip())):  # Not quoted: it may be a secret.
            raise UsageError(f"{variable} cannot be sent. A header is `Name: value`, in ASCII.")
        headers[found[1]] = SecretStr(found[2].strip())
    return headers


def key_advice(name: str, api_key_env: str | None) -> str:
    """Return the variable to name when a server refuses the key."""
    row = PROVIDERS.get(name.partition(":")[0])
    usual = row and (_first_set(row.key_envs) or row.key_envs[0])
    return api_key_env or usual or "the model's API key"


def checked_url(url: str, what: str = "The base URL") -> str:
    try:
        parts = urlsplit(url.strip())
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web:
        raise UsageError(f"{what} must look like http://HOST:PORT/v1 or https://HOST/v1.")
    asked = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
    if parts.username or parts.password or asked - {"api-version"}:
        raise UsageError(
            f"{what} is stored or shown with the run, so it cannot hold a password, or any query "
            "but api-version. Put the key in a variable and name that with --api-key-env."
        )
    return parts._replace(path=_ROUTE.sub("", parts.path.rstrip("/")), fragment="").geturl()


def _first_set(names: tuple[str, ...]) -> str | None:
    return next((name for name in names if os.environ.get(name, "").strip()), None)


def _url_from_environment(row: Provider) -> str | None:
    if not (variable := _first_set(row.url_envs)):
        return None
    value = os.environ[variable].strip()
    url = checked_url(_ollama_url(value) if row.api == "ollama" else value, variable)
    return url.removesuffix(row.url_env_path) + row.url_env_path


def _ollama_url(host: str) -> str:
    """Complete OLLAMA_HOST, in which the scheme, the host and the port are each optional."""
    if "://" in host:
        return host
    address, slash, path = host.partition("/")
    address = f"127.0.0.1{address}" if re.fullmatch(r"(:\d+)?", address) else address
    port = "" if re.search(r":\d+$", address) else f":{_OLLAMA_PORT}"
    return f"http://{address}{port}{slash}{path}"


def _azure_url(url: str, deployment: str) -> str:
    """Complete a resource's address: with the v1 API, or a dated one if a version is given."""
    parts = urlsplit(url)
    if parts.path.endswith("/v1"):
        return url
    version = os.environ.get("OPENAI_API_VERSION", "").strip()
    query = parts.query or (version and f"api-version={quote(version)}")
    path = parts.path
    if "/deployments/" not in path:
        path = path.removesuffix("/openai") + "/openai"
        path += f"/deployments/{quote(deployment, safe='')}" if query else "/v1"
    return parts._replace(path=path, query=query).geturl()
