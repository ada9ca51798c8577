"""A line reaches the model as it was typed. Agno takes it for a template, with {name} and $name."""

from collections.abc import Callable
import re
from typing import Any

from agent_lessons.patches import patch
from agent_lessons.record.open_turn import current_turn


class _FromTheUser(str):
    """Agno fills in prompts and messages with one function, which has to tell them apart."""


def install() -> None:
    patch("a user's message is known from a prompt", _mark)
    patch("a user's message is no template", _fill)


def _mark(make_message: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    for name in ("input", "input_message"):
        if isinstance(options.get(name), str):
            options[name] = _FromTheUser(options[name])
    return make_message(*args, **options)


def _fill(fill: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """Around the typed line, a lesson can still name its own state and dependencies."""
    message, context = args[1], options.get("run_context")
    if not isinstance(message, _FromTheUser):
        return fill(*args, **options)
    turn = current_turn()
    if not (turn and context):
        return fill(*args, **options)
    state = (context.session_state or {}).items()
    values = dict(context.dependencies or {})
    values |= {name: value for name, value in state if not name.startswith("current_")}

    def value_of(found: re.Match[str]) -> str:
        return str(values.get(found["name"], found[0]))

    typed = re.escape(turn.said) or "(?!)"
    return re.sub(rf"{typed}|\{{(?P<name>\w+)\}}", value_of, str(message))
