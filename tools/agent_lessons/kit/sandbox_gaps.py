"""Finds code that Monty runs with no error, but may not run as Python does.

Each rule is a difference that tests/lessons/test_coding_verdicts.py shows on the real sandbox.
"""

import ast
import builtins
import re
import sys

from agent_lessons.text import one_line

_SAME_MODULES = {"__future__", "collections", "dataclasses", "functools", "math", "re", "typing"}
_SAME_METHODS = {"__init__", "__repr__", "__str__"}
_SAME_ERRORS = {"ValueError", "KeyError", "IndexError", "ZeroDivisionError"}
_OTHER_CALLS = {"center", "eval", "exec", "hash", "id", "setattr"}
_LAZY = {"map", "filter", "zip", "enumerate", "reversed"}  # in Monty, each gives a list
_ORDERLESS = {"sorted", "set", "frozenset", "sum", "min", "max", "any", "all"}
_READ_WHOLE = _ORDERLESS | {"list", "tuple", "dict", "join", "extend", "update", "Counter"}
_CHANGES = {"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "add"}
_SET_METHODS = {"union", "intersection", "difference", "symmetric_difference", "copy"}
_SET_SIGNS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Sub)
_UNUSUAL_PATTERN = re.compile(r"[$*?(]|\{0|\[\[|&&|\\[<>]")


def first_gap(tree: ast.Module, has_failed: bool) -> str:
    """Blank if the code has none of the known differences."""
    code = _Code(tree)
    for node in code.nodes:
        if reason := code.iterator_gap(node, has_failed) or code.set_gap(node) or code.gap(node):
            line = ast.unparse(node).partition("\n")[0]
            return f"the sandbox differs from Python in {reason}: `{one_line(line, 60)}`"
    return ""


