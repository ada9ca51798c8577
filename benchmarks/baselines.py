"""The two scripts that the course is measured against. Each reads a line and streams a reply."""

BARE_AGNO = """
import os, sys
from agno.agent import Agent
from agno.models.openai import OpenAIChat

agent = Agent(model=OpenAIChat(id=os.environ["OPENAI_MODEL_ID"]), markdown=True, telemetry=False)
for line in sys.stdin:
    for event in agent.run(line, stream=True):
        print(event.content or "", end="", flush=True)
"""

USUAL_SCRIPT = """
import os
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from phoenix.otel import register

register(auto_instrument=True, protocol="http/protobuf", verbose=False)
agent = Agent(model=OpenAIChat(id=os.environ["OPENAI_MODEL_ID"]), markdown=True, telemetry=False)
agent.cli_app(stream=True)
"""
