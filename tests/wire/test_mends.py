"""Schemas that a server refuses, arguments of the wrong type, and what is trimmed to fit."""

import json

from agent_lessons.exercises.scripted import Reply, tokens_in
from agent_lessons.wire import quirks, refusals
from agent_lessons.wire.arguments import as_the_schema_asks
from harness import booking, call, of_kind, said, system_of
from hypothesis import given
from hypothesis import strategies as st
from providers import PROFILES, use
import pytest
from releases import SECOND, lesson_of

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TEXTS = {"type": "array", "items": TEXT}
MAYBE_WHOLE = {"anyOf": [WHOLE, {"type": "null"}]}
ORDERS = """
    from agent_lessons import OpenAIChat, start
    from agno.agent import Agent

    def find(order: str, cities: list[str]) -> str:
        return repr((order, cities))

    with start(__file__) as lesson:
        lesson.chat(Agent(model=OpenAIChat(id="m"), tools=[find]))
"""


def accepted(provider, body):
    """The body that gets through, after as many refusals as teach something."""
    profile, model = PROFILES[provider](), object()
    while True:
        sent, mends = quirks.mended(model, body)
        if not isinstance(refusal := profile.read(sent), Reply):
            return sent
        words = refusal.raw or refusal.text
        assert quirks.learn(model, body, words, mends), words


def asking_for(**fields):
    schema = {"type": "object", "properties": fields}
    form = {"type": "json_schema", "json_schema": {"name": "Form", "schema": schema}}
    return {"messages": [{"role": "user", "content": "Hi"}], "response_format": form}


def test_anthropic_is_sent_the_schema_with_its_limits_in_words(course, server):
    use("Anthropic", course, server)
    server.respond = lambda _: booking("Porto")
    with course.driven(lesson_of(SECOND, "07")) as lesson:
        turn = lesson.say("One to Porto")
    refused, taken = (json.dumps(request["response_format"]) for request in server.requests)
    assert ('"minimum"' in refused, '"minimum"' in taken, "minimum: 1" in taken) == (
        True,
        False,
        True,
    )
    assert (turn.error, len(turn.calls[-1].mends)) == ("", 1)


def test_max_tokens_is_renamed_only_where_it_is_refused():
    asked = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    assert accepted("OpenAI", asked | {"max_tokens": 9}) == asked | {"max_completion_tokens": 9}
    assert accepted("Mistral", asked | {"max_tokens": 9}) == asked | {"max_tokens": 9}


def test_a_field_that_is_named_like_a_limit_stays():
    schema = accepted("Anthropic", asking_for(minimum=WHOLE | {"minimum": 1}))["response_format"]
    assert schema["json_schema"]["schema"]["properties"]["minimum"]["type"] == "integer"


def test_a_schema_that_has_no_plain_form_goes_in_the_prompt():
    sent = accepted("Anthropic", asking_for(anything={}))
    assert "response_format" not in sent
    assert ('"anything": {}' in system_of(sent), said(sent)) == (True, ["Hi"])


def test_requests_that_are_refused_side_by_side_all_try_the_same_mend():
    model, body, refusal = (
        object(),
        asking_for(city=TEXT),
        "This response_format type is unavailable",
    )
    assert [quirks.learn(model, body, refusal, made=[]) for _ in range(4)] == [True] * 4
    assert quirks.mended(model, body)[0]["response_format"] == {"type": "json_object"}


def test_where_only_any_json_is_taken_the_prompt_and_the_span_have_the_schema(course, server):
    use("DeepSeek", course, server)
    server.script += ["Hello.", '{"summary": "The user is tall."}', "Yes.", '{"summary": "Tall."}']
    result = course.run("15", "I am tall", "Am I?", flags=["--builtin"])
    assert (result.status, result.out) == (0, "Hello.\nYes.\n"), result.err
    assert "The user is tall." in system_of(server.requests[-2])
    assert server.requests[-1]["response_format"] == {"type": "json_object"}
    prompt = system_of(server.requests[-1])
    assert '"summary"' in prompt.partition("fits this schema")[2]
    assert of_kind(server, "LLM")[-1].attributes["llm.input_messages.0.message.content"] == prompt


def test_the_doctor_tries_a_schema_as_demanding_as_the_lessons(course, server):
    def respond(request):
        if "minimum" in json.dumps(request.get("response_format")):
            return Reply("No limits here", status=400)
        asks = request.get("tools") and len(request["messages"]) == 1
        return call("get_fare", city="Porto") if asks else '{"city": "Porto"}'

    server.respond = respond
    assert "A schema failed" in course.lessons("doctor").out


