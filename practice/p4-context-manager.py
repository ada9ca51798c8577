"""Project 4: a context manager that keeps a budget and the cache.

Write a chat, on the openai library, that can go on for ever in a small context. Lessons 15 and 23
have the ideas. To keep the sums easy, the budget is in words, and size() counts them.

1. No request is larger than BUDGET. Each has a system prompt, and the turn before, if it fits.
2. To make room, drop the oldest turns, each one whole: the line with its reply.
3. A line that starts with "Remember:" is in every later request. There will be only a few.
4. The newest message of each request has the time, from now().
5. Keep the cache. At least three requests in four begin with all that the one before had.
6. For a line that could never fit, reply "That is too long." Do not send it, now or later.

Try
    > Remember: my seat is 47.
    > What time is it?
    Go on until /sent shows a turn as dropped, and then ask for your seat.
"""

from datetime import datetime
from typing import Any

from agent_lessons import start
from openinference.instrumentation.openai import OpenAIInstrumentor

BUDGET = 200


def size(messages: list[Any]) -> int:
    return sum(len(message["content"].split()) for message in messages)


def now() -> str:
    return datetime.now().time().isoformat(timespec="milliseconds")


def answer(line: str) -> str:
    return "Write me."


with start(__file__) as lesson:
    OpenAIInstrumentor().instrument()
    lesson.chat(answer)
