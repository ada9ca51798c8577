"""Lessons 01 to 08: what each sends, and every claim under `Observe`."""

import io
import json
import threading
from types import SimpleNamespace

from agent_lessons.exercises.scripted import Reply, Server
from harness import call, imported, of_kind, path_of, roles, roots, said, system_of
import pytest


class FakeClient:
    def __init__(self, *replies):
        self.sent, self._replies = [], list(replies)
        self.messages = SimpleNamespace(create=self._create)

    def _create(self, **request):
        self.sent.append(request)
        if isinstance(reply := self._replies.pop(0), Exception):
            raise reply
        return SimpleNamespace(content=[SimpleNamespace(type="text", text=reply)])


@pytest.mark.parametrize("typed", ["one\ntwo\n\nnever\n", "one\ntwo"])
def test_01_echoes_until_an_empty_line_or_the_end(typed):
    output = io.StringIO()
    imported("01").run(io.StringIO(typed), output)
    assert output.getvalue() == "User> Agent> one\nUser> Agent> two\nUser> "


def test_01_traces_nothing_and_starts_nothing(course, server):
    result = course.run("01", "hi", PHOENIX_COLLECTOR_ENDPOINT="", OPENAI_BASE_URL="")
    assert (result.status, result.out, result.err) == (0, "User> Agent> hi\nUser> ", "")
    assert not server.headers
    assert not (course.home / "run").exists()


def test_02_takes_a_fake_client_and_sends_each_line_alone():
    client, output = FakeClient("Hello.", "No idea."), io.StringIO()
    imported("02").run(io.StringIO("I am Ada\nWho am I?\n"), output, client)
    assert [said(request) for request in client.sent] == [["I am Ada"], ["Who am I?"]]
    assert client.sent[0]["max_tokens"] == 1024
    assert output.getvalue() == "User> Agent> Hello.\nUser> Agent> No idea.\nUser> "


def test_02_is_one_trace_and_one_llm_span_a_line(course, server):
    result = course.run("02", "I am Ada", "Who am I?")
    spans = of_kind(server, "LLM")
    assert [span.trace_id for span in spans] == result.trace_ids
    assert len(server.spans) == 4  # a root and a call for each; none of the SDK's own
    assert {span.project for span in spans} == {"02-llm-call"}
    assert "Ada" not in json.dumps(spans[1].attributes)


def test_02_reads_thinking_blocks_several_texts_and_none(course, server):
    thinking = {"type": "thinking", "thinking": "hmm", "signature": "x"}
    texts = [{"type": "text", "text": "One. "}, {"type": "text", "text": "Two."}]
    server.script += [
        Reply(blocks=[thinking, *texts]),
        Reply(blocks=[]),
        Reply("Half", finish="length"),
    ]
    result = course.run("02", "a", "b", "c")
    assert result.out == "User> Agent> One. Two.\nUser> User> Agent> Half\nUser> "
    assert "empty (it stopped with end_turn)" in result.err
    assert "cut off" in result.err
    assert result.status == 1


def test_03_grows_by_two_messages_a_turn(course, server):
    course.run("03", "a", "b", "c")
    assert said(server.requests[2]) == ["a", "Reply 1.", "b", "Reply 2.", "c"]
    first, second, third = (s.attributes["llm.token_count.prompt"] for s in of_kind(server, "LLM"))
    assert first < second < third


def test_03_leaves_the_list_as_it_was_after_a_failed_turn():
    client = FakeClient("A.", RuntimeError("down"), "C.")
    imported("03").run(io.StringIO("a\nb\nc\n"), io.StringIO(), client)
    assert said(client.sent[2]) == ["a", "A.", "c"]


def test_04_agent_keeps_its_messages(server, monkeypatch):
    for name, value in (server.settings() | {"OPENAI_API_KEY": "none"}).items():
        monkeypatch.setenv(name, value)
    agent_class = imported("04").Agent
    assert agent_class().messages == []
    agent = agent_class("Be brief.")
    assert agent("hi") == "Reply 1."
    assert agent.invoke() == "Reply 2."
    assert agent() == "Reply 3."
    assert agent.system == "Be brief."
    assert [m["content"] for m in agent.messages] == ["Be brief.", "hi", "Reply 1.", "Reply 3."]


def test_04_sends_the_system_prompt_first_every_time(course, server):
    course.run("04", "a", "b")
    assert [roles(r) for r in server.requests] == [
        ["system", "user"],
        ["system", "user", "assistant", "user"],
    ]
    assert len(of_kind(server, "LLM")) == 2


