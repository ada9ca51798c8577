"""The scripted server itself, judged by the real SDKs."""

from http.client import HTTPConnection
import json

from agent_lessons.exercises.scripted import Reply
import pytest

ASKED = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}


def post(server, **more):
    connection = HTTPConnection("127.0.0.1", server.server_port)
    connection.request("POST", "/v1/chat/completions", json.dumps(ASKED | more))
    return connection.getresponse()


@pytest.mark.parametrize("status", [429, 500, 529])
def test_a_busy_refusal_lasts_for_two_retries_of_that_request_only(server, status):
    server.script.append(Reply("busy", status=status))
    answers = [post(server), post(server, model="other"), post(server), post(server), post(server)]
    assert [answer.status for answer in answers] == [status, 200, status, status, 200]
    assert answers[0].headers["retry-after-ms"] == "1"
    assert (len(server.requests), server.retries) == (3, [ASKED, ASKED])


@pytest.mark.parametrize("refusal", [Reply("busy", status=503, once=True), Reply("no", status=400)])
def test_any_other_refusal_is_over_at_once(server, refusal):
    server.script.append(refusal)
    assert [post(server).status for _ in range(2)] == [refusal.status, 200]
    assert (len(server.requests), server.retries) == (2, [])


@pytest.mark.parametrize("wait", ["7", None])
def test_a_reply_sets_or_removes_a_header(server, wait):
    server.script.append(Reply("busy", status=429, headers={"retry-after-ms": wait}))
    assert post(server).headers.get("retry-after-ms") == wait


def test_anthropics_sdk_reads_the_same_message_whole_or_streamed(server):
    from anthropic import Anthropic

    server.respond = lambda _: Reply("Let me look.", calls=[("lookup", '{"city": "Vila Real"}')])
    client = Anthropic(base_url=server.url, api_key="none")
    whole = client.messages.create(**ASKED)
    with client.messages.stream(**ASKED) as stream:
        assert list(stream.text_stream) == ["Let", " me", " look."]
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        text, use = message.content
        assert (text.text, use.name, use.input) == ("Let me look.", "lookup", {"city": "Vila Real"})
        assert (message.stop_reason, message.usage.output_tokens) == ("tool_use", 4)
