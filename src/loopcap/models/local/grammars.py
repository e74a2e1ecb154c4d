"""Grammars that hold a reply to a JSON schema, in the Lark dialect of llama.cpp's llguidance."""

import json
from collections.abc import Iterable
from typing import Any

from loopcap.errors import ModelError
from loopcap.models.local.engine import Session

_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,  # A keyword that no grammar can enforce is left to the tool's own check.
}
_NAMED = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "additionalProperties")
_OUTLINE = {"type", "properties", "required", "items", "enum", "additionalProperties"}
_SIMPLE = _OUTLINE | {"description", "title", "default", "anyOf", "maxItems"}
_KINDS = ("string", "integer", "number", "boolean", "null", "array", "object")


def one_of(texts: Iterable[str]) -> str:
    return "%llguidance {}\nstart: " + " | ".join(json.dumps(text) for text in texts)


def matching(pattern: str) -> str:
    return f"%llguidance {{}}\nstart: /{pattern}/"


def for_schema(
    session: Session, slot: int, prompt: str, schema: dict[str, Any], rule: str = "value"
) -> str:
    """Return a grammar in which `rule` places the JSON `value` among other text."""
    return _grammar(rule, _tightest(session, slot, prompt, schema))


def for_arguments(
    session: Session, slot: int, prompt: str, schema: dict[str, Any], ending: str
) -> tuple[str, str]:
    """Return the text with which the arguments must begin, and a grammar for the rest.

    Reading that text is faster than writing it.
    """
    exact = _rewritten(schema, outline=False)
    fields, required = exact.get("properties", {}), exact.get("required", [])
    if not (_is_simple(exact) and next(iter(fields), None) in required):
        return "", for_schema(session, slot, prompt, schema, f'" " value {ending}')
    first, *keys = (json.dumps(name, ensure_ascii=False) for name in fields)
    rest = (
        f"({json.dumps(f', {key}: ')} v{number}){'' if name in required else '?'}"
        for number, (key, name) in enumerate(zip(keys, list(fields)[1:], strict=True), 1)
    )
    values = (f"v{number}: {_json_rule(field)}" for number, field in enumerate(fields.values()))
    start = f'start: " " v0 {" ".join(rest)} "}}" {ending}'
    return f" {{{first}:", "\n".join(["%llguidance {}", start, *values])


def of_field(schema: dict[str, Any], name: str) -> dict[str, Any]:
    """Return the schema of one of an object's fields, with the definitions that it may name."""
    field = schema["properties"][name]
    defined = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return (field if isinstance(field, dict) else {}) | defined


def _tightest(session: Session, slot: int, prompt: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Return the first that compiles: the schema, its outline, or any value of its type."""
    for outline in (False, True):
        attempt: dict[str, Any] = _rewritten(schema, outline=outline)
        if _is_simple(attempt) or _compiles(session, slot, prompt, attempt):
            return attempt
    return {"type": schema.get("type", "object")}


def _is_simple(schema: Any) -> bool:
    """Whether the schema has only keywords that always compile."""
    if not isinstance(schema, dict) or not schema.keys() <= _SIMPLE:
        return False
    fields, kinds = schema.get("properties", {}), schema.get("type", "object")
    inner = [*fields.values(), *schema.get("anyOf", []), *filter(None, [schema.get("items")])]
    return (
        all(kind in _KINDS for kind in (kinds if isinstance(kinds, list) else [kinds]))
        and all(isinstance(choice, str) and kinds == "string" for choice in schema.get("enum", []))
        and all(name in fields for name in schema.get("required", []))
        and schema.get("enum") != []
        and isinstance(schema.get("additionalProperties", False), bool)
        and all(map(_is_simple, inner))
    )


def _grammar(rule: str, schema: dict[str, Any]) -> str:
    return f"%llguidance {{}}\nstart: {rule}\nvalue: {_json_rule(schema)}"


def _json_rule(schema: dict[str, Any]) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': _STYLE})}"


def _compiles(session: Session, slot: int, prompt: str, schema: dict[str, Any]) -> bool:
    """llama.cpp ignores a grammar that fails, so demand an unlikely mark and see if it comes."""
    grammar = _grammar('"~" value', schema)
    try:
        return session.complete(slot, prompt, grammar=grammar, n_predict=1).text.startswith("~")
    except ModelError:
        return False


def _rewritten(schema: Any, *, outline: bool) -> Any:
    """Forbid invented keys. An outline also drops all but types and names."""
    if isinstance(schema, list):
        return [_rewritten(item, outline=outline) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if not outline or key in _OUTLINE}
    for key, value in kept.items():
        if key in _NAMED and isinstance(value, dict):
            kept[key] = {name: _rewritten(item, outline=outline) for name, item in value.items()}
        elif key in _NESTED:
            kept[key] = _rewritten(value, outline=outline)
    if isinstance(items := kept.get("items"), dict) and isinstance(items.get("enum"), list):
        # Denied the word that it wants, the model repeats an allowed one for ever.
        kept.setdefault("maxItems", max(2 * len(items["enum"]), 8, kept.get("minItems", 0)))
    if isinstance(kept.get("properties"), dict):
        kept.setdefault("type", "object")
        if all(name in kept["properties"] for name in kept.get("required", [])):
            kept.setdefault("additionalProperties", False)
    return kept
