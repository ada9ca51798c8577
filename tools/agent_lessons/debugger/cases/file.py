"""Reads cases.toml, and adds to its end, so that a person's comments and layout stay."""

from dataclasses import fields
import difflib
import json
from pathlib import Path
import tomllib
from typing import Any

from agent_lessons.chat.commands import is_command
from agent_lessons.debugger.cases.case import Case, WantedCall
from agent_lessons.debugger.child import NEW_SESSION
from agent_lessons.kit.errors import UsageError
from agent_lessons.text import one_line, printable
from filelock import FileLock

_KEYS = [field.name for field in fields(Case)]
_WIDTH = 100
_OPENING = """\
# Cases for `lessons test FILE`. Edit them as you like.
#   say     your lines, in order; "/new" starts a new session
#   expect  what the last reply must say. An inner list is any one of: ["34", ["dear", "costly"]]
#   reject  what it must not say
#   tools   what the last turn must call
#   results what some tool's result must say, in the last turn
#   calls   calls that must be made, in order: [{ tool = "book", arguments = { city = "Faro" } }]
#   never   tools that must not be asked for
#   approve true says yes when a tool asks
"""


def read_cases(path: Path) -> list[Case]:
    if not (cases := _parsed(path, _read(path))):
        problem = "has no case in it" if path.exists() else "does not exist"
        raise UsageError(f"{path} {problem}. Add one with `lessons keep last --expect TEXT`.")
    return cases


def add_case(path: Path, case: Case, comment: str, locks: Path) -> tuple[int, bool]:
    """Returns the case's number, and whether it is new."""
    with FileLock(locks / "cases.lock"):
        text = _read(path)
        cases = _parsed(path, text)
        for number, known in enumerate(cases, 1):
            if vars(known) | {"name": ""} == vars(case) | {"name": ""}:
                return number, False
        before = "" if text.endswith("\n") else "\n" if text else _OPENING
        added = f"{before}\n# {one_line(printable(comment), _WIDTH)}\n{_written(case)}"
        added = added.replace("\n", "\r\n") if "\r\n" in text else added
        try:
            tomllib.loads(text + added)
        except tomllib.TOMLDecodeError:
            raise UsageError(f"To add to {path}, give each case a [[case]] line.") from None
        with path.open("ab", buffering=0) as file:
            size, data = file.tell(), added.encode()
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:  # a full disk: half a case would spoil the others
                file.truncate(size)
                raise
    return len(cases) + 1, True


def _read(path: Path) -> str:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give --cases a file, such as {path / 'cases.toml'}.")
    try:
        return path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _parsed(path: Path, text: str) -> list[Case]:
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        advice = "Look there for a missing comma or bracket, or a missing or curly quote."
        raise UsageError(f"{path} is not TOML: {error}. {advice}") from None
    for key, value in tables.items():
        if key != "case" or not isinstance(value, list) or any(type(v) is not dict for v in value):
            raise UsageError(f"{path}: {key} is not in a case. Start each case with [[case]].")
    cases = []
    for number, table in enumerate(tables.get("case", []), 1):
        try:
            cases.append(_case(table))
        except ValueError as error:
            raise UsageError(f"{path}, case {number}: {error}") from None
    return cases


def _case(table: dict[str, Any]) -> Case:
    values = {key: _value(key, value) for key, value in table.items()}
    lines = values.get("say", ())
    if not lines or lines[-1] == NEW_SESSION:
        raise ValueError('a case has to end with a line for the model, as in say = ["Hello"].')
    for line in lines:
        if line != NEW_SESSION and is_command(line):
            raise ValueError(f'"{line}" is a command, and would not reach the model. Remove it.')
    name = " ".join(values.pop("name", ())) or one_line(lines[-1], 60)
    case = Case(name, **values)
    if both := {*case.tools, *(call["tool"] for call in case.calls)}.intersection(case.never):
        raise ValueError(f"{min(both)} must be called, and never be. Remove one of the two.")
    return case


def _value(key: str, value: Any) -> Any:
    if key not in _KEYS:
        close = difflib.get_close_matches(key.lower(), _KEYS, 1)
        advice = f"Did you mean {close[0]}?" if close else f"Use {', '.join(_KEYS)}."
        raise ValueError(f"a case has no {key}. {advice}")
    items = value if isinstance(value, list) else [value]
    if key == "approve":
        if not isinstance(value, bool):
            raise ValueError("approve takes true or false, with no quotes.")
        return value
    if key == "calls":
        return tuple(map(_wanted_call, items))
    if key in ("expect", "results"):  # an inner list is a choice, and an empty one is refused
        return tuple(
            _texts(key, item) if item and isinstance(item, list) else _texts(key, [item])[0]
            for item in items
        )
    return _texts(key, items)


def _texts(key: str, items: list[Any]) -> tuple[str, ...]:
    if any(type(item) not in (str, int, float) or not str(item).strip() for item in items):
        example = "refund" if key in ("tools", "never") else "Porto"
        raise ValueError(f'{key} takes words in quotes, none empty, as in {key} = ["{example}"].')
    return tuple(str(item).strip() for item in items)


def _wanted_call(item: Any) -> WantedCall:
    match {"arguments": {}} | item if isinstance(item, dict) else item:
        case {"tool": str(tool), "arguments": dict(arguments), **rest} if tool.strip() and not rest:
            # A date with no quotes is TOML's own, and a model writes one as text.
            as_json = json.dumps(arguments, default=lambda date: date.isoformat())
            return {"tool": tool.strip(), "arguments": json.loads(as_json)}
    raise ValueError('write calls as [{ tool = "refund", arguments = { order = 1004 } }].')


def _written(case: Case) -> str:
    lines = ["[[case]]", f"name = {_quoted(case.name)}"]
    for key in ("say", "expect", "reject", "tools"):  # all that `keep` gives
        items = [_quoted(item) for item in getattr(case, key)]
        line = f"{key} = [{', '.join(items)}]"
        if len(line) > _WIDTH or (key == "say" and len(items) > 1):
            lines += [f"{key} = [", *(f"  {item}," for item in items), "]"]
        elif items or key == "expect":
            lines.append(line)
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """A JSON string is a TOML string, once the other control characters are spelt out too."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if printable(c) == c else f"\\u{ord(c):04x}" for c in quoted)
