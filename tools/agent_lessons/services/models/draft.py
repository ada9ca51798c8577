"""A chat completion that llama.cpp is still streaming, and that the program has not seen yet."""

from contextlib import suppress
import json
import re

from agent_lessons.record.record import Json


class Draft:
    def __init__(self) -> None:
        self.raw = b""
        self._unfinished_line = b""
        self._envelope: Json = {}
        self._texts: dict[str, str] = {}
        self._calls: list[Json] = []
        self._finish_reason = None

    def add(self, piece: bytes) -> None:
        self.raw += piece
        *lines, self._unfinished_line = (self._unfinished_line + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data: {"):
                self._envelope |= (chunk := json.loads(line.removeprefix(b"data: ")))
                for choice in chunk.get("choices", []):
                    self._add_choice(choice)

    def _add_choice(self, choice: Json) -> None:
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        for field in ("content", "reasoning_content"):
            if text := choice["delta"].get(field):
                self._texts[field] = self._texts.get(field, "") + text
        for part in choice["delta"].get("tool_calls") or []:
            if part["index"] == len(self._calls):
                function = {"name": "", "arguments": ""}
                self._calls.append({"id": part["id"], "type": "function", "function": function})
            for field, text in part["function"].items():
                self._calls[part["index"]]["function"][field] += text

    @property
    def has_words(self) -> bool:
        return bool(self._texts)

    @property
    def repeats_a_call(self) -> bool:
        functions = [call["function"] for call in self._calls]
        return any(function in functions[:place] for place, function in enumerate(functions))

    def is_foreign_to(self, request: Json) -> bool:
        """Whether its calls have arguments, of which no word is anywhere in the request."""
        values = []
        with suppress(ValueError, AttributeError):  # a call that was cut off
            for call in self._calls:
                values += json.loads(call["function"]["arguments"]).values()
        said = json.dumps(
            [request.get("messages"), request["tools"]], ensure_ascii=False
        ).casefold()
        words = re.findall(r"\w+", json.dumps(values, ensure_ascii=False).casefold())
        return bool(values) and not any(word in said for word in words)

    def whole(self) -> Json:
        """The answer that a request without `stream` would have had."""
        if "error" in self._envelope:
            return {"error": self._envelope["error"]}
        message: Json = {"role": "assistant", "content": "", **self._texts}
        if self._calls:
            message["tool_calls"] = self._calls
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        return self._envelope | {"object": "chat.completion", "choices": [choice]}
