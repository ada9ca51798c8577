"""Stands in front of llama.cpp's server, and helps SmolLM3 to choose when to call a tool.

The choice is made at a reply's first token, and goes wrong in two ways. The model talks where it
should call, so the token that opens a call gets a `logit_bias`. And it calls where it should ask,
with arguments that it makes up, so such a call is dropped and the model answers again in words.
The messages are never changed. (xllamacpp cannot give its server a default `logit_bias`.)
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
import json
import math
import re

from agent_lessons.record.record import Json
import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

# Both numbers were chosen on the tuning turns of benchmarks/tool_choice.py.
BIAS = 2.5
SURE = 0.65  # the probability that each token needs, in a call whose arguments nobody said
TOWARDS_A_CALL = {"128015": BIAS}  # <tool_call>
# Denied one special token, the model opens the call with another. Only <|im_end|> is left to it.
NO_CALL = {str(token): -100 for token in range(128002, 128256) if token != 128012}

_CHAT = "/chat/completions"
_ROUTES = (_CHAT, "/responses")  # llama.cpp's Anthropic route takes no logit_bias
_WORDS = re.compile(rb'"(reasoning_)?content": ?"[^"]')
_OF_ONE_CONNECTION = (b"host", b"content-length", b"transfer-encoding", b"connection", b"expect")


def in_front_of(address: str, key: str) -> ASGIApp:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
    client = httpx2.AsyncClient(timeout=None, limits=limits, trust_env=False, verify=False)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Request(scope, receive)
        url = httpx2.URL(address, path=scope["path"], query=scope["query_string"] or None)
        relay = _Relay(client, incoming, url, send)
        with suppress(ClientDisconnect):
            # llama.cpp checks the key. A body that it will refuse is not worth holding.
            has_key = any(key in value for value in incoming.headers.values())
            body = await incoming.body() if has_key else b""
            async with asyncio.TaskGroup() as group:
                answering = group.create_task(relay.answer(body))
                while (await receive())["type"] != "http.disconnect":  # it also follows an answer
                    pass
                answering.cancel()  # so that Ctrl-C in a lesson stops the model's writing

    return app


@dataclass(frozen=True)
class _Relay:
    client: httpx2.AsyncClient
    incoming: Request
    url: httpx2.URL
    send: Send

    async def answer(self, body: bytes) -> None:
        if self.url.path.endswith(_ROUTES) and (request := _wanting_help(body)):
            body = _biased(request, TOWARDS_A_CALL)
            if self.url.path.endswith(_CHAT) and request.get("tool_choice") in (None, "auto"):
                async with self._ask(body) as answer:
                    pieces = answer.aiter_bytes()
                    held = await _until_words(pieces)
                    if not (_nobody_said(held, request) and await self._is_unsure(request)):
                        return await self._pass_on(answer, pieces, held)
                print("Dropped a tool call whose arguments the model guessed.", flush=True)
                body = _biased(request, NO_CALL)
        async with self._ask(body) as answer:
            return await self._pass_on(answer, answer.aiter_bytes())

    async def _is_unsure(self, request: Json) -> bool:
        """This tells a guess from an inference, such as Madrid for "the capital of Spain"."""
        scored = {"stream": False, "logprobs": True, "temperature": 0, "max_tokens": 48}
        async with self._ask(_biased(request | scored, TOWARDS_A_CALL)) as answer:
            await answer.aread()
        if not answer.is_success:
            return False
        tokens = answer.json()["choices"][0]["logprobs"]["content"]
        return any(token["logprob"] < math.log(SURE) for token in tokens[1:])

    def _ask(self, body: bytes) -> AbstractAsyncContextManager[httpx2.Response]:
        headers = _lasting(self.incoming.headers.raw)
        return self.client.stream(self.incoming.method, self.url, headers=headers, content=body)

    async def _pass_on(
        self, answer: httpx2.Response, pieces: AsyncIterator[bytes], held: bytes = b""
    ) -> None:
        start = {"status": answer.status_code, "headers": _lasting(answer.headers.raw)}
        await self.send({"type": "http.response.start", **start})
        await self.send({"type": "http.response.body", "body": held, "more_body": True})
        async for piece in pieces:
            await self.send({"type": "http.response.body", "body": piece, "more_body": True})
        await self.send({"type": "http.response.body"})


def _wanting_help(body: bytes) -> Json | None:
    """The request, if it offers tools and has no `logit_bias` of its own, not even an empty one."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        return None  # llama.cpp will say what is wrong with it
    if not isinstance(request, dict) or request.get("logit_bias") is not None:
        return None
    return request if request.get("tools") and request.get("tool_choice") != "none" else None


def _biased(request: Json, bias: Json) -> bytes:
    return json.dumps(request | {"logit_bias": bias}).encode()


async def _until_words(pieces: AsyncIterator[bytes]) -> bytes:
    """Words stream as they are written. Only a reply that is all tool calls is held to its end."""
    held = b""
    async for piece in pieces:
        held += piece
        if _WORDS.search(held):
            break
    return held


def _nobody_said(reply: bytes, request: Json) -> bool:
    """Whether the reply is calls with arguments, of which no word is anywhere in the request."""
    if _WORDS.search(reply):
        return False
    try:
        values = [value for call in _arguments(reply) for value in call.values()]
    except (ValueError, LookupError, AttributeError):  # an error, or a call that was cut off
        return False
    said = json.dumps([request.get("messages"), request["tools"]], ensure_ascii=False).casefold()
    words = re.findall(r"\w+", json.dumps(values, ensure_ascii=False).casefold())
    return bool(values) and not any(word in said for word in words)


def _arguments(reply: bytes) -> list[Json]:
    """Those of each call in a reply, whether it is one JSON object or a stream of them."""
    written: defaultdict[int, str] = defaultdict(str)
    for line in re.findall(rb"(?m)^(?:data: )?(\{.*)", reply):
        for choice in json.loads(line)["choices"]:
            message = choice.get("message") or choice.get("delta") or {}
            for place, call in enumerate(message.get("tool_calls") or []):
                written[call.get("index", place)] += call["function"].get("arguments", "")
    return [json.loads(text) for text in written.values()]


def _lasting(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _OF_ONE_CONNECTION]