def test_a_refusal_in_place_of_json_is_quoted(course, server):
    message = {"content": None, "refusal": "I cannot help with that."}
    server.script.append(Reply(raw=json.dumps({"choices": [{"message": message}]})))
    result = course.run(lesson_of(SECOND, "07"), "Something else")
    assert 'The model refused to answer: "I cannot help with that"' in result.err
    assert (result.status, "Invalid JSON" in result.err) == (1, False)


def test_a_model_that_calls_tools_when_it_has_none_is_told_and_then_named(course, server):
    server.respond = lambda _: Reply("Tool choice is none, but model called a tool", status=400)
    result = course.run("05", "To Porto?")
    first, second = map(system_of, server.requests)
    assert second == f"{first}\n\nMake no function call. Write your whole reply as plain text."
    assert "calls tools when it is offered none" in result.err


def test_a_request_over_the_plans_allowance_is_trimmed_and_not_waited_for(course, server):
    too_large = Reply("Request too large: 950 tokens, and this plan allows 900 per min", status=429)
    server.respond = lambda request: too_large if tokens_in(request) > 150 else "OK."
    result = course.run("04", "one " * 80, "two " * 80, "three " * 200)
    assert (result.out, "went unsent" in result.err) == ("OK.\nOK.\n", True)
    assert "than your plan allows, even with no earlier turn" in result.err
    assert ("Wait a moment" in result.err, server.retries) == (False, [])
    assert not refusals.is_too_long(429, "Rate limit reached: too many tokens in this minute")


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_loops_turns_are_trimmed_whole_and_its_example_stays(course, server, api):
    def respond(request):
        if len(said(request)) > 8 + 2 * 4 + 1:  # the example, two turns, and a question
            return Reply("prompt is too long", status=400)
        return "Answer: 27" if "Observation" in said(request)[-1] else "Action: lookup: Porto"

    server.respond = respond
    lesson = course.edited(lesson_of(SECOND, "05"), 'Final = "openai"', f'Final = "{api}"')
    result = course.run(lesson, *(f"Question {n}" for n in range(5)))
    assert result.out == "27\n" * 5, result.err
    example = said(server.requests[0])[:8]
    for request in server.requests:
        assert said(request)[:8] == example
        assert said(request)[8].startswith("Question")
    assert said(server.requests[-1])[8] == "Question 3"


def test_a_tool_runs_on_arguments_of_another_type_and_the_record_says_so(course, server):
    server.script.append(call("find", order=1004, cities='["Porto", "Faro"]'))
    with course.driven(course.write("orders.py", ORDERS)) as lesson:
        turn = lesson.say("Find it")
    assert said(server.requests[1])[-1] == "('1004', ['Porto', 'Faro'])"
    assert '"order": 1004' in turn.calls[0].mends[0]


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        (TEXT, 1004, "1004"),
        (TEXT, ["Porto"], "Porto"),
        (WHOLE, "3", 3),
        (WHOLE, "3.0", 3),
        (MAYBE_WHOLE, "null", None),
        ({"type": ["number", "null"]}, "2.5", 2.5),
        ({"type": "boolean"}, "False", False),
        (TEXTS, "New York", ["New York"]),
        (TEXTS, [1, "2"], ["1", "2"]),
        ({"type": "object", "properties": {"n": WHOLE}}, '{"n": "1"}', {"n": 1}),
    ],
)
def test_a_plain_meaning_is_mended(schema, written, meant):
    mended = as_the_schema_asks(json.dumps({"x": written}), object_of(schema))
    assert mended == json.dumps({"x": meant})


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (TEXT, "null"),
        (TEXT, None),
        (TEXT, ["Porto", "Faro"]),
        (WHOLE, 2.5),
        (WHOLE, True),
        (WHOLE, "three"),
        ({"type": "number"}, "NaN"),
        ({"type": "boolean"}, 1),
        (TEXTS, "Porto, Faro"),
        (TEXTS, "Porto and Faro"),
        (TEXTS, ""),
        ({"anyOf": [WHOLE, TEXT]}, "3"),
        ({"anyOf": [WHOLE, {"$ref": "#/$defs/Code"}]}, "3"),
    ],
)
def test_what_fits_or_would_be_a_guess_is_left_as_written(schema, written):
    arguments = f'{{ "x":{json.dumps(written)}}}'
    assert as_the_schema_asks(arguments, object_of(schema)) == arguments


def object_of(schema):
    return {"type": "object", "properties": {"x": schema}}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('1.e"[]a'),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("x"), inner),
    max_leaves=4,
)


@given(VALUES, st.sampled_from([TEXT, WHOLE, TEXTS, MAYBE_WHOLE, object_of(TEXTS), {}, True]))
def test_mended_arguments_are_json_and_need_no_second_mend(value, schema):
    once = as_the_schema_asks(json.dumps({"x": value}), object_of(schema))
    assert list(json.loads(once)) == ["x"]
    assert as_the_schema_asks(once, object_of(schema)) == once
