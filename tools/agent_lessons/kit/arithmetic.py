"""A calculator for a model to use. It walks the syntax tree, so nothing is ever run as code."""

import ast
from collections.abc import Callable
import operator

MAX_LENGTH = 200
MAX_VALUE = 1e100

_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_AS_MODELS_WRITE = str.maketrans({"\u00d7": "*", "\u00f7": "/", "\u2212": "-", "^": "**"})
_NOT_ARITHMETIC = "Use only numbers, brackets and + - * / % **."


def calculate(expression: str) -> str:
    """Work out arithmetic, such as 3 * (24 + 5)."""
    if not isinstance(expression, str) or len(expression) > MAX_LENGTH:
        raise ValueError(f"The expression must be text of at most {MAX_LENGTH} characters.")
    try:
        value = _value(ast.parse(expression.translate(_AS_MODELS_WRITE).strip(), mode="eval").body)
    except (SyntaxError, UnicodeError):
        raise ValueError(_NOT_ARITHMETIC) from None
    except ZeroDivisionError:
        raise ValueError("Cannot divide by zero.") from None
    except OverflowError:
        raise ValueError("That number is too large.") from None
    return str(value) if isinstance(value, int) else f"{value:.12g}"


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            value: float = number
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            first, second = _value(left), _value(right)
            if isinstance(op, ast.Pow):
                float(first) ** second  # overflows at once, where whole numbers would take hours
            value = _OPERATORS[type(op)](first, second)
        case _:
            raise ValueError(_NOT_ARITHMETIC)
    if isinstance(value, complex):
        raise ValueError("The result is not a real number.")
    if abs(value) > MAX_VALUE:
        raise OverflowError
    return value
