"""Marks each message of a request as new or replayed, and finds the ones that were dropped."""

from collections import Counter
from dataclasses import dataclass, field, replace

from agent_lessons.turns.record import Call, Message, Turn


@dataclass
class Transcript:
    """All that each agent has been sent, or has replied, in this session."""

    resumed: bool = False  # then a first request may hold turns from before this process began
    _earlier: dict[str, list[Message]] = field(default_factory=dict)
    _prompts: set[str] = field(default_factory=set)

    def marked(self, turn: Turn) -> Turn:
        """Return the turn with its marks, and remember it unless it failed."""
        earlier = {agent: list(messages) for agent, messages in self._earlier.items()}
        calls = tuple(self._mark(call, earlier.setdefault(call.agent, [])) for call in turn.calls)
        if not turn.error:
            self._earlier = earlier
        return replace(turn, calls=calls)

    def _mark(self, call: Call, earlier: list[Message]) -> Call:
        unmatched = Counter(map(_identity, earlier))
        # What follows the last reply has just been written, even if it repeats an earlier line.
        roles = [message.role for message in call.messages]
        history_end = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else 0
        from_the_store = self.resumed and not earlier
        messages, first_seen = [], []
        for position, message in enumerate(call.messages):
            if message.role == "system":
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
        for message in earlier:
            if unmatched[_identity(message)]:
                unmatched[_identity(message)] -= 1
                dropped.append(message)
        if not call.failed:
            earlier += [replace(message, mark="dropped") for message in (*first_seen, call.reply)]
        return replace(call, messages=tuple(messages), dropped=tuple(dropped))


def _identity(message: Message) -> tuple[str, str, tuple[str, ...]]:
    return message.role, message.content.strip(), message.tool_calls
