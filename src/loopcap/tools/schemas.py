"""Building a tool's argument model and JSON schema, from a function or a LangChain tool."""

import inspect
from collections.abc import Collection, Mapping
from typing import Annotated, Any, get_args, get_origin

import docstring_parser
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from loopcap.errors import UsageError
from loopcap.tools.arguments import FIELD_PREFIX, walk
from loopcap.tools.parameters import Function, bound_names, hints_of, suppliers_of, takes_self


def split_docstring(text: str) -> tuple[str, dict[str, str]]:
    """Part a Google, NumPy or Sphinx docstring into the tool's description and its parameters'."""
    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, {}
    described = {each.arg_name: each.description for each in parsed.params if each.description}
    if not described:
        return text, {}
    parsed.meta = [each for each in parsed.meta if each not in parsed.params]
    return docstring_parser.compose(parsed).strip(), described


def model_of_function(name: str, function: Function, described: Mapping[str, str]) -> Any:
    """Make a pydantic model of the parameters that the model fills."""
    hints, hidden = hints_of(function), bound_names(function) | suppliers_of(function).keys()
    fields: dict[str, Any] = {}
    parameters = list(inspect.signature(function).parameters.items())
    for key, parameter in parameters[takes_self(function) :]:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"The tool {name} takes {parameter}. Give it named parameters only.")
        if key in hidden:
            continue
        if key not in hints and parameter.annotation is not parameter.empty:
            raise UsageError(
                f"The tool {name} takes {parameter}, whose type cannot be found. Define or import "
                "it at the top of the module, and not under TYPE_CHECKING."
            )
        hint = hints.get(key, Any)
        kind, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        description = next((mark for mark in marks if isinstance(mark, str)), described.get(key))
        ours = Field(alias=key, description=description) if description else Field(alias=key)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[FIELD_PREFIX + key] = (Annotated[(kind, ours, *marks)], default)
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model(name, __config__=config, **fields)


def model_of_tool(tool: BaseTool, hidden: Collection[str]) -> Any:
    """Return a LangChain tool's own model, validators and all, with injected fields optional."""
    model: Any = tool.args_schema
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return None
    optional: dict[str, Any] = {
        name: (Any, Field(_default_of(field), validate_default=False))
        for name, field in model.model_fields.items()
        if name in hidden
    }
    return create_model(model.__name__, __base__=model, **optional) if optional else model


def _default_of(field: FieldInfo) -> Any:
    return None if field.is_required() else field.get_default(call_default_factory=True)


def json_schema(source: Any, hidden: Collection[str] = ()) -> dict[str, Any]:
    """Describe the arguments of a pydantic model or a LangChain tool, less the hidden ones."""
    schema: dict[str, Any] = convert_to_openai_tool(source)["function"]["parameters"]
    own = source.tool_call_schema if isinstance(source, BaseTool) else source
    whole = own.model_json_schema() if hasattr(own, "model_json_schema") else own
    # LangChain writes references out in place, and so puts {} where a type contains itself.
    if isinstance(whole, dict) and _is_recursive(whole):
        root = whole.get("$defs", {}).get(whole.get("$ref", "").rpartition("/")[2], {})
        schema = {k: v for k, v in (root | whole).items() if k not in ("$ref", "title")}
    if hidden:
        shown = {k: v for k, v in schema.get("properties", {}).items() if k not in hidden}
        schema = {**schema, "properties": shown}
        if "required" in schema:
            schema["required"] = [name for name in schema["required"] if name not in hidden]
    return schema


def _is_recursive(schema: dict[str, Any]) -> bool:
    needs = {
        name: {str(p.get("$ref")).rpartition("/")[2] for p in walk(body) if isinstance(p, dict)}
        for name, body in (schema.get("$defs") or schema.get("definitions") or {}).items()
    }
    while leaves := [name for name, named in needs.items() if not named & needs.keys()]:
        for name in leaves:
            del needs[name]
    return bool(needs)
