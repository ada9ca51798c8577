"""Runs an Agno agent, team or workflow, and turns its events into a turn's words and steps."""

import asyncio
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from functools import partial
import json
from typing import Any

from agent_lessons.chat.guards import approved
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record.open_turn import OpenTurn, written_call
from agent_lessons.text import one_line

REFUSAL = "The user did not allow this, so it was not done."
_DELEGATE = "delegate_task_to_member"


def uses_memories(agent: object) -> bool:
    names = ("add_memories_to_context", "update_memory_on_run", "enable_agentic_memory")
    return any(getattr(agent, name, None) for name in names)


def answer(runner: Any, turn: OpenTurn) -> None:
    """Have an agent, a team, a workflow or a lesson's function write the turn's reply."""
    if callable(runner):
        events = Events(turn, None)
        streams = events.streams(partial(_called, runner, turn))
    else:
        events = Events(turn, runner)
        start = partial(runner.run, turn.said, **events.options)
        streams = events.streams(start, partial(runner.continue_run, **events.options))
    for stream in streams:
        events.follow(stream)


async def answer_async(agent: Any, turn: OpenTurn) -> None:
    events = Events(turn, agent)
    start = partial(agent.arun, turn.said, **events.options)
    for stream in events.streams(start, partial(agent.acontinue_run, **events.options)):
        await events.follow_async(stream)


def _called(function: Callable[[str], Any], turn: OpenTurn) -> Iterable[Any]:
    """A function returns the reply, or yields it in pieces of text or as Agno's events."""
    reply = function(turn.said)
    turn.stop_if_failed()
    return [reply] if isinstance(reply, str) else reply


