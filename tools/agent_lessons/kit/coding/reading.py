"""Reads a task from a typed line, or from the file that the line names."""

import ast
import builtins
from contextlib import suppress
from pathlib import Path
import re
import tokenize
import warnings

from ..errors import TurnFailed
from .task import LONGEST, UNREADABLE, Task, as_test

SAMPLES = Path(__file__).parents[2] / "data" / "tasks"
_DEEPEST = 30  # brackets
# In a typed example: a string, a bracket, or what may end it. "1,000" and "1.5" go on.
_MARK = re.compile(
    r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(?P<open>[(\[{])|(?P<close>[)\]}])"""
    r"|(?P<end>[;\n]|,(?=\s*([^\W\d]|$))|\.+(?=\s|$)|\sand\s|$)"
)
_JOINS = re.compile(r"(?i)^(\W|and\b|also\b)+")


def read_task(line: str) -> Task:
    """A .py file's name, or words and then examples, as in `Double it. f(2) == 4; f(0) == 0`."""
    name = re.sub(r"(?i)^fix\s+", "", line).strip("\"'")
    with warnings.catch_warnings(action="ignore"):  # such as for "\d" in a string
        task = _from_file(name) if name.endswith(".py") else _from_words(_short(line))
    if not task.tests:
        not_run = "".join(f" Not run: {note}." for note in task.not_run)
        raise TurnFailed(
            f"There is no test for the model to see.{not_run} End your words with an example, "
            "like f(2) == 4, or name a .py file that has a line like assert f(2) == 4."
        )
    return task


def _from_words(line: str) -> Task:
    words, asserts, at = [], [], 0
    for call in re.finditer(r"\b\w+\((?=(\w*)[,)])?", line):
        is_prose = call[1] and call[1].isidentifier() and not hasattr(builtins, call[1])  # f(n)
        if call.start() >= at and not is_prose and (found := _example(line, call.start())):
            words.append(line[at : call.start()])
            example, at = found
            asserts.append(f"assert {example}")
    if len(asserts) > 1:
        asserts[-1] += "  # hidden"
    first, *later = [*words, line[at:]]
    parts = [first, *(_JOINS.sub("", text) for text in later)]
    return Task.of(" ".join(filter(None, map(str.strip, parts))), "\n".join(asserts))


def _example(line: str, start: int) -> tuple[str, int] | None:
    """The `call == value` that starts here, and where it ends. "f(2) is 4" will do too."""
    depth = 0
    for mark in _MARK.finditer(line, start):
        depth += {"open": 1, "close": -1}.get(mark.lastgroup or "", 0)
        if not 0 <= depth <= _DEEPEST or (depth == 0 and mark.lastgroup == "end"):
            break
    text = line[start : mark.start()]
    with suppress(*UNREADABLE):
        compile(text, "an example", "eval")
        node = ast.parse(text, mode="eval").body
        if isinstance(node, ast.Compare) and as_test(node, ast.Eq, ast.Is):
            return f"{ast.unparse(node.left)} == {ast.unparse(node.comparators[0])}", mark.start()
    return None


def _from_file(name: str) -> Task:
    try:
        path = Path(name).expanduser()
        if not path.exists():
            path = SAMPLES / name
        if not path.is_file():
            raise TurnFailed(f"There is no file {name}. Check its name, or try extension.py.")
        with tokenize.open(path) as file:
            return Task.of("Fix this code.", _short(file.read(LONGEST + 1)))
    except (OSError, *UNREADABLE) as error:
        raise TurnFailed(f"Cannot read {name} ({error}). It must be Python, in UTF-8.") from None


def _short(text: str) -> str:
    if len(text) > LONGEST:
        raise TurnFailed(f"That task has over {LONGEST:,} characters. Give it one small function.")
    return text
