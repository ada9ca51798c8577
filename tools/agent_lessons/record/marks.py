"""Marks each message of a request as new or replayed, and finds the ones that were dropped."""

from collections import Counter
from dataclasses import dataclass, field, replace

from agent_lessons.record.record import Call, Message, Turn

MOST_DROPPED = 400  # listed for one call, or a long stateless chat would cost its square
MOST_CONVERSATIONS = 100  # of a watched script, that a request is compared with


@dataclass
class _Seen:
    """What one agent has been sent, or has replied."""

    messages: list[Message] = field(default_factory=list)
    forgotten: int = 0


@dataclass
class Marks:
    resumed: bool = False  # then a first request may hold turns from before this process began
    lists_all: bool = False
    one_conversation: bool = True  # a watched script may hold any number
    _seen: dict[tuple[str, int], _Seen] = field(default_factory=dict)
    _prompts: set[str] = field(default_factory=set)

    def marked(self, turn: Turn, partly_kept: bool = False) -> Turn:
        """Return the turn with its marks, and remember it unless it failed and is gone."""
        seen = {key: replace(earlier) for key, earlier in self._seen.items()}
        calls = []
        for call in turn.calls:
            key = call.agent, 0 if self.one_conversation else _conversation(call, seen)
            seen[key] = seen.pop(key, _Seen())  # the one in use goes last
            calls.append(self._mark(call, seen[key]))
        if partly_kept or not turn.error:
            self._seen = dict(list(seen.items())[-MOST_CONVERSATIONS:])
        return replace(turn, calls=tuple(calls))

    def _mark(self, call: Call, seen: _Seen) -> Call:
        unmatched = Counter(map(_identity, seen.messages))
        history_end = _history_end(call)
        from_the_store = self.resumed and not seen.messages
        messages, first_seen = [], []
        for position, message in enumerate(call.messages):
            if message.role in ("system", "developer"):
                replayed = message.content in self._prompts
                self._prompts.add(message.content)
            elif position < history_end and unmatched[_identity(message)]:
                unmatched[_identity(message)] -= 1
                replayed = True
            else:
                first_seen.append(message)
                replayed = from_the_store and position < history_end
            messages.append(replace(message, mark="replayed") if replayed else message)

        dropped = []
        for message in seen.messages:
            if unmatched[_identity(message)]:
                unmatched[_identity(message)] -= 1
                dropped.append(message)
        if len(dropped) > MOST_DROPPED and not self.lists_all:
            # Half at once, so that from turn to turn the list only grows, and the log can share it.
            oldest = set(map(id, dropped[: -MOST_DROPPED // 2]))
            seen.messages = [message for message in seen.messages if id(message) not in oldest]
            seen.forgotten += len(oldest)
            dropped = dropped[len(oldest) :]
        if not call.failed:
            added = [replace(message, mark="dropped") for message in (*first_seen, call.reply)]
            seen.messages = seen.messages + added
        return replace(
            call, messages=tuple(messages), dropped=tuple(dropped), older_dropped=seen.forgotten
        )


def _history_end(call: Call) -> int:
    """What follows the last reply has just been written, even if it repeats an earlier line."""
    replies = (n for n, message in enumerate(call.messages, 1) if message.role == "assistant")
    return max(replies, default=0)


def _conversation(call: Call, seen: dict[tuple[str, int], _Seen]) -> int:
    """The number of the conversation that this request has most of, or else a new number."""
    history = set(map(_identity, call.messages[: _history_end(call)]))
    shared = {
        number: len(history.intersection(map(_identity, earlier.messages)))
        for (agent, number), earlier in reversed(seen.items())
        if agent == call.agent
    }
    if any(shared.values()):
        return max(shared, key=shared.__getitem__)
    return max(shared, default=0) + 1


def _identity(message: Message) -> tuple[str, str, tuple[str, ...]]:
    return message.role, message.content.strip(), message.tool_calls
