"""One request of an SDK, with each try at wording it, and its reply. It does no input or output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
import json
import re
import time
from typing import Any, Self

from . import requests
from .replies import BadReply, ChatReply, Json, Reply, parsed

TOO_SLOW = "The model did not answer in time. Try again, or raise LESSONS_TIMEOUT (in seconds)."
_PATHS = ("/chat/completions", "/messages", "/responses")
_EVENT_END = re.compile(rb"\r?\n\r?\n")
_learnt: dict[tuple[str, str], set[requests.Quirk]] = {}  # for each address and model


def model_call_in(request: Any) -> Json | None:
    """The request's body, or None if it is no call to a model."""
    if request.method == "POST" and request.url.path.endswith(_PATHS):
        with suppress(ValueError, RuntimeError):  # it is not JSON, or is sent as a stream
            match body := json.loads(request.content):
                case {"model": _, "input": str()}:
                    return dict(body)
                case {"model": _, "messages": [*entries]} | {"model": _, "input": [*entries]}:
                    return dict(body) if all(isinstance(e, dict) for e in entries) else None
    return None


class Exchange:
    @classmethod
    def of(cls, request: Any) -> Self | None:
        body = model_call_in(request)
        return cls(request, body) if body else None

    def __init__(self, request: Any, body: Json) -> None:
        self.request, self.body, self.began = request, body, time.monotonic()
        self.url = str(request.url.copy_with(query=None, userinfo=b""))
        self.is_chat = self.url.endswith("/completions")
        self.prefix = "ANTHROPIC" if self.url.endswith("/messages") else "OPENAI"
        self.refusal = ""
        self._model = self.url, str(body["model"])
        self._tried: dict[requests.Quirk, str] = {}  # each with the refusal that called for it

    def adapted(self) -> tuple[Json, list[str]]:
        """The body as this model wants it, and the name of each change."""
        if not self.is_chat:
            return self.body, []
        self._known = {*_learnt.get(self._model, ()), *self._tried}
        return requests.adapted(self.body, self._known)

    def begin(self) -> bytes:
        """The bytes to send."""
        self.sent, self.changes = self.adapted()
        self.reply = ChatReply() if self.is_chat else Reply()
        self._unread, self._heard, self._is_over = b"", time.monotonic(), False
        return json.dumps(self.sent).encode() if self.changes else bytes(self.request.content)

    def tries_again(self, response: Any) -> bool:
        """Whether the refusal is of something that can be said in another way."""
        self.refusal = response.text
        if not self.is_chat or response.status_code not in (400, 422):
            return False
        if quirk := requests.called_for(self.refusal, self.body, self._known):
            self._tried[quirk] = self.refusal
            return True
        for quirk, refusal in self._tried.items():
            if re.search(quirk.words, self.refusal):
                # Our change did not help. The earlier words are about what the program asked for.
                self.refusal = refusal
                break
        return False

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Take the reply's next bytes, and give the SDK what is ready."""
        self._unread += data
        events: list[bytes] = []
        if self.body.get("stream"):
            *events, self._unread = _EVENT_END.split(self._unread)
        elif data.strip():
            self._heard = time.monotonic()
        for event in events:
            if ready := self._event(event):
                yield ready
                if b"ping" not in event[:12]:  # the time that the SDK took is not the server's
                    self._heard = time.monotonic()
        patience = self.request.extensions.get("timeout", {}).get("read")
        if patience and time.monotonic() - self._heard > patience:
            self.fail(TOO_SLOW)  # keep-alive bytes stop the client's own clock

    def end(self) -> bytes:
        if self.body.get("stream"):
            return self._event(self._unread) + self._event(b"data: [DONE]")
        with self._reading():
            whole = self.passed_on(self.reply.whole(parsed(self._unread)))
            self.finish()
            return whole.encode()
        return b""

    def passed_on(self, piece: Json) -> str:
        return json.dumps(piece)

    def finish(self) -> None:
        self._is_over = True
        self.reply.check(streamed=bool(self.body.get("stream")))
        _learnt.setdefault(self._model, set()).update(self._tried)

    def fail(self, problem: str) -> None:
        raise BadReply(problem) from None

    def close(self, error: BaseException | None = None) -> None:
        """Nothing more will be sent or read."""

    @contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close(error)
            raise

    def _event(self, event: bytes) -> bytes:
        lines = event.decode(errors="replace").removeprefix("\ufeff").replace("\r", "").split("\n")
        data = "\n".join(line[5:].strip() for line in lines if line.startswith("data:"))
        if not data or self._is_over:
            return b""
        named, texts = [line for line in lines if line.startswith("event:")], []
        with self._reading():
            if data == "[DONE]":
                texts = [*map(self.passed_on, self.reply.rest()), *([data] if self.is_chat else [])]
                self.finish()
            else:
                texts = [self.passed_on(self.reply.piece(parsed(data)))]
        return "".join("\n".join([*named, f"data: {text}\n\n"]) for text in texts).encode()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BadReply as error:
            self.fail(str(error))
        except (ValueError, LookupError, TypeError, AttributeError):
            setting = f"{self.prefix}_BASE_URL"
            self.fail(f"The server's answer was not a model's reply. Check {setting} in .env.")
