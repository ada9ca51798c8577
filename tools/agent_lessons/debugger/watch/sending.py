"""The tap's policy for a watched script: each request gets its turn, and a model that exists."""

from collections.abc import Iterator
from typing import Any

from agent_lessons.debugger.watch.grouping import Grouping
from agent_lessons.debugger.watch.models import Models
from agent_lessons.dialects.exchange import TOO_SLOW, Exchange, model_call_in
from agent_lessons.record import bodies
from agent_lessons.record.record import Json
from agent_lessons.record.tap import Recorded
from agent_lessons.text import keep_secret, redacted

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")


def policy(models: Models, grouping: Grouping, request: Any) -> Exchange | None:
    """A request for the local model gets its port and its key, whatever key the script has."""
    if local := models.local_for(str(request.url)):
        address = type(request.url)(local.url)
        request.url = request.url.copy_with(host=address.host, port=address.port)
        for name in _KEY_HEADERS:
            request.headers.pop(name, None)
        request.headers["host"] = address.netloc.decode()
        request.headers["authorization"] = f"Bearer {local.key}"
    if not (body := model_call_in(request)):
        return None
    for name in _KEY_HEADERS:  # a script may hold a key that no setting names
        keep_secret(request.headers.get(name, "").removeprefix("Bearer "))
    return _Watched(request, body, models, grouping)


class _Watched(Recorded):
    """A script must behave as it would alone: it has no dialect, and gets its reply as it came."""

    def __init__(self, request: Any, body: Json, models: Models, grouping: Grouping) -> None:
        self._models, self._grouping, self._asked_for = models, grouping, str(body["model"])
        self._sent = grouping.join(bodies.call_of(body, str(request.url)))
        self._sent.give_up = self.record
        super().__init__(request, body, self._sent.heard)

    def adapted(self) -> tuple[Json, list[str]]:
        self._stand_in = self._models.stand_in(self.url, self._asked_for)
        if not self._stand_in:
            return self.body, []
        mend = f"asked {self._stand_in}, because the local server has no {self._asked_for}"
        return self.body | {"model": self._stand_in}, [mend]

    def tries_again(self, response: Any) -> bool:
        self.refusal = response.text
        self.note_refusal(response.status_code)
        is_missing = response.status_code == 404 and not self._stand_in
        return is_missing and self._models.lacks(self.url, self._asked_for, response.text)

    def feed(self, data: bytes) -> Iterator[bytes]:
        list(super().feed(data))
        yield data

    def end(self) -> bytes:
        super().end()
        return b""

    def fail(self, problem: str) -> None:
        if problem != TOO_SLOW:  # the script goes on waiting
            self.record(redacted(problem, words_too=True))

    def reply_changes(self) -> list[str]:
        return []

    def close(self, error: BaseException | None = None) -> None:
        super().close(error)
        self._grouping.answered(self._sent)
