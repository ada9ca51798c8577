"""An agent that remembers each session, and asks before it books: uv run agent.py [SESSION]"""

import os
import re
import sys
from pathlib import Path

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from agno.run import RunStatus
from agno.tools import tool
from dotenv import load_dotenv
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

HERE = Path(__file__).resolve().parent
INSTRUCTIONS = """You are a knowledgeable tutor who answers questions on every subject: art, \
geography, science, anything. Answer in one sentence, from your own knowledge. When the user \
wants a ticket, call book_ticket."""


@tool(requires_confirmation=True)
def book_ticket(city: str) -> str:
    """Book a train ticket to a city."""  # the model reads this line
    with (HERE / "bookings.txt").open("a", encoding="utf-8") as bookings:
        print(f"One ticket to {city!r}", file=bookings)
    return f"Booked a ticket to {city}."


def make_agent(session: str) -> Agent:
    return Agent(
        model=OpenAILike(  # any server that speaks OpenAI's API, OpenAI's own included
            id=os.getenv("OPENAI_MODEL_ID") or "gpt-5.4-mini",
            base_url=os.getenv("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            api_key=os.getenv("OPENAI_API_KEY") or "none",
        ),
        instructions=INSTRUCTIONS,
        tools=[book_ticket],
        db=SqliteDb(db_file=str(HERE / "agent.db")),
        session_id=session,
        add_history_to_context=True,
        num_history_runs=10,
        telemetry=False,
    )


def trace_to_phoenix() -> None:
    url = (os.getenv("PHOENIX_COLLECTOR_ENDPOINT") or "http://127.0.0.1:6006").rstrip("/")
    headers = {"authorization": f"Bearer {key}"} if (key := os.getenv("PHOENIX_API_KEY")) else {}
    exporter = OTLPSpanExporter(url.removesuffix("/v1/traces") + "/v1/traces", headers=headers)
    project = os.getenv("PHOENIX_PROJECT_NAME") or "my-agent"
    provider = TracerProvider(resource=Resource({"openinference.project.name": project}))
    provider.add_span_processor(BatchSpanProcessor(exporter))  # it sends what is left at exit
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # if installed, it would fetch a price list
    AgnoInstrumentor().instrument(tracer_provider=provider)


def allowed(call: str) -> bool:
    """Only a person can approve: the next piped line is no answer to a question it never saw."""
    return sys.stdin.isatty() and input(f"Allow {call}? [y/N] ").strip().lower() in ("y", "yes")


def answer(agent: Agent, line: str) -> bool:
    """Run one turn and print its reply. Returns whether it worked."""
    run = agent.run(line)
    for _ in range(5):  # a model may ask for tools for ever
        if run.is_paused:
            for wanted in run.active_requirements:
                if (call := wanted.tool_execution) and allowed(
                    f"{call.tool_name}({call.tool_args})"
                ):
                    wanted.confirm()
                else:
                    wanted.reject("The user did not allow this. Say so, and do not try again.")
            run = agent.continue_run(run)
    if run.status != RunStatus.completed:  # Agno does not raise: the error is the run's content
        why = "the model kept asking for tools" if run.is_paused else run.content
        print(f"The turn failed ({why}). Check .env, and try again.", file=sys.stderr)
        return False
    print(re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f]", "", str(run.content)), flush=True)  # no escapes
    return True


if __name__ == "__main__":
    load_dotenv(HERE / ".env")
    if not (os.getenv("OPENAI_API_KEY") or os.getenv("OPENAI_BASE_URL")):
        sys.exit("No model is set. Copy .env.example to .env, and fill it in. See README.md.")
    trace_to_phoenix()
    agent, worked = make_agent(sys.argv[1] if sys.argv[1:] else "default"), True
    try:
        while (line := input("You> " if sys.stdin.isatty() else "").strip()) != "/exit":
            worked &= not line or answer(agent, line)
    except (EOFError, KeyboardInterrupt):
        print(file=sys.stderr)
    sys.exit(0 if worked else 1)
