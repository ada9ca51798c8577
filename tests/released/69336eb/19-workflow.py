"""Lesson 19: code, not the model, decides the next step.

In lesson 14 a model chose who should answer, which cost a call and could go wrong. When you know
the steps, write them down. Here a pattern sends a question for one expert straight there.
Anything else goes to both at once, and then to a writer, whose draft comes back until it fits.

Run
    uv run 19-workflow.py
    uv run tools/compare.py 14 19

Try
    > What should I eat in Porto?
    > Plan a day in Braga.

Observe in Phoenix
    - A question about food is one LLM span, where lesson 14 had two.
    - For a plan, the two experts overlap in time, and the Writer is sent both their answers.
    - A draft that is too long goes back to the Writer with its length, in the same trace.
    - A step that fails ends the turn. Its error is sent to no model.

Reset
    uv run tools/reset_data.py --lesson 19
"""

import re
from typing import Any

from agent_lessons import OpenAIChat, TurnFailed, model_id, start
from agno.agent import Agent
from agno.workflow import Loop, Parallel, Router, Step, Steps, Workflow
from agno.workflow.types import HumanReview, OnError, StepInput, StepOutput
from openinference.instrumentation.agno import AgnoInstrumentor

LONGEST = 160  # characters, as in one text message
MOST_DRAFTS = 3
TOPICS = {
    "food": r"\b(eat|food|dish|drink|wine|restaurant|lunch|dinner|breakfast)",
    "transport": r"\b(get (from|to|around)|train|bus|flight|fly|taxi|metro|tram|airport)",
}
# By default Agno runs a failed step four times, skips it, and calls the run completed.
STRICT: dict[str, Any] = {"max_retries": 0, "human_review": HumanReview(on_error=OnError.fail)}


def expert(topic: str) -> Step:
    task = f"You are an expert on {topic}, and give tips on nothing else. Whatever you are asked,"
    task += f" reply with one short sentence that begins: {topic.title()} tip:"
    agent = Agent(
        name=f"{topic.title()} Expert", model=OpenAIChat(id=model_id()), instructions=task
    )
    return Step(name=topic, agent=agent, **STRICT)


def route(step: StepInput) -> Any:
    """The name of the step to go to."""
    found = [topic for topic, words in TOPICS.items() if re.search(words, str(step.input), re.I)]
    return found[0] if len(found) == 1 else "plan"


def brief(step: StepInput) -> StepOutput:
    """A step is given only the output of the one before, so this gathers what the Writer needs."""
    if not (experts := step.get_step_output("experts")) or not experts.success:
        raise TurnFailed("An expert failed.")  # Parallel would pass the error on as its answer
    tips = "\n".join(str(step.get_step_content(topic)) for topic in TOPICS)
    return StepOutput(content=f"Join these two tips into one sentence, with no labels:\n{tips}")


def check(step: StepInput) -> StepOutput:
    draft = str(step.get_step_content("draft")).strip()
    if len(draft) <= LONGEST:
        return StepOutput(content=draft)
    too_long = f"This has {len(draft)} characters, which is too long."
    return StepOutput(content=f"{draft}\n\n{too_long} Say it in one sentence of 12 words.")


def fits(outputs: list[StepOutput]) -> bool:
    return len(str(outputs[-1].content)) <= LONGEST


def send(step: StepInput) -> StepOutput:
    if len(text := str(step.get_last_step_content())) > LONGEST:  # a Loop just ends at its cap
        raise TurnFailed(f"No draft had {LONGEST} characters or fewer. Ask for less.")
    return StepOutput(content=text)


with start(__file__) as lesson:
    AgnoInstrumentor().instrument()

    writer = Agent(
        name="Writer",
        model=OpenAIChat(id=model_id()),
        instructions="You write very short text messages. Reply with the message alone.",
    )
    drafts = Loop(
        name="drafts",
        steps=[Step("draft", agent=writer, **STRICT), Step("check", executor=check, **STRICT)],
        end_condition=fits,
        max_iterations=MOST_DRAFTS,
        forward_iteration_output=True,  # or each draft would start from the brief again
    )
    experts: list[Any] = [expert("food"), expert("transport")]
    plan = Steps(
        name="plan",
        steps=[
            Parallel(*experts, name="experts"),
            Step("brief", executor=brief, **STRICT),
            drafts,
            Step("send", executor=send, **STRICT),
        ],
    )
    router = Router(name="route", selector=route, choices=[*map(expert, TOPICS), plan])
    lesson.chat(Workflow(name="Planner", steps=[router]))
