"""Reads a reply of any of the three APIs, whole or in pieces, into the record."""

from dataclasses import dataclass, field, replace

from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json
from agent_lessons.text import redacted


@dataclass
class Heard:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    functions: list[Json] = field(default_factory=list)
    usage: Json = field(default_factory=dict)
    finish_reason: str = ""

    def add(self, body: Json) -> None:
        if "choices" in body:
            self._add_chat(body)
        elif "output" in body or body.get("type", "").startswith("response."):
            self._add_response(body)
        else:
            self._add_anthropics(body)

    def added_to(self, call: Call) -> Call:
        usage = {key: value for key, value in self.usage.items() if isinstance(value, int)}
        details = self.usage.get("prompt_tokens_details") or self.usage.get("input_tokens_details")
        # Anthropic counts the tokens that it had cached apart from the others.
        read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        reply = bodies.message_of({"tool_calls": [{"function": made} for made in self.functions]})
        calls = tuple(type(made)(redacted(made)) for made in reply.tool_calls)
        return replace(
            call,
            reply=replace(reply, content=redacted("".join(self.texts)), tool_calls=calls),
            # No request is 0 tokens long: some servers write 0 for "not counted".
            tokens_in=usage.get("prompt_tokens") or sum(usage.get(key, 0) for key in read) or None,
            tokens_out=usage.get("completion_tokens") or usage.get("output_tokens") or None,
            tokens_cached=(details or {}).get(
                "cached_tokens", usage.get("cache_read_input_tokens")
            ),
            finish_reason=self.finish_reason,
            thinking=redacted("".join(self.thoughts)).strip(),
        )

    def _add_chat(self, body: Json) -> None:
        """The dialect has put it in the usual shape, with each tool call whole."""
        self.usage = body.get("usage") or self.usage
        for choice in body["choices"][:1]:
            if not choice.get("index"):
                message = choice.get("message") or choice["delta"]
                self.texts.append(message.get("content") or message.get("refusal") or "")
                thought = message.get("reasoning_content") or message.get("reasoning")
                self.thoughts.append(bodies.text_of(thought))
                self.functions += [call["function"] for call in message.get("tool_calls", [])]
                self.finish_reason = choice.get("finish_reason") or self.finish_reason

    def _add_anthropics(self, body: Json) -> None:
        delta = body.get("delta") or {}
        self.usage |= body.get("message", body).get("usage") or {}
        self.finish_reason = (delta or body).get("stop_reason") or self.finish_reason
        if "partial_json" in delta and self.functions:
            function = self.functions[-1]
            function["arguments"] = function.get("arguments", "") + delta["partial_json"]
        for block in body.get("content") or [body.get("content_block") or delta]:
            self.texts.append(block.get("text") or "")
            self.thoughts.append(block.get("thinking") or "")
            if block.get("type") == "tool_use":
                self.functions.append(dict(block))

    def _add_response(self, body: Json) -> None:
        match body.get("type"):
            case "response.output_text.delta":  # all that the record has, if the stream breaks off
                self.texts.append(body["delta"])
            case "response.completed" | "response.incomplete":
                self._add_response(body["response"])
            case None:
                self.texts = []
                for item in body["output"]:
                    parts = [*(item.get("summary") or []), *(item.get("content") or [])]
                    words = [part.get("refusal") or bodies.text_of(part) for part in parts]
                    if item["type"] == "reasoning":
                        self.thoughts += [f"{thought}\n" for thought in words]
                    elif item["type"] == "function_call":
                        self.functions.append(item)
                    else:
                        self.texts += words
                reason = (body.get("incomplete_details") or {}).get("reason")
                self.finish_reason = reason or body.get("status") or "completed"
                self.usage = body.get("usage") or {}
