"""Reads lesson 21's task, from a typed line or a file. It parses, and never runs anything."""

import ast
import builtins
from pathlib import Path
import re
import tokenize
import warnings

from agent_lessons.kit.errors import TurnFailed
from agent_lessons.kit.task_file import LONGEST, UNREADABLE, Task, as_test

SAMPLES = Path(__file__).parents[1] / "data" / "tasks"
_FORM = "f(2) == 4"
_DEEPEST = 30
# In a typed example: a string, a bracket, or what may end it. "1,000" and "1.5" go on.
_MARK = re.compile(
    r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(?P<open>[(\[{])|(?P<close>[)\]}])"""
    r"|(?P<end>[;\n]|,(?=\s*([^\W\d]|$))|\.+(?=\s|$)|\sand\s|$)"
)
# Among the words, what looks like an example: f(2) = 4, or f(abc) == "cba".
_MISSED = re.compile(r"""\b\w+\((?:\s*[-\d"'(\[{][^;\n)]*\)?|[^()]*\)(?=\s*==))""")
_JOINS = re.compile(r"(?i)^(\W|and\b|also\b)+")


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
    words, asserts, at = [], [], 0
    for call in re.finditer(r"\b\w+\((?=(\w*))", line):
        is_prose = call[1].isidentifier() and not hasattr(builtins, call[1])  # as in f(n) == 0
        is_prose = is_prose and line.startswith((")", ","), call.end(1))
        if call.start() >= at and not is_prose and (found := _example(line, call.start())):
            words.append(line[at : call.start()])
            example, at = found
            asserts.append(f"assert {example}")
    if not asserts:
        raise TurnFailed(
            "Name a .py file, or describe a function and end with examples. "
            f"Write each like {_FORM}, with a plain value on the right."
        )
    later = [_JOINS.sub("", text).rstrip() for text in [*words[1:], line[at:]]]
    goal = " ".join(filter(None, [words[0], *later])).strip()
    if len(asserts) > 1:
        asserts[-1] += "  # hidden"
    notes = [f"{call}, which is not written like {_FORM}" for call in _MISSED.findall(goal)]
    return Task.of(goal, "\n".join(asserts), notes)


def _example(line: str, start: int) -> tuple[str, int] | None:
    """The `call == value` that starts here, and where it ends."""
    depth = 0
    for mark in _MARK.finditer(line, start):
        depth += {"open": 1, "close": -1}.get(mark.lastgroup or "", 0)
        if not 0 <= depth <= _DEEPEST:
            return None
        if depth == 0 and mark.lastgroup == "end":
            try:
                compile(line[start : mark.start()], "an example", "eval")
                node = ast.parse(line[start : mark.start()], mode="eval").body
                if isinstance(node, ast.Compare) and as_test(node):
                    node.ops = [ast.Eq()]  # "f(2) is 4" is English
                    return ast.unparse(node), mark.start()
            except UNREADABLE:
                pass
            break
    return None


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
        task = Task.of("Fix this code.", source)
    except (OSError, *UNREADABLE) as error:
        raise TurnFailed(f"Cannot read {name} ({error}). It must be Python, in UTF-8.") from None
    if not task.tests:
        not_run = "".join(f" Not run: {note}." for note in task.not_run)
        raise TurnFailed(
            f"{name} has no test for the model to see.{not_run} "
            f"Below its function, add a line like assert {_FORM}."
        )
    return task


def _check_length(length: int, what: str) -> None:
    if length > LONGEST:
        raise TurnFailed(f"{what} has over {LONGEST:,} characters. Give it one small function.")
