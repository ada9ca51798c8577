"""Makes an opened turn one trace, one record, one line in the log, and at most one failure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
import time

from agent_lessons.chat import closing, interrupts
from agent_lessons.chat.failures import explain
from agent_lessons.chat.opening import opened
from agent_lessons.kit.errors import LessonError, RunFailed, TurnFailed
from agent_lessons.record import notices
from agent_lessons.record.events import Finished
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.record.record import Call, Turn
from agent_lessons.record.session import Session
from agent_lessons.storage.log import TurnLog
from agent_lessons.storage.sessions import is_in_history
from agent_lessons.text import redacted, storable
from agent_lessons.tracing.provider import Trace, Tracing, on_the_clock
from opentelemetry.sdk.trace import ReadableSpan


@dataclass
class Engine:
    """It holds nothing of any one turn, so many can run at once."""

    tracing: Tracing
    log: TurnLog
    file: Path | None = None
    describe: Callable[[Call], Call] = lambda call: call  # adds what only the server can say
    log_problem: str = ""

    @contextmanager
    def turn(self, turn: OpenTurn, session: Session, trace: Trace | None = None) -> Iterator[Trace]:
        """Make the block a turn. Whatever it raises is caught, and `turn.record` is set after.

        It gets a trace of its own, unless it is given the one that a watched script made.
        """
        owner = {"user.id": session.user} | ({"session.id": session.id} if session.stored else {})
        with interrupts.watching(turn):
            with self.tracing.of_turn(turn, owner, trace) as trace:
                turn.link = trace.link
                with opened(turn):
                    yield trace
                    if turn.swallowed and turn.calls and turn.calls[-1].call.error:
                        raise RunFailed(str(turn.swallowed))
                    if not (turn.watched or _reply(turn).strip()):
                        raise TurnFailed("The model's reply was empty. Try again, in other words.")
                if turn.failure and turn.run_id and session.stored:
                    with suppress(LessonError):
                        turn.kept = turn.kept or is_in_history(self.log.settings, turn.run_id)
                record = self._record(turn, session, trace.spans)
                trace.end_with(record.reply, record.error)
            record = replace(record, trace_id=trace.turn_id, link=trace.link)
            turn.record = self._logged(session.add(record, turn.kept))
            turn.emit(Finished(turn.record))

    def _record(self, turn: OpenTurn, session: Session, spans: Sequence[ReadableSpan]) -> Turn:
        calls = tuple(map(self.describe, closing.with_agents(turn.calls, spans)))
        writers = () if turn.failure else calls[: turn.calls_before_reply]
        reply_call = closing.reply_call(_reply(turn), writers)
        turn.notes += notices.cut_short(calls, reply_call)
        return Turn(
            said=redacted(storable(turn.said)),
            reply=_reply(turn),
            calls=calls,
            seconds=(turn.ended or time.monotonic()) - turn.began,
            error=storable(explain(turn, self.file)),
            notes=tuple(dict.fromkeys(turn.notes)),
            steps=(*turn.steps, *closing.steps_in(spans, turn.steps)),
            reply_call=reply_call,
            time=datetime.fromtimestamp(on_the_clock(turn.began)).astimezone().isoformat(),
            lesson=session.lesson,
            user=session.user,
            session=session.name,
        )

    def _logged(self, record: Turn) -> Turn:
        """The log only observes, so its failure is one note and never fails a turn."""
        try:
            self.log.add(record, self.file)
        except LessonError as error:
            if not self.log_problem:
                self.log_problem = f"Turns are not reaching `lessons log`. {error}"
                return replace(record, notes=(*record.notes, self.log_problem))
        return record


def _reply(turn: OpenTurn) -> str:
    if turn.pieces is not None:
        return redacted("".join(turn.pieces))
    return turn.calls[-1].call.reply.content if turn.calls else ""
