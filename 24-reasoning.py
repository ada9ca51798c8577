"""Lesson 24: the same question with thinking off and on, and what thinking costs.

A reasoning model can write out its working before it answers. That thinking comes back apart from
the reply, and you wait and pay for each token of it, even where a provider hides the words. So it
gets a budget. If that runs out, the model is asked to answer from the working that it has so far.
Only answers go into the history: old thinking would be read again in every later request.

Run
    uv run 24-reasoning.py

Try
    > A train leaves at 9:47, and the trip takes 2 hours 38 minutes. When does it arrive?
    > And if it is 50 minutes late?
    Then type /sent.

Observe in Phoenix
    - The first two LLM spans of a turn have the same messages. Only reasoning_effort differs.
    - The second one's output has the thinking. No request of a later turn has it.
    - If the budget runs out, a third span is sent the thinking so far, and writes the answer.

Reset
    uv run tools/reset_data.py --lesson 24
"""

import time
from typing import Any

from agent_lessons import TurnFailed, client_limits, model_id, show_step, start
from openai import OpenAI
from openai.types import ReasoningEffort
from openai.types.chat import ChatCompletionMessage
from openai.types.chat.chat_completion import Choice
from openinference.instrumentation.openai import OpenAIInstrumentor

# Some models cannot stop thinking, or cannot think a little. They get the next effort up.
OFF: ReasoningEffort = "none"
ON: ReasoningEffort = "low"
BUDGET = 300  # tokens that one call may write, its thinking and its answer together
SYSTEM = "You solve small problems. Reply with the answer alone, and no working."


def ask(client: OpenAI, history: list[Any], question: str, effort: ReasoningEffort) -> Choice:
    began = time.monotonic()
    response = client.chat.completions.create(
        model=model_id(),
        messages=[*history, {"role": "user", "content": question}],
        reasoning_effort=effort,  # a wish, which the model may overrun
        max_tokens=BUDGET,  # a limit, which the server enforces
    )
    written = response.usage.completion_tokens if response.usage else "uncounted"
    seconds = time.monotonic() - began
    show_step("Cost", f"{written} tokens written in {seconds:.1f} s, with effort {effort}")
    return response.choices[0]


def thinking_in(message: ChatCompletionMessage) -> str:
    """OpenAI keeps the thinking to itself. Other servers send it under one of two names."""
    extra = message.model_extra or {}
    return str(extra.get("reasoning_content") or extra.get("reasoning") or "")


def think(client: OpenAI, history: list[Any], line: str) -> str:
    choice = ask(client, history, line, ON)  # the chat shows the start of its thinking
    is_spent = choice.finish_reason == "length"
    if is_spent:
        show_step("Budget", f"all {BUDGET} tokens are spent, so the model must answer now")
    if is_spent or not choice.message.content:  # a small model may think, and then say nothing
        question = line
        if working := thinking_in(choice.message):
            question += f"\n\nYour working so far:\n{working}\n\nNow give the answer."
        choice = ask(client, history, question, OFF)
    if choice.finish_reason == "length":
        raise TurnFailed(f"No answer fitted in {BUDGET} tokens. Ask for less, or raise BUDGET.")
    return choice.message.content or ""


def answer(client: OpenAI, history: list[Any], line: str) -> str:
    quick = ask(client, history, line, OFF).message.content or ""
    show_step("Without thinking", quick or "no answer")
    reply = think(client, history, line)
    # Some providers want the thinking back beside a tool call. None needs it beside an answer.
    history += [{"role": "user", "content": line}, {"role": "assistant", "content": reply}]
    return reply


if __name__ == "__main__":
    with start(__file__) as lesson:
        OpenAIInstrumentor().instrument()
        client = OpenAI(**client_limits())
        history: list[Any] = [{"role": "system", "content": SYSTEM}]
        lesson.chat(lambda line: answer(client, history, line), history=history)
