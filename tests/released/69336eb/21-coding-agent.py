"""Lesson 21: write code, run it in a sandbox, read the failure, and try again.

A test tells an agent that it is wrong, so it can have another go. But do not trust a model's code.
It runs in Monty, a small Python with no files, network or environment. The tests stay outside,
where the model cannot change them, and some are hidden, so that copying the answers does not pass.

Run
    uv run 21-coding-agent.py

Try
    > Fix extension.py
    > Write slug(title). slug("Hello, World!") == "hello-world"; slug("To Faro") == "to-faro"
    Or name a file of your own: a function, then `assert` lines. It is read, and never changed.

Observe in Phoenix
    - Each try is an LLM span, and then a TOOL span for the sandbox, with the code and the verdict.
    - The second request has the first try's code, and how it failed.
    - No request has a hidden test: the last typed example, or a line marked # hidden.

Reset
    uv run tools/reset_data.py --lesson 21
"""

from difflib import unified_diff
import re

from agent_lessons import OpenAIChat, TurnFailed, model_id, read_task, show_step, start
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from openinference.instrumentation import OITracer, TraceConfig
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry import trace
from pydantic_monty import CollectString, Monty, MontyError, ResourceLimits

MOST_TRIES = 3
MOST_PRINTED = 10_000  # bytes
LIMITS = ResourceLimits(max_feed_duration_secs=2, max_total_sleep_secs=1, max_memory=50_000_000)
INSTRUCTIONS = "You write Python. Reply with one code block: the function alone, with no tests."
tracer = OITracer(trace.get_tracer(__name__), TraceConfig())


def failure(code: str, call: str, expected: object) -> str:
    """Run one test in a new sandbox. Blank means that it passed."""
    try:
        with Monty() as pool, pool.checkout(limits=LIMITS) as sandbox:  # limits are off by default
            sandbox.feed_run(code, print_callback=CollectString(MOST_PRINTED))
            result = sandbox.feed_run(call, print_callback=CollectString(MOST_PRINTED))
    except MontyError as error:
        return f"{call} raised {str(error)[:200]}"
    # The comparing is done out here, where the model's code cannot reach it.
    return (
        "" if result == expected else f"{call} gave {result!r:.200}, but should give {expected!r}"
    )


def solve(line: str) -> str:
    task = read_task(line)

    @tracer.tool(name="sandbox")
    def test(code: str) -> str:
        """Say how the code fails, or nothing if it passes."""
        failures = [found for test in task.tests if (found := failure(code, *test))]
        if not failures and any(failure(code, *test) for test in task.hidden):
            return "It passes the examples, but is wrong for other inputs"
        return failures[0] if failures else ""

    coder = Agent(  # a new one for each task, which remembers its own tries
        name="Coder",
        model=OpenAIChat(id=model_id()),
        instructions=INSTRUCTIONS,
        db=InMemoryDb(),
        add_history_to_context=True,
    )
    examples = "\n".join(map(str, task.tests))
    message = f"{task.goal}\n{task.code}\n\nIt must pass:\n{examples}"
    if task.code:
        if not (problem := test(task.code)):
            return "It passes its tests already."
        message += f"\n\n{problem}."
    for attempt in range(1, MOST_TRIES + 1):
        run = coder.run(message)
        if run.status != "COMPLETED":  # Agno returns an error as the reply, and that is not code
            raise TurnFailed(str(run.content))
        block = re.search(r"(?s)```\w*\s*\n(.*?)(```|$)", str(run.content))
        code = (block[1] if block else str(run.content)).strip()
        problem = test(code)
        show_step(f"Try {attempt}", problem or "passed")
        if not problem:
            diff = unified_diff(task.code.splitlines(), code.splitlines(), lineterm="", n=20)
            return "\n".join(["```diff", *list(diff)[3:], "```"])
        message = f"{problem}. Say why in one sentence, then write different code."
    raise TurnFailed(f"Stopped: no code passed in {MOST_TRIES} tries. Say more, or add an example.")


if __name__ == "__main__":
    with start(__file__) as lesson:
        AgnoInstrumentor().instrument()
        lesson.chat(solve)
