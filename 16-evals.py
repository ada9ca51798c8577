"""Lesson 16: score agents on a data set, as Phoenix experiments.

Trying a few lines tells you how an agent feels. An eval tells you how often it is right: the same
conversations go through each agent, and evaluators score them. Code is exact, but it fails
"twenty-seven" where it wants "27". A model as judge reads for meaning, and makes its own mistakes.
With few cases, one agent can beat another by luck, so the report says how likely that is.

Run
    uv run 16-evals.py

Try
    Add conversations to CASES, until the difference between the agents is unlikely to be chance.

Observe in Phoenix
    - The data set has two experiments for each run of this lesson, with three scores for each case.
    - Each result links to its trace. Only the stateful agent was sent Braga with the question.
    - Each of the judge's scores links to a trace too, where the agent is the Judge.

Reset
    uv run tools/reset_data.py --lesson 16
"""

from functools import partial
import json
from math import comb
from typing import Any, cast

from agent_lessons import TurnFailed, model_settings, start
from agent_lessons.kit.agents import report_errors
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai.like import OpenAILike
from agno.run import RunStatus
from agno.run.agent import RunOutput
from openinference.instrumentation.agno import AgnoInstrumentor

Json = dict[str, Any]

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
CASES = [  # the user's lines, what the last reply has to say, and the tools that it takes
    (["How much is a ticket to Porto?"], "27", ["get_fare"]),
    (["I am going to Braga.", "How much is the ticket?"], "34", ["get_fare"]),
    (["What is the fare to Faro?", "And for two people?"], "46", ["get_fare"]),
    (["Hello, my name is Ada.", "What is my name?"], "Ada", []),
]
INSTRUCTIONS = """You are a railway's assistant. Use the tool for fares, and never guess a price. \
Keep replies short."""
JUDGE = """You mark an assistant's replies. Does the reply give the expected answer, in any \
wording? Answer only yes or no."""


def get_fare(city: str) -> str:
    """Get the price of one train ticket to a city."""  # the model reads this line
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return json.dumps({"city": city, "fare": FARES[city.lower()], "currency": "EUR"})


def ask(agent: Agent, line: str) -> tuple[str, list[str]]:
    """One turn's reply, and the names of the tools that it called."""
    turn = lesson.ask(agent, line)
    run = agent.get_last_run_output() or RunOutput()  # one that was stopped in a loop is not stored
    if run.status == RunStatus.error:  # the server's fault, so it must not count as wrong
        raise TurnFailed(f"Nothing was scored. {turn.error}")
    return turn.reply, [str(call.tool_name) for call in run.tools or []]


def task(input: Json, remembers: bool) -> Json:
    """Have one case's conversation, with a new agent, so that no case can help another."""
    agent = Agent(
        name="Stateful" if remembers else "Stateless",
        model=OpenAILike(**model_settings()),
        instructions=INSTRUCTIONS,
        resolve_in_context=False,
        tools=[get_fare],
        tool_hooks=[report_errors],
        db=InMemoryDb(),
        add_history_to_context=remembers,
        num_history_runs=len(input["lines"]),
    )
    last_reply = ""
    all_tools: set[str] = set()
    for line in input["lines"]:
        last_reply, called = ask(agent, line)
        all_tools.update(called)
    return {"asked": input["lines"][-1], "reply": last_reply, "tools": sorted(all_tools)}


# The evaluators. Phoenix fills in their arguments by name: `output` is what the task returned.
def reply(output: Json, expected: Json) -> bool:
    return expected["answer"].lower() in output["reply"].lower()


def tools(output: Json, expected: Json) -> bool:  # a right fare with no lookup was a lucky guess
    return set(output["tools"]) == set(expected["tools"])


def judge(output: Json, expected: Json) -> bool:
    agent = Agent(
        name="Judge",
        model=OpenAILike(**model_settings()),
        instructions=JUDGE,
        resolve_in_context=False,
        db=InMemoryDb(),
    )
    verdict, _ = ask(agent, f"Reply: {output['reply']}\nExpected answer: {expected['answer']}")
    return verdict.lower().lstrip(" \n*").startswith("yes")


EVALUATORS = {"reply": reply, "tools": tools, "judge": judge}


def run_experiment(name: str, remembers: bool) -> dict[str, Json]:
    """For each case, by its id: what the task returned, and the evaluators that it failed."""
    experiment = phoenix.experiments.run_experiment(
        dataset=dataset,
        task=partial(task, remembers=remembers),
        evaluators=EVALUATORS,
        experiment_name=name,
    )
    scores = [score for score in experiment["evaluation_runs"] if not score.error]
    if len(scores) < len(CASES) * len(EVALUATORS):  # Phoenix goes on after an error or a Ctrl-C
        raise TurnFailed("The experiment was cut short, so it has no score. Run it again.")
    results = {}
    for run in experiment["task_runs"]:
        own = [score for score in scores if score.experiment_run_id == run["id"]]
        failed = [score.name for score in own if not cast(Json, score.result)["score"]]
        results[run["dataset_example_id"]] = run["output"] | {"failed": failed}
    return results


def report(name: str, results: list[Json]) -> None:
    failures = [result["failed"] for result in results]
    print(f"\n{name}")
    for evaluator in EVALUATORS:
        passed = sum(evaluator not in failed for failed in failures)
        print(f"  {evaluator}: {passed}/{len(results)}")
    agreed = sum(("reply" in failed) == ("judge" in failed) for failed in failures)
    print(f"  Judge and code agree on {agreed} of {len(results)} replies.")
    for result in results:
        if result["failed"]:
            print(f"  {result['asked']}  (failed: {', '.join(result['failed'])})")
            print(f"    said {result['reply']!r}, called {result['tools']}")


def chance_of(wins: int, losses: int) -> float:
    """How often tossing a coin gives a split at least this uneven. This is the sign test."""
    tosses = wins + losses
    ways = sum(comb(tosses, heads) for heads in range(min(wins, losses) + 1))
    return min(1.0, 2 * ways * 0.5**tosses)  # twice, since either side could be the lucky one


def compare(stateless: dict[str, Json], stateful: dict[str, Json]) -> None:
    """A case that both pass, or both fail, says nothing about which agent is better."""
    stateless_passed = {case for case in stateless if not stateless[case]["failed"]}
    stateful_passed = {case for case in stateful if not stateful[case]["failed"]}
    wins = len(stateful_passed - stateless_passed)
    losses = len(stateless_passed - stateful_passed)
    chance = chance_of(wins, losses)
    print(f"\nCases that only one agent passed: stateful {wins}, stateless {losses}.")
    print(f"Two equally good agents would be at least that far apart {chance:.0%} of the time.")
    print("So this may be chance." if chance > 0.05 else "So this is unlikely to be chance.")


if __name__ == "__main__":
    with start(__file__) as lesson:
        AgnoInstrumentor().instrument()
        phoenix = lesson.phoenix()
        dataset = phoenix.datasets.create_dataset(
            name=lesson.dataset_name,
            inputs=[{"lines": lines} for lines, _, _ in CASES],
            outputs=[{"answer": answer, "tools": needed} for _, answer, needed in CASES],
        )
        stateless = run_experiment("stateless", remembers=False)
        stateful = run_experiment("stateful", remembers=True)
        report("stateless", list(stateless.values()))
        report("stateful", list(stateful.values()))
        compare(stateless, stateful)
