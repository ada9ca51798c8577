"""Lesson 22: the same agent over HTTP, for many users.

This is lesson 12's agent with no chat loop. AgentOS makes it a web app, where each request says
who is asking and in which session. All state is in the database, so any process can take the next
request: an approval is a second request, and it still works after a restart.
A real deployment must add logins, since here a caller can claim any name, and TLS and rate limits.

Run
    uv run 22-serving.py
    uv run 22-serving.py --port 8001        (a second worker, on the same database)

Try
    Run the curl line that it prints. Then open its link, and ask for a ticket to Porto.
    Before you approve, stop the lesson, start it again, and reload the page.

Observe in Phoenix
    - Each request is one trace, with its own user and session.
    - A booking is two traces. The first ends at the pause, and the second has the TOOL span.
    - A request that is refused for its key, its origin or its size leaves no trace.

Reset
    uv run tools/reset_data.py --lesson 22
"""

from collections.abc import Awaitable, Callable
import json

from agent_lessons import OpenAIChat, model_id, start
from agno.agent import Agent
from agno.os import AgentOS
from agno.os.settings import AgnoAPISettings
from agno.tools import tool
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from openinference.instrumentation.agno import AgnoInstrumentor

LARGEST = 20_000  # bytes in a request's body
FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
INSTRUCTIONS = """You are a railway's booking assistant. Use the tools for fares and bookings, and \
never guess a price. Keep replies short."""


def get_fare(city: str) -> str:
    """Get the price of one train ticket to a city."""
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return json.dumps({"city": city, "fare": FARES[city.lower()], "currency": "EUR"})


@tool(requires_confirmation=True)
def book_ticket(city: str) -> str:
    """Book one train ticket to a city, when the user asks for a booking."""
    if city.lower() not in FARES:  # a model wrote this argument, so check it before you act on it
        raise ValueError(f"No trains go to {city}.")
    with (lesson.folder / "served.txt").open("a", encoding="utf-8") as bookings:
        print(f"One ticket to {city}", file=bookings)
    return f"Booked a ticket to {city}."


async def gate(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
    """Any web page that you visit can send requests to loopback, and a browser says which did."""
    ours = f"http://127.0.0.1:{request.url.port}"
    if request.headers.get("origin", ours) != ours:
        return JSONResponse({"detail": f"Only pages from {ours} may call this."}, 403)
    size = int(request.headers.get("content-length", 0))
    if size > LARGEST or "transfer-encoding" in request.headers:
        return JSONResponse(
            {"detail": f"Send at most {LARGEST} bytes, with a Content-Length."}, 413
        )
    return await go_on(request)


with start(__file__, stores=True, flags={"--port N": "listen here, and not on 8000"}) as lesson:
    AgnoInstrumentor().instrument()

    agent = Agent(  # it has no user_id and no session_id: each request brings its own
        id="assistant",
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions=INSTRUCTIONS,
        tools=[get_fare, book_ticket],
        db=lesson.db,
        add_history_to_context=True,
    )
    # recorded() logs each request, and adds two rules that any server of your own needs too:
    # - Users stay apart. Agno has one space of session ids, so the user's name goes into each id.
    # - An approval counts once. One request at a time may lock the stored run, and only while it
    #   is paused. What runs is the stored call, whatever arguments the caller sends back.
    served = lesson.recorded(agent)
    app = AgentOS(
        agents=[served],
        # With no key, it answers anyone. Its /docs page would load scripts from the internet.
        settings=AgnoAPISettings(os_security_key=lesson.server_key, docs_enabled=False),
        auto_provision_dbs=False,  # or it adds a dozen tables that we do not use
        telemetry=False,  # AgentOS ignores AGNO_TELEMETRY
    ).get_app()
    app.middleware("http")(gate)
    # This is uvicorn.run(app, host="127.0.0.1"), with our chat page added.
    lesson.serve(app, agent, example="How much is a ticket to Porto?")
