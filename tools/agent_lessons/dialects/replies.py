"""Puts a reply, whole or in pieces, in the shape that the SDKs expect, and fails a broken one."""

from collections import OrderedDict
from hashlib import sha256
import json
import re
from typing import Any
from uuid import uuid4

Json = dict[str, Any]

_OPEN, _CLOSE = "<think>", "</think>"
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_CACHED = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")
_LAST_EVENTS = ("message_delta", "response.completed", "response.incomplete")
_MOST_KEPT = 1000
# By a tool call's id: the fields of the call, and of its message, that the model wants back.
kept: OrderedDict[str, tuple[Json, Json]] = OrderedDict()


class BadReply(Exception):  # noqa: N818  (as the SDKs' BadRequest)
    """The server said 200, but sent nothing that a program should act on or store."""


def parsed(data: str | bytes) -> Json:
    """An SDK cannot send a lone surrogate back, and PostgreSQL cannot store NUL."""

    def cleaned(fields: Json) -> Json:
        texts = {name: value for name, value in fields.items() if isinstance(value, str)}
        return fields | {name: _UNSENDABLE.sub("\ufffd", text) for name, text in texts.items()}

    body: Json = json.loads(data, object_hook=cleaned)
    if body.get("type") == "response.failed":
        body = body["response"]
    if body.get("error") or body.get("type") == "error" or body.get("status") == "failed":
        error = body.get("error") or body.get("message") or "no reason given"
        words = str(error.get("message", error) if isinstance(error, dict) else error)
        raise BadReply(f"The model server failed in mid-reply: {words.rstrip('.')}. Try again.")
    return body


