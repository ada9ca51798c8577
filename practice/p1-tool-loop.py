"""Project 1: a tool loop by hand.

Write an agent that helps with train times, with the openai library alone. Its two functions are
here. The schemas and the loop are yours. Try it without looking at lesson 06.

1. Each request offers both functions as tools, with a description and the function's argument.
2. When the model calls tools, run each one, send back its result, and ask again.
3. A call that goes wrong, in any way, does not end the turn. Its result is the error.
4. Make at most 5 requests for one line. After that, reply "I could not finish."
5. Each request has the earlier turns too.

Try
    > What is the next train to Porto?
    > How many seats are left on it?
"""

from agent_lessons import start
from openinference.instrumentation.openai import OpenAIInstrumentor

TRAINS = {"porto": "IC 521", "faro": "IC 572"}
SEATS = {"IC 521": 14, "IC 572": 0}


def next_train(city: str) -> str:
    if city.lower() not in TRAINS:
        raise ValueError(f"No trains go to {city}.")
    return f"The next train to {city} is {TRAINS[city.lower()]}."


def seats_left(train: str) -> str:
    if train not in SEATS:
        raise ValueError(f"There is no train {train}.")
    return f"{train} has {SEATS[train]} seats left."


def answer(line: str) -> str:
    # OpenAI() finds the model's server by itself, and agent_lessons.model_id() is the model's name.
    return "Write me."


with start(__file__) as lesson:
    OpenAIInstrumentor().instrument()
    lesson.chat(answer)
