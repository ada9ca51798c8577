"""Lesson 21's task as a Python file: its tests in order, and the file with a fix in its place."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import StringIO
import re
from textwrap import dedent
import tokenize
from typing import NamedTuple, Self, TypeGuard
import warnings

from agent_lessons.kit.sandbox_gaps import first_gap

LONGEST = 8_000  # characters, which leaves the local model room to answer
UNREADABLE = (SyntaxError, ValueError, RuntimeError, MemoryError)  # what the parser raises
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


class Test(NamedTuple):
    call: str
    expected: object

    def __str__(self) -> str:
        return f"{self.call} == {self.expected!r}"


class Check(NamedTuple):
    before: str  # all that Python has run when it comes to this test
    call: str
    expected: object
    hidden: bool


_NO_ERROR = Test("None", None)  # for statements that pass by running, such as a loop of asserts


@dataclass(frozen=True)
class Task:
    goal: str
    code: str  # the file less its `assert` lines; blank if there is no code yet
    tests: list[Test]
    hidden: list[Test]
    source: str  # the whole file
    shown: str  # the file less its hidden lines
    checks: list[Check]  # run in this order, they do what Python does with the file
    not_run: list[str]  # what looks like a test, and is none

    @classmethod
    def of(cls, goal: str, source: str, not_run: Sequence[str] = ()) -> Self:
        compile(source, "the code", "exec", dont_inherit=True)  # it refuses more than ast.parse
        tree, before = ast.parse(source), ""
        marked, checks = _hidden_lines(source, tree), []
        testers = {node.name: node for node in tree.body if _is_tester(node)}
        tests: dict[bool, list[Test]] = {False: [], True: []}
        for statement in _statements(tree):
            reached = [statement, *(testers[name] for name in _names(statement) & set(testers))]
            hidden = any(marked & _lines(node) for node in reached)
            if isinstance(statement, ast.Assert):
                test = as_test(statement.test)
                is_so = Test(f"bool({ast.unparse(statement.test)})", True)
                tests[hidden].append(test or is_so)
                # 1 == True, but 1 is not True.
                exact = test if test and not _has(statement, ast.Is) else is_so
                checks.append(Check(before, *exact, hidden))
                before += f"{ast.unparse(statement.test)}\n"
                continue
            before += f"{ast.unparse(statement)}\n"
            if not isinstance(statement, _DEFINITIONS):
                if has_test := any(_has(node, ast.Assert) for node in reached):
                    tests[hidden].append(_NO_ERROR)
                if has_test or hidden:
                    checks.append(Check(before, *_NO_ERROR, hidden))
        checks.append(Check(before, *_NO_ERROR, hidden=False))
        asserts = {n for node in tree.body if isinstance(node, ast.Assert) for n in _lines(node)}
        code, shown = _without(source, asserts), _without(source, marked)
        notes = [*not_run, *_not_run(tree)]
        return cls(goal, code, tests[False], tests[True], source, shown, checks, notes)

    def doubt(self, has_failed: bool) -> str:
        """Why Python's verdict may not be the sandbox's. Blank if no reason is known."""
        with warnings.catch_warnings(action="ignore"):
            return first_gap(ast.parse(self.source), has_failed)

    def with_fix(self, fix: str) -> "Task":
        """Each definition in `fix` takes the place of the one of its name. No test is changed."""
        fix = dedent(re.sub(r"\r\n?", "\n", fix))
        if len(fix) > LONGEST:
            raise SyntaxError(f"it has over {LONGEST:,} characters")
        if "__eq__" in fix and "__eq__" not in self.source:
            raise SyntaxError("a new __eq__ could make any test pass")
        try:
            with warnings.catch_warnings(action="ignore"):
                return Task.of(self.goal, _merged(self.source, fix))
        except (ValueError, RuntimeError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deeply") from None


def as_test(node: ast.expr) -> Test | None:
    """If it compares something with a plain value."""
    match node:
        case ast.Compare(left=call, ops=[ast.Eq() | ast.Is()], comparators=[value]):
            try:
                ast.unparse(value)  # fails for a number that is too long to print
                return Test(ast.unparse(call), ast.literal_eval(value))
            except (TypeError, *UNREADABLE):
                return None
    return None


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    for statement in tree.body:
        if isinstance(statement, ast.If) and _is_main_guard(statement):
            yield from statement.body
        else:
            yield statement


def _hidden_lines(source: str, tree: ast.Module) -> set[int]:
    """`# hidden` hides its statement. On a line by itself, it hides the next run of asserts."""
    lines, marked = source.split("\n"), set()
    for token in tokenize.generate_tokens(StringIO(source).readline):
        if token.type != tokenize.COMMENT or not re.search(r"(?i)#\s*hidden", token.string):
            continue
        if not token.line.lstrip().startswith("#"):
            marked.add(token.start[0])
        elif re.fullmatch(r"(?i)#\s*hidden( \w+)?\W*", token.string):
            has_begun = False
            for number, line in enumerate(lines[token.start[0] :], token.start[0] + 1):
                if has_begun and not line.strip():
                    break
                has_begun = bool(line.strip())
                if line.lstrip().startswith("assert"):
                    marked.add(number)
    can_hide: list[ast.stmt] = [node for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    can_hide += [node for node in _statements(tree) if not isinstance(node, _DEFINITIONS)]
    return {n for node in can_hide if marked & _lines(node) for n in _lines(node)}


def _not_run(tree: ast.Module) -> Iterator[str]:
    used = _names(tree) | {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) if name not in used and _is_tester(node):
                yield f"line {node.lineno}, since nothing calls {name}()"
            case ast.Expr(value=ast.Compare()):
                yield f"line {node.lineno}, which has no assert"
            case ast.Expr(value=ast.Constant(value=str(text))) if ">>>" in text:
                yield f"the examples in the docstring at line {node.lineno}"
            case ast.Assert(test=ast.Tuple(elts=[_, *_])):
                yield f"line {node.lineno}, whose brackets make a tuple that is always true"


def _merged(source: str, fix: str) -> str:
    old, lines = ast.parse(source).body, dict(enumerate(source.split("\n"), 1))
    testers = {node.name for node in old if _is_tester(node)}
    new = [n for n in ast.parse(fix).body if not _is_demo(n) and _name(n) not in testers]
    places, unchanged = _replaceable(old), set(map(ast.dump, old))
    # What is new goes in above the next thing that is replaced, or else above the last.
    waiting: list[str] = []
    last = min((min(_lines(node)) for node in places.values()), default=0)
    for node in new:
        decorators = "".join(f"@{ast.unparse(d)}\n" for d in getattr(node, "decorator_list", []))
        text = f"{decorators}{ast.get_source_segment(fix, node)}"
        if place := places.get(_name(node)):
            lines = {n: line for n, line in lines.items() if n not in _lines(place)}
            last = min(_lines(place))
            lines[last], waiting = "\n\n".join([*waiting, text]), []
        elif ast.dump(node) not in unchanged:
            waiting.append(text)
    if waiting:
        lines[last] = "\n\n".join([*waiting, lines.get(last, "")])
    merged = "\n".join(lines[n] for n in sorted(lines))
    # An import that only the old code used must go, or one that the sandbox lacks fails every try.
    tree = ast.parse(merged)
    dropped = _names(ast.parse(source)) - _names(tree)
    imports = [node for node in _alone_on_their_lines(tree.body) if isinstance(node, _IMPORTS)]
    return _without(merged, {n for i in imports if _imported(i) <= dropped for n in _lines(i)})


def _replaceable(statements: list[ast.stmt]) -> dict[str, ast.stmt]:
    """Functions, classes and the constants that they read. Other values are the tests' inputs."""
    code = [node for node in statements if isinstance(node, _DEFINITIONS) and not _is_tester(node)]
    read = {name for node in code for name in _names(node)}
    constants = [node for node in _alone_on_their_lines(statements) if _name(node) in read]
    return {_name(node): node for node in [*reversed(constants), *code]}


