"""Checking a call's arguments, and telling when two calls' arguments are the same."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

# Before a parameter's name, so that it may be anything, even `schema` or `model_config`.
FIELD_PREFIX = "loopcap_"
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Problem = tuple[Sequence[Any], str]  # where, and what


class Checked(NamedTuple):
    args: dict[str, Any]  # as given, but with JSON strings decoded where they did not fit
    parsed: BaseModel | None
    problems: list[Problem]


def check_arguments(schema: Any, args: dict[str, Any]) -> Checked:
    """Check arguments against a pydantic model or a JSON Schema validator."""
    try:
        checked = _check(schema, args)
        # Some servers' tool parsers write a list or an object as a string.
        while checked.problems and (decoded := _decode_strings(checked)):
            checked = _check(schema, decoded)
    except Exception as error:  # A validator or a schema of the user's may raise anything.
        return Checked(args, None, [((), str(error) or type(error).__name__)])
    return checked


def _check(schema: Any, args: dict[str, Any]) -> Checked:
    if not isinstance(schema, type):
        return Checked(args, None, [(e.absolute_path, e.message) for e in schema.iter_errors(args)])
    try:
        parsed = _validate(schema, args)
    except ValidationError as error:
        return Checked(args, None, [(each["loc"], each["msg"]) for each in error.errors()])
    try:
        _validate(schema, args, extra="forbid")  # By default, pydantic drops unknown keys.
    except ValidationError as error:
        kept = {key for part in walk(parsed) for key in getattr(part, "model_extra", None) or ()}
        unknown = [each for each in error.errors() if each["type"] in _UNKNOWN_KEY]
        lost = [(each["loc"], each["msg"]) for each in unknown if each["loc"][-1] not in kept]
        return Checked(args, parsed, list(lost))
    return Checked(args, parsed, [])


def _validate(model: Any, args: dict[str, Any], **options: Any) -> Any:
    try:
        return model.model_validate(deepcopy_json(args), **options)
    except ValidationError as error:
        # A strict field takes a date or an enum from JSON text only.
        with suppress(ValueError, TypeError):
            return model.model_validate_json(json.dumps(args), **options)
        raise error


def has_plain_fields(model: type[BaseModel] | None) -> bool:
    """Whether this is a model that we made for a function, of bare strings, numbers and flags."""
    fields = model.model_fields if model else {}
    return bool(fields) and all(
        name.startswith(FIELD_PREFIX)
        and field.annotation in (str, int, float, bool)
        and not (field.metadata or field.default_factory)
        for name, field in fields.items()
    )


def deepcopy_json(value: Any) -> Any:
    """Copy lists and dicts, so that a user's function cannot change the recorded arguments."""
    if type(value) is dict:
        return {key: deepcopy_json(item) for key, item in value.items()}
    return [deepcopy_json(item) for item in value] if type(value) is list else value


def _decode_strings(checked: Checked) -> dict[str, Any] | None:
    args, changed = deepcopy_json(checked.args), False
    for path, _ in checked.problems:
        parent = args
        for key in path:
            try:
                value = parent[key]
            except (LookupError, TypeError):
                continue  # Pydantic's paths name the members of unions too.
            if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
                with suppress(ValueError):
                    parent[key], changed = json.loads(value), True
                break
            parent = value
    return args if changed else None


def schema_validator(schema: dict[str, Any]) -> Any:
    """Make a JSON Schema validator that also refuses keys which the schema does not mention."""
    from jsonschema.validators import validator_for
    from referencing import Registry

    schema = deepcopy(schema)
    nodes = [part for part in walk(schema) if isinstance(part, dict)]
    objects = [node for node in nodes if node.get("type") == "object" and node.get("properties")]
    # Where parts are combined, no one part lists every key.
    combined = {"anyOf", "oneOf", "$ref", "if", "dependentSchemas", "unevaluatedProperties"}
    if not any("allOf" in n or ("properties" in n and n.keys() & combined) for n in nodes):
        for node in objects:
            node.setdefault("additionalProperties", False)
    # With an empty registry, a `$ref` to a URL is never fetched.
    return validator_for(schema)(schema, registry=Registry())


def walk(value: Any) -> Iterator[Any]:
    """Yield a value and everything inside it."""
    yield value
    if isinstance(value, BaseModel):
        value = list(value.__dict__.values())
    elif dataclasses.is_dataclass(type(value)):
        value = [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    elif isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | Set):
        for item in value:
            yield from walk(item)


def canonical(value: Any) -> str:
    """Write a value so that equal values read alike and different ones do not."""
    if isinstance(value, Enum):
        return canonical(value.value)
    if value is None or isinstance(value, str | bytes | bool):
        return ascii(value)
    if isinstance(value, int | float | Decimal):
        return _canonical_number(Decimal(repr(value) if isinstance(value, float) else value))
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value)):
        return type(value).__name__ + canonical(_chosen_fields(value))
    if isinstance(value, Mapping):
        return _braces(value.items())
    if isinstance(value, Set):
        return _braces(value)
    if isinstance(value, Sequence | Iterator):
        return f"[{','.join(map(canonical, value))}]"
    return _canonical_object(value)


def _braces(items: Any) -> str:
    return f"{{{','.join(sorted(map(canonical, items)))}}}"


def _canonical_number(number: Decimal) -> str:
    sign, digits, exponent = number.as_tuple()  # Not normalize(), which rounds to 28 digits.
    if not isinstance(exponent, int):
        return str(number)
    significant = "".join(map(str, digits)).rstrip("0")
    return (
        f"{'-' * sign}{significant}e{exponent + len(digits) - len(significant)}" if number else "0"
    )


def _canonical_object(value: Any) -> str:
    if isinstance(value, time) and value.utcoffset() is not None:
        value = datetime.combine(date(2000, 1, 1), value)
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return f"instant {value - _EPOCH}"
    for method in ("get_secret_value", "tolist"):
        if hasattr(value, method):
            return canonical(getattr(value, method)())
    return canonical(to_jsonable_python(value, fallback=repr))


def _chosen_fields(value: Any) -> dict[str, Any]:
    """Return an object's fields, less those that a factory fills, such as a new id or the time."""
    if not isinstance(value, BaseModel):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    chosen = dict(value)
    for name, field in type(value).model_fields.items():
        if field.default_factory and (
            name not in value.model_fields_set
            or chosen[name] == field.get_default(call_default_factory=True, validated_data=chosen)
        ):
            chosen[name] = None, "default"
    return chosen
