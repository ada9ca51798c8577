"""Makes each run that AgentOS starts or continues one turn of the engine."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
import json
from typing import Any
from uuid import uuid4

from agent_lessons.agno_support.effects import (
    NOT_WAITING,
    NotWaiting,
    close_abandoned,
    own_run,
    what_is_unsure,
)
from agent_lessons.agno_support.runner import REFUSAL, Events
from agent_lessons.chat.turns import Engine
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.events import Finished, Listener
from agent_lessons.record.open_turn import OpenTurn, written_call
from agent_lessons.record.record import Step
from agent_lessons.record.session import Session, id_parts
from agent_lessons.settings import checked_name
from agent_lessons.text import one_line, storable
from agno.agent import Agent
from agno.run import RunStatus
from agno.run.agent import RunCompletedEvent, RunErrorEvent, RunOutput
from agno.run.requirement import RunRequirement
from fastapi import HTTPException

# The event loop keeps only a weak hold on a task.
in_progress: dict[asyncio.Task[Any], "Request"] = {}


def recorded(
    agent: Agent, engine: Engine, lesson: str, before: Callable[[], None], show: Listener
) -> Agent:
    """AgentOS copies the agent for each request, so it is the class that has to change."""

    class Recorded(type(agent)):  # type: ignore[misc]
        @_may_refuse
        def arun(self, input: str, **options: Any) -> Any:
            session, turn = _session(lesson, options), OpenTurn(storable(input))
            run_id = options.setdefault("run_id", str(uuid4()))
            request = Request(self, engine, session, turn, run_id, before, show)
            return request.answer(partial(super().arun, turn.said), options)

        @_may_refuse
        def acontinue_run(self, **options: Any) -> Any:
            session, run_id = _session(lesson, options), options["run_id"]
            paused = _waiting(self.db, run_id, session)
            options["requirements"] = _decided(paused, options.get("requirements") or [])
            turn = OpenTurn(storable("; ".join(map(_decision, options["requirements"]))))
            try:
                own_run(turn, self.db, run_id)
            except NotWaiting:
                turn.held.close()
                raise HTTPException(409, "Another request has just answered that run.") from None
            request = Request(self, engine, session, turn, run_id, before, show, paused)
            return request.answer(super().acontinue_run, options)

        async def acancel_run(self, run_id: str) -> None:
            """Agno's would wait for the model's next word, and would cancel a later approval."""
            for request in in_progress.values():
                if request.run_id == run_id:
                    request.stop()

    agent.__class__ = Recorded
    return agent


async def end_all(seconds: float) -> None:
    """Give the turns in progress this long, and then stop them."""
    if in_progress:
        await asyncio.wait(list(in_progress), timeout=seconds)
    for request in in_progress.values():
        request.stop()


def _may_refuse(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a stream, AgentOS has chosen 200 already, and would print a traceback."""

    async def only(refusal: HTTPException) -> AsyncIterator[RunErrorEvent]:
        yield RunErrorEvent(content=refusal.detail, additional_data={"status": refusal.status_code})

    @wraps(method)
    def careful(*args: Any, **options: Any) -> Any:
        try:
            return method(*args, **options)
        except HTTPException as refusal:
            if not options.get("stream"):
                raise
            return only(refusal)

    return careful


def refusal_in(chunk: bytes) -> HTTPException | None:
    """The refusal that a stream starts with, if it does."""
    if not chunk.startswith(b"event: RunError"):
        return None
    event = json.loads(chunk.partition(b"data: ")[2])
    status = (event.get("additional_data") or {}).get("status")
    return HTTPException(status, event["content"]) if status else None


def session_of(lesson: str, user: str, given: str) -> Session:
    """A session's id holds its user's name, so two users who choose one name do not share it."""
    user = checked_name("user_id", user)
    *owner, name = id_parts(given)
    name = checked_name("session_id", name if owner == [lesson, user] else given)
    return Session(lesson, user, name, stored=True)


def _session(lesson: str, options: dict[str, Any]) -> Session:
    if options.get("background"):
        raise HTTPException(400, "This server has no background runs. Leave that field out.")
    try:
        session = session_of(lesson, options.get("user_id") or "", options.get("session_id") or "")
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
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


def waiting_calls(run: RunOutput) -> str:
    return ", ".join(_written(each.tool_execution) for each in run.active_requirements)


@dataclass
class Request:
    agent: Any
    engine: Engine
    session: Session
    turn: OpenTurn
    run_id: str
    before: Callable[[], None]
    show: Listener
    paused: RunOutput | None = None  # the run as it was, if this request answers its pause

    def answer(self, run: Callable[..., Any], options: dict[str, Any]) -> Any:
        """The turn has a task of its own, so it ends and is saved even if the caller hangs up."""
        queue: asyncio.Queue[Any] = asyncio.Queue()
        task = asyncio.ensure_future(self._take_turn(run, options, queue.put_nowait))
        in_progress[task] = self
        task.add_done_callback(in_progress.pop)
        task.add_done_callback(lambda _: queue.put_nowait(None))

        async def streamed() -> AsyncIterator[Any]:
            while (event := await queue.get()) is not None:
                yield event
            await task
            if (record := self.turn.record).error:
                about: dict[str, object] = {"trace": record.link}
                if isinstance(self.turn.failure, NotWaiting):
                    about["status"] = 409
                yield RunErrorEvent(content=record.error, additional_data=about)

        async def whole() -> RunOutput:
            output = await asyncio.shield(task)
            if self.turn.failure:
                status = 409 if isinstance(self.turn.failure, NotWaiting) else 502
                raise HTTPException(status, self.turn.record.error)
            return output

        return streamed() if options.get("stream") else whole()

    def stop(self) -> None:
        if not self.turn.settled:
            self.turn.fail(KeyboardInterrupt())
            if self.turn.cancel:
                self.turn.cancel()

    async def _take_turn(
        self, run: Callable[..., Any], options: dict[str, Any], forward: Callable[[Any], None]
    ) -> RunOutput:
        turn, db = self.turn, self.agent.db
        earlier = (self.paused.metadata if self.paused else None) or {}

        def metadata() -> dict[str, Any]:
            """How a caller gets the links and the notes that a terminal shows under a reply."""
            notes = list(dict.fromkeys([*earlier.get("notes", []), *turn.notes]))
            return {"traces": [*earlier.get("traces", []), trace.link], "notes": notes}

        def pass_on(event: Any) -> None:
            if isinstance(event, RunCompletedEvent | RunOutput):
                event.metadata = (event.metadata or {}) | metadata()
            if not isinstance(event, RunOutput | RunErrorEvent):
                forward(event)

        events = Events(turn, self.agent, pass_on)
        with self.engine.turn(turn, self.session) as trace:
            ours = {"user_id": self.session.user, "session_id": self.session.id}
            await asyncio.to_thread(self.before)
            start = partial(run, **options | events.options | ours | {"metadata": metadata()})
            for stream in events.streams(start):
                await events.follow_async(stream)
            # Agno keeps only what it was given at the start of a run's first request.
            if db and (self.paused or turn.notes) and not turn.failure:
                db.put(replace(db.get_run(self.run_id), metadata=events.output.metadata))
            if events.output and events.output.is_paused:
                turn.write(f"\nWaiting for approval: {waiting_calls(events.output)}")
        self.show(Step("other", self.session.user, one_line(turn.said, 60)))
        self.show(Finished(turn.record))
        output: RunOutput = events.output
        return output
