"""When a conversation outgrows the model's context, leaves its oldest turns out of the request."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from agent_lessons.engine.failures import is_too_long
from agent_lessons.text import count
from agent_lessons.turns.attempt import current_attempt
from agno.models.message import Message


class ContextFit:
    """Remembers where the request has to start, so that later turns do not fail first."""

    def __init__(self) -> None:
        self._first_kept_id = ""

    def tries(self, messages: list[Message]) -> Iterator[AbstractContextManager[list[Message]]]:
        """Each try gives the messages to send. Another follows only if those were too long."""
        starts = [index for index, message in enumerate(messages) if message.role == "user"]
        starts = starts[: 1 + sum(messages[index].from_history for index in starts)]
        ids = [messages[index].id for index in starts]
        left_out = ids.index(self._first_kept_id) if self._first_kept_id in ids else 0
        fitted = False

        @contextmanager
        def one_try() -> Iterator[list[Message]]:
            nonlocal left_out, fitted
            try:
                yield messages[: starts[0]] + messages[starts[left_out] :] if left_out else messages
                fitted = True
            except Exception as error:
                earlier_turns = len(starts) - 1 - left_out
                if earlier_turns < 1 or not is_too_long(error):
                    raise
                # A quarter at once: each new starting point makes the model read it all again.
                left_out += max(1, earlier_turns // 4)

        while not fitted:
            yield one_try()
        if left_out:
            self._first_kept_id = ids[left_out]
            current_attempt().notes.append(
                f"The conversation is longer than the model's context, so its oldest "
                f"{count(left_out, 'turn')} went unsent. Nothing was deleted."
            )
