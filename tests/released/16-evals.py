"""Lesson 16: score agents on a data set, as Phoenix experiments.

Trying a few lines tells you how an agent feels. An eval tells you how often it is right: the same
conversations go through each agent, and code scores the last reply. No model acts as judge.

Run
    uv run 16-evals.py

Try
    Add a conversation to CASES, or change the instructions, and run it again.

Observe in Phoenix
    - The data set has two experiments for each run of this lesson, with a score for every case.
    - Each result links to the trace of its last turn. Only the stateful one was sent the fact.

Reset
    uv run tools/reset_data.py --lesson 16
"""

from datetime import UTC, datetime

from agent_lessons import OpenAIChat, model_id, start
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from openinference.instrumentation.agno import AgnoInstrumentor
from rich import print as show
from rich.progress import track
from rich.table import Table
from rich.text import Text

CASES = [  # the user's lines, and what the last reply has to contain
    (["My seat number is 47. Just say OK.", "What is my seat number?"], "47"),
    (["I am going to Braga. Just say OK.", "Which city am I going to?"], "Braga"),
    (["I leave on Monday. Just say OK.", "No, Friday. Just say OK.", "When do I leave?"], "Friday"),
    (["What is the capital of Portugal?"], "Lisbon"),  # needs no memory, so both should pass
]


def score(reply: str, expected: str) -> int:
    return int(expected.lower() in reply.lower())


with start(__file__) as lesson:
    AgnoInstrumentor().instrument()
    phoenix = lesson.phoenix()
    dataset = phoenix.datasets.create_dataset(
        name=lesson.dataset_name,
        inputs=[{"lines": lines} for lines, _ in CASES],
        outputs=[{"expected": expected} for _, expected in CASES],
    )
    table = Table("Agent", "Right", "Missed")

    for name, remembers in [("stateless", False), ("stateful", True)]:
        experiment = phoenix.experiments.create(dataset_id=dataset.id, experiment_name=name)
        missed = []
        for example in track(dataset.examples, f"{name:9}"):
            agent = Agent(  # a new one for each case, so that no case can help another
                name=name,
                model=OpenAIChat(id=model_id()),
                instructions="You are a helpful assistant. Answer in one short sentence.",
                db=InMemoryDb(),
                add_history_to_context=remembers,
            )
            began = datetime.now(UTC)
            turns = [lesson.ask(agent, line) for line in example["input"]["lines"]]
            error = next((turn.error for turn in turns if turn.error), None)
            points = 0 if error else score(turns[-1].reply, example["output"]["expected"])
            run = phoenix.experiments.log_run(
                experiment_id=experiment["id"],
                dataset_example_id=example["id"],
                output=turns[-1].reply,
                start_time=began,
                end_time=datetime.now(UTC),
                trace_id=turns[-1].trace_id,
                error=error,
            )
            phoenix.experiments.log_evaluation(
                experiment_run_id=run["id"], name="right", score=points
            )
            if not points:
                missed.append(error or turns[-1].said)
        table.add_row(name, f"{len(CASES) - len(missed)}/{len(CASES)}", Text("\n".join(missed)))

    show(table)
    print(phoenix.experiments.get_dataset_experiments_url(dataset.id))
