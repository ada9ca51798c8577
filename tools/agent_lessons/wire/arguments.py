"""Gives a tool's arguments the types that its schema asks for, where their meaning is plain."""

from collections.abc import Iterator
from contextlib import suppress
import json
import re
from typing import Any

from agent_lessons.record.record import Json

_TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_SEVERAL_OR_NONE = re.compile(r"[,;\n\[]| and |^\s*(null|none)?\s*$", re.IGNORECASE)


def as_the_schema_asks(arguments: str, schema: Json) -> str:
    """The same text, unless a type had to change. What cannot be read is left to the tool."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        written = json.loads(arguments)
        mended = json.dumps(_fitted(written, schema), ensure_ascii=False, allow_nan=False)
        if mended != json.dumps(written, ensure_ascii=False):
            return mended
    return arguments


def _fitted(value: Any, schema: Json) -> Any:
    options = schema.get("anyOf") or schema.get("oneOf") or [schema]
    if not all("type" in option for option in options):  # one of them may take it as it is
        return value
    for reading in _readings(value):
        fitting = [option for option in options if _has_type(reading, option["type"])]
        if len(fitting) == 1 and isinstance(reading, list):
            return [_fitted(item, fitting[0].get("items", {})) for item in reading]
        if len(fitting) == 1 and isinstance(reading, dict):
            fields = fitting[0].get("properties", {})
            return {name: _fitted(item, fields.get(name, {})) for name, item in reading.items()}
        if fitting:
            return reading
    return value


def _has_type(value: object, names: str | list[str]) -> bool:
    listed = [names] if isinstance(names, str) else names
    return any(type(value) in _TYPES.get(name, ()) for name in listed)


def _readings(value: Any) -> Iterator[Any]:
    """The value, and then each other way to write the same thing."""
    yield value
    match value:
        case bool():
            yield json.dumps(value)
        case int():
            yield from (str(value), [value])
        case float():
            if value.is_integer():
                yield int(value)
            yield from (str(value), [value])
        case "True" | "False":
            yield value == "True"
        case str():
            with suppress(ValueError):
                yield from _readings(json.loads(value))
            if not _SEVERAL_OR_NONE.search(value):
                yield [value]
        case [only]:
            yield only
        case dict():
            yield [value]
