"""When a conversation outgrows the model's context, leaves its oldest turns out of the request."""

from collections import deque
from collections.abc import Sequence

from agent_lessons.record import bodies
from agent_lessons.record.record import Json

_LONGEST_EXAMPLE = 20  # in messages. A longer opening is an earlier conversation, and may go.
_example: list[str] = []  # the user's side of it
# A loop such as ReAct sends its results as the user. These are their hashes: none starts a turn.
_results: set[int] = set()
# What had to be left out lately, for which model, so that the next turn need not fail first.
_left_out_before: deque[tuple[object, list[Json]]] = deque(maxlen=8)


def keep_example(history: Sequence[object]) -> None:
    """What a history holds before the first line is part of the prompt, so it is always sent."""
    _example.clear()
    if len(history) <= _LONGEST_EXAMPLE:
        _example.extend(_users_texts(history).values())


class Fit:
    def __init__(self, model: object, body: Json, said: str) -> None:
        self._model, self._body, self._entries = model, body, bodies.entries(body)
        self._starts = _turn_starts(body, said)
        self.left_out = 0
        for known_model, entries in list(_left_out_before):
            if known_model == model and self._starts:
                first, end = self._starts[0], self._starts[0] + len(entries)
                if end in self._starts and self._entries[first:end] == entries:
                    self.left_out = self._starts.index(end)

    def body(self) -> Json:
        if not self.left_out:
            return self._body
        kept = self._entries[: self._starts[0]] + self._entries[self._starts[self.left_out] :]
        return bodies.with_entries(self._body, kept)

    def leave_out_more(self) -> bool:
        earlier_turns = len(self._starts) - 1 - self.left_out
        if earlier_turns > 0:
            # A quarter at once: each new starting point makes the model read it all again.
            self.left_out += max(1, earlier_turns // 4)
        return earlier_turns > 0

    def remember(self) -> None:
        if self.left_out:
            known = self._model, self._entries[self._starts[0] : self._starts[self.left_out]]
            if known not in _left_out_before:
                _left_out_before.append(known)


def _turn_starts(body: Json, said: str) -> list[int]:
    """The index of the message that opens each turn, this turn's last."""
    texts, question = _users_texts(bodies.entries(body)), bodies.question_in(body, said) - 1
    _results.update(hash(text) for index, text in texts.items() if index > question)
    earlier = [index for index in texts if index < question]
    if [texts[index] for index in earlier[: len(_example)]] == _example:
        del earlier[: len(_example)]
    return [*(index for index in earlier if hash(texts[index]) not in _results), question]


def _users_texts(entries: Sequence[object]) -> dict[int, str]:
    return {
        index: bodies.text_of(entry.get("content"))
        for index, entry in enumerate(entries)
        if isinstance(entry, dict) and bodies.is_users(entry)
    }
