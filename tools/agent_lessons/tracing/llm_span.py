"""A recorded call as a span's attributes, in OpenInference's names, which Phoenix reads."""

import json
from typing import Any

from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json, Message

KIND = "openinference.span.kind"


def llm_attributes(call: Call) -> Json:
    from openinference.instrumentation import get_llm_attributes

    sent = zip(call.messages, bodies.entries(call.request), strict=True)
    counts: Any = {"prompt": call.tokens_in, "completion": call.tokens_out}
    attributes = get_llm_attributes(
        model_name=call.model,
        invocation_parameters=call.parameters,
        input_messages=[_message(message, entry) for message, entry in sent],
        output_messages=[_message(call.reply, {})],
        token_count=counts,
        tools=[{"json_schema": schema} for schema in call.tools],
    ) | {
        KIND: "LLM",
        "llm.provider": "anthropic" if call.url.endswith("/messages") else "openai",
        "llm.finish_reason": call.finish_reason or None,
        "input.value": json.dumps(call.request, ensure_ascii=False),
        "input.mime_type": "application/json",
        "output.value": call.reply.text,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def _message(message: Message, entry: Json) -> Any:
    """Only the request has the ids that tie a result to its call."""
    calls = entry.get("tool_calls") or [made.as_json() for made in message.tool_calls]
    fields = {"role": message.role, "content": message.content or None, "tool_calls": calls}
    return fields | {"tool_call_id": entry.get("tool_call_id")}
