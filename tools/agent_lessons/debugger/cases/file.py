"""Reads cases.toml, and adds to its end, so that a person's comments and layout stay."""

import codecs
from dataclasses import dataclass, fields
import difflib
import json
from pathlib import Path
import re
import tomllib
from typing import Any

from agent_lessons.chat.commands import is_command
from agent_lessons.debugger.cases.case import Case, WantedCall
from agent_lessons.debugger.child import NEW_SESSION
from agent_lessons.kit.errors import UsageError
from agent_lessons.text import one_line, printable
from filelock import FileLock

_KEYS = [field.name for field in fields(Case)]
_HEADER = re.compile(r"\s*\[\[\s*[\"']?case[\"']?\s*\]\]")
_WIDTH = 100
_OPENING = """\
# Cases for `lessons test FILE`. Edit them as you like.
#   say     your lines, in order; "/new" starts a new session
#   expect  what the last reply must say
#   reject  what it must not say
#   tools   what the last turn must call
#   calls   calls that must be made, in order: [{ tool = "book", arguments = { city = "Faro" } }]
#   never   tools that must not be asked for
#   approve true says yes when a tool asks
"""


@dataclass(frozen=True)
class _Source:
    path: Path
    text: str
    encoding: str  # without the mark at the start of the file

    def wrong(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {problem}")

    def line_of(self, case: int | None, key: str = "") -> int:
        """tomllib keeps no positions, so look for the key under that case's header."""
        lines = self.text.split("\n")
        headers = [number for number, line in enumerate(lines) if _HEADER.match(line)]
        start, end = 0, len(lines)
        if case is not None and case < len(headers):
            start, end = [*headers, end][case : case + 2]
        setting = re.compile(rf"[\s\[\"']*(case\.)?{re.escape(key)}[\s\"']*[=\].]")
        found = (number for number in range(start, end) if key and setting.match(lines[number]))
        return next(found, start) + 1


def read_cases(path: Path) -> list[Case]:
    cases = _parsed(_read(path)) if path.exists() else []
    if not cases:
        problem = "has no case in it" if path.exists() else "does not exist"
        raise UsageError(f"{path} {problem}. Add one with `lessons keep last --expect TEXT`.")
    return cases


def add_case(path: Path, case: Case, comment: str, locks: Path) -> tuple[int, bool]:
    """Returns the case's number, and whether it is new."""
    with FileLock(locks / "cases.lock"):
        source = _read(path) if path.exists() else _Source(path, "", "utf-8")
        cases = _parsed(source)
        for number, known in enumerate(cases, 1):
            if vars(known) | {"name": ""} == vars(case) | {"name": ""}:
                return number, False
        before = "" if source.text.endswith("\n") else "\n" if source.text else _OPENING
        added = f"{before}\n# {one_line(printable(comment), _WIDTH)}\n{_written(case)}"
        added = added.replace("\n", "\r\n") if "\r\n" in source.text else added
        try:
            tomllib.loads(source.text + added)
        except tomllib.TOMLDecodeError:
            problem = "to add to this file, give each case a [[case]] line of its own."
            raise source.wrong(source.line_of(None, "case"), problem) from None
        with path.open("ab", buffering=0) as file:
            size, data = file.tell(), added.encode(source.encoding)
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:  # a full disk: half a case would spoil the others
                file.truncate(size)
                raise
    return len(cases) + 1, True


def _read(path: Path) -> _Source:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give --cases a file, such as {path / 'cases.toml'}.")
    data = path.read_bytes()
    # Windows PowerShell's > writes UTF-16.
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    encoding = marks.get(data[:2], "utf-8")
    try:
        return _Source(path, data.decode(encoding).removeprefix("\ufeff"), encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from None


def _parsed(source: _Source) -> list[Case]:
    try:
        tables = tomllib.loads(source.text)
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).rpartition(" (at ")
        lines, found = source.text.rstrip().split("\n"), re.match(r"line (\d+)", place)
        number = min(int(found[1]), len(lines)) if found else len(lines)
        advice = "Correct it: look for a missing quote, comma or bracket."
        if re.search("[“”]", lines[number - 1]):
            advice = 'Use straight quotes ("), not curly ones.'
        shown = one_line(lines[number - 1], 70)
        raise source.wrong(number, f"this is not TOML ({problem}). {advice}\n  {shown}") from None
    for key, value in tables.items():
        if key != "case" or not isinstance(value, list) or any(type(v) is not dict for v in value):
            problem = f"{key} is not in a case. Start each case with the line [[case]]."
            raise source.wrong(source.line_of(None, key), problem)
    return [_case(source, index, table) for index, table in enumerate(tables.get("case", []))]


def _case(source: _Source, index: int, table: dict[str, Any]) -> Case:
    def wrong(key: str, problem: str) -> UsageError:
        return source.wrong(source.line_of(index, key), problem)

    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _KEYS:
            close = difflib.get_close_matches(key.lower(), _KEYS, 1)
            advice = f"Did you mean {close[0]}?" if close else f"Use {', '.join(_KEYS)}."
            raise wrong(key, f"a case has no {key}. {advice}")
        try:
            values[key] = _value(key, value)
        except ValueError as error:
            raise wrong(key, str(error)) from None
    lines = values.get("say", ())
    if not lines or lines[-1] == NEW_SESSION:
        raise wrong("say", 'a case has to end with a line for the model, as in say = ["Hello"].')
    for line in lines:
        if line != NEW_SESSION and is_command(line):
            raise wrong("say", f'"{line}" is a command, and would not reach the model. Remove it.')
    name = " ".join(values.pop("name", ())) or one_line(lines[-1], 60)
    case = Case(name, **values)
    if both := {*case.tools, *(call["tool"] for call in case.calls)}.intersection(case.never):
        raise wrong("never", f"{min(both)} must be called, and never be. Remove one of the two.")
    return case


def _value(key: str, value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    if key == "approve":
        if not isinstance(value, bool):
            raise ValueError("approve takes true or false, with no quotes.")
        return value
    if key == "calls":
        return tuple(map(_wanted_call, items))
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
