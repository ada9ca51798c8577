"""Lesson 28: tools that call a real HTTP API.

Lesson 12's tools looked in a dictionary. A real API is slow, busy or down, pages its lists, and
sends far more than a model needs. So the work is shared. Code retries what is safe to retry, and
cuts each answer down. The model is told only of the errors that it can mend, or must pass on.
A small railway API starts with the lesson. The retries are in kit/api.py.

Run
    uv run 28-api-tools.py
    uv run 28-api-tools.py --misbehave        (each call meets a 429, and then a timeout)
    uv run 28-api-tools.py --api URL          (another API; its key is MY_API_KEY, in .env)

Try
    > How many seats are free on P2?
    > Book one seat on it.
    > Find me a train to Oporto.
    > Find me a train to Faro.
    Say y to the booking. Then type /sent.

Observe in Phoenix
    - Each TOOL span holds a span for every HTTP request, retries too. None of them has the key.
    - A 404 goes to the model in the API's own words. A fault that a retry cures does not.
    - The API sends every seat on a train, and the tool's result is one line.

Reset
    uv run tools/reset_data.py --lesson 28
"""

import os
import sys
from uuid import NAMESPACE_URL, uuid5

from agent_lessons import model_settings, show_step, start
from agent_lessons.kit import railway
from agent_lessons.kit.agents import cap_results, report_errors
from agent_lessons.kit.api import Api
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.tools import tool
from openinference.instrumentation.agno import AgnoInstrumentor

INSTRUCTIONS = """You are a railway's booking assistant. Use the tools for trains and bookings, \
and never guess. Keep replies short."""


def find_trains(city: str, page: int = 1) -> str:
    """List the trains to a city, earliest first, with their ids, times and fares."""
    found = api.get("trains", to=city, page=page)
    lines = [f"{t['id']} leaves at {t['leaves']}, {t['fare']} euros." for t in found["trains"]]
    if page < found["pages"]:  # or the model would take one page for the whole list
        lines.append(f"This is page {page} of {found['pages']}. Later trains are on later pages.")
    return "\n".join(lines) or f"There is no such page. The last is {found['pages']}."


def check_train(train_id: str) -> str:
    """Get one train's free seats, platform and time of arrival."""
    train = api.get("trains", train_id)  # it lists every seat: too much to send, so code counts
    free = sum(seat["free"] for seat in train["seats"])
    return f"{free} seats are free. Platform {train['platform']}. It arrives at {train['arrives']}."


@tool(requires_confirmation=True)
def book_seats(train_id: str, seats: int = 1) -> str:
    """Book seats on a train, when the user asks for a booking."""
    order = {"passenger": lesson.user_id, "train": train_id.upper(), "seats": seats}
    # The same order in the same session has the same key, so the API carries it out only once.
    key = uuid5(NAMESPACE_URL, f"{lesson.session_id} {order}")
    booking = api.post("bookings", body=order, idempotency_key=str(key))
    return f"Booking number {booking['id']} is confirmed: {booking['seats']} on {booking['train']}."


FLAGS = {"--api URL": "another API", "--misbehave": "make the railway's API busy and slow"}

with start(__file__, stores=True, flags=FLAGS) as lesson:
    AgnoInstrumentor().instrument()

    if "--api" in lesson.options:
        url, api_key = lesson.options["--api"], os.getenv("MY_API_KEY", "")
    else:
        url, api_key = railway.serve(lesson.folder / "railway.db", "--misbehave" in lesson.flags)
    api = Api(url, api_key, report=show_step)  # the host and the key are no tool's arguments

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions=INSTRUCTIONS,
        resolve_in_context=False,
        tools=[find_trains, check_train, book_seats],
        tool_hooks=[report_errors, cap_results(2000)],  # the cap is only a last resort
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,
    )
    lesson.chat(agent, read_ahead=True)
