"""Sits in front of the wire's tap, to give each request of a watched script its turn."""

from collections.abc import Iterator
from contextlib import contextmanager
import json
from typing import Any

from agent_lessons.commands.watch.grouping import Grouping
from agent_lessons.commands.watch.models import Models
from agent_lessons.record import bodies
from agent_lessons.record.open_turn import in_progress
from agent_lessons.text import keep_secret
from agent_lessons.wire import tap
from agent_lessons.wire.exchange import Exchange
import httpx
import httpx2

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")


def intercept(models: Models, grouping: Grouping) -> None:
    Exchange.mending = False
    tap.install()
    for http in (httpx, httpx2):
        _intercept(http, models, grouping)


def _intercept(http: Any, models: Models, grouping: Grouping) -> None:
    send, send_async = http.Client.send, http.AsyncClient.send

    def watched(client: Any, request: Any, **options: Any) -> Any:
        if not Exchange.of(_addressed(request, models)):
            return send(client, request, **options)
        with _Sending(http, request, models, grouping) as sending:
            for outgoing in sending.tries():
                sending.response = send(client, outgoing, **options)
        return sending.response

    async def watched_async(client: Any, request: Any, **options: Any) -> Any:
        if not Exchange.of(_addressed(request, models)):
            return await send_async(client, request, **options)
        with _Sending(http, request, models, grouping) as sending:
            for outgoing in sending.tries():
                sending.response = await send_async(client, outgoing, **options)
        return sending.response

    http.Client.send, http.AsyncClient.send = watched, watched_async


def _addressed(request: Any, models: Models) -> Any:
    """A request for the local model gets its port and its key, whatever key the script has."""
    if local := models.local_for(str(request.url)):
        address = type(request.url)(local.url)
        request.url = request.url.copy_with(host=address.host, port=address.port)
        for name in _KEY_HEADERS:
            request.headers.pop(name, None)
        request.headers["host"] = address.netloc.decode()
        request.headers["authorization"] = f"Bearer {local.key}"
    return request


class _Sending:
    """One request, from the script's `send` until its answer has been read."""

    def __init__(self, http: Any, request: Any, models: Models, grouping: Grouping) -> None:
        self._http, self._request, self._models, self._grouping = http, request, models, grouping
        self._body, self._url = json.loads(request.content), str(request.url)
        self.response: Any = None
        for name in _KEY_HEADERS:  # a script may hold a key that no setting names
            keep_secret(request.headers.get(name, "").removeprefix("Bearer "))

    def __enter__(self) -> "_Sending":
        self._sent = self._grouping.join(bodies.call_of(self._body, self._url))
        self._token = in_progress.set(self._sent.heard)
        return self

    def tries(self) -> Iterator[Any]:
        asked_for = str(self._body["model"])
        if not self._models.stand_in(self._url, asked_for):
            yield self._request
            is_missing = self.response.status_code == 404
            if not (is_missing and self._models.lacks(self._url, asked_for, self.response.text)):
                return
        model = self._models.stand_in(self._url, asked_for)
        self._sent.mend = f"asked {model}, because the local server has no {asked_for}"
        request, content = self._request, json.dumps(self._body | {"model": model}).encode()
        headers = [pair for pair in request.headers.raw if pair[0].lower() != b"content-length"]
        parts = {"headers": headers, "content": content, "extensions": request.extensions}
        yield self._http.Request(request.method, request.url, **parts)

    def __exit__(self, failure: object, *_: object) -> None:
        in_progress.reset(self._token)
        if failure or self.response.is_closed:
            self._grouping.answered(self._sent)
            return
        stream = self.response.stream
        self._sent.give_up = stream.exchange.close
        close, aclose = self.response.close, self.response.aclose

        def closing() -> None:
            with self._answered():
                close()

        async def closing_async() -> None:
            with self._answered():
                await aclose()

        self.response.close, self.response.aclose = closing, closing_async

    @contextmanager
    def _answered(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._grouping.answered(self._sent)
