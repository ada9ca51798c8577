"""What a learner should be told about a call that succeeded."""

from collections.abc import Iterator
from dataclasses import replace
import re

from agent_lessons.record.record import Call

_CUT_SHORT = {
    "length": "The reply was cut off at the model's length limit. Ask for a shorter one.",
    "max_tokens": "The reply was cut off at max_tokens. Ask for a shorter one, or raise it.",
    "max_output_tokens": "The reply was cut off at max_output_tokens. Ask for less, or raise it.",
    "content_filter": "The provider's content filter stopped the reply.",
}


def checked(call: Call) -> Call:
    """Ollama drops old messages that do not fit, and only its count of tokens gives that away."""
    # A word is at least one token, and the markup round a message is at least two.
    fewest = sum(len(message.text.split()) + 2 for message in call.messages)
    return replace(call, cut_by_server=fewest > 100 and (call.tokens_in or fewest) < 0.9 * fewest)


def about(call: Call) -> Iterator[str]:
    yield from (f"The course {mend}." for mend in call.mends if "raised reasoning_effort" in mend)
    if call.cut_by_server:
        yield (
            f"The server read only {call.tokens_in:,} tokens, far fewer than it was sent: it has "
            "cut the request to fit its context. For Ollama, raise OLLAMA_CONTEXT_LENGTH."
        )
    only_thought = call.thinking and not call.reply.text
    if only_thought and call.finish_reason in ("length", "max_tokens", "max_output_tokens"):
        yield "The model's thinking reached the length limit before it began to answer."
    elif call.finish_reason in _CUT_SHORT:
        yield _CUT_SHORT[call.finish_reason]
    if call.tools and not call.reply.tool_calls:
        names = [str((tool.get("function") or tool).get("name")) for tool in call.request["tools"]]
        name = f"(?:{'|'.join(map(re.escape, names))})"
        tags = rf"</?(tool_call|tools)>|<function={name}"
        as_text = rf"""{tags}|["']name["']: *["']{name}["']|\A\W*{name}[({{]"""
        if re.search(as_text, call.reply.content):
            yield "The model wrote a tool call as text, so no tool ran. Try another model."
        elif call.request.get("tool_choice") == "required":
            yield 'The server ignored tool_choice="required", so the model answered by itself.'
