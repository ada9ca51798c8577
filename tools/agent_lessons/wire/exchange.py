"""One request of an SDK, with each try at sending it. It does no input or output itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
import json
import re
import time
from typing import Any

from agent_lessons.kit.errors import LessonError, TurnFailed
from agent_lessons.record import bodies
from agent_lessons.record.events import Waiting
from agent_lessons.record.open_turn import AlreadyFailed, OpenCall, OpenTurn, current_turn
from agent_lessons.record.record import Json
from agent_lessons.text import count, redacted, storable
from agent_lessons.wire import notices, quirks, refusals
from agent_lessons.wire.fit import Fit
from agent_lessons.wire.replies import Reply, reply_for
from opentelemetry.trace import get_current_span

RETRIES = 2
_PATHS = ("/chat/completions", "/messages", "/responses")
_EVENT_END = re.compile(rb"\r?\n\r?\n")


def model_call_in(request: Any) -> Json | None:
    """The request's body, or None if it is no call to a model."""
    if request.method != "POST" or not request.url.path.endswith(_PATHS):
        return None
    try:
        body: Json = json.loads(request.content)
        bodies.call_of(body, "")
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return None
    return body if "model" in body else None


class Exchange:
    @classmethod
    def of(cls, request: Any) -> "Exchange | None":
        """A call outside any turn is mended too, and its record goes nowhere."""
        body = model_call_in(request)
        return cls(request, body, current_turn() or OpenTurn()) if body else None

    def __init__(self, request: Any, body: Json, turn: OpenTurn) -> None:
        self._turn, self._content, self._body = turn, request.content, body
        self.mending = not turn.watched  # a watched script must behave as it would alone
        self._url = str(request.url.copy_with(query=None, userinfo=b""))
        self._prefix = "ANTHROPIC" if self._url.endswith("/messages") else "OPENAI"
        self._patience = request.extensions.get("timeout", {}).get("read")
        self._model = self._url, str(body["model"])
        self._fit = Fit(self._model, body, turn.said)
        self._retries = 0
        self._open: OpenCall | None = None
        self.refusal = b""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._open.began if self._open else 0

    def begin(self) -> bytes:
        """The bytes to send. From here on they are in the record, whatever becomes of them."""
        self._turn.stop_if_failed()
        body, mends = self._mended()
        content = json.dumps(body).encode() if mends else self._content
        call = bodies.call_of(json.loads(redacted(content.decode())), self._url)
        call = replace(call, failed=True, mends=tuple(mends), turns_trimmed=self._fit.left_out)
        self._open = OpenCall(call, get_current_span().get_span_context().span_id)
        self._reply: Reply = reply_for(self._url, self._body if self.mending else None)
        self._unread, self._heard = b"", time.monotonic()
        self._turn.calls.append(self._open)
        self._turn.emit(Waiting())
        return content

    def _mended(self) -> tuple[Json, list[str]]:
        body, mends = quirks.mended(self._model, self._fit.body())
        if self._fit.left_out:
            mends.insert(0, f"left out the oldest {count(self._fit.left_out, 'turn')}, to fit")
        return body, mends

    def refused(self, response: Any) -> float | None:
        """The seconds to wait before another try, or None to give the SDK the refusal."""
        text = redacted(response.text, words_too=True)
        status, words = response.status_code, refusals.server_words(text)
        self.refusal, too_long = text.encode(), refusals.is_too_long(status, text)
        self.close(refusals.TOO_LONG if too_long else refusals.advice(status, words, self._prefix))
        if not self.mending:
            return None
        if too_long:
            return 0 if self._fit.leave_out_more() else None
        made = self._open.call.mends if self._open else ()
        if status in (400, 422) and quirks.learn(self._model, self._body, text, made):
            return 0
        pause = refusals.pause(status, text, response.headers, self._retries)
        if pause is None or self._retries == RETRIES:
            return None
        self._retries += 1
        again = f"Trying again in {pause:.0f} s ({self._retries} of {RETRIES})."
        self._turn.step("other", "Busy", f"The model server answered {status}. {again}")
        return pause

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Take the answer's next bytes, and give the SDK what is ready."""
        self._turn.stop_if_failed()
        self._unread += data
        events: list[bytes] = []
        if self._body.get("stream"):
            *events, self._unread = _EVENT_END.split(self._unread)
        elif data.strip():
            self._heard = time.monotonic()
        for event in events:
            if mended := self._event(event):
                yield mended
                if b"ping" not in event[:12]:  # the time that the SDK took is not the server's
                    self._heard = time.monotonic()
        if not self.mending:
            yield data
        elif self._patience and time.monotonic() - self._heard > self._patience:
            raise TurnFailed(refusals.TOO_SLOW)  # keep-alive bytes stop the client's own clock

    def end(self) -> bytes:
        if self._body.get("stream"):
            return self._event(self._unread) + self._event(b"data: [DONE]")
        with self._reading():
            whole = json.dumps(self._reply.whole(json.loads(self._unread))).encode()
            self._finish()
            return whole if self.mending else b""
        return b""

    def close(self, error: str = "") -> None:
        """Record the call as it stands."""
        if self._open and self._open.ended is None:
            call = self._reply.added_to(self._open.call)
            if not self.mending:  # the script gets the reply as it came
                call = replace(call, mends=self._open.call.mends)
            failed = bool(error) or not self._reply.complete
            self._open.call = replace(call, seconds=self.seconds, error=error, failed=failed)
            self._open.ended = time.monotonic()

    def over(self) -> None:
        """Nothing more will be sent or read."""
        self.close()

    @contextmanager
    def over_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.over()
            raise

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except AlreadyFailed:
            self.close()
            raise
        except Exception as error:
            ours = isinstance(error, LessonError)
            self.close(str(error) if ours else refusals.unreachable(error, self._prefix))
            raise

    def _event(self, event: bytes) -> bytes:
        lines = event.decode(errors="replace").removeprefix("\ufeff").replace("\r", "").split("\n")
        data = "\n".join(line[5:].strip() for line in lines if line.startswith("data:"))
        if not data or not self._open or self._open.ended:
            return b""
        named = [line for line in lines if line.startswith("event:")]
        texts = []
        with self._reading():
            if data != "[DONE]":
                texts = [json.dumps(self._reply.piece(json.loads(data)))]
            else:
                texts = self._reply.last_pieces()
                self._finish()
        mended = "".join("\n".join([*named, f"data: {text}\n\n"]) for text in texts)
        return mended.encode() if self.mending else b""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            try:
                yield
            except (ValueError, LookupError, TypeError, AttributeError):
                raise TurnFailed(
                    "The server's answer was not a model's reply. "
                    f"Check {self._prefix}_BASE_URL in .env."
                ) from None
        except TurnFailed as error:
            self.close(str(error))
            if self.mending:
                raise

    def _finish(self) -> None:
        assert self._open
        if not self._reply.begun:
            raise ValueError("no reply")
        if not self._reply.complete:
            raise TurnFailed("The reply broke off before its end, so it is not kept. Try again.")
        self.close()
        self._turn.stop_if_failed()
        self._fit.remember()
        self._open.call = call = notices.checked(self._open.call)
        self._turn.notes += notices.about(call)
        if call.thinking.strip():
            self._turn.step("other", "Thinking", storable(call.thinking))
