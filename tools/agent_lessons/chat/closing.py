"""Works out, when a turn is over, who made each call and which one wrote the reply."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from agent_lessons.record.open_turn import OpenCall
from agent_lessons.record.record import Call, Step, StepKind
from agent_lessons.tracing.llm_span import KIND
from opentelemetry.sdk.trace import ReadableSpan

_STEP_KINDS: dict[object, StepKind] = {"RETRIEVER": "retrieval", "GUARDRAIL": "guard"}


def with_agents(calls: Sequence[OpenCall], spans: Sequence[ReadableSpan]) -> Iterator[Call]:
    by_id = {span.context.span_id: span for span in spans if span.context}
    for call in calls:
        span = by_id.get(call.span_id)
        while span and (span.attributes or {}).get(KIND) != "AGENT":
            span = by_id.get(span.parent.span_id) if span.parent else None
        name = (span.attributes or {}).get("agent.name", span.name) if span else ""
        yield replace(call.call, agent=str(name))


def steps_in(spans: Sequence[ReadableSpan], shown: Sequence[Step]) -> Iterator[Step]:
    """Retrievals and guards that the lesson traced, and did not show as steps."""
    for span in spans:
        attributes = span.attributes or {}
        kind = _STEP_KINDS.get(attributes.get(KIND))
        if kind and not any(step.kind == kind for step in shown):
            texts = (key for key in attributes if key.endswith((".content", "output.value")))
            yield Step(kind, span.name, "\n".join(str(attributes[k]) for k in texts) or "nothing")


def reply_call(reply: str, calls: Sequence[Call]) -> int | None:
    """The number of the last call whose words are the reply, or hold it, or are part of it."""
    wanted = _squeezed(reply)
    if calls and calls[-1].reply.tool_calls and reply == calls[-1].reply.text:
        return len(calls)  # a watched script may take a call for its answer
    written = {
        number: _squeezed(call.reply.content)
        for number, call in enumerate(calls, 1)
        if not call.failed and call.reply.content.strip()
    }
    same = [number for number, words in written.items() if words == wanted]
    alike = [number for number, words in written.items() if wanted in words or words in wanted]
    return max(same or alike or (written if len(written) == 1 else ()), default=None)


def _squeezed(text: str) -> str:
    return "".join(text.split())