class _Code:
    def __init__(self, tree: ast.Module) -> None:
        self.tree, self.nodes = tree, list(ast.walk(tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.functions = {node.name for node in self.nodes if isinstance(node, ast.FunctionDef)}
        self.sets: set[str] = set()  # variables that hold a set, and functions that give one
        while new := {self._receiver(n) for n in self.nodes if self._is_set(n)} - {"", *self.sets}:
            self.sets |= new

    def gap(self, node: ast.AST) -> str:
        match node:
            case ast.Import(names=names) if {alias.name for alias in names} - _SAME_MODULES:
                return "this module"
            case ast.ImportFrom(module=module) if module not in _SAME_MODULES - {"re"}:
                return "this module"
            case ast.FunctionDef(name=name) | ast.Attribute(attr=name) if name.startswith("__"):
                return "" if name in _SAME_METHODS else "special and private names"
            case ast.ExceptHandler(type=caught, name=name):
                if (
                    name
                    or not caught
                    or set(re.findall(r"\w+", ast.unparse(caught))) - _SAME_ERRORS
                ):
                    return "its errors"
            case ast.Compare(ops=ops) if any(isinstance(op, ast.Is | ast.IsNot) for op in ops):
                if not re.search(r"is (not )?(None|True|False)$", ast.unparse(node)):
                    return "which values are the same object"
            case ast.AugAssign(op=ast.Mult()) if any(isinstance(n, ast.List) for n in self.nodes):
                return "multiplying a list in place"
            case ast.Call(func=ast.Attribute(value=ast.Name(id="re"))) if not _is_plain_regex(node):
                return "regular expressions"
            case ast.Call(func=ast.Name(id="round")) if len(node.args + node.keywords) > 1:
                return "rounding to decimal places"
            case ast.Call() if _called(node) in _OTHER_CALLS:
                return "this function"
            case ast.arg() | ast.AnnAssign() if self._is_unknown(node.annotation):
                return "a type hint that is not defined yet"
            case ast.FunctionDef(returns=hint) if self._is_unknown(hint):
                return "a type hint that is not defined yet"
        return ""

    def iterator_gap(self, node: ast.AST, has_failed: bool) -> str:
        """A list will do for an iterator that is read once, and that nothing changes meanwhile."""
        if not isinstance(node, ast.GeneratorExp) and _called(node) not in _LAZY:
            return ""
        user = self.parents[node]
        has_effects = any(_called(n) in _CHANGES | self.functions for n in ast.walk(node))
        can_raise = isinstance(node, ast.GeneratorExp) or _called(node) in ("map", "filter")
        may_stop_early = isinstance(user, ast.For) or _called(user) in {"any", "all", *_LAZY}
        if may_stop_early and (has_effects or (can_raise and has_failed)):
            is_same = False
        elif isinstance(user, ast.For):
            is_same = not _changed_in(user) & {ast.unparse(inner) for inner in ast.walk(node)}
        else:
            is_looped = isinstance(user, ast.comprehension | ast.Starred)
            is_same = is_looped or _called(user) in _READ_WHOLE | (_LAZY - {"reversed"})
        return "" if is_same else "iterators, which it makes into lists"

    def set_gap(self, node: ast.AST) -> str:
        """Monty keeps a set in the order that it was filled, and `|=` makes a new one."""
        if not self._is_set(node) or self._receiver(node):
            return ""
        match user := self.parents[node]:
            case ast.Compare() | ast.BinOp() | ast.UnaryOp() | ast.If() | ast.While() | ast.Expr():
                return ""
            case ast.Assign() | ast.AnnAssign() if node is not user.value:
                return ""
            case ast.Attribute(attr=method) if method != "pop":
                return ""
            case ast.Call(keywords=[]) if _called(user) in _ORDERLESS | _SET_METHODS | {"len"}:
                return ""
        return "sets"

    def _is_set(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                return name in self.sets - self.functions
            case ast.BinOp(left=left, op=sign, right=right) if isinstance(sign, _SET_SIGNS):
                return any(
                    self._is_set(n) or _called(n) in ("keys", "items") for n in (left, right)
                )
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _SET_METHODS:
                return name != "copy" or self._is_set(owner)
        is_made = _called(node) in {"set", "frozenset", *self.sets}
        return is_made or isinstance(node, ast.Set | ast.SetComp)

    def _receiver(self, node: ast.AST) -> str:
        """The variable that this value is given to, or the function that returns it."""
        match user := self.parents[node]:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if node is user.value:
                return _last_name(target)
            case ast.Return():
                while not isinstance(user, ast.FunctionDef | ast.AsyncFunctionDef):
                    user = self.parents[user]
                return user.name
        return ""

    def _is_unknown(self, hint: ast.expr | None) -> bool:
        """Monty never looks at a type hint. Python does at once, up to version 3.13."""
        if not hint or sys.version_info >= (3, 14):
            return False
        known = set(dir(builtins))
        for statement in self.tree.body:
            if (statement.end_lineno or 0) < hint.lineno:
                known.update(re.findall(r"\w+", ast.unparse(statement).partition("\n ")[0]))
        names = {node.id for node in ast.walk(hint) if isinstance(node, ast.Name)}
        return "__future__" not in known and not names <= known


def _is_plain_regex(call: ast.Call) -> bool:
    match call.args:
        case [_, ast.Constant(value=str(text)), _, *_] if "\\" in text:  # in a replacement
            return False
        case [ast.Constant(value=str(pattern)), *_]:
            return not _UNUSUAL_PATTERN.search(pattern)
    return False


def _changed_in(loop: ast.For) -> set[str]:
    changed = set()
    for node in ast.walk(loop):
        match node:
            case ast.Attribute(value=owner, attr=method) if method in _CHANGES:
                changed.add(ast.unparse(owner))
            case ast.Subscript(value=owner, ctx=ast.Store()) | ast.AugAssign(target=owner):
                changed.add(ast.unparse(owner))
    return changed


def _called(node: ast.AST) -> str:
    return _last_name(node.func) if isinstance(node, ast.Call) else ""


def _last_name(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""
