"""Has the local model read a lesson's fixed prompt while the learner types the first line."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
import threading

from agent_lessons.chat.opening import opened
from agent_lessons.kit.errors import LessonError, TurnFailed
from agent_lessons.record.events import Event, Waiting
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.record.record import Call
from agent_lessons.services.models import template
from agent_lessons.settings import Endpoint
from agent_lessons.tracing.provider import Tracing

_STAND_IN = "\ue001"  # from the private use area, so it is in no prompt


class ReadAhead:
    def __init__(self, server: Endpoint) -> None:
        self._server = server
        self._reading: threading.Thread | None = None

    @contextmanager
    def rehearsal(self, tracing: Tracing) -> Iterator[OpenTurn]:
        """A turn that fails just before its first request leaves, so nothing of it is kept."""

        def stop(event: Event) -> None:
            if isinstance(event, Waiting):
                turn.fail(error := TurnFailed("Only a rehearsal."))
                raise error

        with tracing.unsent(), opened(turn := OpenTurn(_STAND_IN, stop)):
            yield turn
        if turn.interruption:
            raise turn.interruption
        if turn.calls and turn.calls[0].call.url.startswith(self._server.url):
            call = turn.calls[0].call
            self._reading = threading.Thread(target=self._read, args=[call], daemon=True)
            self._reading.start()

    def wait(self) -> None:
        """A request that came sooner would be given another slot, and read it all again."""
        while self._reading and self._reading.is_alive():
            self._reading.join(0.1)  # on Windows, Ctrl-C does not end a longer wait

    def _read(self, call: Call) -> None:
        with suppress(LessonError):  # the first turn will say what is wrong
            fixed, found, _ = template.prompt(self._server, call.request).partition(_STAND_IN)
            if found:
                template.post(self._server, "/completion", {"prompt": fixed, "n_predict": 0})
