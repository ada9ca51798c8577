"""Rewrites a line before its turn begins, because the turn itself is traced and logged."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from agent_lessons.record.open_turn import current_turn
from opentelemetry import trace

if TYPE_CHECKING:
    from agent_lessons.engine.turns import Runner


def masked(line: str, mask: Callable[[str], str], runner: "Runner") -> tuple[str, "Runner"]:
    """The line to record, and what is to answer it. A mask that crashes blocks the line."""
    try:
        return mask(line).strip(), runner
    except Exception as error:
        crash = type(error).__name__  # its message may quote the line

    def refuse(_: str) -> str:
        attributes = {"openinference.span.kind": "GUARDRAIL", "output.value": "blocked"}
        trace.get_tracer(__name__).start_span("mask", attributes=attributes).end()
        current_turn().step("guard", "Blocked", f"the mask raised {crash}")
        return "That line could not be checked, so it was not sent. Correct the mask."

    return "(withheld)", refuse
