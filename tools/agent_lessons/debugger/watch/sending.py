"""The tap's policy for a watched script: each request gets its turn, and a model that exists."""

from typing import Any

from agent_lessons.debugger.watch.grouping import Grouping
from agent_lessons.debugger.watch.models import Models
from agent_lessons.record import bodies
from agent_lessons.record.record import Json
from agent_lessons.text import keep_secret
from agent_lessons.wire.exchange import Exchange, model_call_in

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


class _Watched(Exchange):
    def __init__(self, request: Any, body: Json, models: Models, grouping: Grouping) -> None:
        self._models, self._grouping, self._asked_for = models, grouping, str(body["model"])
        self._sent = grouping.join(bodies.call_of(body, str(request.url)))
        self._sent.give_up = self.close
        super().__init__(request, body, self._sent.heard)

    def _mended(self) -> tuple[Json, list[str]]:
        self._stand_in = self._models.stand_in(self._url, self._asked_for)
        if not self._stand_in:
            return self._body, []
        mend = f"asked {self._stand_in}, because the local server has no {self._asked_for}"
        return self._body | {"model": self._stand_in}, [mend]

    def refused(self, response: Any) -> float | None:
        super().refused(response)
        is_missing = response.status_code == 404 and not self._stand_in
        if is_missing and self._models.lacks(self._url, self._asked_for, response.text):
            return 0
        return None

    def over(self) -> None:
        super().over()
        self._grouping.answered(self._sent)