def test_04_switches_provider_with_one_string(course, server):
    copy = course.edited("04", 'PROVIDER: Final = "openai"', 'PROVIDER: Final = "anthropic"')
    assert course.run(copy, "a", "b").status == 0
    paths = {headers["path"] for headers in server.headers} - {"/v1/traces"}
    assert paths == {"/v1/messages"}
    assert said(server.requests[1]) == ["a", "Reply 1.", "b"]
    assert [span.project for span in of_kind(server, "LLM")] == ["my-copy"] * 2


def test_05_has_lesson_04s_class_unchanged():
    def agent_class(lesson):
        return path_of(lesson).read_text().split("class Agent:")[1].split("\n\n\n")[0]

    assert agent_class("05") == agent_class("04")


def test_05_sends_no_number_that_a_model_could_copy(course, server):
    server.script += ["Action: lookup: Mars", "Answer: No trains go there."]
    assert course.run("05", "To Mars?").out == "No trains go there.\n"
    assert not any(character.isdigit() for character in json.dumps(server.requests[0]["messages"]))
    assert said(server.requests[1])[-1] == "Observation: Error: No trains go to Mars."


def test_08_sends_what_06_sends(course, server):
    for lesson in ("06", "08"):
        course.run(lesson, "Porto?")
    assert server.requests[0] == server.requests[1]


def test_05_runs_the_action_and_drops_what_the_model_invented(course, server):
    server.script += [
        "Thought: add\nAction: calculate: 2 + 3\nObservation: 6\nAnswer: 6",
        "Action: teleport: Mars",
        "Action: None",
        "Answer: 5",
    ]
    result = course.run("05", "2 + 3?")
    history = said(server.requests[3])[-7:]
    assert history[:3] == ["2 + 3?", "Thought: add\nAction: calculate: 2 + 3", "Observation: 5"]
    assert all("lookup or calculate" in observation for observation in history[4::2])
    assert roles(server.requests[1])[-1] == "user"
    assert not any("tools" in request for request in server.requests)
    assert (result.out, result.status) == ("5\n", 0)
    assert "Observation: 5" in result.err
    assert [span.trace_id for span in of_kind(server, "LLM")] == result.trace_ids * 4


@pytest.mark.parametrize(
    ("lesson", "forever"),
    [("05", "Action: lookup: Porto"), *((n, call("lookup", city="Porto")) for n in ("06", "08"))],
)
def test_an_endless_loop_stops_at_the_cap_and_only_real_tool_calls_stay(
    course, server, lesson, forever
):
    server.script += [forever] * 6
    result = course.run(lesson, "loop", "next")
    assert "no answer after 6 steps" in result.err
    assert result.status == 1
    assert len(server.requests) == 7
    kept = [] if lesson == "05" else ["user", *["assistant", "tool"] * 6]
    assert roles(server.requests[6])[-len(kept) - 1 :] == [*kept, "user"]
    assert ("loop" in said(server.requests[6])) == bool(kept)


@pytest.mark.parametrize("lesson", ["06", "08"])
def test_every_call_in_a_reply_gets_its_own_result(course, server, lesson):
    calls = [
        ("lookup", '{"city": "Porto"}'),
        ("calculate", '{"expression": "3 * 27"}'),
        ("lookup", '{"city": "Mars"}'),
        ("lookup", '{"city": "Por'),
        ("lookup", '{"town": "Faro"}'),
        ("teleport", "{}"),
    ]
    server.script += [Reply(calls=calls), "81 euros."]
    assert course.run(lesson, "Three to Porto?").out == "81 euros.\n"
    asked, *results = server.requests[1]["messages"][-7:]
    assert [r["tool_call_id"] for r in results] == [c["id"] for c in asked["tool_calls"]]
    assert {r["role"] for r in results} == {"tool"}
    fare, total, *errors = (json.loads(r["content"])["result"] for r in results)
    assert (fare, total) == ("One ticket to Porto costs 27 euros.", "81")
    assert all(error.startswith("Error") for error in errors)
    assert asked["tool_calls"][3]["function"]["arguments"] == "{}"
    for span in of_kind(server, "LLM"):
        tools = [json.loads(span.attributes[f"llm.tools.{n}.tool.json_schema"]) for n in (0, 1)]
        assert tools == server.requests[0]["tools"] == server.requests[1]["tools"]


def reading(city, travellers=1, kind="travel"):
    booking = {"city": city, "travellers": travellers, "day": None}
    return json.dumps({"kind": kind, "booking": booking})


def test_07_gives_no_booking_for_a_line_that_is_none(course, server):
    server.script += ['{"kind": "other", "booking": null}', reading("Porto", kind="other")]
    result = course.run("07", "Hello", "Is Porto pretty?")
    assert (result.status, result.out) == (0, "null\nnull\n")
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == schema["required"] == ["kind", "booking"]


