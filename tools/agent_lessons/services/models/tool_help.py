"""Stands in front of llama.cpp's server, and helps SmolLM3 to choose when to call a tool.

The model talks where it should call, so the token that opens a call gets a `logit_bias`, which
xllamacpp cannot make its server's default. And it makes up arguments, or writes one call over and
over, so such a reply is dropped and the model answers again. The messages are never changed.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from itertools import takewhile
import json
import math

from agent_lessons.record import bodies
from agent_lessons.record.record import Json
from agent_lessons.services.models.draft import Draft
import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Both numbers were chosen on the tuning turns of benchmarks/tool_choice.py.
BIAS = 1.0
SURE = 0.65  # the probability that each token needs, in a call whose arguments nobody said
TOWARDS_A_CALL = {"128015": BIAS}  # <tool_call>
# Denied one special token, the model opens the call with another. Only <|im_end|> is left to it.
NO_CALL = {str(token): -100 for token in range(128002, 128256) if token != 128012}
# Only a later call follows a line break. With this template, parallel_tool_calls has no effect.
ONE_CALL = ["\n<tool_call>"]

_CHAT = "/chat/completions"
_ROUTES = (_CHAT, "/responses")  # llama.cpp's Anthropic route takes no logit_bias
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
            # A bias holds for a whole reply, so after a result it could tip a finished answer
            # into one more call, round after round.
            request["logit_bias"] = {} if ends_in_a_result(request) else TOWARDS_A_CALL
            if self.url.path.endswith(_CHAT) and _can_be_drafted(request):
                while changes := await self._try(request):
                    request |= changes
                return
            body = json.dumps(request).encode()
        async with self._ask(body) as answer:
            await self._pass_on(answer, answer.aiter_bytes())

    async def _try(self, request: Json) -> Json | None:
        """Pass the reply on, or else drop it and return what to change in the request."""
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        asked = request if request.get("stream") else request | streamed
        async with self._ask(json.dumps(asked).encode()) as answer:
            draft, pieces = Draft(), answer.aiter_bytes()
            async for piece in pieces:  # words stream as they come, and only calls are held
                draft.add(piece)
                if draft.has_words:
                    break
                if draft.repeats_a_call and request.get("stop") != ONE_CALL:
                    print("Dropped a reply that repeated a tool call.", flush=True)
                    return {"stop": ONE_CALL}
            is_in_doubt = request["logit_bias"] != NO_CALL and not draft.has_words
            if is_in_doubt and draft.is_foreign_to(request) and await self._is_unsure(request):
                print("Dropped a tool call whose arguments the model guessed.", flush=True)
                return {"logit_bias": NO_CALL}
            if request.get("stream") or not answer.is_success:
                await self._pass_on(answer, pieces, draft.raw)
                return None
            async for piece in pieces:
                draft.add(piece)
        whole = draft.whole()
        response = JSONResponse(whole, 500 if "error" in whole else 200)
        await response(self.incoming.scope, self.incoming.receive, self.send)
        return None

    async def _is_unsure(self, request: Json) -> bool:
        """This tells a guess from an inference, such as Madrid for "the capital of Spain"."""
        scored = {"stream": False, "logprobs": True, "temperature": 0, "max_tokens": 48}
        async with self._ask(json.dumps(request | scored).encode()) as answer:
            await answer.aread()
        if not answer.is_success:
            return False
        tokens = answer.json()["choices"][0]["logprobs"]["content"]
        inside = takewhile(lambda token: token["token"] != "</tool_call>", tokens[1:])
        return any(token["logprob"] < math.log(SURE) for token in inside)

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


def ends_in_a_result(request: Json) -> bool:
    try:
        return bodies.is_result(bodies.entries(request)[-1])
    except (LookupError, TypeError, AttributeError):
        return False  # llama.cpp will say what is wrong with it


def _can_be_drafted(request: Json) -> bool:
    """llama.cpp does not stream logprobs beside tools, and a draft holds one reply."""
    is_free = request.get("tool_choice") in (None, "auto")
    return is_free and not request.get("logprobs") and request.get("n") in (None, 1)


def _lasting(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _OF_ONE_CONNECTION]
