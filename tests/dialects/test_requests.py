"""What is changed in a request, for whom, and how the record names it."""

import json

from agent_lessons.exercises.scripted import Reply
from harness import call, roles, said, system_of
from openai import BadRequestError
from providers import PROFILES, ResponsesOnly
import pytest

TOOLS = [{"type": "function", "function": {"name": "fare", "parameters": {"type": "object"}}}]
COUNT = {"type": "integer", "minimum": 1}


def form(**fields):
    schema = {"type": "object", "properties": fields}
    return {"type": "json_schema", "json_schema": {"name": "Form", "schema": schema}}


def after_a_call(name="fare", arguments="{}"):
    made = {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": "27"},
    ]


def test_a_plain_request_leaves_as_it_was_written(ask, server, turn):
    asked = {"messages": after_a_call(), "tools": TOOLS, "max_tokens": 9}
    ask(**asked)
    assert server.requests == [asked | {"model": "m"}]
    assert turn.calls[0].call.mends == ()


def test_a_refusal_is_learnt_from_once_and_the_record_has_what_left(ask, server, turn):
    server.provider = PROFILES["OpenAI"]()
    for _ in range(2):
        ask(tools=TOOLS, max_tokens=9)
    calls = [made.call for made in turn.calls]
    assert [made.request for made in calls] == server.requests
    assert [(made.failed, len(made.mends)) for made in calls] == [
        (True, 0),
        (True, 1),
        (False, 2),
        (False, 2),
    ]
    sent = server.requests[-1]
    assert (sent["reasoning_effort"], sent["max_completion_tokens"]) == ("none", 9)


@pytest.mark.parametrize(
    ("provider", "asked", "taken"),
    [("Groq", "none", "low"), ("Groq", "low", "low"), ("Mistral", "low", "high")],
)
def test_the_nearest_effort_is_taken_with_a_note(ask, server, turn, provider, asked, taken):
    server.provider = PROFILES[provider]()
    ask(reasoning_effort=asked)
    assert server.requests[-1]["reasoning_effort"] == taken
    assert [f'to "{taken}"' in note for note in turn.notes] == ([] if asked == taken else [True])


def test_an_effort_that_is_taken_stays_after_another_was_raised(ask, server):
    server.provider = PROFILES["Mistral"]()
    ask(reasoning_effort="low")
    ask(reasoning_effort="none")
    assert server.requests[-1]["reasoning_effort"] == "none"


def test_a_model_that_cannot_think_is_named(ask, server, turn):
    server.provider = PROFILES["Ollama"]()
    with pytest.raises(BadRequestError):
        ask(reasoning_effort="low")
    [made] = turn.calls
    assert made.call.error.startswith("This model cannot think")


def test_a_model_whose_tools_need_the_responses_api_is_named_every_time(ask, server, turn):
    server.provider = ResponsesOnly()
    for _ in range(2):
        with pytest.raises(BadRequestError, match="use /v1/responses"):
            ask(tools=TOOLS)
        assert "only on OpenAI's Responses API" in turn.calls[-1].call.error


def test_a_refusal_of_something_else_is_not_hidden_by_an_earlier_one(ask, server):
    server.provider = PROFILES["OpenAI"]()
    with pytest.raises(BadRequestError, match="reduce the length"):
        ask("word " * 500, tools=TOOLS)


@pytest.mark.parametrize(
    ("name", "arguments", "sent"),
    [
        ("fare", '{"city": ', ("fare", "{}")),
        ("fare", "[1]", ("fare", "{}")),
        ("get fare<|x|>", '{"a":1}', ("get_fare__x__", '{"a":1}')),
        ("", "", ("_", "{}")),
    ],
)
def test_a_broken_call_goes_back_well_formed(ask, server, turn, name, arguments, sent):
    ask(after_a_call(name, arguments))
    [made] = server.requests[0]["messages"][1]["tool_calls"]
    assert tuple(made["function"].values()) == sent
    assert "broken tool call" in turn.calls[0].call.mends[0]


def test_an_empty_reply_is_not_sent_back(ask, server):
    ask([{"role": "assistant", "content": ""}, *after_a_call()])
    assert server.requests[0]["messages"] == after_a_call()


def test_mistral_gets_a_reply_between_a_result_and_the_next_line(ask, server):
    server.provider = PROFILES["Mistral"]()
    ask([*after_a_call(), {"role": "user", "content": "Well?"}])
    assert roles(server.requests[-1]) == ["user", "assistant", "tool", "assistant", "user"]


def test_anthropic_is_sent_a_schemas_limits_in_words(ask, server):
    server.provider = PROFILES["Anthropic"]()
    ask(response_format=form(minimum=COUNT, more={"type": "array", "items": COUNT}))
    fields = server.requests[-1]["response_format"]["json_schema"]["schema"]["properties"]
    plain = {"type": "integer", "description": "(minimum: 1)"}
    assert fields == {"minimum": plain, "more": {"type": "array", "items": plain}}


@pytest.mark.parametrize(
    ("provider", "left"), [("Anthropic", None), ("DeepSeek", {"type": "json_object"})]
)
def test_a_schema_that_is_refused_goes_in_the_prompt(ask, server, provider, left):
    server.provider = PROFILES[provider]()
    ask(response_format=form(anything={}))
    sent = server.requests[-1]
    assert (sent.get("response_format"), said(sent)) == (left, ["Hi"])
    assert json.loads(system_of(sent).partition("\n")[2])["properties"] == {"anything": {}}


def test_a_required_tool_is_only_offered_where_that_is_refused(ask, server):
    server.provider = PROFILES["DeepSeek"]()
    ask(tools=TOOLS, tool_choice="required")
    assert [request["tool_choice"] for request in server.requests] == ["required", "auto"]


def test_a_model_that_calls_tools_when_it_has_none_is_told_and_then_named(ask, server, turn):
    server.respond = lambda _: Reply("Tool choice is none, but model called a tool", status=400)
    with pytest.raises(BadRequestError):
        ask([{"role": "system", "content": "Brief."}, {"role": "user", "content": "Hi"}])
    told = "Brief.\n\nMake no function call. Write your whole reply as plain text."
    assert list(map(system_of, server.requests)) == ["Brief.", told]
    assert "calls tools when it is offered none" in turn.calls[-1].call.error


def test_two_users_calls_with_one_id_each_get_their_own_reasoning_back(ask, server):
    def thinking(thought):
        made = {"id": "call_0", "function": {"name": "fare", "arguments": "{}"}}
        message = {"reasoning_content": thought, "tool_calls": [made]}
        return Reply(raw=json.dumps({"choices": [{"message": message}]}))

    server.script += [thinking("Ada's"), thinking("Bob's"), call("fare")]
    adas, _ = (ask().choices[0].message.tool_calls for _ in range(2))
    ask([{"role": "assistant", "tool_calls": adas}])
    [sent] = server.requests[-1]["messages"]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["id"]) == ("Ada's", "call_0")
