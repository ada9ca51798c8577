"""Reads a reply, whole or in pieces, and puts it in the shape that the SDKs expect."""

from dataclasses import replace
import json
from typing import Any
from uuid import uuid4

from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json
from agent_lessons.text import redacted, storable
from agent_lessons.wire.arguments import as_the_schema_asks
from agent_lessons.wire.refusals import server_words
from agent_lessons.wire.thinking import TextFilter

_JSON = ("json_schema", "json_object")


class Reply:
    """The `responses` API, which is recorded and not mended. The other two APIs build on it."""

    def __init__(self, request: Json) -> None:
        self.request = request
        self.begun = False
        self.finish_reason = ""
        self.filter = TextFilter()
        self.texts: list[str] = []
        self.calls: list[Json] = []
        self.usage: Json = {}
        self.mends: dict[str, None] = {}

    @property
    def complete(self) -> bool:
        return self.finish_reason not in ("", "error")

    def whole(self, body: Json) -> Json:
        self._check(body)
        self.read_whole(body)
        self.begun = True
        return body

    def piece(self, body: Json) -> Json:
        self._check(body)
        self.read_piece(body)
        self.begun = True
        return body

    def last_pieces(self) -> list[str]:
        return []

    def read_whole(self, body: Json) -> None:
        self.texts, self.calls, self.filter.thoughts = [], [], []
        for item in body["output"]:
            parts = [*(item.get("summary") or []), *(item.get("content") or [])]
            words = [part.get("refusal") or bodies.text_of(part) for part in parts]
            if item["type"] == "reasoning":
                self.filter.thoughts += [f"{thought}\n" for thought in words]
            elif item["type"] == "function_call":
                self.calls.append({"function": item})
            else:
                self.texts += words
        reason = (body.get("incomplete_details") or {}).get("reason")
        self.finish_reason = reason or body.get("status") or "completed"
        self.usage = body.get("usage") or {}

    def read_piece(self, body: Json) -> None:
        match body["type"]:
            case "response.output_text.delta":  # all that the record has, if the stream breaks off
                self.texts.append(body["delta"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.whole(body["response"])

    def added_to(self, call: Call) -> Call:
        usage = {key: value for key, value in self.usage.items() if isinstance(value, int)}
        details = self.usage.get("prompt_tokens_details") or self.usage.get("input_tokens_details")
        # Anthropic counts the tokens that it had cached apart from the others.
        read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        entry = {"content": redacted(storable("".join(self.texts))), "tool_calls": self.calls}
        if self.filter.had_block:
            self.mends["moved a <think> block out of the reply"] = None
        return replace(
            call,
            reply=bodies.message_of(entry),
            # No request is 0 tokens long: some servers write 0 for "not counted".
            tokens_in=usage.get("prompt_tokens") or sum(usage.get(key, 0) for key in read) or None,
            tokens_out=usage.get("completion_tokens") or usage.get("output_tokens") or None,
            tokens_cached=(details or {}).get(
                "cached_tokens", usage.get("cache_read_input_tokens")
            ),
            finish_reason=self.finish_reason,
            thinking=redacted(storable("".join(self.filter.thoughts))).strip(),
            mends=(*call.mends, *self.mends),
        )

    def _check(self, body: Json) -> None:
        if body.get("error") or body.get("type") == "error" or body.get("status") == "failed":
            words = server_words(body.get("error") or body.get("message"))
            raise TurnFailed(f"The model server failed in mid-reply: {words}. Try again.")


class _Messages(Reply):
    """Anthropic's API."""

    def read_whole(self, body: Json) -> None:
        for block in body["content"]:
            if block["type"] == "text":
                block["text"] = self.filter.whole(block["text"])
            elif block["type"] == "tool_use":
                block["input"] = json.loads(redacted(json.dumps(block["input"])))
            self._block(block)
        self.usage, self.finish_reason = body.get("usage") or {}, body.get("stop_reason") or "end"
        body["usage"] = {"input_tokens": 0, "output_tokens": 0} | self.usage

    def read_piece(self, body: Json) -> None:
        delta = body.get("delta") or {}
        self.usage |= body.get("message", body).get("usage") or {}
        self.finish_reason = delta.get("stop_reason") or self.finish_reason
        if "partial_json" in delta and self.calls:
            function = self.calls[-1]["function"]
            function["arguments"] = function.get("arguments", "") + delta["partial_json"]
        self._block(body.get("content_block") or delta)

    def _block(self, block: Json) -> None:
        self.texts.append(block.get("text") or "")
        self.filter.thoughts.append(block.get("thinking") or "")
        if block.get("type") == "tool_use":
            self.calls.append({"function": dict(block)})


class _ChatCompletion(Reply):
    """OpenAI's API, which every other provider imitates in its own way."""

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._refusal = ""
        self._held: list[Json] = []  # tool calls, until they are whole
        self._by_index: dict[object, Json] = {}
        self._envelope: Json = {}

    def read_whole(self, body: Json) -> None:
        choice = body["choices"][0]
        message = choice["message"]
        if text := self._text(message):
            message["content"] = self.filter.whole(text)
            self.texts.append(message["content"])
        for index, part in enumerate(message.pop("tool_calls", None) or []):
            self._hold(part | {"index": index})
        if self._held:
            message["tool_calls"] = self._release()
        self._fail_if_refused()
        message["role"] = "assistant"
        self.finish_reason = choice.get("finish_reason") or "stop"
        choice.update(index=0, finish_reason=self.finish_reason)
        self._count(body)
        body.update({"id": "", "object": "chat.completion", "created": 0, "model": ""} | body)

    def read_piece(self, body: Json) -> None:
        self._count(body)
        self._envelope = {key: body.get(key) for key in ("id", "object", "created", "model")}
        body["choices"] = body.get("choices") or []
        for choice in body["choices"]:
            if not choice.get("index"):
                delta = choice["delta"] = choice.get("delta") or {}
                for part in delta.pop("tool_calls", None) or []:
                    self._hold(part)
                self.finish_reason = choice.get("finish_reason") or self.finish_reason
                delta |= self._ready(self._text(delta), last=bool(choice.get("finish_reason")))

    def last_pieces(self) -> list[str]:
        rest = self._ready("", last=True)
        chunk = self._envelope | {"choices": [{"index": 0, "delta": rest, "finish_reason": None}]}
        return [json.dumps(chunk), "[DONE]"] if any(rest.values()) else ["[DONE]"]

    def _ready(self, text: str, last: bool) -> Json:
        self.texts.append(self.filter.feed(text, last))
        if last:
            self._fail_if_refused()
        ready: Json = {"content": self.texts[-1] or None}
        if last and self._held:
            first, calls = len(self.calls), self._release()
            ready["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls, first)]
        return ready

    def _text(self, message: Json) -> str:
        thought = message.get("reasoning_content") or message.get("reasoning")
        parts = [part.get("thinking") for part in bodies.blocks(message, "thinking")]
        self.filter.thoughts.append(bodies.text_of([thought, *parts]))
        if not isinstance(message.get("content"), str | None):
            message["content"] = bodies.text_of(message["content"])
            self.mends["joined the reply's parts into one text"] = None
        if message.get("content"):
            return str(message["content"])
        self._refusal += message.get("refusal") or ""
        return str(message.get("refusal") or "")

    def _fail_if_refused(self) -> None:
        """In a chat a refusal is the reply. Code that asked for JSON would try to parse it."""
        if self._refusal and (self.request.get("response_format") or {}).get("type") in _JSON:
            words = server_words(self._refusal)
            raise TurnFailed(f'The model refused to answer: "{words}". Ask in other words.')

    def _hold(self, part: Json) -> None:
        """Some servers stream calls with no id, or give every call the same index or none."""
        function, call = part.get("function") or {}, self._by_index.get(part.get("index"))
        name, arguments = function.get("name"), function.get("arguments")
        if call is None or (name and call["function"]["name"] and part.get("id") != call["id"]):
            if not part.get("id"):
                self.mends["gave a tool call an id"] = None
            call = {"id": part.get("id") or f"call_{uuid4().hex[:8]}", "type": "function"}
            call["function"] = {"name": "", "arguments": ""}
            self._held.append(call)
            self._by_index[part.get("index")] = call
        if not isinstance(arguments, str | None):
            arguments = json.dumps(arguments)
            self.mends["wrote a tool call's arguments as JSON text"] = None
        call["function"]["name"] = name or call["function"]["name"]
        call["function"]["arguments"] += arguments or ""
        # Whatever else it carries, such as Gemini's signature, has to go back with it.
        known = ("id", "type", "index", "function")
        call |= {key: value for key, value in part.items() if value and key not in known}

    def _release(self) -> list[Json]:
        calls, self._held, self._by_index = self._held, [], {}
        offered = [tool.get("function") or {} for tool in self.request.get("tools") or []]
        schemas = {tool.get("name"): tool.get("parameters") for tool in offered}
        for function in (call["function"] for call in calls):
            written = redacted(storable(function["arguments"])) or "{}"
            mended = as_the_schema_asks(written, schemas.get(function["name"]) or {})
            if mended != written:
                self.mends[f"changed the types in {written} to those of the tool's schema"] = None
            function["arguments"] = storable(mended)
        self.calls += calls
        return calls

    def _count(self, body: Json) -> None:
        usage: Any = body.get("usage")
        if usage:
            for key in ("prompt_tokens", "completion_tokens", "total_tokens"):
                usage[key] = usage.get(key) or 0
            self.usage = usage


def reply_for(url: str, request: Json | None = None) -> Reply:
    kinds = {"completions": _ChatCompletion, "messages": _Messages, "responses": Reply}
    return kinds[url.rpartition("/")[2]](request or {})
