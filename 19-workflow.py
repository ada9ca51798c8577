"""Lesson 19: code, not the model, decides the next step.

In lesson 14 a model chose who should answer, which cost a call and could go wrong. When you know
the steps, write them down. Here a word in the line sends a question straight to one expert.
A plan goes to all the experts at once, and then to a writer, who tries again until it fits.

Run
    uv run 19-workflow.py
    uv run tools/compare.py 14 19

Try
    > What should I eat in Porto?
    > Plan a day in Braga.
    > Hello!

Observe in Phoenix
    - The route span names the step that it chose. For food that is one call, where 14 made two.
    - For a plan, the two experts overlap in time, and the Writer is sent both their answers.
    - If a draft is too long, the Writer is told its length and tries again, inside the write step.
    - A line with none of the words goes to the Front Desk, and to no expert.
    - A step that fails is marked, and ends the turn. Its error is sent to no model.

Reset
    uv run tools/reset_data.py --lesson 19
"""

import re
from typing import Any

from agent_lessons import TurnFailed, model_settings, show_step, start
from agent_lessons.kit.agents import completed
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.workflow import Parallel, Router, Step, Steps, Workflow
from agno.workflow.types import StepInput, StepOutput
from openinference.instrumentation import OITracer, TraceConfig
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry import trace

LONGEST = 160  # characters, as in one text message
MOST_DRAFTS = 3
TOPICS = {
    "food": "eat|food|dish|drink|wine|restaurant|lunch|dinner|breakfast",
    "transport": "get from|get to|get around|train|bus|flight|fly|taxi|metro|tram|airport",
}
PLAN_WORDS = "plan|planning|itinerary|day in|weekend in"
WRITER = f"""You turn experts' tips into one text message for a traveller, of at most {LONGEST} \
characters. Reply with the message alone."""
FRONT_DESK = f"""You are the front desk of a travel service. It plans days out, gives tips \
on {" and ".join(TOPICS)}, and cannot book anything. Reply in one short sentence."""
tracer = OITracer(trace.get_tracer(__name__), TraceConfig())


def make_agent(name: str, instructions: str) -> Agent:
    return Agent(
        name=name,
        model=OpenAILike(**model_settings()),
        instructions=instructions,
        resolve_in_context=False,
    )


def make_step(name: str, **worker: Any) -> Step:
    """The worker is an agent= or an executor=. By default, Agno runs a failed step four times."""
    return Step(name=name, max_retries=0, **worker)


def expert(topic: str) -> Step:
    job = f"""You are an expert on {topic}. Give one tip on {topic} alone, since other experts \
cover the rest of the trip. Reply in at most 12 words, and begin with "{topic.title()} tip:"."""
    agent = make_agent(f"{topic.title()} Expert", job)
    agent.post_hooks = [lambda run_output: show_step(topic, str(run_output.content))]
    return make_step(topic, agent=agent)


def mentions(line: str, words: str) -> bool:
    """Whole words, with their usual endings: "bus" is in "buses", and not in "business"."""
    return bool(re.search(rf"\b({words})(s|es|ing)?\b", line, re.IGNORECASE))


def choice_for(line: str) -> str:
    """The name of the step to go to."""
    topics = [topic for topic, words in TOPICS.items() if mentions(line, words)]
    if len(topics) > 1 or mentions(line, PLAN_WORDS):
        return "plan"
    return topics[0] if topics else "other"


def route(step: StepInput) -> Any:
    """The instrumentor has no span for a Router, so a trace would not show the choice."""
    with tracer.start_as_current_span("route", openinference_span_kind="chain") as span:
        choice = choice_for(str(step.input))
        span.set_input(str(step.input))
        span.set_output(choice)
    return choice


def write(step: StepInput) -> StepOutput:
    """The model writes, and code counts the characters, which a model cannot do reliably."""
    experts = step.get_step_output("experts")
    if not experts or not experts.success:  # Parallel passes an error on as if it were an answer
        raise TurnFailed("An expert failed.")
    tips = "\n".join(str(step.get_step_content(topic)) for topic in TOPICS)
    task = f"The traveller asked: {step.input}\n\nTips:\n{tips}"
    writer = make_agent("Writer", WRITER)
    feedback = ""
    for _ in range(MOST_DRAFTS):
        run = completed(writer.run(task + feedback))  # Agno would return an error as the reply
        draft = str(run.content or "").strip()
        if len(draft) <= LONGEST:
            return StepOutput(content=draft)
        show_step("Too long", draft)
        feedback = f"\n\nYour last draft had {len(draft)} characters. Write one short sentence."
    raise TurnFailed(f"No draft had {LONGEST} characters or fewer. Ask for less.")


with start(__file__) as lesson:
    AgnoInstrumentor().instrument()

    experts: list[Any] = [expert(topic) for topic in TOPICS]
    plan = Steps(
        name="plan", steps=[Parallel(*experts, name="experts"), make_step("write", executor=write)]
    )
    other = make_step("other", agent=make_agent("Front Desk", FRONT_DESK))
    router = Router(name="route", selector=route, choices=[*experts, plan, other])
    planner = Workflow(name="Planner", steps=[router])
    # It is not streamed: the instrumentor would then put each call beside its agent, not inside.
    lesson.chat(lambda line: str(completed(planner.run(line)).content))
