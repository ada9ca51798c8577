"""Runs an Agno agent, team or workflow, and turns its events into a turn's words and steps."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
import contextvars
import json
import sys
from typing import Any

from agent_lessons.errors import TurnFailed
from agent_lessons.record.open_turn import OpenTurn, written_call
from agent_lessons.text import one_line

REFUSAL = "The user did not allow this, so it was not done. Tell them so, and do not try again."
_STREAM: dict[str, Any] = {"stream": True, "stream_events": True}
_DELEGATE = "delegate_task_to_member"


def uses_memories(agent: object) -> bool:
    names = ("add_memories_to_context", "update_memory_on_run", "enable_agentic_memory")
    return any(getattr(agent, name, None) for name in names)


def run(agent: Any, turn: OpenTurn, ids: Mapping[str, str]) -> None:
    events, options = Events(turn, agent), _prepare(agent, turn, ids)
    events.follow(agent.run(turn.said, **options))
    while events.answer_pause():
        events.follow(agent.continue_run(events.output, **options))
    events.check_saved()


async def arun(agent: Any, turn: OpenTurn, ids: Mapping[str, str]) -> None:
    events, options = Events(turn, agent), _prepare(agent, turn, ids)
    turn.pieces = []

    async def follow(stream: Any) -> None:
        async for event in stream:
            try:
                events.take(event)
            except BrokenPipeError as error:  # to leave the loop would strand Agno's generators
                turn.interruption = turn.interruption or error
                turn.fail(error)
                if turn.cancel:
                    turn.cancel()

    async def until_cancelled(stream: Any) -> None:
        """An exception from a signal would land in the event loop, and not in the run."""
        task = asyncio.ensure_future(follow(stream))
        turn.cancel = lambda: task.get_loop().call_soon_threadsafe(task.cancel)
        await asyncio.wait([task])
        turn.cancel = None
        if not task.cancelled():
            task.result()

    await until_cancelled(agent.arun(turn.said, **options))
    while events.answer_pause():
        await until_cancelled(agent.acontinue_run(events.output, **options))
    events.check_saved()


def follow(stream: Iterable[Any], turn: OpenTurn) -> None:
    """For a lesson that starts the run itself, and yields text or Agno's events."""
    events = Events(turn, None)
    events.follow(stream)
    if events.paused:
        raise TurnFailed(
            "The run paused for approval, and nothing continued it. Call agent.continue_run(), "
            "as lesson 12 does."
        )


def keep_threads_in_the_turn() -> None:
    """Agno updates memories on a thread, where they would start a trace of their own."""
    for module, name in (("agno.agent.agent", "Agent"), ("agno.team.team", "Team")):
        if kind := getattr(sys.modules.get(module), name, None):
            kind.background_executor = property(_executor_of)


def _executor_of(agent: Any) -> ThreadPoolExecutor:
    executor: ThreadPoolExecutor = agent._background_executor or _InTheTurn()
    agent._background_executor = executor
    return executor


def _prepare(agent: Any, turn: OpenTurn, ids: Mapping[str, str]) -> dict[str, Any]:
    keep_threads_in_the_turn()
    if _is_workflow(agent):
        agent.name = agent.name or "Workflow"  # the instrumentor crashes on one with no name
        return {**_STREAM, **ids}
    reads_it_all = ("enable_session_summaries", "read_chat_history", "compaction")
    if not any(getattr(agent, name, None) for name in reads_it_all):
        runs = agent.num_history_runs or 0
        turn.runs_to_load = runs if 0 < runs < 1000 else None
    return {**_STREAM, **ids, "yield_run_output": True}


def _is_workflow(agent: object) -> bool:
    return hasattr(agent, "steps")


class Events:
    def __init__(self, turn: OpenTurn, agent: Any) -> None:
        self.output: Any = None
        self.paused = False
        self._turn, self._agent = turn, agent

    def follow(self, stream: Iterable[Any]) -> None:
        try:
            for event in stream:
                self.take(event)
        finally:
            getattr(stream, "close", int)()

    def take(self, event: Any) -> None:
        turn = self._turn
        if isinstance(event, str):
            turn.write(event)
            return
        self.paused = getattr(event, "is_paused", False)
        inner = getattr(event, "parent_run_id", None) or getattr(event, "step_id", None)
        match getattr(event, "event", "").removeprefix("Team"):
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

    def answer_pause(self) -> bool:
        """If a tool is waiting for approval, ask for it. Returns whether to go on."""
        if self._turn.failure or not (self.output and self.output.is_paused):
            return False
        for requirement in self.output.active_requirements:
            if not requirement.needs_confirmation:
                raise TurnFailed("The run paused for input that this chat cannot give.")
            tool = requirement.tool_execution
            if self._turn.approve(tool.tool_name, tool.tool_args or {}):
                requirement.confirm()
            else:
                requirement.reject(REFUSAL)
        return True

    def check_saved(self) -> None:
        db = self._agent.db
        if db and self.output and not self._turn.failure and not db.get_run(self.output.run_id):
            raise TurnFailed("This turn was not saved. Run `lessons doctor`, then say it again.")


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


class _InTheTurn(ThreadPoolExecutor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        return super().submit(contextvars.copy_context().run, fn, *args, **kwargs)