class Events:
    def __init__(
        self, turn: OpenTurn, agent: Any, forward: Callable[[Any], None] | None = None
    ) -> None:
        """With `forward`, another program gets each event, and answers a pause in its own time."""
        self.output: Any = None
        self.options: dict[str, Any] = {"stream": True, "stream_events": True}
        if not hasattr(agent, "steps"):  # a workflow has no such option
            self.options["yield_run_output"] = True
        self._turn, self._agent, self._forward, self._paused = turn, agent, forward, False

    def streams(
        self, start: Callable[[], Any], go_on: Callable[[Any], Any] | None = None
    ) -> Iterator[Any]:
        """The one sequence of a run, sync or async. The caller follows each stream to its end."""
        self._turn.pieces = []
        self._turn.stop_if_failed()
        yield start()
        while go_on and self._answer_pause():
            yield go_on(self.output)
        if self._paused and not self._forward:
            raise TurnFailed(
                "The run paused for approval, and nothing continued it. Call its continue_run(), "
                "as lesson 12 does."
            )
        db = getattr(self._agent, "db", None)
        if db and self.output and not self._turn.failure and not db.get_run(self.output.run_id):
            raise TurnFailed("This turn was not saved. Run `lessons doctor`, then say it again.")

    def follow(self, stream: Iterable[Any]) -> None:
        try:
            for event in stream:
                self.take(event)
        finally:
            if hasattr(stream, "close"):
                stream.close()

    async def follow_async(self, stream: AsyncIterable[Any]) -> None:
        """In a task: an exception from a signal would land in the event loop, not in the run."""
        turn = self._turn

        async def follow() -> None:
            async for event in stream:
                try:
                    self.take(event)
                except BrokenPipeError as error:  # to leave the loop would strand Agno's generators
                    turn.interruption = turn.interruption or error
                    turn.fail(error)
                    task.cancel()
                if self._forward and not turn.failure:
                    self._forward(event)

        task = asyncio.ensure_future(follow())
        turn.cancel = lambda: task.get_loop().call_soon_threadsafe(task.cancel)
        try:
            await task
        except asyncio.CancelledError:  # by a signal, or by a server that is stopping
            turn.fail(KeyboardInterrupt())
        finally:
            turn.cancel = None

    def take(self, event: Any) -> None:
        turn = self._turn
        if isinstance(event, str):
            turn.write(event)
            return
        kind = getattr(event, "event", "").removeprefix("Team")
        self._paused = getattr(event, "is_paused", False) or kind.endswith("Paused")
        inner = getattr(event, "parent_run_id", None) or getattr(event, "step_id", None)
        match kind:
            case "" if not inner:
                self.output = event
            case "RunContent" if event.content and not inner and not turn.failure:
                turn.write(_as_text(event.content))
            case "WorkflowCompleted" if failed := _failed_step(event.step_results):
                self._fail(f"The workflow failed: {failed.error or failed.content}")
            case "WorkflowCompleted" if event.content and not turn.failure:
                turn.write(_as_text(event.content))
            case "RunCompleted":
                for found in event.references or []:
                    turn.step("retrieval", "Found", _as_text(found.references))
            case "RunError":
                if str(event.error_type).endswith("_check_error"):
                    turn.step("guard", "Blocked", str(event.content))
                self._fail(f"The run failed: {event.content}")
            case "StepError" | "WorkflowError":
                self._fail(f"The workflow failed: {event.error}")
            case "StepCompleted" if event.step_response and not event.step_response.success:
                self._fail(f"The step {event.step_name} failed: {event.step_response.error}")
            case "StepCompleted" if not turn.failure:
                turn.step("other", str(event.step_name), _as_text(event.content))
            case "RunPaused":
                turn.stop_if_failed()  # or the lesson would ask about a turn that is lost
            case "RunCancelled" | "WorkflowCancelled":
                turn.fail(KeyboardInterrupt())
            case "ToolCallStarted":
                turn.stop_if_failed()  # the tool runs when the next event is asked for
                self._tool_started(event.tool)
            case "ToolCallCompleted" if not event.tool.stop_after_tool_call:
                tool, label = event.tool, "Tool failed" if event.tool.tool_call_error else "Result"
                if tool.tool_name == _DELEGATE:
                    label = f"From {tool.tool_args.get('member_id')}"
                turn.step("tool", label, str(tool.result))

    def _tool_started(self, tool: Any) -> None:
        arguments = tool.tool_args or {}
        if tool.tool_name != _DELEGATE:
            self._turn.step("tool", "Tool", written_call(tool.tool_name, arguments))
            return
        member = str(arguments.get("member_id"))
        self._turn.step("tool", f"Asks {member}", str(arguments.get("task")))
        # A router's result is the reply, even when it is Agno's "no such member".
        routes = getattr(self._agent, "respond_directly", False)
        if routes and not self._agent._find_member_by_id(member):
            self._fail(f"The leader asked for {member}, who is no member. Try again")

    def _fail(self, reason: str) -> None:
        refusal = self._turn.calls[-1].call.error if self._turn.calls else ""
        self._turn.fail(TurnFailed(refusal or f"{one_line(reason, 300).rstrip('.')}."))

    def _answer_pause(self) -> bool:
        """If a tool is waiting for approval, ask for it. Returns whether to go on."""
        if self._turn.failure or not (self.output and self.output.is_paused):
            return False
        for requirement in self.output.active_requirements:
            if not requirement.needs_confirmation:
                raise TurnFailed("The run paused for input that this chat cannot give.")
            tool = requirement.tool_execution
            if approved(self._turn, tool.tool_name, tool.tool_args or {}):
                requirement.confirm()
            else:
                requirement.reject(REFUSAL)
        return True


def _failed_step(outputs: Any) -> Any:
    """The innermost. Steps and Parallel catch an error, and the workflow is then "completed"."""
    failed = next(
        (output for output in outputs or [] if not getattr(output, "success", True)), None
    )
    return failed and (_failed_step(failed.steps) or failed)


def _as_text(content: Any) -> str:
    if hasattr(content, "model_dump_json"):
        return str(content.model_dump_json())
    return content if isinstance(content, str) else json.dumps(content, default=str)
