"""When a conversation outgrows the model's context, leaves its oldest turns out of the request."""

from collections import deque

from agent_lessons.record import bodies
from agent_lessons.record.record import Json

# What had to be left out lately, for which model, so that the next turn need not fail first.
_left_out_before: deque[tuple[object, list[Json]]] = deque(maxlen=8)


class Fit:
    def __init__(self, model: object, body: Json, said: str) -> None:
        self._model, self._body, self._entries = model, body, bodies.entries(body)
        to_this_turn = self._entries[: bodies.question_in(body, said)]
        self._starts = [index for index, entry in enumerate(to_this_turn) if bodies.is_users(entry)]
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
