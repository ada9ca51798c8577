"""An agent that remembers each session, and asks before it books: uv run agent.py [SESSION]"""

import os
import re
import sys
from pathlib import Path

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from agno.run import RunStatus
from agno.run.agent import RunOutput
from agno.tools import tool
from dotenv import load_dotenv
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

HERE = Path(__file__).resolve().parent
MOST_PAUSES = 5  # in one turn, since a model may ask for tools for ever
INSTRUCTIONS = """You are a railway's booking assistant. Use the tool to book tickets. You have no \
fares or timetables. Keep replies short."""


def instructions() -> str:
    """Agno leaves a failed turn out of the history, even if it booked. The file never forgets."""
    file = HERE / "bookings.txt"
    if not file.exists():
        return INSTRUCTIONS
    return f"{INSTRUCTIONS}\n\nAlready booked:\n{file.read_text(encoding='utf-8')}"


@tool(requires_confirmation=True)
def book_ticket(city: str) -> str:
    """Book one train ticket to a city, when the user asks for a booking."""  # the model reads this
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
        instructions=instructions,  # a function, so Agno calls it at each turn
        tools=[book_ticket],
        db=SqliteDb(db_file=str(HERE / "agent.db")),
        session_id=session,
        add_history_to_context=True,
        num_history_runs=10,
        resolve_in_context=False,  # or Agno would fill in any {name} or $name in your line
        telemetry=False,
    )


def trace_to_phoenix() -> None:
    url = os.getenv("PHOENIX_COLLECTOR_ENDPOINT") or "http://127.0.0.1:6006"
    url = url.rstrip("/").removesuffix("/v1/traces")
    key = os.getenv("PHOENIX_API_KEY")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    exporter = OTLPSpanExporter(f"{url}/v1/traces", headers=headers)
    project = os.getenv("PHOENIX_PROJECT_NAME") or "my-agent"
    provider = TracerProvider(resource=Resource({"openinference.project.name": project}))
    provider.add_span_processor(BatchSpanProcessor(exporter))  # it sends what is left at exit
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # if installed, it would fetch a price list
    AgnoInstrumentor().instrument(tracer_provider=provider)


def allowed(call: str) -> bool:
    """Only a person can approve: the next piped line is no answer to a question it never saw."""
    return sys.stdin.isatty() and input(f"Allow {call}? [y/N] ").strip().lower() in ("y", "yes")


def ask_the_user(paused: RunOutput) -> None:
    for requirement in paused.active_requirements:  # one for each call that is waiting
        call = requirement.tool_execution
        if call and allowed(f"{call.tool_name}({call.tool_args})"):
            requirement.confirm()
        else:  # the model is sent these words as the tool's result
            requirement.reject("The user did not allow this, so it was not done.")


def printable(text: str) -> str:
    """Without control characters, with which a model's text could give orders to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def answer(agent: Agent, line: str) -> bool:
    """Run one turn and print its reply. Returns whether it worked."""
    run = agent.run(line)
    for _ in range(MOST_PAUSES):
        if not run.is_paused:
            break
        ask_the_user(run)
        run = agent.continue_run(run)
    if run.status == RunStatus.completed:
        print(printable(str(run.content)), flush=True)
        return True
    # Agno does not raise: the error is the run's content.
    why = "the model kept asking for tools" if run.is_paused else run.content
    print(printable(f"The turn failed ({why}). Check .env, and try again."), file=sys.stderr)
    for call in run.tools or []:
        if call.result and not call.tool_call_error:
            print(printable(f"This was done before it failed: {call.result}"), file=sys.stderr)
    return False


def chat(agent: Agent) -> bool:
    """Answer each line, until /exit or the end of input. Returns whether every turn worked."""
    prompt = "You> " if sys.stdin.isatty() else ""
    all_worked = True
    try:
        while (line := input(prompt).strip()) != "/exit":
            if line and not answer(agent, line):
                all_worked = False
    except (EOFError, KeyboardInterrupt):
        print(file=sys.stderr)
    return all_worked


if __name__ == "__main__":
    load_dotenv(HERE / ".env")
    if not (os.getenv("OPENAI_API_KEY") or os.getenv("OPENAI_BASE_URL")):
        sys.exit("No model is set. Copy .env.example to .env, and fill it in. See README.md.")
    trace_to_phoenix()
    session = sys.argv[1] if len(sys.argv) > 1 else "default"
    if not chat(make_agent(session)):
        sys.exit(1)
