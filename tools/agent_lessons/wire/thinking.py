"""Takes a leading <think> block, and any secret, out of a reply that may come in pieces."""

from agent_lessons.text import redacted, secret_begun, storable

_OPEN, _CLOSE = "<think>", "</think>"


class TextFilter:
    def __init__(self) -> None:
        self.thoughts: list[str] = []
        self.had_block = False
        self._held = ""
        self._in_block = self._in_reply = False

    def whole(self, text: str) -> str:
        # Where a chat template opens the block, the reply has only its end, on a line of its own.
        opened_for_it = _OPEN not in text and f"\n{_CLOSE}\n" in text
        return self.feed(_OPEN * (opened_for_it and not self._in_reply) + text, last=True)

    def feed(self, piece: str, last: bool = False) -> str:
        """The part of the reply that is now safe to pass on."""
        text, self._held = self._held + storable(piece), ""
        if not self._in_reply and not self.had_block:
            if text.lstrip().startswith(_OPEN):
                text, self._in_block, self.had_block = text.lstrip()[len(_OPEN) :], True, True
            elif _OPEN.startswith(text.lstrip()) and not last:
                self._held = text
                return ""
        if self._in_block:
            thought, closed, text = text.partition(_CLOSE)
            if not closed and not last:
                thought, self._held = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
            self.thoughts.append(thought)
            self._in_block = not closed
        if self.had_block and not self._in_reply:
            text = text.lstrip()
        if not text:
            return ""
        self._in_reply, text = True, redacted(text)
        safe = len(text) - (0 if last else secret_begun(text))
        self._held = text[safe:]
        return text[:safe]
