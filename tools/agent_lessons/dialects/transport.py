"""Wraps `send` in the two HTTP clients that the SDKs use, and puts each model call through it."""

from collections.abc import AsyncIterator, Callable, Iterator
from datetime import timedelta
from functools import cache
import inspect
import sys
import time
from typing import Any

import wrapt

from .exchange import Exchange

PATCHED = [
    f"{http}:{client}.send" for http in ("httpx", "httpx2") for client in ("Client", "AsyncClient")
]
_STALE_HEADERS = ("content-length", "content-encoding", "transfer-encoding")

# Gives a request its exchange, or None to let it pass. Replace it to watch what is sent.
exchange_for: Callable[[Any], Exchange | None] = Exchange.of


@cache
def install() -> None:
    """Each client is wrapped when it is imported, so neither is imported for this."""
    for name in PATCHED:
        module_name, _, attribute = name.partition(":")

        def wrap(module: Any, attribute: str = attribute) -> None:
            wrapt.wrap_function_wrapper(module, attribute, _wrapped)

        wrapt.register_post_import_hook(wrap, module_name)


def _wrapped(send: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    request = args[0] if args else options.pop("request")
    if not (exchange := exchange_for(request)):
        return send(request, **options)
    sending = _send_async if inspect.iscoroutinefunction(send) else _send
    return sending(send, exchange, **options)


def _send(send: Any, exchange: Exchange, stream: bool = False, **options: Any) -> Any:
    with exchange.closed_on_failure():
        while not (response := send(_outgoing(exchange), stream=True, **options)).is_success:
            response.read()
            if not exchange.tries_again(response):
                return _incoming(response, exchange)
    response = _incoming(response, exchange)
    if not stream:
        try:
            response.read()
        finally:
            response.close()
    return response


async def _send_async(send: Any, exchange: Exchange, stream: bool = False, **options: Any) -> Any:
    with exchange.closed_on_failure():
        while not (response := await send(_outgoing(exchange), stream=True, **options)).is_success:
            await response.aread()
            if not exchange.tries_again(response):
                return _incoming(response, exchange)
    response = _incoming(response, exchange)
    if not stream:
        try:
            await response.aread()
        finally:
            await response.aclose()
    return response


def _outgoing(exchange: Exchange) -> Any:
    request = exchange.request
    if (content := exchange.begin()) == request.content:
        return request
    parts = {"headers": _headers(request), "content": content, "extensions": request.extensions}
    return type(request)(request.method, request.url, **parts)


def _incoming(response: Any, exchange: Exchange) -> Any:
    parts = {"request": response.request, "extensions": response.extensions}
    if response.is_success:
        client = type(response).__module__.partition(".")[0]
        parts["stream"] = _stream_class(client)(response, exchange)
    else:
        parts["content"] = exchange.refusal
        exchange.close()
    copy = type(response)(response.status_code, headers=_headers(response), **parts)
    copy.elapsed = timedelta(seconds=time.monotonic() - exchange.began)
    return copy


def _headers(message: Any) -> list[tuple[bytes, bytes]]:
    return [pair for pair in message.headers.raw if pair[0].decode().lower() not in _STALE_HEADERS]


@cache
def _stream_class(client: str) -> type:
    """Each client takes only a subclass of its own streams."""
    http = sys.modules[client]
    return type("Stream", (_Stream, http.SyncByteStream, http.AsyncByteStream), {})


class _Stream:
    def __init__(self, response: Any, exchange: Exchange) -> None:
        self.response, self.exchange = response, exchange

    def __iter__(self) -> Iterator[bytes]:
        with self.exchange.closed_on_failure():
            for data in self.response.iter_bytes():
                yield from self.exchange.feed(data)
            yield self.exchange.end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self.exchange.closed_on_failure():
            async for data in self.response.aiter_bytes():
                for event in self.exchange.feed(data):
                    yield event
            yield self.exchange.end()

    def close(self) -> None:
        self.exchange.close()
        self.response.close()

    async def aclose(self) -> None:
        self.exchange.close()
        await self.response.aclose()
