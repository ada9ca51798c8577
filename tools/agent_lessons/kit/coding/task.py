"""A task is a Python file: some code, and the asserts that test it."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
import re
from textwrap import dedent
from tokenize import COMMENT, generate_tokens
from typing import NamedTuple, Self
import warnings

from .editing import DEFINITIONS, is_tester, lines_of, merged, names_in, statements, without

LONGEST = 8_000  # characters, which leaves the local model room to answer
UNREADABLE = (SyntaxError, ValueError, RuntimeError, MemoryError)  # what the parser raises
# Among a task's words, what looks like an example and is none: f(2) = 4, or f(abc) == "cba".
_NO_EXAMPLE = re.compile(r"""\b\w+\((?:\s*[-\d"'(\[{][^;\n)]*\)?|[^()]*\)(?=\s*==))""")


class Check(NamedTuple):
    before: str  # the code that runs first
    call: str  # "None", if it is enough for that code to run, as with a loop of asserts
    expected: object
    hidden: bool


@dataclass(frozen=True)
class Task:
    goal: str
    source: str  # the whole file
    code: str  # the file less its `assert` lines; blank if there is no code yet
    shown: str  # the file less its hidden lines
    tests: list[tuple[str, object]]  # each a call, and what it should give
    hidden: list[tuple[str, object]]
    checks: list[Check]  # in this order, they run the file from top to bottom
    not_run: list[str]

    @classmethod
    def of(cls, goal: str, source: str) -> Self:
        compile(source, "the code", "exec", dont_inherit=True)  # it refuses more than ast.parse
        tree, before, checks = ast.parse(source), "", []
        marked = _hidden_lines(source, tree)
        testers = {node.name: node for node in tree.body if is_tester(node)}
        for node in statements(tree):
            reached = [node, *(testers[name] for name in names_in(node) & set(testers))]
            is_hidden = any(marked & lines_of(part) for part in reached)
            if isinstance(node, ast.Assert):
                test = as_test(node.test, ast.Eq) or (f"bool({ast.unparse(node.test)})", True)
                checks.append(Check(before, *test, is_hidden))
                before += f"{ast.unparse(node.test)}\n"  # for whatever the call changes
                continue
            before += f"{ast.unparse(node)}\n"
            has_test = any(isinstance(n, ast.Assert) for part in reached for n in ast.walk(part))
            if (has_test or is_hidden) and not isinstance(node, DEFINITIONS):
                checks.append(Check(before, "None", None, is_hidden))
        tests = [(check.call, check.expected) for check in checks if not check.hidden]
        hidden = [(check.call, check.expected) for check in checks if check.hidden]
        checks.append(Check(before, "None", None, hidden=False))  # what follows the last test
        asserts = {n for node in tree.body if isinstance(node, ast.Assert) for n in lines_of(node)}
        code, shown = without(source, asserts), without(source, marked)
        return cls(goal, source, code, shown, tests, hidden, checks, list(_not_run(goal, tree)))

    def with_fix(self, fix: str) -> Self:
        """Each definition in `fix` takes the place of the one of its name. No test is changed."""
        if len(fix) > LONGEST:
            raise SyntaxError(f"it has over {LONGEST:,} characters")
        if "__eq__" in fix and "__eq__" not in self.source:
            raise SyntaxError("a new __eq__ could make any test pass")
        try:
            with warnings.catch_warnings(action="ignore"):  # such as for "\d" in a string
                return self.of(self.goal, merged(self.source, dedent(re.sub(r"\r\n?", "\n", fix))))
        except (ValueError, RuntimeError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deeply") from None


def as_test(node: ast.expr, *signs: type[ast.cmpop]) -> tuple[str, object] | None:
    """The call and the value, if one of `signs` compares something with a plain value."""
    match node:
        case ast.Compare(left=call, ops=[sign], comparators=[value]) if isinstance(sign, signs):
            with suppress(TypeError, *UNREADABLE):
                return ast.unparse(call), ast.literal_eval(ast.unparse(value))
    return None


def _hidden_lines(source: str, tree: ast.Module) -> set[int]:
    """`# hidden` hides its statement. As a heading, it hides every assert below."""
    asserts = [node for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    marked = set()
    for kind, text, (number, _), _, line in generate_tokens(StringIO(source).readline):
        if kind == COMMENT and re.search(r"(?i)#\s*hidden", text):
            marked.add(number)
            if re.fullmatch(r"(?i)\s*#\s*hidden( tests?)?\W*", line):
                marked |= {node.lineno for node in asserts if node.lineno > number}
    steps = [node for node in statements(tree) if not isinstance(node, DEFINITIONS)]
    return {n for node in [*asserts, *steps] if marked & lines_of(node) for n in lines_of(node)}


def _not_run(goal: str, tree: ast.Module) -> Iterator[str]:
    for call in _NO_EXAMPLE.findall(goal):
        yield f"{call}, which is not written like f(2) == 4"
    used = names_in(tree) | {n.attr for n in ast.walk(tree) if isinstance(n, ast.Attribute)}
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) if name not in used and not name.startswith("__"):
                yield f"{name}(), which nothing calls"
            case ast.Expr(value=ast.Compare()):
                yield f"a test of {ast.unparse(node)}, which has no assert"
            case ast.Constant(value=str(text)) if re.search(r"(?m)^\s*>>> ", text):
                yield "a docstring's >>> examples"
