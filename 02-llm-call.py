"""Lesson 02: the action is a model call, and each line stands alone.

The loop is lesson 01's, with a call to a model where the echo was. A model is a function from
messages to a reply. It is sent one line at a time, so one line is all that it knows.

Run
    uv run 02-llm-call.py         (an empty line or Ctrl-D leaves)

Try
    > My name is Ada. Just say hello.
    > What is my name?
    Then type /sent, and /raw: to the local model, a conversation is one long string.

Observe in Phoenix
    - Each line is one trace, with one LLM span.
    - The span's input has BRIEF and that line alone, so the second request lacks your name.

Reset
    uv run tools/reset_data.py --lesson 02
"""

from typing import TextIO

from agent_lessons import TurnFailed, client_limits, model_id, start, turn
from anthropic import Anthropic
from anthropic.types import MessageParam
from openinference.instrumentation.anthropic import AnthropicInstrumentor

# Sent with every request. Without it, a small model answers "I keep bees" with a page of prose.
BRIEF = "Reply in one short sentence."


def ask(client: Anthropic, messages: list[MessageParam]) -> str:
    response = client.messages.create(
        model=model_id("anthropic"), max_tokens=1024, system=BRIEF, messages=messages
    )
    # A reply is a list of blocks. There may be thinking first, several texts, or no text at all.
    text = "".join(block.text for block in response.content if block.type == "text")
    if not text.strip():
        raise TurnFailed(f"The model's reply was empty (it stopped with {response.stop_reason}).")
    return text


def run(input_stream: TextIO, output_stream: TextIO, client: Anthropic | None = None) -> None:
    # The client is a parameter so that a test can pass a fake one, and see what it is sent.
    client = client or Anthropic(**client_limits())
    while True:
        print("User> ", end="", file=output_stream, flush=True)
        line = input_stream.readline().strip()
        if not line:
            break
        with turn(line):  # one trace; if the call fails, a message, and the loop goes on
            question: MessageParam = {"role": "user", "content": line}
            reply = ask(client, [question])
            print(f"Agent> {reply}", file=output_stream)


if __name__ == "__main__":
    with start(__file__, api="anthropic") as lesson:
        AnthropicInstrumentor().instrument()  # from here on, each call is a span in Phoenix
        run(lesson.input, lesson.output)
