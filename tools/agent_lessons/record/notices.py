"""What a learner should be told about a call that succeeded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
import re

from agent_lessons.record.record import Call

_LIMITS = ("length", "max_tokens", "max_output_tokens")  # the three APIs' finish reasons


def checked(call: Call) -> Call:
    """Ollama drops old messages that do not fit, and only its count of tokens gives that away."""
    # A word is at least one token, and the markup round a message is at least two.
    fewest = sum(len(message.text.split()) + 2 for message in call.messages)
    return replace(call, cut_by_server=fewest > 100 and (call.tokens_in or fewest) < 0.9 * fewest)


def cut_short(calls: Sequence[Call], reply_call: int | None = None) -> Iterator[str]:
    """Only when a turn is over is it known which call wrote the reply. By default, the last."""
    for number, call in enumerate(calls, 1):
        is_reply = number == (reply_call or len(calls))
        if call.finish_reason == "content_filter":
            yield f"The provider's content filter stopped {'the reply' if is_reply else 'a call'}."
        elif call.finish_reason in _LIMITS and not _only_thought(call):
            if is_reply:
                yield "The reply was cut off at the model's length limit. Ask for a shorter one."
            else:
                yield f"Call {number}, which did not write this reply, reached its length limit."


def _only_thought(call: Call) -> bool:
    return bool(call.thinking) and not call.reply.text


def about(call: Call) -> Iterator[str]:
    yield from (f"The course {mend}." for mend in call.mends if "raised reasoning_effort" in mend)
    if call.cut_by_server:
        yield (
            f"The server read only {call.tokens_in:,} tokens, far fewer than it was sent: it has "
            "cut the request to fit its context. For Ollama, raise OLLAMA_CONTEXT_LENGTH."
        )
    if _only_thought(call) and call.finish_reason in _LIMITS:
        yield "The model's thinking reached the length limit before it began to answer."
    if call.tools and not call.reply.tool_calls:
        names = [str((tool.get("function") or tool).get("name")) for tool in call.request["tools"]]
        name = f"(?:{'|'.join(map(re.escape, names))})"
        tags = rf"</?(tool_call|tools)>|<function={name}"
        as_text = rf"""{tags}|["']name["']: *["']{name}["']|\A\W*{name}[({{]"""
        if re.search(as_text, call.reply.content):
            yield "The model wrote a tool call as text, so no tool ran. Try another model."
        elif call.request.get("tool_choice") == "required":
            yield 'The server ignored tool_choice="required", so the model answered by itself.'
