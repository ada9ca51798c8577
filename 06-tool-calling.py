"""Lesson 06: the same loop, with the API's own tool calls.

Lesson 05 described its actions in prose and parsed the reply. Here each request carries the
tools as JSON schemas, and a call comes back as data. The parser is gone, but the loop is the
same, and it is still our code that runs every tool.

Run
    uv run 06-tool-calling.py

Try
    > What do 3 train tickets to Porto cost?
    Then type /sent.

Observe in Phoenix
    - Every LLM span lists both tools: they are sent again with each request.
    - A call is an assistant message. Its result is a tool message with the same id.

Reset
    uv run tools/reset_data.py --lesson 06
"""

from collections.abc import Callable
import json
from typing import Any

from agent_lessons import TurnFailed, calculate, client_limits, model_id, show_step, start
from openai import OpenAI
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessage
from openai.types.chat.chat_completion_message_function_tool_call import Function
from openinference.instrumentation.openai import OpenAIInstrumentor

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


def ask(client: OpenAI, messages: list[Any]) -> ChatCompletionMessage:
    response = client.chat.completions.create(model=model_id(), messages=messages, tools=TOOLS)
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
            result = run_tool(call.function)
            show_step("Result", result)
            # A result goes back as text, most often JSON. The id says which call it answers.
            data = json.dumps({"result": result}, ensure_ascii=False)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": data})
    raise TurnFailed(f"Stopped: no answer after {MAX_STEPS} steps. Ask in other words.")


if __name__ == "__main__":
    with start(__file__) as lesson:
        OpenAIInstrumentor().instrument()
        client = OpenAI(**client_limits())
        messages: list[Any] = [{"role": "system", "content": SYSTEM}]
        lesson.chat(lambda line: answer(client, messages, line), history=messages, read_ahead=True)
