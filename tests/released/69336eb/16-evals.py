"""Lesson 16: score agents on a data set, as Phoenix experiments.

Trying a few lines tells you how an agent feels. An eval tells you how often it is right: the same
conversations go through each agent, and evaluators score them. Code is exact, but takes "seven" for
a wrong "7". A model as judge reads for meaning, but makes mistakes of its own. So compare the two.

Run
    uv run 16-evals.py

Try
    Add a conversation to CASES, or change the instructions, and run it again.

Observe in Phoenix
    - The data set has two experiments for each run of this lesson, with three scores for each case.
    - Each result links to its trace. Only the stateful agent was sent Braga with the question.

Reset
    uv run tools/reset_data.py --lesson 16
"""

from itertools import chain
from typing import Any, cast

from agent_lessons import OpenAIChat, TurnFailed, model_id, start
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from openinference.instrumentation.agno import AgnoInstrumentor

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
CASES = [  # the user's lines, what the last reply has to say, and the tools that it takes
    (["How much is a ticket to Porto?"], "27", ["get_fare"]),
    (["I am going to Braga. What is the fare?", "How much is the ticket?"], "34", ["get_fare"]),
    (["How many days are in a week?"], "7", []),
]
INSTRUCTIONS = """You are a knowledgeable tutor who answers questions on every subject: art, \
geography, science, anything. Answer in one sentence, from your own knowledge. When the user asks \
for a fare, call get_fare."""
Json = dict[str, Any]
errors: list[str] = []


def get_fare(city: str) -> str:
    """Get the price of a train ticket to a city."""
    return f"{FARES[city.lower()]} euros" if city.lower() in FARES else "No trains go there."


def ask(agent: Agent, line: str) -> tuple[str, list[str]]:
    """One turn's reply, and the tools that it called. A model's error must not be scored."""
    if errors:
        return "", []
    turn = lesson.ask(agent, line)
    errors.extend(call.error for call in turn.calls if call.failed)
    return turn.reply, [step.text.partition("(")[0] for step in turn.steps if step.label == "Tool"]


def task(input: Json) -> Json:
    agent = Agent(  # a new one for each case, so that no case can help another
        model=OpenAIChat(id=model_id()),
        instructions=INSTRUCTIONS,
        tools=[get_fare],
        db=InMemoryDb(),
        add_history_to_context=name == "stateful",
    )
    replies, called = zip(*(ask(agent, line) for line in input["lines"]), strict=True)
    return {"asked": input["lines"][-1], "reply": replies[-1], "tools": sorted({*chain(*called)})}


# The evaluators. Phoenix fills in their arguments by name: `output` is what the task returned.
def reply(output: Json, expected: Json) -> bool:
    return expected["answer"].lower() in output["reply"].lower()


def tools(output: Json, expected: Json) -> bool:  # a right fare with no lookup was a lucky guess
    return set(output["tools"]) == set(expected["tools"])


def judge(output: Json, expected: Json) -> bool:
    marker = Agent(model=OpenAIChat(id=model_id()), instructions="Answer only yes or no.")
    question = f"Reply: {output['reply']}\nDoes that reply give the answer {expected['answer']}?"
    return "yes" in ask(marker, question)[0].lower()[:10]


with start(__file__) as lesson:
    AgnoInstrumentor().instrument()
    phoenix = lesson.phoenix()
    dataset = phoenix.datasets.create_dataset(
        name=lesson.dataset_name,
        inputs=[{"lines": lines} for lines, _, _ in CASES],
        outputs=[{"answer": answer, "tools": needed} for _, answer, needed in CASES],
    )
    report, agreed = [], 0
    for name in ("stateless", "stateful"):
        ran = phoenix.experiments.run_experiment(
            dataset=dataset, task=task, evaluators=[reply, tools, judge], experiment_name=name
        )
        scored = ran["evaluation_runs"]
        if errors:
            raise TurnFailed(f"Nothing was scored. {errors[0]}")
        if sum(not e.error for e in scored) < 3 * len(CASES):  # Phoenix goes on after Ctrl-C
            raise TurnFailed("The experiment was cut short, so it has no score. Run it again.")
        failed = [e for e in scored if not cast(Json, e.result)["score"]]
        right = {e.name: len(CASES) - sum(f.name == e.name for f in failed) for e in scored}
        report += [f"\n{name}: " + ", ".join(f"{by} {n}/{len(CASES)}" for by, n in right.items())]
        for run in ran["task_runs"]:
            wrong, out = [e.name for e in failed if e.experiment_run_id == run["id"]], run["output"]
            agreed += ("reply" in wrong) == ("judge" in wrong)
            if wrong:
                report += [f"  {out['asked']}  (failed: {', '.join(wrong)})"]
                report += [f"    said {out['reply']!r}, called {out['tools']}"]
    print(*report, f"\nJudge and code agree on {agreed} of {2 * len(CASES)} replies.", sep="\n")
