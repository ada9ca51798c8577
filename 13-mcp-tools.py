"""Lesson 13: tools from an MCP server, beside a Python one.

The Model Context Protocol lets another program supply the tools. Agno starts that program, asks
what it offers, and passes the calls on. Ours is short: see kit/timetable_server.py.

Run
    uv run 13-mcp-tools.py

Try
    > When do trains leave for Porto?
    > How much is a ticket there?
    Then type /sent.

Observe in Phoenix
    - The request lists both tools in the same form. The model cannot tell which is MCP's.
    - Each call is a TOOL span, whichever process ran it.

Reset
    uv run tools/reset_data.py --lesson 13
"""

import asyncio
import json
import sys

from agent_lessons import Lesson, model_settings, start
from agent_lessons.kit import timetable_server
from agent_lessons.kit.mcp_tools import areport_errors, connected
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.tools.mcp import MCPTools
from mcp import StdioServerParameters
from openinference.instrumentation.agno import AgnoInstrumentor

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
INSTRUCTIONS = """You are a railway's assistant. Use the tools for fares and departures, and never \
guess a price or a time. Keep replies short."""
# The command that starts the server. -P keeps the files beside it from being imported by mistake.
SERVER = StdioServerParameters(command=sys.executable, args=["-P", timetable_server.__file__])


def get_fare(city: str) -> str:
    """Get the price of one train ticket to a city."""  # the model reads this line
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return json.dumps({"city": city, "fare": FARES[city.lower()], "currency": "EUR"})


async def main(lesson: Lesson) -> None:
    # "auto" lets the server choose its version of the protocol. By default, Agno has only the old.
    timetable = MCPTools(server_params=SERVER, timeout_seconds=20, protocol_mode="auto")
    # The server runs for as long as this block does. MCP tools need an async run.
    async with connected(timetable, log=lesson.folder / "mcp-server.log"):
        agent = Agent(
            name="Helpful Assistant",
            model=OpenAILike(**model_settings()),
            instructions=INSTRUCTIONS,
            resolve_in_context=False,
            tools=[get_fare, timetable],
            tool_hooks=[areport_errors],
            db=lesson.db,
            user_id=lesson.user_id,
            session_id=lesson.session_id,
            add_history_to_context=True,  # lesson 10, so that "a ticket there" has a meaning
            num_history_runs=sys.maxsize,
        )
        # Given an agent, the chat runs it for us.
        await lesson.achat(agent, max_tool_rounds=5, read_ahead=True)


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()
    asyncio.run(main(lesson))
