"""Lesson 22: the same agent over HTTP, for many users.

This is lesson 12's agent with web routes in place of the chat loop. Each request says who is
asking and in which session. All state is in the database, so any process can take the next
request: an approval is a second request, and it still works after a restart.
A real deployment must add logins, since here a caller can claim any name, and TLS and rate limits.

Run
    uv run 22-serving.py
    uv run 22-serving.py --port 8001        (a second worker, on the same database)

Try
    Run the curl line that it prints. Then open its link, and ask for a ticket to Porto.
    Before you approve, stop the lesson with Ctrl-C, start it again, and reload the page.

Observe in Phoenix
    - Each request is one trace, with its own user and session.
    - A booking is two traces. The first ends at the pause, and the second has the TOOL span.
    - A request that is refused, for its key or for what it holds, leaves no trace.

Reset
    uv run tools/reset_data.py --lesson 22
"""

import json
import sys
from typing import Annotated, Any
from urllib.parse import unquote
from uuid import uuid4

from agent_lessons import model_settings, start
from agent_lessons.kit.agents import report_errors
from agent_lessons.kit.ledger import Ledger
from agent_lessons.kit.serving.app import directions, free_port, make_app
from agent_lessons.kit.serving.runs import answer, as_json, begin, changing, runs_of
from agent_lessons.kit.serving.turns import respond, stop
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.run import RunContext, RunStatus
from agno.tools import tool
from fastapi import Form, HTTPException, Response
from openinference.instrumentation.agno import AgnoInstrumentor
from pydantic import BaseModel, Field, Json
import uvicorn

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
INSTRUCTIONS = """You are a railway's booking assistant. Use the tools for fares and bookings, and \
never guess a price. Keep replies short."""


def get_fare(city: str) -> str:
    """Get the price of one train ticket to a city."""
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return json.dumps({"city": city, "fare": FARES[city.lower()], "currency": "EUR"})


@tool(requires_confirmation=True)
def book_ticket(run_context: RunContext, city: str, tickets: int = 1) -> str:
    """Book train tickets to a city, when the user asks for a booking.

    Args:
        city: Where the train goes.
        tickets: How many the user wants to that city in all, with any that are already booked.
    """
    if city.lower() not in FARES:  # a model wrote this argument, so check it before you act on it
        raise ValueError(f"No trains go to {city}.")
    user = str(run_context.user_id)  # from the request: the model cannot set it
    if not ledger.hold(user, city, tickets):
        return f"Nothing more was booked. {ledger.summary(user)}"
    return f"Booked. The user now has {tickets} to {city}."


def instructions(run_context: RunContext) -> str:
    return f"{INSTRUCTIONS}\n{ledger.summary(str(run_context.user_id))}".strip()


class Caller(BaseModel, extra="forbid"):
    user_id: str
    session_id: str = Field(default_factory=lambda: str(uuid4()))
    stream: bool = True


class NewMessage(Caller):
    message: str = Field(min_length=1, max_length=20_000)


class Decision(BaseModel):  # only yes or no: what runs is the stored call
    tool_call_id: str
    confirmed: bool


class Decisions(Caller):
    tools: Json[list[Decision]]


def own_session(user: str, given: str) -> str:
    """Users stay apart. Agno has one space of session ids, so each id holds its user's name."""
    name = unquote(given.rpartition(":")[2]) or given
    if given == lesson.session_id_of(user, name):  # it is an id already, as a run returns it
        return given
    return lesson.session_id_of(user, given)


with start(__file__, stores=True, flags={"--port N": "listen here, and not on 8000"}) as lesson:
    AgnoInstrumentor().instrument()
    db, ledger = lesson.db, Ledger(lesson.db, "22-serving")

    agent = Agent(  # it has no user_id and no session_id: each request brings its own
        id="assistant",
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions=instructions,
        resolve_in_context=False,
        tools=[get_fare, book_ticket],
        tool_hooks=[report_errors],
        db=db,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,
    )
    app = make_app(lesson.server_key, db, ledger)

    @app.post("/agents/assistant/runs")
    async def start_run(form: Annotated[NewMessage, Form()]) -> Response:
        run = begin(agent, form.message, own_session(form.user_id, form.session_id))
        events = agent.arun(
            form.message,
            run_id=run.run_id,
            user_id=run.user_id,
            session_id=run.session_id,
            stream=True,
            stream_events=True,
        )
        return await respond(lesson, form.message, run, events, form.stream)

    @app.post("/agents/assistant/runs/{run_id}/continue")
    async def continue_run(run_id: str, form: Annotated[Decisions, Form()]) -> Response:
        ids = [run.run_id for run in runs_of(db, own_session(form.user_id, form.session_id))]
        if run_id not in ids:
            raise HTTPException(404, "That session has no such run. Check user_id and session_id.")
        answers = {decision.tool_call_id: decision.confirmed for decision in form.tools}
        # An approval counts once. Of two requests, on any workers, only one finds the run paused.
        with changing(db, run_id) as run:
            if not run.is_paused or run_id != ids[-1]:  # a newer message withdraws the question
                raise HTTPException(409, "That run is not waiting for your approval.")
            said = answer(run, answers)
            run.status = RunStatus.running
        events = agent.acontinue_run(run, stream=True, stream_events=True)
        return await respond(lesson, said, run, events, form.stream)

    @app.post("/agents/assistant/runs/{run_id}/cancel")
    async def cancel_run(run_id: str) -> None:
        stop(run_id)

    @app.get("/sessions/{session:path}/runs")
    def read_session(session: str, user_id: str = "") -> list[dict[str, Any]]:
        runs = runs_of(db, own_session(user_id, session) if user_id else session)
        if not runs:
            raise HTTPException(404, "There is no such session. Check its name and user_id.")
        return [as_json(run) for run in runs]

    port = free_port(lesson.options.get("--port", "8000"))
    print(directions(port, lesson.server_key, lesson.user_id), flush=True)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")
