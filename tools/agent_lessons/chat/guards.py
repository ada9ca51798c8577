"""Two checks that a lesson can ask for: a mask on each line, and a person's approval of a tool."""

from collections.abc import Callable
from typing import Any

from agent_lessons.record.events import Approval
from agent_lessons.record.open_turn import OpenTurn, current_turn, written_call
from agent_lessons.record.record import Json
from agent_lessons.text import one_line
from agent_lessons.tracing.llm_span import KIND
from opentelemetry import trace

_tracer = trace.get_tracer(__name__)


def masked(line: str, mask: Callable[[str], str], runner: Any) -> tuple[str, Any]:
    """The line to record, and what is to answer it. A mask that crashes blocks the line.

    This comes before the turn begins, because the turn itself is traced and logged.
    """
    try:
        return mask(line).strip(), runner
    except Exception as error:
        crash = type(error).__name__  # its message may quote the line

    def refuse(_: str) -> str:
        _tracer.start_span("mask", attributes={KIND: "GUARDRAIL", "output.value": "blocked"}).end()
        if turn := current_turn():
            turn.step("guard", "Blocked", f"the mask raised {crash}")
        return "That line could not be checked, so it was not sent. Correct the mask."

    return "(withheld)", refuse


def approved(turn: OpenTurn, tool: str, arguments: Json) -> bool:
    call = written_call(tool, arguments)
    attributes = {KIND: "GUARDRAIL", "input.value": call}
    with _tracer.start_as_current_span("approval", attributes=attributes) as span:
        # A tool that asks from inside has done nothing yet, whatever ends the question.
        asking, turn.tools_running = turn.tools_running, {}
        turn.notes.append(not_run := f"{one_line(call, 100)} was not run.")
        turn.emit(approval := Approval(tool, arguments))
        turn.stop_if_failed()
        turn.notes.remove(not_run)
        turn.tools_running = asking if approval.allowed else {}
        span.set_attribute("output.value", "approved" if approval.allowed else "refused")
        span.set_status(trace.StatusCode.OK)
    if not approval.allowed:
        why = " (piped input cannot approve)" if approval.allowed is None else ""
        turn.step("tool", "Refused", call + why)
    return bool(approval.allowed)
