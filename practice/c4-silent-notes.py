"""Case 4: the silent notes.

The notes say what a bicycle costs, and the assistant cannot tell you. The real notes are far too
long to send whole, so a request may have two at most. Find out why, and mend it.

Try
    > What is the fee for a bicycle on the train?
"""

import re

from agent_lessons import model_settings, start
from agent_lessons.kit.agents import completed
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor

NOTES = [
    "The cafe on the train is open for the whole of a journey.",
    "There is a quiet coach on the train, for those who want to work.",
    "There is a lift to the platform for a wheelchair at the main stations.",
    "Bicycle fee: 5 euros.",
    "Large dog: half price.",
    "Wifi password: tagus.",
]


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def ranked(question: str) -> list[str]:
    return sorted(NOTES, key=lambda note: len(words(note) & words(question)), reverse=True)


with start(__file__) as lesson:
    AgnoInstrumentor().instrument()

    agent = Agent(
        name="Help Desk",
        model=OpenAILike(**model_settings()),
        instructions="Answer in one sentence, from the notes. If they do not say, say so.",
        resolve_in_context=False,
    )

    def reply(question: str) -> str:
        ranking = ranked(question)
        lesson.searched(ranking)  # for /why
        notes = "\n".join(ranking[:2])
        run = agent.run(f"<notes>\n{notes}\n</notes>\n\n{question}")
        return str(completed(run).content)

    lesson.chat(reply)
