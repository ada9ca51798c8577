"""Answers a request with an agent's events: as they come, or as the whole run when it ends."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from agno.run import RunStatus
from agno.run.agent import (
    RunCompletedEvent,
    RunContentEvent,
    RunErrorEvent,
    RunOutput,
    RunPausedEvent,
)
from fastapi import HTTPException
from fastapi.responses import JSONResponse, Response, StreamingResponse

from ..agents import Rounds
from ..errors import TurnFailed
from .runs import changing, names_in

in_progress: dict[str | None, asyncio.Task[Any] | None] = {}  # this worker's, by the run's id


def stop(*run_ids: str | None) -> None:
    """Agno's own cancel_run would wait for the model's next word."""
    for run_id in run_ids:
        if task := in_progress.pop(run_id, None):
            task.cancel()


async def respond(lesson: Any, said: str, run: RunOutput, events: Any, stream: bool) -> Response:
    """The turn has a task of its own, so it ends and is saved even if the caller hangs up."""
    outbox: asyncio.Queue[Any] = asyncio.Queue()
    task = asyncio.create_task(_take_turn(lesson, said, run, events, outbox.put_nowait))
    task.add_done_callback(lambda _: outbox.put_nowait(None))

    async def streamed() -> AsyncIterator[str]:
        while event := await outbox.get():
            yield f"event: {event.event}\ndata: {event.to_json(indent=None)}\n\n"
        await task

    if stream:
        return StreamingResponse(streamed(), media_type="text/event-stream")
    ended = await task
    if ended.status in (RunStatus.error, RunStatus.cancelled):
        raise HTTPException(502, ended.content)
    return JSONResponse(ended.to_dict())


async def _take_turn(
    lesson: Any, said: str, run: RunOutput, events: Any, send: Callable[[Any], None]
) -> RunOutput:
    user, name = names_in(str(run.session_id))
    earlier = run.metadata or {}  # of the request that paused it
    with lesson.turn(said, user=user, session=name) as turn:
        last = await _follow(run.run_id, events, turn.write, send)
    if turn.error:
        last = RunErrorEvent(run_id=run.run_id, content=turn.error)
        await asyncio.sleep(0)  # Agno saves a run that was cut short in a task: let it go first
    with changing(lesson.db, run.run_id) as ended:
        ended.metadata = {
            "traces": [*earlier.get("traces", []), turn.link],
            "notes": [*earlier.get("notes", []), *turn.notes],
        }
        if turn.error:
            ended.content = turn.error
            ended.status = RunStatus.cancelled if ended.is_cancelled else RunStatus.error
    last.metadata = ended.metadata
    send(last)
    return ended


async def _follow(
    run_id: str | None, events: Any, write: Callable[[str], None], send: Callable[[Any], None]
) -> Any:
    """Pass on each event but the last, which must wait until we know that the turn has worked."""
    in_progress[run_id], rounds, last = asyncio.current_task(), Rounds(max_tool_rounds=5), None
    try:
        async with aclosing(events):
            async for event in events:
                rounds.check(event)
                if isinstance(event, RunContentEvent):
                    write(event.content or "")
                if isinstance(event, RunPausedEvent):
                    write("\nWaiting for approval.")
                if isinstance(event, RunCompletedEvent | RunPausedEvent):
                    last = event
                else:
                    send(event)
    except asyncio.CancelledError:
        raise TurnFailed("Stopped before the reply was finished.") from None
    finally:
        in_progress.pop(run_id, None)
    return last
