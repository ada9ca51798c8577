"""Runs one turn of an Agno agent or team, showing its events as they come."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
import contextvars
import json
import signal
from typing import TYPE_CHECKING, Any

from agent_lessons.errors import TurnFailed
from agent_lessons.terminal import display, keyboard
from agent_lessons.text import printable
from agent_lessons.turns.attempt import Attempt
from agent_lessons.turns.why import Abilities

if TYPE_CHECKING:
    from agent_lessons.storage.session import Session
    from agno.agent import Agent
    from agno.team import Team

REFUSAL = "The user did not allow this, so it was not done. Tell them so, and do not try again."
_STREAM: dict[str, Any] = {"stream": True, "stream_events": True, "yield_run_output": True}
_NO_WINDOW = 1_000_000


def adopt(agent: "Agent | Team", session: "Session | None") -> Abilities:
    """Get an agent ready for the chat, and say how it remembers."""
    agent._background_executor = _InTheTurn()
    history = bool(agent.db and agent.add_history_to_context)
    runs = agent.num_history_runs or _NO_WINDOW
    window = runs if history and runs < _NO_WINDOW else None
    if session:
        session.attach(agent)
    memories = agent.add_memories_to_context or agent.update_memory_on_run
    return Abilities(history, window, bool(session and memories))


def run(agent: "Agent | Team", attempt: Attempt, shown: bool) -> None:
    events = _Events(attempt, shown)
    stream: Any = agent.run(attempt.said, **_STREAM)
    while stream:
        with closing(stream):
            for event in stream:
                events.take(event)
        stream = events.answer_pause() and agent.continue_run(events.output, **_STREAM)
    events.finish(agent)


async def arun(agent: "Agent | Team", attempt: Attempt) -> None:
    events = _Events(attempt, shown=True)

    async def follow(stream: Any) -> None:
        async for event in stream:
            events.take(event)

    stream: Any = agent.arun(attempt.said, **_STREAM)
    while stream:
        await _cancellable(asyncio.ensure_future(follow(stream)), attempt)
        stream = events.answer_pause() and agent.acontinue_run(events.output, **_STREAM)
    events.finish(agent)


def plain_ctrl_c() -> Any:
    """asyncio would keep a Ctrl-C until the blocking read of the next line had returned."""
    return _on_ctrl_c(signal.default_int_handler)


async def _cancellable(task: "asyncio.Future[None]", attempt: Attempt) -> None:
    def cancel(*_: object) -> None:
        attempt.fail(KeyboardInterrupt())
        task.get_loop().call_soon_threadsafe(task.cancel)

    with _on_ctrl_c(cancel):
        await asyncio.wait([task])
    if not task.cancelled():
        task.result()


@contextmanager
def _on_ctrl_c(handler: Callable[..., object]) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class _Events:
    def __init__(self, attempt: Attempt, shown: bool) -> None:
        self.output: Any = None
        self._attempt, self._shown = attempt, shown
        self._pieces: list[str] = []

    def take(self, event: Any) -> None:
        from_member = bool(getattr(event, "parent_run_id", None))
        match getattr(event, "event", "").removeprefix("Team"):
            case "" if not from_member:
                self.output = event
            case "RunContent" if event.content and not from_member:
                content = event.content
                text = content if isinstance(content, str) else content.model_dump_json()
                self._pieces.append(text)
                display.reply.write(text if self._shown else "")
            case "RunError":
                self._attempt.fail(TurnFailed(f"The run failed: {event.content}"))
            case "RunCancelled":
                self._attempt.fail(KeyboardInterrupt())
            case "ToolCallStarted" if self._shown:
                display.show_step(*_call_step(event.tool))
            case "ToolCallCompleted" if self._shown and not event.tool.stop_after_tool_call:
                display.show_step(*_result_step(event.tool))
            case "PostHookStarted" if self._shown:
                display.show_waiting()

    def answer_pause(self) -> bool:
        """If a tool is waiting for approval, ask the learner. Returns whether to go on."""
        if self._attempt.failure or not (self.output and self.output.is_paused):
            return False
        for requirement in self.output.active_requirements:
            if not requirement.needs_confirmation:
                raise TurnFailed("The run paused for input that this chat cannot give.")
            call = _written(requirement.tool_execution)
            display.reply.end()
            if self._shown and keyboard.confirm(printable(f"Allow {call}?")):
                requirement.confirm()
            else:
                requirement.reject(REFUSAL)
                why = "" if keyboard.is_person() else " (piped input cannot approve)"
                display.show_step("Refused", call + why)
        display.show_waiting()
        return True

    def finish(self, agent: "Agent | Team") -> None:
        self._attempt.reply = "".join(self._pieces)
        db: Any = agent.db
        if db and self.output and not self._attempt.failure and not db.get_run(self.output.run_id):
            raise TurnFailed("This turn was not saved. Run `lessons doctor`, then say it again.")


def _written(tool: Any) -> str:
    arguments = (tool.tool_args or {}).items()
    listed = ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments
    )
    return f"{tool.tool_name}({listed})"


def _call_step(tool: Any) -> tuple[str, str]:
    if tool.tool_name == "delegate_task_to_member":
        return f"Asks {tool.tool_args.get('member_id')}", str(tool.tool_args.get("task"))
    return "Tool", _written(tool)


def _result_step(tool: Any) -> tuple[str, str]:
    if tool.tool_name == "delegate_task_to_member":
        return f"From {tool.tool_args.get('member_id')}", str(tool.result)
    return "Tool failed" if tool.tool_call_error else "Result", str(tool.result)


class _InTheTurn(ThreadPoolExecutor):
    """Agno updates memories on a thread, where they would start a trace of their own."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        return super().submit(contextvars.copy_context().run, fn, *args, **kwargs)
