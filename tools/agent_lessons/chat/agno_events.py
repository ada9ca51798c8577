"""Follows a reply as it is written, and turns Agno's events into a turn's words and steps."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
import json
from typing import Any

from agent_lessons.kit.agents import REFUSAL, Rounds, is_inner, kind_of
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record.open_turn import OpenTurn, written_call

_DELEGATE = "delegate_task_to_member"


def uses_memories(agent: object) -> bool:
    names = ("add_memories_to_context", "update_memory_on_run", "enable_agentic_memory")
    return any(getattr(agent, name, None) for name in names)


def follow(reply: str | Iterable[Any], turn: OpenTurn, max_tool_rounds: int) -> None:
    """The reply is a text, or comes in pieces of text or as Agno's events."""
    rounds, last = Rounds(max_tool_rounds), None
    try:
        for last in [reply] if isinstance(reply, str) else reply:
            _take(last, turn, rounds)
    finally:
        if hasattr(reply, "close"):
            reply.close()
    if getattr(last, "is_paused", False) or kind_of(last).endswith("Paused"):
        raise TurnFailed(
            "The run paused for approval, and nothing continued it. Call its continue_run(), "
            "as lesson 12 does."
        )


async def follow_async(
    events: AsyncGenerator[Any, None], turn: OpenTurn, max_tool_rounds: int
) -> None:
    """In a task: an exception from a signal would land in the event loop, not in the run."""
    rounds = Rounds(max_tool_rounds)

    async def follow() -> None:
        async for event in events:
            try:
                _take(event, turn, rounds)
            except (Exception, KeyboardInterrupt) as error:
                if isinstance(error, BrokenPipeError):
                    turn.interruption = turn.interruption or error
                turn.fail(error)
                # Amid a reply, this lands in the stream's next read, which closes the stream.
                task.cancel()
                if kind_of(event) != "RunContent":
                    await asyncio.sleep(0)  # it lands here, before Agno can start a tool

    earlier = asyncio.all_tasks()
    task = asyncio.ensure_future(follow())
    turn.cancel = lambda: task.get_loop().call_soon_threadsafe(task.cancel)
    try:
        await task
    except asyncio.CancelledError:
        turn.fail(KeyboardInterrupt())
    finally:
        turn.cancel = None
    if turn.failure:
        # Agno stores a run as cancelled from a task of its own, even over a completed one.
        # Only after that can the database say whether this turn is in the history.
        await events.aclose()
        while left := asyncio.all_tasks() - earlier:
            done, _ = await asyncio.wait(left, timeout=2)
            if not done:
                break


def _take(event: Any, turn: OpenTurn, rounds: Rounds) -> None:
    kind, is_reply = kind_of(event), not is_inner(event)
    if is_reply:
        turn.run_id = getattr(event, "run_id", None) or turn.run_id
    if kind == "RunError" and str(event.error_type).endswith("_check_error"):
        turn.step("guard", "Blocked", str(event.content))
    if kind == "ToolCallCompleted":  # even in a turn that has failed meanwhile
        _tool_ended(event.tool, turn)
    turn.stop_if_failed()
    rounds.check(event)
    match kind:
        case "" if isinstance(event, str):
            turn.write(event)
        case "RunContent" if event.content and is_reply:
            turn.write(_as_text(event.content))
        case "WorkflowCompleted" if event.content:
            turn.write(_as_text(event.content))
        case "RunCompleted":
            for found in event.references or []:
                turn.step("retrieval", "Found", _as_text(found.references))
        case "StepCompleted":
            turn.step("other", str(event.step_name), _as_text(event.content))
        case "ToolCallStarted" if event.tool.tool_name == _DELEGATE:
            asked = event.tool.tool_args or {}
            turn.step("tool", f"Asks {asked.get('member_id')}", str(asked.get("task")))
        case "ToolCallStarted":
            call = written_call(event.tool.tool_name, event.tool.tool_args or {})
            turn.step("tool", "Tool", call)
            turn.tools_running[event.tool.tool_call_id] = call  # it runs at the next event


def _tool_ended(tool: Any, turn: OpenTurn) -> None:
    call = turn.tools_running.pop(tool.tool_call_id, None)
    if call and not tool.tool_call_error and tool.result != REFUSAL:
        turn.tools_run.append(call)
    label = "Tool failed" if tool.tool_call_error else "Result"
    if tool.tool_name == _DELEGATE:
        label = f"From {tool.tool_args.get('member_id')}"
    if not tool.stop_after_tool_call:  # then its result is the reply
        turn.step("tool", label, str(tool.result))


def _as_text(content: Any) -> str:
    if hasattr(content, "model_dump_json"):
        return str(content.model_dump_json())
    return content if isinstance(content, str) else json.dumps(content, default=str)
