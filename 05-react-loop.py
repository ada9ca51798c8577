"""Lesson 05: Thought, Action, Observation, from the system prompt alone.

The Agent class is lesson 04's. The prompt asks the model to write what it wants done as a line
of text. Our code finds that line, does it, and sends the result back, until the model answers.
This is ReAct. The model never runs anything: it only writes.

Run
    uv run 05-react-loop.py

Try
    > What do 3 train tickets to Porto cost?
    Then type /sent.

Observe in Phoenix
    - One question is one trace, with an LLM span for each step.
    - Each Observation is a user message that our code wrote. The request has no tools in it.

Reset
    uv run tools/reset_data.py --lesson 05
"""

from collections.abc import Callable
import re
from typing import Final

from agent_lessons import TurnFailed, calculate, client_limits, model_id, show_step, start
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


MAX_STEPS = 6
FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}

SYSTEM = """You answer questions about train fares, in steps. In each step, write a Thought, and \
then one Action or the Answer. After an Action, stop: its result comes back as an Observation.

Action: lookup: CITY gives the price of one ticket to that city. Never guess a price.
Action: calculate: EXPRESSION does arithmetic. Use it for totals."""

# An example shows the format. It has no fare in it, since a model may repeat an example's numbers.
EXAMPLE = [
    {"role": "user", "content": "What do two tickets to Atlantis cost?"},
    {"role": "assistant", "content": "Thought: I need the fare.\nAction: lookup: Atlantis"},
    {"role": "user", "content": "Observation: Error: No trains go to Atlantis."},
    {"role": "assistant", "content": "Answer: Sorry, no trains go to Atlantis."},
    {"role": "user", "content": "Good morning!"},
    {"role": "assistant", "content": "Answer: Good morning! How can I help?"},
]


def lookup(city: str) -> str:
    named = [name for name in FARES if name in city.lower()]  # it may write "Faro and Braga"
    if not named:
        raise ValueError(f"No trains go to {city}.")
    return " ".join(f"One ticket to {name.title()} costs {FARES[name]} euros." for name in named)


ACTIONS: dict[str, Callable[[str], str]] = {"lookup": lookup, "calculate": calculate}

# Models do not keep to a format exactly. They write "**Action:**", or "1. Final Answer:".
LABEL = r"""(?imx)
    (?: ^ | (?<=\.[ ]) )                  # the start of a line, or of a sentence
    [ >#*`\d.-]* (?:final[ ])?            # decoration
    (?P<label> action|answer|observation)
    [ \d*]* : \** \s*                     # a colon, and more decoration
    (?P<text> .*)                         # the rest of the line
"""


def parse(reply: str) -> tuple[str, str, str]:
    """Return "action", "answer" or "lost", then its text, then the part of the reply to keep."""
    for found in re.finditer(LABEL, reply):
        label = found["label"].lower()
        if label == "answer":  # it may go on for several lines
            return "answer", reply[found.start("text") :].strip(), reply
        if label == "observation":  # only our code writes those, so the model made this one up
            return "lost", "", reply[: found.start()].strip()
        action = found["text"].strip(" \r`*")
        if action.lower().rstrip(".") not in ("none", "n/a", ""):
            return "action", action, reply[: found.end()].strip()
    if re.search(r"(?i)\b(thought|action)\**:", reply):  # it began a step, and did not finish it
        return "lost", "", reply
    return "answer", reply.strip(), reply  # plain words, with no labels at all


def act(action: str) -> str:
    """Run an action such as "lookup: Porto". An error is a result too, for the model to read."""
    name, _, argument = action.partition(":")
    tool = ACTIONS.get(name.strip(" `*").lower())
    if not tool:
        return f"Error: a step is Action: NAME: INPUT, with {' or '.join(ACTIONS)}, or an Answer."
    argument = argument.partition("=")[0]  # in "3 * 27 = 80", the 80 is the model's own guess
    try:
        return tool(argument.strip(" `\"'"))
    except ValueError as error:
        return f"Error: {error}"


def react(agent: Agent, question: str) -> str:
    message = question
    for _ in range(MAX_STEPS):
        kind, text, kept = parse(agent(message))
        if kind == "answer":
            return text
        # Cut off any Observation that the model made up. Left in the history, it would be read
        # as real. Some servers refuse an empty message, so one word stays at the least.
        agent.messages[-1]["content"] = kept or "Thought:"
        observation = act(text)
        show_step("Model", kept)
        show_step("Observation", observation)
        message = f"Observation: {observation}"
    raise TurnFailed(f"Stopped: no answer after {MAX_STEPS} steps. Ask in other words.")


if __name__ == "__main__":
    with start(__file__, api=PROVIDER) as lesson:
        LiteLLMInstrumentor().instrument()
        agent = Agent(SYSTEM)
        agent.messages += EXAMPLE
        # read_ahead has the local model read the fixed prompt while you type your first line.
        lesson.chat(lambda line: react(agent, line), history=agent.messages, read_ahead=True)
