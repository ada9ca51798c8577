"""Lesson 23: a request that begins as the last one did is read for almost nothing.

A server keeps its work on the last request, and reuses it up to the first token that differs.
That is the prompt cache. So put what never changes first, only add to the history, and put what
changes last. Here a long handbook comes first, and the time goes with each new line. With
--clock-first the time is at the top, and one changed digit has the whole handbook read again.

Run
    uv run 23-prompt-cache.py
    uv run 23-prompt-cache.py --clock-first

Try
    > What does it cost to bring a bicycle?
    > And a large dog?
    > What time is it?
    The first line is slow, since nothing is cached yet. Watch the Cache line after each reply.

Observe in Phoenix
    - Each request begins with all the messages of the one before, letter for letter.
    - The LLM span counts the cached tokens as cache_read. They are still sent, and still tokens in.
    - With --clock-first, the system messages of two requests differ in their first line.

Reset
    uv run tools/reset_data.py --lesson 23
"""

from collections.abc import Iterator
from datetime import datetime
import time
from typing import Any

from agent_lessons import DATA, client_limits, model_id, show_step, start
from openai import OpenAI
from openai.types import CompletionUsage
from openinference.instrumentation.openai import OpenAIInstrumentor

# It is long on purpose: OpenAI, for one, caches no request of under 1,024 tokens.
HANDBOOK = (DATA / "handbook.md").read_text(encoding="utf-8")
SYSTEM = f"""You answer passengers' questions from this handbook, in one sentence.

{HANDBOOK}"""

NO_HIT = """this request began as the last one did, and still nothing is counted as cached. Some \
providers cache only from 2,048 or 4,096 tokens: put {HANDBOOK * 4} in SYSTEM, and try again. \
Others, such as Anthropic on this API, have no cache."""


def cached_in(usage: CompletionUsage | None) -> int | None:
    details = usage.prompt_tokens_details if usage else None
    return details.cached_tokens if details else None


def cache_report(usage: CompletionUsage | None) -> str:
    cached = cached_in(usage)
    if usage is None or cached is None:  # which is not the same as 0
        return "this server gives no count of cached tokens"
    return f"{cached:,} tokens cached, {usage.prompt_tokens - cached:,} read"


def answer(client: OpenAI, history: list[Any], line: str, clock_first: bool) -> Iterator[str]:
    clock = f"It is {datetime.now():%A, %H:%M:%S}."
    if clock_first:
        system = f"{clock}\n{SYSTEM}"
        history.append({"role": "user", "content": line})
    else:
        system = SYSTEM
        # The time stays in the history. To take it out later would change what is cached.
        history.append({"role": "user", "content": f"{line}\n\n({clock})"})

    began = time.monotonic()
    stream = client.chat.completions.create(
        model=model_id(),
        messages=[{"role": "system", "content": system}, *history],
        stream=True,
        stream_options={"include_usage": True},  # the counts come in a last chunk
    )
    reply, usage, wait = "", None, 0.0
    for chunk in stream:
        usage = chunk.usage or usage
        if chunk.choices and (words := chunk.choices[0].delta.content):
            if not reply:
                wait = time.monotonic() - began  # a model writes nothing until it has read it all
            reply += words
            yield words
    history.append({"role": "assistant", "content": reply})
    if reply:
        show_step("Cache", f"{cache_report(usage)}; first word after {wait:.1f} s")
        if len(history) > 2 and not clock_first and not cached_in(usage):
            show_step("No hit", NO_HIT)


with start(__file__, flags={"--clock-first": "put the time at the top of the prompt"}) as lesson:
    OpenAIInstrumentor().instrument()
    client = OpenAI(**client_limits())
    clock_first = "--clock-first" in lesson.flags
    history: list[Any] = []
    lesson.chat(lambda line: answer(client, history, line, clock_first), history=history)
