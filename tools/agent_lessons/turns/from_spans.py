"""Reads model calls out of OpenInference spans, whichever SDK they came from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from agent_lessons.turns.record import Call, Message
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

KIND = "openinference.span.kind"


def calls_in(spans: Sequence[ReadableSpan]) -> list[Call]:
    """The model calls among one trace's spans, in the order in which they began."""
    by_id = {span.context.span_id: span for span in spans if span.context}
    in_order = sorted(spans, key=lambda span: span.start_time or 0)
    return [_call(span, _agent_above(span, by_id)) for span in in_order if _kind(span) == "LLM"]


def _kind(span: ReadableSpan) -> object:
    return (span.attributes or {}).get(KIND)


def _agent_above(span: ReadableSpan, by_id: Mapping[int, ReadableSpan]) -> str:
    while span.parent and span.parent.span_id in by_id:
        span = by_id[span.parent.span_id]
        if _kind(span) == "AGENT":
            return str((span.attributes or {}).get("agent.name", span.name))
    return ""


def _call(span: ReadableSpan, agent: str) -> Call:
    attributes: dict[str, Any] = dict(span.attributes or {})
    replies = [_message(fields) for fields in _items(attributes, "llm.output_messages.")]
    return Call(
        agent=agent,
        model=attributes.get("llm.model_name", ""),
        messages=tuple(_message(fields) for fields in _items(attributes, "llm.input_messages.")),
        reply=replies[0] if replies else Message("assistant", ""),
        tools=tuple(tool["tool.json_schema"] for tool in _items(attributes, "llm.tools.")),
        parameters=attributes.get("llm.invocation_parameters", ""),
        # No request is 0 tokens long: some libraries write 0 where the server said nothing.
        tokens_in=attributes.get("llm.token_count.prompt") or None,
        tokens_out=attributes.get("llm.token_count.completion") or None,
        tokens_cached=attributes.get("llm.token_count.prompt_details.cache_read"),
        seconds=((span.end_time or 0) - (span.start_time or 0)) / 1e9,
        finish_reason=attributes.get("llm.finish_reason", ""),
        failed=span.status.status_code is StatusCode.ERROR,
    )


def _message(fields: Mapping[str, Any]) -> Message:
    text = fields.get("message.content") or "".join(
        part.get("message_content.text", "")
        for part in _items(fields, "message.contents.")
        if part.get("message_content.type") == "text"
    )
    calls = (
        f"{call.get('tool_call.function.name', '')}({call.get('tool_call.function.arguments', '')})"
        for call in _items(fields, "message.tool_calls.")
    )
    return Message(fields.get("message.role", "assistant"), text, tuple(calls))


def _items(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Attributes are flat, so a list is stored as prefix.0.field, prefix.1.field and so on."""
    items: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, field = key.removeprefix(prefix).partition(".")
            items[int(index)][field] = value
    return [items[index] for index in sorted(items)]
