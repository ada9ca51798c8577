"""Puts a model's definitions into a file, and leaves the file's tests as they are."""

import ast
from collections import Counter
import re
from typing import TypeGuard

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def merged(source: str, fix: str) -> str:
    old, lines = ast.parse(source), dict(enumerate(source.split("\n"), 1))
    testers = {node.name for node in old.body if is_tester(node)}
    places, unchanged = _replaceable(old.body), set(map(ast.dump, old.body))
    waiting: list[str] = []  # what is new goes above the next thing that is replaced, or the last
    last = min((min(lines_of(node)) for node in places.values()), default=0)
    for node in ast.parse(fix).body:
        is_demo = isinstance(node, ast.Assert | ast.Expr) or is_tester(node) or _is_main(node)
        if is_demo or _name(node) in testers:  # a reply often goes on to try its own code
            continue
        decorators = "".join(f"@{ast.unparse(d)}\n" for d in getattr(node, "decorator_list", []))
        text = f"{decorators}{ast.get_source_segment(fix, node)}"
        if place := places.get(_name(node)):
            lines = {n: line for n, line in lines.items() if n not in lines_of(place)}
            last = min(lines_of(place))
            lines[last], waiting = "\n\n".join([*waiting, text]), []
        elif ast.dump(node) not in unchanged:
            waiting.append(text)
    if waiting:
        lines[last] = "\n\n".join([*waiting, lines.get(last, "")])
    new = "\n".join(lines[n] for n in sorted(lines))

    # An import that only the old code used must go, or one that the sandbox lacks fails every try.
    unused, dropped = names_in(old) - names_in(ast.parse(new)), set()
    for node in _alone_on_their_lines(ast.parse(new).body):
        if isinstance(node, ast.Import | ast.ImportFrom) and _imported(node) <= unused:
            dropped |= lines_of(node)
    return without(new, dropped)


def statements(tree: ast.Module) -> list[ast.stmt]:
    return [n for node in tree.body for n in (node.body if _is_main(node) else [node])]


def is_tester(node: ast.AST) -> TypeGuard[ast.FunctionDef]:
    """A function such as test_f(), which asserts and returns nothing."""
    if not isinstance(node, ast.FunctionDef) or not re.match("test|check|main$", node.name):
        return False
    gives_a_value = any(isinstance(inner, ast.Return) and inner.value for inner in ast.walk(node))
    return not gives_a_value and "assert" in ast.unparse(node)


def names_in(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def lines_of(node: ast.stmt) -> set[int]:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return set(range(first, (node.end_lineno or first) + 1))


def without(source: str, numbers: set[int]) -> str:
    kept = [line for number, line in enumerate(source.split("\n"), 1) if number not in numbers]
    return "\n".join(kept).strip()


def _replaceable(body: list[ast.stmt]) -> dict[str, ast.stmt]:
    """Functions, classes and the constants that they read. Other values are the tests' inputs."""
    code = [node for node in body if isinstance(node, DEFINITIONS) and not is_tester(node)]
    read = {name for node in code for name in names_in(node)}
    constants = [node for node in _alone_on_their_lines(body) if _name(node) in read]
    return {_name(node): node for node in [*reversed(constants), *code]}


def _alone_on_their_lines(body: list[ast.stmt]) -> list[ast.stmt]:
    uses = Counter(n for node in body for n in lines_of(node))
    return [node for node in body if all(uses[n] == 1 for n in lines_of(node))]


def _is_main(node: ast.stmt) -> TypeGuard[ast.If]:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _name(node: ast.stmt) -> str:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return node.name if isinstance(node, DEFINITIONS) else ""


def _imported(node: ast.Import | ast.ImportFrom) -> set[str]:
    return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
