"""Lesson 21: write code, run it in a sandbox, read the failure, and try again.

A test tells an agent that it is wrong, so it can have another go. But do not trust a model's code.
It runs in Monty, a small Python with no files, network or environment. The model cannot change the
tests, and some are hidden, so that copying the answers does not pass.

Run
    uv run 21-coding-agent.py

Try
    > Fix extension.py
    > Write slug(title). slug("Hello, World!") == "hello-world"; slug("To Faro") == "to-faro"
    Or name a file of your own: a function, then `assert` lines. It is read, and never changed.

Observe in Phoenix
    - Each try is an LLM span, and then a TOOL span for the sandbox, with the code and the verdict.
    - A sandbox span is red if its code failed.
    - The second request has the first try's code, and how it failed.
    - No request has a hidden test: the last typed example, or a line marked # hidden.

Reset
    uv run tools/reset_data.py --lesson 21
"""

from difflib import unified_diff
import re

from agent_lessons import TurnFailed, model_settings, show_step, start
from agent_lessons.kit.agents import completed
from agent_lessons.kit.coding.reading import read_task
from agent_lessons.kit.coding.task import Task
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai.like import OpenAILike
from openinference.instrumentation import OITracer, TraceConfig
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry import trace
from pydantic_monty import CollectString, Monty, MontyError, ResourceLimits

MOST_TRIES = 3
MOST_PRINTED = 10_000  # bytes
LIMITS = ResourceLimits(max_feed_duration_secs=2, max_total_sleep_secs=1, max_memory=50_000_000)
# Only a short text leaves the sandbox. Merely copying out a huge value could hang this program.
COMPARE = "None if result == expected else f'{result!r:.200}'"
INSTRUCTIONS = (
    "You write Python. Reply with one code block: each function or class that you write or "
    "change, whole, with no tests."
)
tracer = OITracer(trace.get_tracer(__name__), TraceConfig())


def failure(code: str, call: str, expected: object) -> str:
    """Run one test in a new sandbox. Blank means that it passed."""
    printed = CollectString(MOST_PRINTED)
    running = "The code"
    try:
        with Monty() as pool, pool.checkout(limits=LIMITS) as sandbox:  # limits are off by default
            sandbox.feed_run(f"{code}\nNone", print_callback=printed)  # a last value would come out
            running = call
            sandbox.feed_run(f"result = {call}", print_callback=printed)
            wrong = sandbox.feed_run(COMPARE, inputs={"expected": expected}, print_callback=printed)
    except MontyError as error:
        return f"{running} raised {str(error)[:200]}"
    return "" if wrong is None else f"{call} gave {wrong}, but should give {expected!r}"


def first_failure(task: Task) -> tuple[str, bool]:
    """How the code fails, and whether that test is hidden. Each runs after the lines above it."""
    for check in task.checks:
        if problem := failure(check.before, check.call, check.expected):
            return problem, check.hidden
    return "", False


def test(task: Task, label: str) -> str:
    """Show and trace the verdict. Return what the model may know of it: blank, for a pass."""
    with tracer.start_as_current_span("sandbox", openinference_span_kind="tool") as span:
        span.set_input(task.code)
        problem, is_hidden = first_failure(task)
        verdict = f"in the sandbox, {problem or 'it passed'}"
        span.set_output(verdict)
        span.set_status(trace.StatusCode.ERROR if problem else trace.StatusCode.OK)
    if is_hidden:
        show_step(label, f"{verdict} (a hidden test)")
        return "It is wrong for other inputs than the examples"
    show_step(label, verdict)
    return problem


def code_in(reply: str, task: Task) -> str:
    """A reply may also quote the old code, or show how to call the new."""
    blocks: list[str] = re.findall(r"(?s)```\w*\s*\n(.*?)(?:```|$)", reply) or [reply]
    fixes = [block for block in blocks if "def " in block and block.strip() not in task.code]
    return (fixes or blocks)[-1]


def changes(task: Task, fixed: Task) -> str:
    diff = unified_diff(task.code.splitlines(), fixed.code.splitlines(), lineterm="", n=20)
    return "\n".join(["```diff", *list(diff)[3:], "```"])  # the first three name files and lines


def account(task: Task) -> str:
    """Claim no more than what was run, and where."""
    ran = "The sandbox ran the code and its tests from top to bottom, and nothing failed."
    not_run = [f"Not run: {note}." for note in task.not_run]
    return "\n".join([ran, *not_run, "Python itself has not run it, and may differ."])


def solve(line: str) -> str:
    task = read_task(line)
    message = f"{task.goal}\n\nThese asserts must pass:\n{task.shown}"
    if task.code:
        problem = test(task, "Your file")
        if not problem:
            return account(task)
        message += f"\n\n{problem}."
    for note in task.not_run:
        show_step("Not run", note)

    coder = Agent(  # a new one for each task, which remembers its own tries
        name="Coder",
        model=OpenAILike(**model_settings()),
        instructions=INSTRUCTIONS,
        db=InMemoryDb(),
        add_history_to_context=True,
        num_history_runs=MOST_TRIES,
        resolve_in_context=False,  # or Agno would rewrite $$ and {names} in the code
    )
    for attempt in range(1, MOST_TRIES + 1):
        run = completed(coder.run(message))  # Agno gives an error as the reply, and it is no code
        try:
            fixed = task.with_fix(code_in(str(run.content), task))
        except SyntaxError as error:
            problem = f"That code was not run: {error}"
            show_step(f"Try {attempt}", problem)
        else:
            problem = test(fixed, f"Try {attempt}")
            if not problem:
                return f"{changes(task, fixed)}\n{account(fixed)}"
        message = f"{problem}. Say why in one sentence, then write different code."
    raise TurnFailed(
        f"No code passed in the sandbox in {MOST_TRIES} tries. Say more, or add an example. "
        "The sandbox is only a part of Python, so it can also fail code that is right."
    )


if __name__ == "__main__":
    with start(__file__) as lesson:
        AgnoInstrumentor().instrument()
        lesson.chat(solve)
