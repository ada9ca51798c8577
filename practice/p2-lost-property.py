"""Project 2: an Agno agent with tools and history.

Write the agent for a railway's lost-property desk. Lessons 10 and 12 have all that you need.

1. It has instructions, and two tools. Each tool has a description.
2. find_item(item) says which station has the item, or "Nobody has handed that in." Capital letters
   make no difference, to either tool.
3. post_item(item, address) adds a line with both to lesson.folder / "parcels.txt". It runs only
   if the user approves. For any item that was not handed in, it says what find_item says.
4. Each request has the last four turns, and no older one.
5. With --continue the conversation goes on. Without it, or for another --user, it starts afresh.

Try
    > Has anyone found an umbrella?
    > Please post it to 4 Harbour Road.
"""

from agent_lessons import start
from openinference.instrumentation.agno import AgnoInstrumentor

HANDED_IN = {"umbrella": "Porto", "violin": "Coimbra", "scarf": "Faro"}  # and at which station

with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()
    # Given an Agno agent, the chat runs it, and asks you about any tool that waits for approval.
    lesson.chat(lambda line: "Write me.")