def text_of(content: Any) -> str:
    """Content is text, or a list of parts."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    return text_of(content.get("text")) if isinstance(content, dict) else str(content or "")


class Reply:
    """Anthropic's API and OpenAI's Responses API. A reply of theirs is only checked."""

    def __init__(self) -> None:
        self.changes: dict[str, None] = {}  # their names, in order
        self.begun = self.ended = False

    def whole(self, body: Json) -> Json:
        self.begun = self.ended = isinstance(body.get("content", body.get("output")), list)
        return body

    def piece(self, body: Json) -> Json:
        self.begun = True
        self.ended |= body["type"] in _LAST_EVENTS
        return body

    def rest(self) -> list[Json]:
        """The pieces that were still held back when the stream ended."""
        return []

    def check(self, streamed: bool) -> None:
        if not self.begun:
            raise ValueError("no reply")
        if not self.ended:
            raise BadReply("The reply broke off before its end, so it is not kept. Try again.")


class ChatReply(Reply):
    """OpenAI's chat completions."""

    def __init__(self) -> None:
        super().__init__()
        self._thinking = Thinking()
        self._finish_reason, self._refusal, self._has_words = "", "", False
        self._held: list[Json] = []  # tool calls, until they are whole
        self._by_index: dict[object, Json] = {}
        self._released = 0
        self._reasoning: Json = {}
        self._envelope: Json = {"id": "", "object": "chat.completion", "created": 0, "model": ""}

    def whole(self, body: Json) -> Json:
        choice = body["choices"][0]
        message = choice["message"]
        for index, call in enumerate(message.get("tool_calls") or []):
            call["index"] = index
        text = message.get("content")
        # Where a chat template opens the block, the reply has only its end, on a line of its own.
        if isinstance(text, str) and _OPEN not in text and f"\n{_CLOSE}\n" in text:
            message["content"] = _OPEN + text
        choice.update(index=0, finish_reason=choice.get("finish_reason") or "stop")
        self._adapt(message, choice["finish_reason"])
        for call in message.get("tool_calls", []):
            del call["index"]
        message["role"] = "assistant"
        return self._envelope | self._counted(body)

    def piece(self, body: Json) -> Json:
        self._envelope = {name: body.get(name) for name in self._envelope}
        body["choices"] = body.get("choices") or []
        for choice in body["choices"]:
            if not choice.get("index"):
                choice["delta"] = choice.get("delta") or {}
                self._adapt(choice["delta"], choice.get("finish_reason"))
        return self._counted(body)

    def rest(self) -> list[Json]:
        if not (self._held and self.ended):  # some servers send a call after the finish reason
            return []
        delta = {"tool_calls": self._release()}
        return [self._envelope | {"choices": [{"index": 0, "delta": delta}]}]

    def check(self, streamed: bool) -> None:
        super().check(streamed)
        if self._refusal:  # it comes in a field that Agno does not read
            words = self._refusal.rstrip(".")
            raise BadReply(f'The model refused to answer: "{words}". Ask in other words.')
        if streamed and not (self._has_words or self._released):  # Agno would store it
            reason = self._finish_reason
            raise BadReply(f"The model's reply was empty (it stopped with {reason}). Try again.")

    def _adapt(self, message: Json, finish_reason: str | None) -> None:
        """Change a message, or a stream's next piece of one, in place."""
        self._finish_reason = finish_reason or self._finish_reason
        self.begun, self.ended = True, self._finish_reason not in ("", "error")
        self._refusal += message.get("refusal") or ""
        for name in ("reasoning_content", "reasoning_details"):  # DeepSeek's, and OpenRouter's
            if more := message.get(name):
                self._reasoning[name] = self._reasoning.get(name, more[:0]) + more
        content, in_parts = message.get("content"), ""
        if not isinstance(content, str | None):
            in_parts = text_of([part.get("thinking") for part in content])
            self.changes["joined the reply's parts into one text"] = None
        in_block, text = self._thinking.split(text_of(content), last=bool(self._finish_reason))
        if content or text:
            message["content"] = text
        if thought := in_parts + in_block:
            message["reasoning_content"] = (message.get("reasoning_content") or "") + thought
            self.changes["moved the thinking out of the reply, to reasoning_content"] = None
        self._has_words |= bool(text.strip())
        for part in message.pop("tool_calls", None) or []:
            self._hold(part)
        if finish_reason and self._held:
            message["tool_calls"] = self._release()

    def _hold(self, part: Json) -> None:
        """Some servers stream calls with no id, or give every call the same index or none."""
        function, call = part.get("function") or {}, self._by_index.get(part.get("index"))
        name, arguments = function.get("name"), function.get("arguments")
        if call is None or (name and call["function"]["name"] and part.get("id") != call["id"]):
            if not part.get("id"):
                self.changes["gave a tool call an id"] = None
            call = {"id": part.get("id") or f"call_{uuid4().hex[:8]}"}
            call["function"] = {"name": "", "arguments": ""}
            self._held.append(call)
            self._by_index[part.get("index")] = call
        if not isinstance(arguments, str | None):
            arguments = json.dumps(arguments)
            self.changes["wrote a tool call's arguments as JSON text"] = None
        call["function"]["name"] = name or call["function"]["name"]
        call["function"]["arguments"] += arguments or ""
        if signature := part.get("extra_content"):  # Gemini's
            call["extra_content"] = signature

    def _release(self) -> list[Json]:
        calls, self._held, self._by_index = self._held, [], {}
        for call in calls:
            if self._reasoning or "extra_content" in call:
                # Agno drops both, and replaces any id that is not of this form.
                wanted = {name: call[name] for name in call if name != "function"}, self._reasoning
                call["id"] = f"call_{sha256(json.dumps(wanted).encode()).hexdigest()[:24]}"
                kept[call["id"]] = wanted
                if len(kept) > _MOST_KEPT:
                    kept.popitem(last=False)
                self.changes["gave a tool call a new id, to find its reasoning by"] = None
            call["function"]["arguments"] = call["function"]["arguments"] or "{}"
            call.update(type="function", index=self._released)
            self._released += 1
        return calls

    def _counted(self, body: Json) -> Json:
        """With each count under OpenAI's name for it."""
        if not (usage := body.get("usage") or (body.get("x_groq") or {}).get("usage")):
            return body
        read = usage.get("prompt_tokens") or usage.get("input_tokens") or 0
        written = usage.get("completion_tokens") or usage.get("output_tokens") or 0
        if read and (usage.get("total_tokens") or 0) > read + written:
            written = usage["total_tokens"] - read
            self.changes["counted the thinking, which is only in the total, as tokens out"] = None
        details = usage.get("prompt_tokens_details") or {}
        for name in _CACHED:
            if usage.get(name) is not None and details.get("cached_tokens") is None:
                usage["prompt_tokens_details"] = details | {"cached_tokens": usage[name]}
                self.changes[f"read {name} as the count of cached tokens"] = None
        usage.update(prompt_tokens=read, completion_tokens=written, total_tokens=read + written)
        return body | {"usage": usage}


class Thinking:
    """Parts a leading <think> block from the answer, in a text that may come in pieces."""

    def __init__(self) -> None:
        self._held, self._place = "", "start"

    def split(self, piece: str, last: bool) -> tuple[str, str]:
        """The thinking, and the answer, that are now safe to pass on."""
        thought, text, self._held = "", self._held + piece, ""
        if self._place == "start":
            if text.lstrip().startswith(_OPEN):
                self._place, text = "block", text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()) and not last:
                self._held, text = text, ""
            else:
                self._place = "answer"
        if self._place == "block":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._place = "after the block"
            elif not last:  # the end may be the start of the tag
                thought, self._held = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
        if self._place == "after the block" and (text := text.lstrip()):
            self._place = "answer"
        return thought, text
