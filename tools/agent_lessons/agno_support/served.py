"""Makes each run that AgentOS starts or continues one turn of the engine."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agent_lessons.agno_support.db import claim_paused_run
from agent_lessons.agno_support.runner import Events
from agent_lessons.engine.turns import Engine
from agent_lessons.errors import TurnFailed, UsageError
from agent_lessons.record.events import Finished, Listener
from agent_lessons.record.open_turn import OpenTurn, written_call
from agent_lessons.record.record import Step, Turn
from agent_lessons.record.session import Session, id_parts
from agent_lessons.settings import checked_name
from agent_lessons.text import one_line, storable
from agno.agent import Agent
from agno.run import RunStatus
from agno.run.agent import RunErrorEvent, RunOutput
from fastapi import HTTPException
from opentelemetry import trace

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
            said = _decisions(options)
            request = _Request(self, engine, session, said, before, show, options["run_id"])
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


def _decisions(options: dict[str, Any]) -> str:
    tools = [requirement.tool_execution for requirement in options.get("requirements") or []]
    said = (f"{'Approved' if t.confirmed else 'Refused'} {_written(t)}" for t in tools)
    if not tools:
        raise HTTPException(400, 'Send the waiting calls in `tools`, each with "confirmed" set.')
    return storable("; ".join(said))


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
    continues: str = ""  # the id of a run that is waiting for approval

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
            if (record := task.result()[0]).error:
                yield RunErrorEvent(content=record.error, additional_data={"trace": record.link})

        async def whole() -> RunOutput:
            record, output = await asyncio.shield(task)
            if record.error:
                raise HTTPException(502, record.error)
            return output

        return streamed() if options.get("stream") else whole()

    async def _turn(
        self, run: Callable[..., Any], options: dict[str, Any], forward: Callable[[Any], None]
    ) -> tuple[Turn, RunOutput]:
        with self.engine.turn(turn := OpenTurn(self.said), self.session):
            events = Events(turn, self.agent)
            trace_id = trace.format_trace_id(trace.get_current_span().get_span_context().trace_id)
            ours: dict[str, Any] = {"user_id": self.session.user, "session_id": self.session.id}
            ours |= {"stream": True, "stream_events": True, "yield_run_output": True}
            links = [*self._claim(turn), self.engine.tracing.link("traces", trace_id)]
            try:
                await asyncio.to_thread(self.before)
                async for event in run(**options | ours | {"metadata": {"traces": links}}):
                    events.take(event)
                    if not (isinstance(event, RunOutput | RunErrorEvent) or turn.failure):
                        forward(event)
            except asyncio.CancelledError:  # the server is stopping
                turn.fail(KeyboardInterrupt())
            events.check_saved()
            if self.continues and not turn.failure:  # Agno keeps only the first request's metadata
                saved = replace(self.agent.db.get_run(self.continues), metadata={"traces": links})
                self.agent.db.upsert_run(saved, self.session.id, self.session.user)
            if events.output and events.output.is_paused:
                waiting = ", ".join(map(_written, events.output.tools_requiring_confirmation))
                turn.write(f"\nWaiting for approval: {waiting}")
        self.show(Step("other", self.session.user, one_line(self.said, 60)))
        self.show(Finished(turn.record))
        return turn.record, events.output

    def _claim(self, turn: OpenTurn) -> list[str]:
        """An approval counts once: Agno would run the tool again. Returns the run's traces."""
        if not self.continues:
            return []
        db, session = self.agent.db, self.session
        paused = db.get_run(self.continues)
        if not (
            paused and paused.session_id == session.id and claim_paused_run(db, self.continues)
        ):
            raise TurnFailed("That run is not waiting for your approval. Send a new message.")
        over = replace(paused, status=RunStatus.error)
        turn.undo.append(partial(db.upsert_run, over, session.id, session.user))
        return list((paused.metadata or {}).get("traces", []))
