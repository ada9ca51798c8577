"""`lessons replay`, on turns that real lessons saved."""

import json

from agent_lessons.debugger.replay.changes import changed
from agent_lessons.exercises.scripted import Reply, Server
from agent_lessons.kit.errors import UsageError
from harness import call, of_kind, roles, roots, said
import pytest

LINES = ("My seat is 47.", "What is my seat?")


def replayed(course, *flags, **settings):
    result = course.lessons("replay", "last", *flags, "--json", **settings)
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize("lesson", ["10", "03"])
def test_the_saved_body_goes_again_with_only_the_change(course, server, lesson):
    server.script += ["OK.", "Seat 47.", "Seat [bold]12\x1b[2J."]
    course.run(lesson, *LINES)
    before, original = course.turns(), server.requests[-1]
    result = course.lessons("replay", "last", "--set", "2=Seat 12.", "--without", 3)

    sent = server.requests[-1]
    assert said(sent) == ["Seat 12.", "What is my seat?"]
    assert sent | {"messages": []} == original | {"messages": []}
    lines = result.out.splitlines()
    assert any("Seat 47." in line and r"Seat [bold]12\x1b[2J." in line for line in lines)
    assert [line[0] for line in lines if "user" in line or "assistant " in line][-4:] == list(
        "-+- "
    )
    assert max(len(line) for line in lines if "://" not in line) <= 80
    assert course.turns() == before
    assert "original's" not in result.err


def test_times_groups_the_replies_and_each_is_a_trace_that_names_the_original(course, server):
    server.script += ["Heads", "Tails", "Heads", "Tails"]
    course.run("09", "Toss a coin")
    [turn] = course.turns()
    server.spans.clear()
    found = replayed(course, "--times", 3, "--model", "another")
    assert found["groups"] == [{"reply": "Tails", "times": 2}, {"reply": "Heads", "times": 1}]
    assert [request["model"] for request in server.requests[1:]] == ["another"] * 3
    assert [span.trace_id for span in roots(server)] == [r["trace_id"] for r in found["replies"]]
    for span in roots(server):
        assert json.loads(span.attributes["metadata"])["replay_of"] == turn.trace_id
        assert (span.project, span.attributes["user.id"]) == (turn.lesson, "ada")
    llm = of_kind(server, "LLM")[0].attributes
    assert llm["llm.input_messages.1.message.content"] == "Toss a coin"


def test_half_a_tool_exchange_takes_the_other_half_and_a_new_call_is_not_run(course, server):
    server.script += [call("get_fare", city="Porto"), "27.", call("book_ticket", city="Faro")]
    course.run("12", "How much to Porto?")
    result_number = len(server.requests[-1]["messages"])
    result = course.lessons("replay", "last", "--without", result_number)
    assert roles(server.requests[-1]) == roles(server.requests[0])
    assert f"Message {result_number - 1} went too" in result.err
    assert "book_ticket(" in result.out
    assert "never runs it" in result.out
    assert len(server.requests) == 3
    assert not (course.home / "files" / "bookings.txt").exists()


def test_it_goes_to_todays_endpoint_and_a_refusal_shows_no_key(course, server):
    course.run("09", "hello")
    key = "sk-test-0123456789abcdef"
    with Server("From elsewhere.", Reply(f"Bad key {key}", status=401)) as other:
        today = {"OPENAI_BASE_URL": f"{other.url}/v1", "OPENAI_MODEL_ID": "new"}
        found = replayed(course, **today)
        assert found["replies"][0]["reply"] == "From elsewhere."
        assert other.requests[0]["model"] == "new"
        assert "not the original's" in found["notes"][0]
        result = course.lessons("replay", "last", "--times", 5, OPENAI_API_KEY=key, **today)
    assert (result.status, len(other.requests), len(server.requests)) == (1, 2, 1)
    assert "Check OPENAI_API_KEY" in result.err
    assert key not in result.out + result.err + repr([span.source for span in server.spans])
    assert "from 1 to 1" in course.lessons("replay", "last", "--call", 2).err


USE = {"type": "tool_use", "id": "a", "name": "fare", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "27"}
ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief."}],
    "messages": [
        {"role": "user", "content": "Fare?"},
        {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [RESULT]},
    ],
}
RESPONSES = {
    "input": [
        {"role": "user", "content": "Fares?"},
        *({"type": "function_call", "call_id": i, "name": "fare", "arguments": "{}"} for i in "ab"),
        *({"type": "function_call_output", "call_id": i, "output": "27"} for i in "ab"),
    ]
}


def test_each_api_keeps_its_own_shape():
    assert changed(ANTHROPIC, [1, 3], []).request == {"messages": ANTHROPIC["messages"][:1]}
    request = changed(ANTHROPIC, [], [(1, "Be rude."), (4, "99")]).request
    assert request["system"] == [{"type": "text", "text": "Be rude."}]
    assert request["messages"][2]["content"] == [RESULT | {"content": "99"}]
    assert RESULT["content"] == "27"
    assert changed(RESPONSES, [5], []).without == [2, 3, 4, 5]
    assert changed(RESPONSES, [], [(4, "99")]).request["input"][3]["output"] == "99"


@pytest.mark.parametrize(
    ("without", "texts", "words"),
    [([5], [], "has 4 messages"), ([3], [(4, "x")], "is left out"), ([2, 3], [], "nothing to")],
)
def test_a_change_that_cannot_be_made_is_named(without, texts, words):
    with pytest.raises(UsageError, match=words):
        changed(ANTHROPIC, without, texts)


def test_replace_changes_words_in_messages_arguments_and_descriptions(course, server):
    server.script += [call("get_fare", city="Porto"), "27."]
    course.run("12", f"{'Well, ' * 80}how much to Porto?")
    original = json.dumps(server.requests[-1])
    changes = ["--replace", "Porto", 'São "B"', "--replace", "ticket", "pass"]
    screen = course.lessons("replay", "last", *changes).out
    sent = server.requests[-1]
    assert "Porto" not in json.dumps(sent)
    [asked] = sent["messages"][-2]["tool_calls"]
    assert json.loads(asked["function"]["arguments"]) == {"city": 'São "B"'}
    assert "ticket" in original.replace("book_ticket", "")
    assert "ticket" not in json.dumps([t["function"]["description"] for t in sent["tools"]])
    assert "book_ticket" in [tool["function"]["name"] for tool in sent["tools"]]
    assert 'São "B"?' in " ".join(screen.split())  # though it is far into a long message


def test_replace_reaches_each_apis_calls_and_names_words_that_are_not_there():
    use = {"type": "tool_use", "id": "7", "name": "find", "input": {"order": 7}}
    result = {"type": "tool_result", "tool_use_id": "7", "content": "Order 7"}
    messages = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    request = {"system": "Rule 7", "messages": messages}
    assert changed(request, [], [], [("7", "8")]).request == {
        "system": "Rule 8",
        "messages": [
            {"role": "assistant", "content": [use | {"input": {"order": 8}}]},
            {"role": "user", "content": [result | {"content": "Order 8"}]},
        ],
    }
    made = {"type": "function_call", "name": "find", "arguments": '{"order": 7}'}
    [entry] = changed({"input": [made]}, [], [], [("7", "8")]).request["input"]
    assert entry == made | {"arguments": '{"order": 8}'}
    for absent in ("user", "rule", ""):
        with pytest.raises(UsageError, match="changes nothing"):
            changed(request, [], [], [(absent, "x")])
