"""Lesson 03: history is a list that is sent again.

This is lesson 02 plus a list. The model still remembers nothing: it seems to, because every
request repeats the whole conversation. Every chat product works this way.

Run
    uv run 03-conversation-history.py        (an empty line or Ctrl-D leaves)

Try
    > My name is Ada. Just say hello.
    > What is my name?
    Then type /sent.

Observe in Phoenix
    - Each request holds every earlier line and reply, so it grows by two messages a turn.
    - Input tokens grow with it: the model reads the old turns again every time.

Reset
    uv run tools/reset_data.py --lesson 03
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
    history: list[MessageParam] = []
    while True:
        print("User> ", end="", file=output_stream, flush=True)
        line = input_stream.readline().strip()
        if not line:
            break
        with turn(line):  # one trace; if the call fails, a message, and the loop goes on
            question: MessageParam = {"role": "user", "content": line}
            reply = ask(client, [*history, question])
            # Only now does the list grow, so a failed turn leaves it as it was.
            history += [question, {"role": "assistant", "content": reply}]
            print(f"Agent> {reply}", file=output_stream)


if __name__ == "__main__":
    with start(__file__, api="anthropic") as lesson:
        AnthropicInstrumentor().instrument()  # from here on, each call is a span in Phoenix
        run(lesson.input, lesson.output)
