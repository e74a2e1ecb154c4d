"""The lists by which MCP clients switch a server's tools on and off."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

# In lower case, without `_` and `-`. Each client has its own word.
KEEPS = ("includetools", "includedtools", "allowedtools", "enabledtools")
DROPS = (
    "excludetools",
    "excludedtools",
    "disabledtools",
    "disallowedtools",
    "deniedtools",
    "blockedtools",
)


@dataclass(frozen=True)
class Filter:
    patterns: tuple[str, ...]
    keeps: bool

    def passes(self, server: str, tool: str) -> bool:
        forms = (tool, f"{server}_{tool}", f"{server}__{tool}", f"mcp__{server}__{tool}")
        is_named = any(fnmatchcase(form, pattern) for form in forms for pattern in self.patterns)
        return is_named == self.keeps


def plain_key(key: object) -> str:
    return str(key).lower().replace("_", "").replace("-", "")


def filters_in(entry: Mapping[str, Any]) -> Iterator[Filter]:
    """Yield an entry's filters. Raise ValueError for one that cannot be read."""
    lists = dict(entry)
    if isinstance(nested := entry.get("tools"), Mapping):
        if nested.keys() - {"include", "exclude", "resources", "prompts"}:
            raise ValueError('"tools" must be a list of names, or have "include" or "exclude"')
        lists |= {"include-tools": nested.get("include"), "exclude-tools": nested.get("exclude")}
    for key, names in lists.items():
        if plain_key(key) in KEEPS + DROPS and names is not None:
            yield Filter(_patterns(key, names), keeps=plain_key(key) in KEEPS)


def file_filters(document: Mapping[str, Any]) -> list[Filter]:
    """Return what a file switches off for all its servers."""
    nested = document.get("tools")
    lists = {key: names for key, names in document.items() if plain_key(key) in DROPS}
    if isinstance(nested, Mapping):
        lists["exclude-tools"] = nested.get("exclude")
    return list(filters_in(lists))


def is_switched_off(name: str, entry: Mapping[str, Any], document: Mapping[str, Any]) -> bool:
    shared = document.get("mcp")
    shared = shared if isinstance(shared, Mapping) else {}
    off = [shared.get("excluded"), document.get("disabledMcpServers")]
    allowed = shared.get("allowed")
    return (
        str(entry.get("disabled")).lower() == "true"
        or str(entry.get("enabled")).lower() == "false"
        or any(name in _patterns("excluded", names) for names in off if names)
        or (allowed is not None and name not in _patterns("allowed", allowed))
    )


def _patterns(key: str, names: Any) -> tuple[str, ...]:
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ValueError(f'"{key}" must be a list of names')
    return tuple(name.partition("(")[0].strip() for name in names)
