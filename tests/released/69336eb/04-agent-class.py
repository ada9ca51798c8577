"""Lesson 04: an Agent class, with a system prompt and its own messages.

Lesson 03's list moves into an object, behind a first message that says how to behave: the
system prompt. The call goes through litellm, where one model string picks the provider.

Run
    uv run 04-agent-class.py

Try
    > My name is Ada. Just say hello.
    > What is my name?
    Then type /sent.

Observe in Phoenix
    - The system prompt is the first message of every request. It is sent again like the rest.
    - With PROVIDER = "anthropic", the same messages go to Anthropic's API.

Reset
    uv run tools/reset_data.py --lesson 04
"""

from typing import Final

from agent_lessons import client_limits, model_id, start
import litellm
from openinference.instrumentation.litellm import LiteLLMInstrumentor

PROVIDER: Final = "openai"  # change it to "anthropic", and nothing else has to change


class Agent:
    def __init__(self, system: str = "") -> None:
        self.system = system
        self.messages: list[dict[str, str]] = []
        if system:
            self.messages.append({"role": "system", "content": system})

    def __call__(self, message: str = "") -> str:
        if message:
            self.messages.append({"role": "user", "content": message})
        reply = self.invoke()
        self.messages.append({"role": "assistant", "content": reply})
        return reply

    def invoke(self) -> str:
        model = f"{PROVIDER}/{model_id(PROVIDER)}"  # litellm picks the API by the part before "/"
        response = litellm.completion(model=model, messages=self.messages, **client_limits())
        return str(response.choices[0].message.content or "")


if __name__ == "__main__":
    with start(__file__, api=PROVIDER) as lesson:
        LiteLLMInstrumentor().instrument()
        agent = Agent("You are a helpful, concise assistant.")
        # The loop of lessons 01 to 03. It takes a failed turn back out of the history.
        lesson.chat(agent, history=agent.messages)
