"""What any program on Agno needs: a failed run is an exception, and a tool loop ends.

Agno does not raise. It returns an error's text as if the model had said it, and it runs tools for
as long as the model asks. `lesson.chat` puts every stream of events through `checked`.
"""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Any, TypeVar

from .errors import RunFailed, TurnFailed

REFUSAL = "The user did not allow this, so it was not done."
STREAMED = {"stream": True, "stream_events": True}  # the words, and each step on the way

Approve = Callable[[str, Any], bool]  # given a tool's name and its arguments
Run = TypeVar("Run", bound=Any)


def completed(run: Run) -> Run:
    """For a run that is not streamed: `completed(agent.run(line)).content` is a real reply."""
    if run.status == "CANCELLED":  # Agno catches Ctrl-C too
        raise KeyboardInterrupt
    if run.status != "COMPLETED":
        raise RunFailed(f"The run failed: {run.content}")
    _check_steps(getattr(run, "step_results", None))
    return run


def checked(events: Iterable[Any], max_tool_rounds: int = 5) -> Iterator[Any]:
    """The same for a stream. Leaving a stream ends its run, which is how a loop is stopped."""
    rounds = Rounds(max_tool_rounds)
    try:
        for event in events:
            rounds.check(event)
            yield event
    finally:
        if hasattr(events, "close"):
            events.close()


class Rounds:
    """Counts each run's requests. A tool hook cannot: it never sees a call to an unknown tool."""

    def __init__(self, max_tool_rounds: int = 5) -> None:
        self.most = max_tool_rounds
        self.requests: Counter[str] = Counter()  # by run, since a team's members have their own
        self.has_words = False

    def check(self, event: Any) -> None:
        kind = kind_of(event)
        goes_on = kind in ("ToolCallStarted", "RunPaused", "ModelRequestStarted")
        if goes_on and self.requests[event.run_id] > self.most:
            raise TurnFailed(
                f"Stopped: no answer after {self.most} rounds of tool calls. "
                "Ask in other words, or raise max_tool_rounds."
            )
        match kind:
            case "ModelRequestStarted":
                self.requests[event.run_id] += 1
                self.has_words = self.has_words and is_inner(event)
            case "RunContent" if str(event.content or "").strip():
                self.has_words = True
            case "RunCompleted" if not self.has_words and not is_inner(event):
                raise TurnFailed("The model's reply was empty. Try again, in other words.")
            case "RunError":
                raise RunFailed(f"The run failed: {event.content}")
            case "StepError" | "WorkflowError":
                raise RunFailed(f"The workflow failed: {event.error}")
            case "StepCompleted" if event.step_response:
                _check_steps([event.step_response])
            case "WorkflowCompleted":
                _check_steps(event.step_results)
            case "RunCancelled" | "WorkflowCancelled":
                raise KeyboardInterrupt


def kind_of(event: Any) -> str:
    """Such as "RunContent", for an agent or a team. Blank for anything but an event."""
    return str(getattr(event, "event", "")).removeprefix("Team")


def is_inner(event: Any) -> bool:
    """Whether it comes from a team's member or a workflow's step, and so is not the reply."""
    return bool(getattr(event, "parent_run_id", None) or getattr(event, "step_id", None))


def _check_steps(outputs: Any) -> None:
    """A workflow whose step has failed is still "completed"."""
    for output in outputs or []:
        if not getattr(output, "success", True):
            _check_steps(output.steps)  # the innermost has the cause
            raise RunFailed(f"The step {output.step_name} failed: {output.error or output.content}")


def report_errors(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """A tool hook. Agno sends only an exception's words, and 'braga' alone reads like a result."""
    try:
        return function(**arguments)
    except Exception as error:
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def cap_results(most: int) -> Callable[..., Any]:
    """A tool hook that cuts a long result. What it cuts off is neither sent nor stored."""

    def cap(function: Callable[..., Any], arguments: dict[str, Any]) -> str:
        return capped(str(function(**arguments)), most)

    return cap


def capped(text: str, most: int) -> str:
    """A model takes what it is sent for the whole, so a cut is always said."""
    if len(text) <= most:
        return text
    kept = text[:most].rpartition("\n")[0] or text[:most]  # half a line can be half a number
    return f"{kept}\n(Cut: {len(text) - len(kept):,} more characters. Ask for a smaller part.)"


def decide(paused: Any, approve: Approve) -> None:
    """Say yes or no to each call that a paused run is waiting with."""
    for requirement in paused.active_requirements:
        if not requirement.needs_confirmation:
            raise TurnFailed("The run paused for input that this chat cannot give.")
        call = requirement.tool_execution
        if approve(call.tool_name, call.tool_args):
            requirement.confirm()
        else:  # the model is sent these words as the tool's result
            requirement.reject(REFUSAL)


def run_to_end(runner: Any, line: str, approve: Approve, **options: Any) -> Iterator[Any]:
    """Stream a run, and carry it on after each pause. Lesson 12 writes this loop out."""
    if hasattr(runner, "steps"):  # a workflow
        yield from runner.run(line, **STREAMED, **options)
        return
    options |= STREAMED | {"yield_run_output": True}  # the last item is then the run itself
    events = runner.run(line, **options)
    while True:
        last = None
        for last in events:
            yield last
        if not getattr(last, "is_paused", False):
            return
        decide(last, approve)
        events = runner.continue_run(last, **options)


async def arun_to_end(
    agent: Any, line: str, approve: Approve, **options: Any
) -> AsyncGenerator[Any, None]:
    options |= STREAMED | {"yield_run_output": True}
    events = agent.arun(line, **options)
    while True:
        last = None
        async with aclosing(events):
            async for last in events:
                yield last
        if not getattr(last, "is_paused", False):
            return
        decide(last, approve)
        events = agent.acontinue_run(last, **options)
