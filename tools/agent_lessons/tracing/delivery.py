"""Gets spans to Phoenix in the background, and holds them for as long as it is starting.

OpenTelemetry's batch exporter gives up after a few seconds, and does not say why.
"""

from collections import deque
from contextlib import suppress
import threading
import time

from agent_lessons import console
from agent_lessons.kit.errors import LessonError
from agent_lessons.services import phoenix
from agent_lessons.services.phoenix_api import PhoenixApi, PhoenixUnreachableError
from agent_lessons.settings import Settings
from opentelemetry.sdk.trace import ReadableSpan

MAX_HELD_BYTES = 50_000_000
_SPANS_PER_REQUEST = 20
_RETRY_SECONDS = 0.5
_MOST_ABSENCES = 4
_EXIT_SECONDS = 1.0  # for a Phoenix that is down
_BUSY_EXIT_SECONDS = 60  # for one that is there, and only slow


class Delivery:
    def __init__(self, settings: Settings) -> None:
        self.api = PhoenixApi(settings)
        self._settings = settings
        self._fresh: deque[ReadableSpan] = deque()
        self._held: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._busy = self._finished = False
        self._reachable = True  # until a request fails: a busy Phoenix can take long to answer
        self._may_restart = True
        self._problem = ""
        self._told: set[str] = set()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, span: ReadableSpan) -> None:
        with self._changed:
            self._fresh.append(span)
            self._busy = True
            self._changed.notify_all()

    def tell_of_problem(self) -> None:
        """Each problem gets one note, at a moment when it interrupts nothing."""
        if self._problem and self._problem not in self._told:
            self._told.add(self._problem)
            console.warn(f"Traces are not arriving. {self._problem}")

    def finish(self) -> None:
        if not self._delivered_within(_EXIT_SECONDS) and self._worth_waiting():
            ours = phoenix.is_ours_and_alive(self._settings)
            deadline = time.monotonic() + (phoenix.START_SECONDS if ours else _BUSY_EXIT_SECONDS)
            with console.working("Waiting for Phoenix, to hand it your traces (Ctrl-C skips)"):
                absent = 0  # a Phoenix that died is started again, so one absence proves nothing
                while self._busy and absent < _MOST_ABSENCES and time.monotonic() < deadline:
                    self._delivered_within(_RETRY_SECONDS)
                    absent = 0 if self._worth_waiting() else absent + 1
        if self._busy:
            self._problem = phoenix.why_absent(self._settings)
        with self._changed:
            self._finished = True
            self._changed.notify_all()
        self.tell_of_problem()

    def _worth_waiting(self) -> bool:
        return self._reachable or phoenix.is_ours_and_alive(self._settings)

    def _delivered_within(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._busy, seconds)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._busy = bool(self._fresh or self._held)
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._busy or self._finished)
            if self._finished:
                return
            self._encode()
            try:
                while self._held:
                    self.api.send_spans(self._held[0])
                    self._held.popleft()
                    self._reachable = self._may_restart = True
            except PhoenixUnreachableError as error:
                self._restart_if_dead()
                self._reachable = error.only_busy
                if not self._worth_waiting():
                    self._problem = phoenix.why_absent(self._settings)
                time.sleep(_RETRY_SECONDS)
            except LessonError as error:
                self._problem = str(error)
                self._held.popleft()

    def _restart_if_dead(self) -> None:
        """Once for each outage, or a Phoenix that cannot start would be started for ever."""
        with suppress(LessonError, OSError):  # one that is dying holds its port for a moment
            if self._may_restart and phoenix.ensure_started(self._settings):
                self._may_restart, self._problem = False, ""

    def _encode(self) -> None:
        # Imported on this thread, so that the first reply does not wait for protobuf.
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        while self._fresh:
            batch = [
                self._fresh.popleft() for _ in range(min(len(self._fresh), _SPANS_PER_REQUEST))
            ]
            self._held.append(encode_spans(batch).SerializeToString())
        while len(self._held) > 1 and sum(map(len, self._held)) > MAX_HELD_BYTES:
            self._held.popleft()
            self._problem = "Too many are waiting for Phoenix, so the oldest were dropped."
