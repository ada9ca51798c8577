"""Marks each message of a request as new or replayed, and finds the ones that were dropped."""

from collections import Counter
from dataclasses import dataclass, field, replace

from agent_lessons.record.record import Call, Message, Turn

MOST_DROPPED = 400  # listed for one call, or a long stateless chat would cost its square


@dataclass
class _Seen:
    """What one agent has been sent, or has replied."""

    messages: list[Message] = field(default_factory=list)
    forgotten: int = 0


@dataclass
class Marks:
    resumed: bool = False  # then a first request may hold turns from before this process began
    lists_all: bool = False
    _seen: dict[str, _Seen] = field(default_factory=dict)
    _prompts: set[str] = field(default_factory=set)

    def marked(self, turn: Turn) -> Turn:
        """Return the turn with its marks, and remember it unless it failed."""
        seen = {agent: replace(earlier) for agent, earlier in self._seen.items()}
        calls = tuple(self._mark(call, seen.setdefault(call.agent, _Seen())) for call in turn.calls)
        if not turn.error:
            self._seen = seen
        return replace(turn, calls=calls)

    def _mark(self, call: Call, seen: _Seen) -> Call:
        unmatched = Counter(map(_identity, seen.messages))
        # What follows the last reply has just been written, even if it repeats an earlier line.
        roles = [message.role for message in call.messages]
        history_end = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else 0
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


def _identity(message: Message) -> tuple[str, str, tuple[str, ...]]:
    return message.role, message.content.strip(), message.tool_calls
