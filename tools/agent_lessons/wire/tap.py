"""Wraps `send` in the two HTTP clients that the SDKs use, so that no call can pass unseen."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import timedelta
from functools import cache
import inspect
import sys
import time
from typing import Any

from agent_lessons.patches import patch
from agent_lessons.wire.exchange import Exchange

# Gives each request its exchange, or None to let it pass. `watch` has one of its own.
Policy = Callable[[Any], Exchange | None]

_STALE_HEADERS = ("content-length", "content-encoding", "transfer-encoding")
_policy: Policy = Exchange.of


def install(policy: Policy | None = None) -> None:
    global _policy
    _policy = policy or _policy
    patch("the record is taken where a request leaves", _tapped)


def _tapped(send: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    request = args[0] if args else options.pop("request")
    if not (exchange := _policy(request)):
        return send(request, **options)
    http = sys.modules[type(request).__module__.partition(".")[0]]
    sending = _send_async if inspect.iscoroutinefunction(send) else _send
    return sending(http, send, request, exchange, **options)


def _send(
    http: Any, send: Any, request: Any, exchange: Exchange, stream: bool = False, **options: Any
) -> Any:
    with exchange.over_on_failure():
        while True:
            with exchange.noting_failure():
                response = send(_outgoing(http, request, exchange), stream=True, **options)
                if response.is_success:
                    break
                response.read()
            if (pause := exchange.refused(response)) is None:
                exchange.over()
                return _incoming(http, response, exchange, content=exchange.refusal)
            time.sleep(pause)
    response = _incoming(http, response, exchange, stream=_stream_of(http)(response, exchange))
    if not stream:
        try:
            response.read()
        finally:
            response.close()
    return response


async def _send_async(
    http: Any, send: Any, request: Any, exchange: Exchange, stream: bool = False, **options: Any
) -> Any:
    with exchange.over_on_failure():
        while True:
            with exchange.noting_failure():
                response = await send(_outgoing(http, request, exchange), stream=True, **options)
                if response.is_success:
                    break
                await response.aread()
            if (pause := exchange.refused(response)) is None:
                exchange.over()
                return _incoming(http, response, exchange, content=exchange.refusal)
            await asyncio.sleep(pause)
    response = _incoming(http, response, exchange, stream=_stream_of(http)(response, exchange))
    if not stream:
        try:
            await response.aread()
        finally:
            await response.aclose()
    return response


@cache
def _stream_of(http: Any) -> type:
    """Each library takes only a subclass of its own streams."""
    return type("Stream", (_Stream, http.SyncByteStream, http.AsyncByteStream), {})


class _Stream:
    def __init__(self, response: Any, exchange: Exchange) -> None:
        self.response, self.exchange = response, exchange

    def __iter__(self) -> Iterator[bytes]:
        with self.exchange.noting_failure():
            for data in self.response.iter_bytes():
                yield from self.exchange.feed(data)
            yield self.exchange.end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self.exchange.noting_failure():
            async for data in self.response.aiter_bytes():
                for event in self.exchange.feed(data):
                    yield event
            yield self.exchange.end()

    def close(self) -> None:
        self.exchange.over()
        self.response.close()

    async def aclose(self) -> None:
        self.exchange.over()
        await self.response.aclose()


def _outgoing(http: Any, request: Any, exchange: Exchange) -> Any:
    if (content := exchange.begin()) == request.content:
        return request
    parts = {"headers": _headers(request), "content": content, "extensions": request.extensions}
    return http.Request(request.method, request.url, **parts)


def _incoming(http: Any, response: Any, exchange: Exchange, **body: object) -> Any:
    headers = _headers(response)
    if exchange.mending:  # the SDKs obey this, and would multiply our retries by their own
        headers.append((b"x-should-retry", b"false"))
    parts = {"headers": headers, "request": response.request, "extensions": response.extensions}
    copy = http.Response(response.status_code, **parts, **body)
    copy.elapsed = timedelta(seconds=exchange.seconds)
    return copy


def _headers(message: Any) -> list[tuple[bytes, bytes]]:
    return [pair for pair in message.headers.raw if pair[0].decode().lower() not in _STALE_HEADERS]
