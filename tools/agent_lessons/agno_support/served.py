"""Makes each run that AgentOS starts or continues one turn of the engine."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agent_lessons.agno_support.effects import (
    NOT_WAITING,
    NotWaiting,
    close_abandoned,
    what_is_unsure,
)
from agent_lessons.agno_support.runner import REFUSAL, Events
from agent_lessons.engine.turns import Engine
from agent_lessons.errors import UsageError
from agent_lessons.record.events import Finished, Listener
from agent_lessons.record.open_turn import OpenTurn, written_call
from agent_lessons.record.record import Step
from agent_lessons.record.session import Session, id_parts
from agent_lessons.settings import checked_name
from agent_lessons.text import one_line, storable
from agno.agent import Agent
from agno.run import RunStatus
from agno.run.agent import RunErrorEvent, RunOutput
from agno.run.requirement import RunRequirement
from fastapi import HTTPException

_running: set[asyncio.Task[Any]] = set()  # the event loop keeps only a weak hold on a task


def recorded(
    agent: Agent, engine: Engine, lesson: str, before: Callable[[], None], show: Listener
) -> Agent:
    """AgentOS copies the agent for each request, so it is the class that has to change."""

    class Recorded(type(agent)):  # type: ignore[misc]
        def arun(self, input: str, **options: Any) -> Any:
            said = storable(input)
            request = _Request(self, engine, _session(lesson, options), said, before, show)
            return request.answer(partial(super().arun, said), options)

        def acontinue_run(self, **options: Any) -> Any:
            session = _session(lesson, options)
            paused = _waiting(self.db, options["run_id"], session)
            options["requirements"] = _decided(paused, options.get("requirements") or [])
            said = storable("; ".join(map(_decision, options["requirements"])))
            traces = (paused.metadata or {}).get("traces", [])
            request = _Request(self, engine, session, said, before, show, traces)
            return request.answer(super().acontinue_run, options)

    agent.__class__ = Recorded
    return agent


def _session(lesson: str, options: dict[str, Any]) -> Session:
    """A session's id holds its user's name, so two users who choose one name do not share it."""
    if options.get("background"):
        raise HTTPException(400, "This server has no background runs. Leave that field out.")
    try:
        user = checked_name("user_id", options.get("user_id") or "")
        *owner, name = id_parts(given := options.get("session_id") or "")
        name = checked_name("session_id", name if owner == [lesson, user] else given)
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
    session = Session(lesson, user, name, stored=True)
    session.marks.resumed = True  # its earlier turns were other requests
    return session


def _waiting(db: Any, run_id: str, session: Session) -> RunOutput:
    run: RunOutput | None = db.get_run(run_id)
    if not run or run.session_id != session.id:
        raise HTTPException(404, "That session has no such run.")
    if run.status != RunStatus.paused:
        close_abandoned(db, session.id, [RunStatus.running])
        raise HTTPException(409, " ".join([NOT_WAITING, *what_is_unsure(run)]))
    return run


def _decided(paused: RunOutput, given: list[RunRequirement]) -> list[RunRequirement]:
    """The caller says only yes or no. What runs is the saved call, whatever else was sent."""
    tools = [requirement.tool_execution for requirement in given if requirement.tool_execution]
    answers = {tool.tool_call_id: tool.confirmed for tool in tools}
    waiting = paused.active_requirements
    for requirement in waiting:
        call = requirement.tool_execution
        if not call or call.tool_call_id not in answers:
            raise HTTPException(
                400, 'Send the waiting calls in `tools`, each with "confirmed" set.'
            )
        if answers[call.tool_call_id] is True:
            requirement.confirm()
        else:
            requirement.reject(REFUSAL)
    return waiting


def _decision(requirement: RunRequirement) -> str:
    word = "Approved" if requirement.confirmation else "Refused"
    return f"{word} {_written(requirement.tool_execution)}"


def _written(tool: Any) -> str:
    return written_call(str(tool.tool_name), tool.tool_args or {})


@dataclass
class _Request:
    agent: Any
    engine: Engine
    session: Session
    said: str
    before: Callable[[], None]
    show: Listener
    traces: Sequence[str] = ()  # of the run's earlier requests

    def answer(self, run: Callable[..., Any], options: dict[str, Any]) -> Any:
        """The turn has a task of its own, so it ends and is saved even if the caller hangs up."""
        queue: asyncio.Queue[Any] = asyncio.Queue()
        task = asyncio.ensure_future(self._turn(run, options, queue.put_nowait))
        _running.add(task)
        task.add_done_callback(_running.discard)
        task.add_done_callback(lambda _: queue.put_nowait(None))

        async def streamed() -> AsyncIterator[Any]:
            while (event := await queue.get()) is not None:
                yield event
            if (record := task.result()[0].record).error:
                yield RunErrorEvent(content=record.error, additional_data={"trace": record.link})

        async def whole() -> RunOutput:
            turn, output = await asyncio.shield(task)
            if turn.failure:
                status = 409 if isinstance(turn.failure, NotWaiting) else 502
                raise HTTPException(status, turn.record.error)
            return output

        return streamed() if options.get("stream") else whole()

    async def _turn(
        self, run: Callable[..., Any], options: dict[str, Any], forward: Callable[[Any], None]
    ) -> tuple[OpenTurn, RunOutput]:
        def pass_on(event: Any) -> None:
            if not isinstance(event, RunOutput | RunErrorEvent):
                forward(event)

        turn, db = OpenTurn(self.said), self.agent.db
        events = Events(turn, self.agent, pass_on)
        with self.engine.turn(turn, self.session) as trace:
            metadata = {"traces": [*self.traces, trace.link]}
            ours = {"user_id": self.session.user, "session_id": self.session.id}
            await asyncio.to_thread(self.before)
            start = partial(
                run,
                **options | events.options | ours,
            )
            for stream in events.streams(partial(start, metadata=metadata)):
                await events.follow_async(stream)
            if self.traces and not turn.failure:  # Agno keeps only the first request's metadata
                db.put(replace(db.get_run(options["run_id"]), metadata=metadata))
            if events.output and events.output.is_paused:
                waiting = ", ".join(map(_written, events.output.tools_requiring_confirmation))
                turn.write(f"\nWaiting for approval: {waiting}")
        self.show(Step("other", self.session.user, one_line(self.said, 60)))
        self.show(Finished(turn.record))
        return turn, events.output
