"""Reads lesson 21's task, from a typed line or a file. It parses, and never runs anything."""

import ast
from dataclasses import dataclass
from pathlib import Path
import re
import tokenize
from typing import NamedTuple
import warnings

from agent_lessons.errors import TurnFailed

SAMPLES = Path(__file__).with_name("tasks")
LONGEST = 8_000  # characters, which leaves the local model room to answer
_FORM = "f(2) == 4, with a plain value on the right"


class Test(NamedTuple):
    call: str
    expected: object

    def __str__(self) -> str:
        return f"{self.call} == {self.expected!r}"


@dataclass(frozen=True)
class Task:
    goal: str
    code: str  # blank if there is none yet
    tests: list[Test]
    hidden: list[Test]


def read_task(line: str) -> Task:
    """The name of a .py file, or words and then examples, as in `Double it. f(2) == 4; f(0) == 0`.

    A file's tests are its `assert` lines, and those marked `# hidden` are hidden. Of typed
    examples, the last is hidden, unless it is the only one.
    """
    name = re.sub(r"(?i)^fix\s+", "", line).strip("\"'")
    with warnings.catch_warnings(action="ignore"):  # such as for "\d" in a string
        return _from_file(name) if name.endswith(".py") else _from_words(line)


def _from_words(line: str) -> Task:
    _check_length(len(line), "That task")
    for begins in re.finditer(r"\b\w+\(", line):
        try:
            statements = ast.parse(line[begins.start() :].rstrip(". ")).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        found = [_test(s.value) if isinstance(s, ast.Expr) else None for s in statements]
        # In "Write f(x). f(1) == 2", the full stop would parse as an attribute.
        if None not in found and not re.match(r"\w+\([^()]*\)\. ", line[begins.start() :]):
            tests = list(filter(None, found))
            shown = max(1, len(tests) - 1)
            return Task(line[: begins.start()].strip(), "", tests[:shown], tests[shown:])
    raise TurnFailed(
        "Name a .py file, or describe a function and end with examples, with ; between them. "
        f"Write each like {_FORM}."
    )


def _from_file(name: str) -> Task:
    try:
        path = Path(name).expanduser()
        if not path.exists() and name in (sample.name for sample in SAMPLES.iterdir()):
            path = SAMPLES / name
        if not path.is_file():
            raise TurnFailed(f"There is no file {name}. Check its name, or try extension.py.")
        with tokenize.open(path) as file:
            source = file.read(LONGEST + 1)
        _check_length(len(source), name)
        statements = ast.parse(source).body
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        raise TurnFailed(f"Cannot read {name} ({error}). It must be Python, in UTF-8.") from None
    lines = source.split("\n")
    tests: dict[bool, list[Test]] = {False: [], True: []}
    for statement in reversed(statements):  # so that taking one out moves none that is to come
        if isinstance(statement, ast.Assert):
            if not (test := _test(statement.test)):
                raise TurnFailed(f"{name}, line {statement.lineno}: write it like assert {_FORM}.")
            place = slice(statement.lineno - 1, statement.end_lineno)
            tests[bool(re.search(r"#\s*hidden", "\n".join(lines[place])))].insert(0, test)
            del lines[place]
    if not tests[False]:
        raise TurnFailed(f"{name} has no test. Below its function, add a line like assert {_FORM}.")
    return Task("Fix this code.", "\n".join(lines).strip(), tests[False], tests[True])


def _test(node: ast.expr) -> Test | None:
    match node:
        case ast.Compare(left=call, ops=[ast.Eq() | ast.Is()], comparators=[value]):
            try:
                return Test(ast.unparse(call), ast.literal_eval(value))
            except (ValueError, TypeError):
                return None
    return None


def _check_length(length: int, what: str) -> None:
    if length > LONGEST:
        raise TurnFailed(f"{what} has over {LONGEST:,} characters. Give it one small function.")
