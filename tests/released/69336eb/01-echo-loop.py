"""Lesson 01: read, act, repeat.

Every agent is this loop: read a line, act on it, show the result. Here the action only echoes
the line, and there is no model. Each later lesson keeps the loop and changes the action.

Run
    uv run 01-echo-loop.py        (an empty line or Ctrl-D leaves)

Try
    > Hello!
    > Are you an agent?

Observe in Phoenix
    - Nothing yet. With no model there is nothing to trace, and nothing else is started.

Reset
    Nothing is stored.
"""

from typing import TextIO

from agent_lessons import plain_terminal


def run(input_stream: TextIO, output_stream: TextIO) -> None:
    while True:
        print("User> ", end="", file=output_stream, flush=True)
        line = input_stream.readline().strip()
        if not line:
            break
        reply = line
        print(f"Agent> {reply}", file=output_stream)


if __name__ == "__main__":
    with plain_terminal(__file__) as terminal:
        run(terminal.input, terminal.output)
