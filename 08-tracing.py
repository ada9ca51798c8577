"""Lesson 08: spans written by hand.

This is lesson 06 with its tracing in the open. OpenTelemetry supplies the parts: a provider makes
spans, and an exporter sends each one to a collector. An instrumentor only ever did what span()
and record() do here. OpenInference supplies the attributes' names, which is how Phoenix knows a
model call from a tool. `lessons diff 06 08` shows just the tracing.

Run
    uv run 08-tracing.py
    To send the spans to any other OpenTelemetry back end too, set OTEL_EXPORTER_OTLP_ENDPOINT.

Try
    > What do 3 train tickets to Porto cost?

Observe in Phoenix
    - An AGENT span holds the LLM and TOOL spans, in the order in which they ran.
    - Each LLM span has its messages, tools and token counts, as in lesson 06.
    - Without add_span_processor(), spans are made but go nowhere: only the course's turn is left.

Reset
    uv run tools/reset_data.py --lesson 08
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
import json
from pathlib import Path
from typing import Any

from agent_lessons import TurnFailed, calculate, client_limits, model_id, show_step, start
from openai import OpenAI
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessage
from openai.types.chat.chat_completion_message_function_tool_call import Function
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

MAX_STEPS = 6
FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
SYSTEM = """You answer questions about train fares. Use the tools for prices and totals, and never \
guess a price. Keep replies short."""


def lookup(city: str) -> str:
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return f"One ticket to {city} costs {FARES[city.lower()]} euros."


def schema(name: str, description: str, argument: str) -> ChatCompletionFunctionToolParam:
    """All that the model will know of a function: its name, its purpose and its arguments."""
    parameters: dict[str, object] = {
        "type": "object",
        "properties": {argument: {"type": "string"}},
        "required": [argument],
    }
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


FUNCTIONS: dict[str, Callable[..., str]] = {"lookup": lookup, "calculate": calculate}
TOOLS = [
    schema("lookup", "Get the price of one train ticket to a city.", "city"),
    schema("calculate", "Work out an arithmetic expression, such as a total.", "expression"),
]


def run_tool(call: Function) -> str:
    """Whatever goes wrong becomes the result, so that the model can put it right."""
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        call.arguments = "{}"  # servers refuse broken JSON when the history sends it back
        return "Error: the arguments were not a JSON object."
    if call.name not in FUNCTIONS:
        return f"Error: there is no tool named {call.name}."
    try:
        return FUNCTIONS[call.name](**arguments)
    except Exception as error:
        return f"Error: {error}"


provider = TracerProvider(
    resource=Resource({"openinference.project.name": Path(__file__).stem}),  # Phoenix's project
    span_limits=SpanLimits(max_span_attributes=100_000),  # the default, 128, loses a long chat
)
tracer = provider.get_tracer("lesson-08")


def span(name: str, kind: str) -> AbstractContextManager[trace.Span]:
    """A span times a block, nests under the span that is open, and records any exception."""
    return tracer.start_as_current_span(name, attributes={"openinference.span.kind": kind})


def record(llm: trace.Span, prefix: str, message: Any) -> None:
    """Attributes are flat, so OpenInference spells a list as prefix.0.name, prefix.1.name..."""
    fields = message if isinstance(message, dict) else message.model_dump()
    for name in ("role", "content", "tool_call_id"):
        if fields.get(name):
            llm.set_attribute(f"{prefix}.message.{name}", fields[name])
    for index, call in enumerate(fields.get("tool_calls") or []):
        key = f"{prefix}.message.tool_calls.{index}.tool_call"
        llm.set_attribute(f"{key}.id", call["id"])
        llm.set_attribute(f"{key}.function.name", call["function"]["name"])
        llm.set_attribute(f"{key}.function.arguments", call["function"]["arguments"])


def ask(client: OpenAI, messages: list[Any]) -> ChatCompletionMessage:
    with span("ask", "LLM") as llm:
        llm.set_attribute("llm.model_name", model_id())
        for index, tool in enumerate(TOOLS):
            llm.set_attribute(f"llm.tools.{index}.tool.json_schema", json.dumps(tool))
        for index, message in enumerate(messages):
            record(llm, f"llm.input_messages.{index}", message)
        response = client.chat.completions.create(model=model_id(), messages=messages, tools=TOOLS)
        record(llm, "llm.output_messages.0", response.choices[0].message)
        llm.set_attribute("llm.finish_reason", response.choices[0].finish_reason or "")
        if response.usage:
            llm.set_attribute("llm.token_count.prompt", response.usage.prompt_tokens)
            llm.set_attribute("llm.token_count.completion", response.usage.completion_tokens)
        return response.choices[0].message


def answer(client: OpenAI, messages: list[Any], line: str) -> str:
    messages.append({"role": "user", "content": line})
    for _ in range(MAX_STEPS):
        reply = ask(client, messages)
        messages.append(reply)
        calls = [call for call in reply.tool_calls or [] if call.type == "function"]
        if not calls:
            return reply.content or ""
        for call in calls:  # one reply may ask for several, and each needs its own result
            show_step("Tool", f"{call.function.name}({call.function.arguments})")
            with span(call.function.name, "TOOL") as tool:
                tool.set_attribute("tool.name", call.function.name)
                tool.set_attribute("input.value", call.function.arguments)
                result = run_tool(call.function)
                tool.set_attribute("output.value", result)
            show_step("Result", result)
            # A result goes back as text, most often JSON. The id says which call it answers.
            data = json.dumps({"result": result}, ensure_ascii=False)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": data})
    raise TurnFailed(f"Stopped: no answer after {MAX_STEPS} steps. Ask in other words.")


def traced_answer(client: OpenAI, messages: list[Any], line: str) -> str:
    with span("Travel Assistant", "AGENT") as agent:
        agent.set_attribute("input.value", line)
        reply = answer(client, messages, line)
        agent.set_attribute("output.value", reply)
        return reply


if __name__ == "__main__":
    with start(__file__) as lesson:
        # Phoenix is a collector, so "http://localhost:6006/v1/traces" works here too. The course
        # puts its own in front, which takes out keys, and holds spans while Phoenix starts.
        exporter = OTLPSpanExporter(endpoint=f"{lesson.collector_url}/v1/traces")
        # This sends each span as it ends. A busy service would use BatchSpanProcessor.
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        client = OpenAI(**client_limits())
        messages: list[Any] = [{"role": "system", "content": SYSTEM}]
        lesson.chat(
            lambda line: traced_answer(client, messages, line), history=messages, read_ahead=True
        )
