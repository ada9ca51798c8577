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

from agent_lessons import OpenAIChat, Task, TurnFailed, model_id, read_task, show_step, start
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from openinference.instrumentation import OITracer, TraceConfig
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry import trace
from pydantic_monty import CollectString, Monty, MontyError, ResourceLimits

MOST_TRIES = 3
MOST_PRINTED = 10_000  # bytes
LIMITS = ResourceLimits(max_feed_duration_secs=2, max_total_sleep_secs=1, max_memory=50_000_000)
# Any other error may come from a limit, or from a part of Python that Monty lacks.
SURE_ERRORS = (AssertionError, IndexError, KeyError, ValueError, ZeroDivisionError)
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
        problem = f"{running} raised {str(error)[:200]}"
        if isinstance(error.exception(), SURE_ERRORS):
            return problem
        return f"{problem}. The sandbox cannot tell whether Python would raise that too"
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
        verdict = problem or "passed"
        if doubt := task.doubt(has_failed=bool(problem)):
            verdict = f"cannot tell, since {doubt}. In the sandbox: {verdict}"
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


def report(task: Task, fixed: Task) -> str:
    diff = unified_diff(task.code.splitlines(), fixed.code.splitlines(), lineterm="", n=20)
    lines = ["```diff", *list(diff)[3:], "```"]  # the first three name the files and the lines
    if doubt := fixed.doubt(has_failed=False):
        lines.append(f"It passes here, but I cannot tell if it does in Python, since {doubt}.")
    return "\n".join(lines)


def solve(line: str) -> str:
    task = read_task(line)
    for note in task.not_run:
        show_step("Not run", note)
    message = f"{task.goal}\n\nThese asserts must pass:\n{task.shown}"
    if task.code:
        if problem := test(task, "Your file"):
            message += f"\n\n{problem}."
        elif doubt := task.doubt(has_failed=False):
            return f"I cannot tell if it passes, since {doubt}. Run it with Python to find out."
        else:
            return "It passes its tests already."

    coder = Agent(  # a new one for each task, which remembers its own tries
        name="Coder",
        model=OpenAIChat(id=model_id()),
        instructions=INSTRUCTIONS,
        db=InMemoryDb(),
        add_history_to_context=True,
    )
    for attempt in range(1, MOST_TRIES + 1):
        run = coder.run(message)
        if run.status != "COMPLETED":  # Agno returns an error as the reply, and that is not code
            raise TurnFailed(str(run.content))
        try:
            fixed = task.with_fix(code_in(str(run.content), task))
        except SyntaxError as error:
            problem = f"That code was not run: {error}"
            show_step(f"Try {attempt}", problem)
        else:
            problem = test(fixed, f"Try {attempt}")
            if not problem:
                return report(task, fixed)
        message = f"{problem}. Say why in one sentence, then write different code."
    raise TurnFailed(f"Stopped: no code passed in {MOST_TRIES} tries. Say more, or add an example.")


if __name__ == "__main__":
    with start(__file__) as lesson:
        AgnoInstrumentor().instrument()
        lesson.chat(solve)
