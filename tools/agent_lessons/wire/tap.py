"""Wraps `send` in the two HTTP clients that the SDKs use, so that no call can pass unseen."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from functools import cache
import time
from typing import Any

from agent_lessons.wire.exchange import Exchange
import httpx
import httpx2

_STALE_HEADERS = ("content-length", "content-encoding", "transfer-encoding")


@cache
def install() -> None:
    for http in (httpx, httpx2):
        _tap(http)
        _tap_async(http)


def _tap(http: Any) -> None:
    send = http.Client.send

    class Stream(http.SyncByteStream):  # type: ignore[misc]
        def __init__(self, response: Any, exchange: Exchange) -> None:
            self.response, self.exchange = response, exchange

        def __iter__(self) -> Iterator[bytes]:
            with self.exchange.noting_failure():
                for data in self.response.iter_bytes():
                    yield from self.exchange.feed(data)
                yield self.exchange.end()

        def close(self) -> None:
            self.exchange.close()
            self.response.close()

    def tapped(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        if not (exchange := Exchange.of(request)):
            return send(client, request, stream=stream, **options)
        while True:
            with exchange.noting_failure():
                response = send(client, _outgoing(http, request, exchange), stream=True, **options)
                if response.is_success:
                    break
                response.read()
            if (pause := exchange.refused(response)) is None:
                return _incoming(http, response, exchange, content=exchange.refusal)
            time.sleep(pause)
        response = _incoming(http, response, exchange, stream=Stream(response, exchange))
        if not stream:
            try:
                response.read()
            finally:
                response.close()
        return response

    http.Client.send = tapped


def _tap_async(http: Any) -> None:
    send = http.AsyncClient.send

    class Stream(http.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, response: Any, exchange: Exchange) -> None:
            self.response, self.exchange = response, exchange

        async def __aiter__(self) -> AsyncIterator[bytes]:
            with self.exchange.noting_failure():
                async for data in self.response.aiter_bytes():
                    for event in self.exchange.feed(data):
                        yield event
                yield self.exchange.end()

        async def aclose(self) -> None:
            self.exchange.close()
            await self.response.aclose()

    async def tapped(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        if not (exchange := Exchange.of(request)):
            return await send(client, request, stream=stream, **options)
        while True:
            with exchange.noting_failure():
                outgoing = _outgoing(http, request, exchange)
                response = await send(client, outgoing, stream=True, **options)
                if response.is_success:
                    break
                await response.aread()
            if (pause := exchange.refused(response)) is None:
                return _incoming(http, response, exchange, content=exchange.refusal)
            await asyncio.sleep(pause)
        response = _incoming(http, response, exchange, stream=Stream(response, exchange))
        if not stream:
            try:
                await response.aread()
            finally:
                await response.aclose()
        return response

    http.AsyncClient.send = tapped


def _outgoing(http: Any, request: Any, exchange: Exchange) -> Any:
    if (content := exchange.begin()) == request.content:
        return request
    parts = {"headers": _headers(request), "content": content, "extensions": request.extensions}
    return http.Request(request.method, request.url, **parts)


def _incoming(http: Any, response: Any, exchange: Exchange, **body: object) -> Any:
    # The SDKs obey this header, and would otherwise multiply our retries by their own.
    headers = _headers(response) + [(b"x-should-retry", b"false")] * exchange.mending
    parts = {"headers": headers, "request": response.request, "extensions": response.extensions}
    copy = http.Response(response.status_code, **parts, **body)
    copy.elapsed = timedelta(seconds=exchange.seconds)
    return copy


def _headers(message: Any) -> list[tuple[bytes, bytes]]:
    return [pair for pair in message.headers.raw if pair[0].decode().lower() not in _STALE_HEADERS]