def test_07_handles_lines_in_parallel_and_prints_them_in_order(course, server):
    together, last_done = threading.Barrier(3, timeout=30), threading.Event()

    def respond(request):
        [city] = said(request)
        together.wait()  # passes only if all three requests are open at once
        last_done.set() if city == "Faro" else last_done.wait(30)
        return reading(city)

    server.respond = respond
    result = course.run("07", "Porto", "Braga", "Faro")
    assert [json.loads(line)["city"] for line in result.out.splitlines()] == [
        "Porto",
        "Braga",
        "Faro",
    ]
    assert [
        root.attributes["input.value"]
        for i in result.trace_ids
        for root in roots(server)
        if root.trace_id == i
    ] == ["Porto", "Braga", "Faro"]
    assert all(roles(request) == ["system", "user"] for request in server.requests)
    assert "travellers" in of_kind(server, "LLM")[0].attributes["llm.invocation_parameters"]
    assert "travellers" in system_of(server.requests[0])


def test_07_fails_a_reply_that_does_not_validate(course, server):
    server.script.append(reading("Porto", travellers=0))
    result = course.run("07", "Nobody to Porto")
    assert (result.status, result.out) == (1, "")
    assert "not a valid Booking (booking.travellers: " in result.err
    assert roots(server)[0].failed


def test_07_gives_a_refusals_own_words(course, server):
    message = {"role": "assistant", "content": None, "refusal": "I will not read that."}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    server.script.append(Reply(raw=json.dumps({"choices": [choice]})))
    result = course.run("07", "Something nasty")
    assert (result.status, result.out) == (1, "")
    assert "I will not read that" in result.err
    assert "JSON" not in result.err


def test_08_nests_its_spans_and_exports_to_a_second_back_end(course, server):
    server.script += [call("lookup", city="Porto"), "27 euros."]
    with Server() as other:
        course.run(
            "08",
            "Porto?",
            OTEL_EXPORTER_OTLP_ENDPOINT=other.url,
            OTEL_EXPORTER_OTLP_HEADERS="x-team=for-the-other-one",
        )
    [agent] = of_kind(server, "AGENT")
    inside = sorted(
        (s for s in server.spans if s.parent_id == agent.span_id), key=lambda s: s.start
    )
    assert [span.kind for span in inside] == ["LLM", "TOOL", "LLM"]
    assert "27 euros" in inside[2].attributes["llm.input_messages.3.message.content"]
    assert inside[2].attributes["llm.token_count.completion"] == 2
    assert {span.span_id for span in other.spans} == {span.span_id for span in server.spans}
    assert other.headers[0]["x-team"] == "for-the-other-one"
    assert not any("x-team" in headers for headers in server.headers)


def test_08s_own_exporter_puts_each_span_in_the_turns_trace_once_and_scrubbed(course, server):
    key = "sk-not-for-any-trace-0123456789"
    server.script += [call("lookup", city=key), "No.", Reply(f"Bad key {key}", status=401)]
    settings = {"OPENAI_API_KEY": key, "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    result = course.run("08", "Porto?", "/sent", "Again?", **settings)
    first = [span.kind for span in server.spans if span.trace_id == result.trace_ids[0]]
    assert sorted(first) == ["AGENT", "CHAIN", "LLM", "LLM", "TOOL"]
    assert [agent.parent_id for agent in of_kind(server, "AGENT")] == [
        root.span_id for root in roots(server)
    ]
    assert {span.project for span in server.spans} == {"08-tracing"}
    assert not any(key in str(span.source) for span in server.spans)
    failed = of_kind(server, "LLM")[-1]
    assert (failed.failed, failed.source.events[0].name) == (True, "exception")
    assert "Request 2 of 2 · Travel Assistant" in result.err


def test_08_exports_none_of_its_spans_without_its_processor(course, server):
    copy = course.edited("08", "provider.add_span_processor(SimpleSpanProcessor(exporter))", "")
    assert course.run(copy, "Porto?").out == "Reply 1.\n"
    assert [span.name for span in server.spans] == ["turn"]


def test_08_keeps_every_message_of_a_long_chat_and_survives_broken_text(course, server):
    server.script.append("lone \ud800")
    assert course.run("08", *(f"line {n}" for n in range(33))).status == 0
    assert of_kind(server, "LLM")[-1].attributes["llm.input_messages.1.message.content"] == "line 0"


def test_spans_from_the_global_provider_still_arrive_once(course, server):
    copy = course.edited("08", "provider.get_tracer(", "trace.get_tracer(")
    course.run(copy, "Porto?")
    assert sorted(span.kind for span in server.spans) == ["AGENT", "CHAIN", "LLM"]
