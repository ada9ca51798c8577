"""Runs one turn: one trace, one record, one line in the log, and at most one failure."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
import time
from typing import TYPE_CHECKING, Any

from agent_lessons.agno_support import runner as agno
from agent_lessons.engine import closing, interrupts
from agent_lessons.engine.failures import explain
from agent_lessons.errors import LessonError, TurnFailed
from agent_lessons.record.events import Finished, Listener, ignore
from agent_lessons.record.open_turn import OpenTurn, in_progress
from agent_lessons.record.record import Call, Turn
from agent_lessons.record.session import Session
from agent_lessons.storage.log import TurnLog
from agent_lessons.text import redacted, storable
from agent_lessons.tracing.provider import Tracing
from agent_lessons.wire import tap
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode, format_span_id, format_trace_id

if TYPE_CHECKING:
    from agno.agent import Agent
    from agno.team import Team
    from agno.workflow import Workflow

    # A function returns the reply, or yields it in pieces of text or as Agno's events.
    Runner = Agent | Team | Workflow | Callable[[str], str | Iterable[Any]]


@dataclass
class Engine:
    """It holds nothing of any one turn, so many can run at once."""

    tracing: Tracing
    log: TurnLog
    file: Path | None = None
    describe: Callable[[Call], Call] = lambda call: call  # adds what only the server can say
    advice: Callable[[str], str] = lambda error: error  # adds what only the lesson can say
    _log_has_failed: bool = False

    def run(self, runner: "Runner", said: str, session: Session, emit: Listener = ignore) -> Turn:
        with self.turn(OpenTurn(said, emit), session) as turn:
            answer(runner, turn, {"user_id": session.user, "session_id": session.id})
        return turn.record

    @contextmanager
    def turn(self, turn: OpenTurn, session: Session) -> Iterator[OpenTurn]:
        """Make the block a turn. Whatever it raises is caught, and `turn.record` is set after."""
        tap.install()
        began, owner = time.monotonic(), {"user.id": session.user}
        owner |= {"session.id": session.id} if session.stored else {}
        record = Turn(redacted(turn.said), "", (), time=datetime.now().astimezone().isoformat())
        record = replace(record, lesson=session.lesson, user=session.user, session=session.name)
        with interrupts.watching(turn):
            with self.tracing.root({"input.value": turn.said, **owner}) as (root, spans):
                token = in_progress.set(turn)
                try:
                    turn.running = True
                    yield turn
                except (KeyboardInterrupt, BrokenPipeError) as error:
                    turn.running, turn.interruption = False, turn.interruption or error
                    turn.fail(error)
                except SystemExit as error:
                    turn.running, turn.interruption = False, error
                except Exception as error:
                    turn.running = False
                    turn.fail(error)
                finally:
                    turn.settled = True
                    in_progress.reset(token)
                record = self._closed(turn, record, spans)
                root.set_attribute("output.value", record.reply)
                status = StatusCode.ERROR if record.error else StatusCode.OK
                root.set_status(status, record.error or None)
            trace_id = format_trace_id(root.get_span_context().trace_id)
            link, seconds = self.tracing.link("traces", trace_id), time.monotonic() - began
            if getattr(root, "parent", None):  # an experiment's turns share a trace, and not an id
                trace_id = format_span_id(root.get_span_context().span_id) + trace_id[:16]
            record = session.add(replace(record, trace_id=trace_id, link=link, seconds=seconds))
            turn.record = self._logged(record)
            turn.emit(Finished(turn.record))

    def _closed(self, turn: OpenTurn, record: Turn, spans: Sequence[ReadableSpan]) -> Turn:
        calls = tuple(map(self.describe, closing.with_agents(turn.calls, spans)))
        last_words = calls[-1].reply.content if calls else ""
        reply = last_words if turn.pieces is None else redacted("".join(turn.pieces))
        if not reply.strip():
            turn.fail(TurnFailed("The model's reply was empty. Try again, in other words."))
        for undo in reversed(turn.undo if turn.failure else ()):
            try:
                undo()
            except LessonError as error:
                turn.notes.append(f"Part of this turn is saved after all. {error}")
        if turn.failure and turn.checkpointed:
            turn.notes.append("The tools that had finished are saved. --continue carries on.")
        writers = () if turn.failure else calls[: turn.calls_before_reply]
        return replace(
            record,
            reply=reply,
            calls=calls,
            error=storable(self.advice(explain(turn, self.file))),
            notes=tuple(dict.fromkeys(turn.notes)),
            steps=(*turn.steps, *closing.steps_in(spans, turn.steps)),
            reply_call=closing.reply_call(reply, writers),
        )

    def _logged(self, record: Turn) -> Turn:
        """The log only observes, so its failure is one note and never fails a turn."""
        try:
            self.log.add(record, self.file)
        except LessonError as error:
            if not self._log_has_failed:
                self._log_has_failed = True
                note = f"Turns are not reaching `lessons log`. {error}"
                return replace(record, notes=(*record.notes, note))
        return record


def answer(runner: "Runner", turn: OpenTurn, ids: Mapping[str, str]) -> None:
    """Have the runner write the turn's reply. `ids` are for Agno's run()."""
    turn.pieces = []
    turn.stop_if_failed()
    if not callable(runner):
        agno.run(runner, turn, ids)
    elif isinstance(reply := runner(turn.said), str):
        turn.stop_if_failed()
        turn.write(reply)
    else:
        agno.follow(reply, turn)
