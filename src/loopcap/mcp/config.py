"""Reading an `mcpServers` configuration, as other MCP clients save it."""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from loopcap.errors import UsageError
from loopcap.files.decoding import read_text
from loopcap.mcp.filters import (
    DROPS,
    KEEPS,
    Filter,
    file_filters,
    filters_in,
    is_switched_off,
    plain_key,
)
from loopcap.text import brief

Config = str | os.PathLike[str] | Mapping[str, Any]

MAX_BYTES = 2**20
_EXAMPLE = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'
_EDITOR_FOLDERS = (".vscode", ".cursor")
# Each also takes a string or a comment that is never closed, so that no text is scanned twice.
_STRING = r'("(?:[^"\\]|\\.)*"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])", re.DOTALL)
_VARIABLE = re.compile(r"\$\{(?:env:)?([\w:./-]+?)(?::-([^${}]*))?\}|\$([A-Za-z_]\w*)")
_ONLY_A_VARIABLE = re.compile(r"(\w+ )?\$[A-Z][A-Z0-9_]+")
_SECRET_NAME = re.compile(
    r"secret|passw|(key|token|credentials?|cookie|authorization|_pwd|(\b|_)(auth|pat|pass))\d*$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SHORTEST_SECRET = 6


class ServerConfig(BaseModel):
    """One server. Keys that only other clients know are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    command: str = ""
    args: list[str] = []
    env: dict[str, str | bool] = {}
    cwd: str = ""
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))
    headers: dict[str, str] = {}
    trust: bool = False
    approval: bool | list[str] = False
    tools: list[str] = ["*"]
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    filters: list[Filter] = []  # other clients' lists, which may name tools that are gone
    variables: dict[str, str] = {}  # the values that ${...} stood for

    @property
    def transport(self) -> Literal["stdio", "http", "sse"]:
        if not self.url:
            return "stdio"
        is_old = self.type == "sse" if self.type else urlsplit(self.url).path.endswith("/sse")
        return "sse" if is_old else "http"

    @property
    def environment(self) -> dict[str, str]:
        return {k: v if isinstance(v, str) else str(v).lower() for k, v in self.env.items()}

    def redact(self, text: str) -> str:
        """Blank out this server's secrets, should it or an error quote them."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    @cached_property
    def _secrets(self) -> list[str]:
        found = {value for value in self._secret_values() if len(value) >= _SHORTEST_SECRET}
        found |= {json.dumps(value)[1:-1] for value in found} | set(map(unquote, found))
        return sorted(found, key=len, reverse=True)

    def _secret_values(self) -> Iterator[str]:
        named = [*self.environment.items(), *self.headers.items(), *self.variables.items()]
        named += parse_qsl(urlsplit(self.url).query)
        for arg, following in zip(self.args, [*self.args[1:], ""], strict=False):
            name, *value = re.split(r"[=:]", arg, maxsplit=1)
            named += [(name, v) for v in value or [following] * arg.startswith("-")]
        for name, text in named:
            if _SECRET_NAME.search(name):
                yield from (text, text.rpartition(" ")[2])  # "Bearer X", and X alone
        for text in (self.url, *self.args, *self.environment.values()):
            yield from _URL_PASSWORD.findall(text)


def read_servers(config: Config) -> list[ServerConfig]:
    if isinstance(config, Mapping):
        document, where, folder = config, "The MCP configuration", Path.cwd()
    else:
        path = Path(config).expanduser().resolve()
        document, where, folder = _parse(path), str(path), path.parent
        folder = folder.parent if folder.name in _EDITOR_FOLDERS else folder
    is_object = isinstance(document, Mapping)
    listed = document.get("mcpServers", document.get("servers")) if is_object else None
    if not listed or not isinstance(listed, Mapping):
        raise UsageError(f"{where} lists no servers. It should look like {_EXAMPLE}.")
    servers = []
    for name, entry in listed.items():
        try:
            if not isinstance(entry, Mapping):
                raise ValueError('it must be an object with a "command" or a "url"')
            if not is_switched_off(name, entry, document):
                servers.append(_server(str(name), entry, folder, document))
        except ValueError as error:
            raise UsageError(f"{where}, server {brief(str(name), 80)}: {_why(error)}.") from None
    return servers


def _parse(path: Path) -> Any:
    text = read_text(path, max_bytes=MAX_BYTES)
    for extra in (_COMMENT, _LAST_COMMA):  # Editors allow both. Line numbers stay as they are.
        text = extra.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Correct it.") from None


def _check_spelling(entry: Mapping[str, Any]) -> None:
    """Ignoring a misspelt "approval", or list of tools, would let actions through."""
    for key in entry.keys() - ServerConfig.model_fields.keys():
        if (plain := plain_key(key)) in KEEPS + DROPS:
            continue
        if get_close_matches(plain, KEEPS + DROPS, 1, 0.8):
            raise ValueError(f'"{key}" is not a setting. Use "includeTools" or "excludeTools"')
        if meant := get_close_matches(plain, ("approval", "trust", "tools"), 1, 0.65):
            raise ValueError(f'"{key}" is not a setting. Did you mean "{meant[0]}"')


class _Variables:
    """Fills in the variables of one entry, and remembers their values, which may be secret."""

    def __init__(self, entry: Mapping[str, Any], folder: Path, inputs: Any) -> None:
        self.used: dict[str, str] = {}
        self._own = entry["env"] if isinstance(entry.get("env"), Mapping) else {}
        self._known = {
            **os.environ,
            "workspaceFolder": str(folder),
            "workspaceFolderBasename": folder.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        for asked in inputs if isinstance(inputs, list) else ():
            if isinstance(asked, Mapping) and "default" in asked:
                self._known[f"input:{asked.get('id')}"] = str(asked["default"])

    def expand(self, key: str, value: Any, depth: int = 1) -> Any:
        if depth and isinstance(value, Mapping):
            return {name: self.expand(key, v, 0) for name, v in value.items() if v is not None}
        if depth and isinstance(value, list | tuple):
            return [self.expand(key, item, 0) for item in value]
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(value, str):
            return value
        return _VARIABLE.sub(lambda found: self._value_of(key, found), value)

    def _value_of(self, key: str, found: re.Match[str]) -> str:
        braced, default, bare = found.groups()
        if bare and key == "args" and bare in self._own:
            return found[0]  # It is for the server's own shell.
        if (variable := braced or bare) not in self._known and default is None:
            if bare and not (
                key in ("env", "headers") and _ONLY_A_VARIABLE.fullmatch(found.string)
            ):
                return found[0]  # A password may well hold a dollar sign.
            raise ValueError(f"the variable {variable} is not set. Set it, or write its value")
        self.used[variable] = self._known.get(variable) or default or ""
        return self.used[variable]


def _server(
    name: str, entry: Mapping[str, Any], folder: Path, document: Mapping[str, Any]
) -> ServerConfig:
    _check_spelling(entry)
    filters = [*filters_in(entry), *file_filters(document)]
    variables = _Variables(entry, folder, document.get("inputs"))
    given = {key: variables.expand(key, value) for key, value in entry.items() if value is not None}
    if isinstance(given.get("tools"), Mapping):
        del given["tools"]
    ours = {"name": name, "variables": variables.used, "filters": filters}
    server = ServerConfig.model_validate(given | ours)
    if env_file := given.get("envFile"):
        text = read_text(folder / Path(str(env_file)).expanduser(), max_bytes=MAX_BYTES)
        listed = dotenv_values(stream=io.StringIO(text))
        server.env = {**{key: v for key, v in listed.items() if v is not None}, **server.env}
    if bool(server.command) == bool(server.url):
        raise ValueError('give it either a "command" or a "url"')
    if server.url and not re.match(r"https?://[^/\s]", server.url):
        raise ValueError("its url must start with http:// or https://")
    server.cwd = str(folder / Path(server.cwd).expanduser())
    server.redact("")  # A URL that cannot be parsed fails here, with the server's name.
    return server


def _why(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]  # Its input is not quoted, since that may be a secret.
    return f'"{first["loc"][0]}" is wrong: {first["msg"]}'
