"""Records each call to a model where it leaves the process. Only its dialect changes a call."""

from collections.abc import Callable, Iterator
from dataclasses import replace
import json
import time
from typing import Any, Self

from agent_lessons.dialects import transport
from agent_lessons.dialects.exchange import Exchange, model_call_in
from agent_lessons.kit.errors import LessonError, TurnFailed
from agent_lessons.record import bodies, notices, refusals
from agent_lessons.record.events import Waiting
from agent_lessons.record.open_turn import AlreadyFailed, OpenCall, OpenTurn, current_turn
from agent_lessons.record.record import Json
from agent_lessons.record.replies import Heard
from agent_lessons.text import redacted
from opentelemetry.trace import get_current_span

_LONG_WAIT = 5  # seconds


def install(policy: Callable[[Any], Exchange | None] | None = None) -> None:
    """A policy gives each request its exchange. `watch` has one of its own, which then stays."""
    if policy or transport.exchange_for == Exchange.of:
        transport.exchange_for = policy or Recorded.of
    transport.install()


class Recorded(Exchange):
    @classmethod
    def of(cls, request: Any) -> Self | None:
        """The record of a call outside any turn goes nowhere."""
        body = model_call_in(request)
        return cls(request, body, current_turn() or OpenTurn()) if body else None

    def __init__(self, request: Any, body: Json, turn: OpenTurn) -> None:
        super().__init__(request, body)
        self._turn = turn
        self._open: OpenCall | None = None

    def begin(self) -> bytes:
        """From here on the request is in the record, whatever becomes of it."""
        self._turn.stop_if_failed()
        retries = self.request.headers.get("x-stainless-retry-count", "0")
        errors = [made.call.error for made in self._turn.calls if made.call.error]
        if retries != "0" and errors and not self._open:
            cause = errors[-1].rpartition(". ")[0]  # without the next step, which is being taken
            self._turn.step("other", f"Retry {retries}", f"{cause}. The SDK tries again.")
        content = super().begin()
        call = bodies.call_of(json.loads(redacted(content.decode())), self.url)
        call = replace(call, failed=True, mends=tuple(self.changes))
        self._open = OpenCall(call, get_current_span().get_span_context().span_id)
        self._so_far = Heard()
        self._turn.calls.append(self._open)
        self._turn.emit(Waiting())
        return content

    def tries_again(self, response: Any) -> bool:
        again = super().tries_again(response)
        self.note_refusal(response.status_code)
        wait = response.headers.get("retry-after", "")
        if wait.isdecimal() and int(wait) >= _LONG_WAIT:  # which the SDK would sit out in silence
            self._turn.step("other", "Busy", f"The model server asks for a wait of {wait} s.")
        return again

    def note_refusal(self, status: int) -> None:
        self.refusal = redacted(self.refusal, words_too=True)  # servers echo keys
        assert self._open
        self.record(refusals.advice(status, self.refusal, self._open.call, self.prefix))

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._turn.stop_if_failed()
        return super().feed(data)

    def passed_on(self, piece: Json) -> str:
        self._so_far.add(piece)
        return super().passed_on(piece)

    def finish(self) -> None:
        super().finish()
        self.record()
        self._turn.stop_if_failed()
        assert self._open
        self._open.call = call = notices.checked(self._open.call)
        self._turn.notes += notices.about(call)
        if call.thinking:
            self._turn.step("other", "Thinking", call.thinking)

    def fail(self, problem: str) -> None:
        raise TurnFailed(redacted(problem, words_too=True)) from None

    def close(self, error: BaseException | None = None) -> None:
        if isinstance(error, AlreadyFailed) or not isinstance(error, Exception):
            self.record()
        elif isinstance(error, LessonError):
            self.record(str(error))
        else:
            self.record(refusals.unreachable(error, self.prefix))

    def record(self, error: str = "") -> None:
        """Write down the call as it stands, once."""
        if (made := self._open) and made.ended is None:
            made.ended = time.monotonic()
            made.call = replace(
                self._so_far.added_to(made.call),
                mends=(*self.changes, *self.reply_changes()),
                seconds=made.ended - made.began,
                error=error,
                failed=bool(error) or not self.reply.ended,
            )

    def reply_changes(self) -> list[str]:
        return list(self.reply.changes)
