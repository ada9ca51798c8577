"""What the tap tells the learner: refusals, the SDK's retries, and replies that only look right."""

from agent_lessons import text
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record import notices
from agent_lessons.record.record import Turn
from harness import call
from openai import APIStatusError
import pytest

KEY = "sk-test-0123456789abcdef"
TOOLS = [{"type": "function", "function": {"name": "fare", "parameters": {"type": "object"}}}]


@pytest.mark.parametrize(
    ("status", "words", "advice"),
    [
        (401, "Bad key", "refused the key (401"),
        (400, "API key not valid", "refused the key (400"),
        (404, "nope", "no such model or path (404"),
        (403, "not for you", "has access to the model"),
        (400, "Your credit balance is too low", "run out of credit"),
        (429, "Rate limit reached: too many tokens in this minute", "over a limit (429"),
        (500, "oops", "server failed (500"),
        (400, "the request exceeds the available context size", "longer than the model's context"),
        (413, "<html>Request Entity Too Large</html>", "longer than the model's context"),
        (429, "Request too large: 950 tokens, and this plan allows 900", "than your plan allows"),
    ],
)
def test_a_refusal_is_named_and_has_no_key(ask, server, turn, status, words, advice):
    text.keep_secret(KEY)
    server.script.append(Reply(f"{words} {KEY}", status=status))
    with pytest.raises(APIStatusError) as failure:
        ask()
    assert advice in turn.calls[-1].call.error
    assert KEY not in f"{failure.value} {turn.calls} {turn.steps}"


@pytest.mark.parametrize(
    ("large", "advice"),
    [(0, "/forget"), (1, "/new to start afresh; lesson 15"), (2, "Send a shorter"), (3, "tools")],
)
def test_a_full_context_names_the_largest_part(ask, server, turn, large, advice):
    messages = [{"role": role, "content": "Hi"} for role in ("system", "user", "user", "tool")]
    messages[large]["content"] *= 99
    server.script.append(Reply("prompt is too long", status=400))
    with pytest.raises(APIStatusError):
        ask(messages)
    assert (len(server.requests), advice in turn.calls[0].call.error) == (1, True)


def test_only_the_call_that_wrote_the_reply_is_said_to_have_cut_it_off(ask, server, turn):
    server.script += [Reply("Long", finish="length"), "Short."]
    ask(), ask()
    calls = [made.call for made in turn.calls]
    [as_reply], [as_helper] = (notices.cut_short(calls, reply_call) for reply_call in (1, 2))
    assert as_reply.startswith("The reply was cut off")
    assert as_helper.startswith("Call 1, which did not write this reply")


def test_each_retry_of_the_sdk_is_said_and_recorded(ask, server, turn):
    server.script += [Reply("wait", status=429, once=True), Reply("down", status=503, once=True)]
    ask()
    assert [made.call.failed for made in turn.calls] == [True, True, False]
    assert [step.label for step in turn.steps] == ["Retry 1", "Retry 2"]
    assert turn.steps[1].text == "The model server failed (503: down). The SDK tries again."


def test_a_long_wait_is_said_before_it_begins(ask, server, turn):
    server.script.append(Reply("wait", status=429, once=True, headers={"retry-after": "30"}))
    ask()  # the SDK prefers the scripted server's retry-after-ms
    assert turn.steps[0].text == "The model server asks for a wait of 30 s."


def test_a_key_is_in_no_record(ask, server, turn):
    text.keep_secret(KEY)
    server.script += [call("fare", city=KEY), f"<think>{KEY}</think>It is {KEY}."]
    ask(f"My key is {KEY}")
    ask(stream=True)
    assert KEY not in f"{turn.calls} {turn.steps}"
    assert turn.calls[1].call.reply.content == "It is [hidden]."


@pytest.mark.parametrize(
    ("reply", "is_named"),
    [
        ('{"name": "fare", "arguments": {}}', True),
        ('<tools>\n{"type": "function"}\n</tools>', True),
        ("<tool_call>fares</tool_call>", True),
        ("fare(Porto)", True),
        ("The fare (one way) is 27, say my tools.", False),
    ],
)
def test_a_tool_call_written_as_text_is_named(ask, server, turn, reply, is_named):
    server.script.append(reply)
    ask(tools=TOOLS)
    assert any("tool call as text" in note for note in turn.notes) == is_named


def test_a_failed_call_that_was_counted_is_in_the_turns_total(ask, server, turn):
    server.script += [Reply("wait", status=429, once=True), Reply("<think>One two three")]
    with pytest.raises(TurnFailed, match="empty"):
        ask(stream=True)
    assert Turn("", "", tuple(made.call for made in turn.calls)).tokens_out == 3