def _alone_on_their_lines(statements: list[ast.stmt]) -> list[ast.stmt]:
    uses = Counter(n for node in statements for n in _lines(node))
    return [node for node in statements if all(uses[n] == 1 for n in _lines(node))]


def _is_demo(node: ast.stmt) -> bool:
    """A reply often goes on to try its own code."""
    return isinstance(node, ast.Assert | ast.Expr) or _is_tester(node) or _is_main_guard(node)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _is_tester(node: ast.AST) -> TypeGuard[ast.FunctionDef]:
    if not isinstance(node, ast.FunctionDef):
        return False
    gives_a_value = any(isinstance(inner, ast.Return) and inner.value for inner in ast.walk(node))
    is_named_so = bool(re.match("test|check|main$", node.name))
    return is_named_so and not gives_a_value and "assert" in ast.unparse(node)


def _name(node: ast.stmt) -> str:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return node.name if isinstance(node, _DEFINITIONS) else ""


def _imported(node: ast.Import | ast.ImportFrom) -> set[str]:
    return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}


def _names(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def _has(node: ast.AST, kind: type[ast.AST]) -> bool:
    return any(isinstance(inner, kind) for inner in ast.walk(node))


def _lines(node: ast.stmt) -> set[int]:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return set(range(first, (node.end_lineno or first) + 1))


def _without(source: str, numbers: set[int]) -> str:
    kept = [line for number, line in enumerate(source.split("\n"), 1) if number not in numbers]
    return "\n".join(kept).strip()
