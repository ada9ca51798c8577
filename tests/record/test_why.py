"""/why gives one verdict, with its evidence, claims no more than is proved, and calls no model."""

from dataclasses import replace
import json

from agent_lessons.exercises.scripted import Reply
from agent_lessons.record.bodies import call_of
from agent_lessons.record.record import Message, ToolCall, Turn
from agent_lessons.record.why import find, why
from harness import call, facts
import pytest

WITH_A_PRE_HOOK = """
    from agent_lessons import model_settings, start
    from agno.agent import Agent
    from agno.models.openai.like import OpenAILike
    from openinference.instrumentation.agno import AgnoInstrumentor

    with start(__file__, stores=True) as lesson:
        AgnoInstrumentor().instrument()
        checker = Agent(name="Checker", model=OpenAILike(**model_settings()))
        agent = Agent(
            name="Assistant",
            model=OpenAILike(**model_settings()),
            db=lesson.db,
            session_id=lesson.session_id,
            add_history_to_context=True,
            pre_hooks=[lambda run_input: checker.run("Is this polite?")],
        )
        lesson.chat(agent)
"""


def verdicts(result):
    names = ("Sent.", "Not sent.", "Never said.", "Cannot tell.")
    return [line for line in result.err.splitlines() if line.startswith(names)]


def test_never_said_not_sent_and_only_in_the_question(course, server):
    lines = ["/why 47", "I have 47", "What is my seat?", "/why zebra", "/why 47", "/why SEAT"]
    result = course.run("09", *lines)
    assert verdicts(result) == [
        "Cannot tell. This session has no turn yet.",
        "Never said. It is in none of your earlier turns, and none of your memories.",
        "Not sent. The request had no history: it stood alone.",
        "Never said. Except in the question itself, which was sent as message 2.",
    ]
    assert "you, in turn 1: I have 47" in result.err
    assert len(server.requests) == 2


def answered(said, sent, *calls, **request):
    messages = [{"role": "user", "content": sent}]
    made = call_of({"messages": messages, **request}, "")
    asks = replace(made, reply=Message("assistant", "", tuple(map(ToolCall, calls))))
    return Turn(said, "No idea.", (asks, made), reply_call=2)


@pytest.mark.parametrize("sent", ["{} Be brief.", "Question: {}", "A\n{}\nB"])
def test_a_word_of_the_question_was_never_said_though_the_lesson_adds_to_the_line(sent):
    verdict = why("seat", answered("My seat?", sent.format("My seat?")), [], memories=False)
    assert (verdict.name, verdict.reason[:22]) == ("never said", "Except in the question")


@pytest.mark.parametrize("shape", [dict, lambda **named: {"type": "function", "function": named}])
def test_a_tool_that_was_offered_and_not_called_is_named(shape):
    tools = [shape(name="get_fare"), shape(name="get_time")]
    verdict = why("27", answered("Fare?", "Fare?", "get_time({})", tools=tools), [], False)
    assert verdict.reason.endswith("It was offered get_fare, and did not call it.")
    assert "give it a tool" not in verdict.advice
    assert "give it a tool" in why("27", answered("Fare?", "Fare?"), [], False).advice


def test_it_works_in_a_lesson_with_its_own_loop(course):
    assert "Sent. It was in message 2 of 4" in course.run("03", "Seat 47", "Seat?", "/why 47").err


def test_another_session_of_mine_but_never_another_users(course):
    course.run("10", "Seat 47", flags=["--session", "monday"])
    course.run("10", "Seat 99", flags=["--user", "bo"])
    result = course.run("10", "Seat?", "/why 47", "/why 99")
    assert "Not sent. It was said in another session." in result.err
    assert "you, in session monday of 10-session-history: Seat 47" in result.err
    assert verdicts(result)[1].startswith("Never said.")


def test_a_resumed_session_is_judged_on_its_saved_last_turn(course):
    course.run("10", "Seat 47", "Seat?")
    assert "Sent. It was in message 2 of 4" in course.run("10", "/why 47", flags=["--continue"]).err


def test_out_of_the_window_names_the_option_to_change(course):
    err = course.run("15", "Seat 47", "two", "three", "Seat?", "/why 47").err
    assert "Not sent. The request had only 2 earlier turns" in err
    assert "num_history_runs" in err


def test_memories_are_judged_on_the_assistants_request_and_not_the_extractors(course, server):
    server.script += ["Hi.", facts(home="Braga"), "No idea.", facts()]
    result = course.run("11", "In Braga, in seat 47", "/new", "Where?", "/why 47", "/why Braga")
    assert verdicts(result)[0] == "Not sent. It was not kept as a memory."
    assert verdicts(result)[1].startswith("Sent. It was in message 1 of 2")
    assert "reword Helpful Assistant's instructions" in result.err


def test_the_call_that_wrote_the_reply_is_judged_and_not_a_hooks(course):
    result = course.run(course.write("hooked.py", WITH_A_PRE_HOOK), "Seat 47", "Seat?", "/why 47")
    assert verdicts(result)[0].startswith("Sent. It was in message 1 of 3")
    assert course.turns()[-1].reply_call == 2


def test_for_a_team_it_says_who_was_told(course, server):
    server.script += [call("delegate_task_to_member", member_id="food", task="Name a dish"), "Cod."]
    result = course.run("14", "I am vegan. What should I eat?", "/why vegan")
    assert verdicts(result) == ["Not sent. Food Expert wrote the reply, and was not told."]
    assert "  Told: Leader\n  Not told: Food Expert\n" in result.err


def test_a_failed_turn_proves_nothing_and_is_never_replayed(course, server):
    server.script.append(Reply("boom", status=400))
    assert verdicts(course.run("10", "Seat 47", "/why 47", "Seat?", "/why 47")) == [
        "Cannot tell. The last turn failed, so no request wrote a reply.",
        "Not sent. That turn failed, so it was left out of the history.",
    ]


def test_a_server_that_read_only_part_leaves_it_open(course, server):
    short_count = {"choices": [{"message": {"content": "Eh?"}}], "usage": {"prompt_tokens": 40}}
    server.script += ["OK.", Reply(raw=json.dumps(short_count))]
    result = course.run("04", "Seat 47. " + "So on. " * 100, "Seat?", "/why 47")
    assert verdicts(result)[0].startswith("Cannot tell.")
    assert result.err.count("OLLAMA_CONTEXT_LENGTH") == 2


@pytest.mark.parametrize(
    ("text", "wanted", "found"),
    [("a message", "age", False), ("470", "47", False), ("Seats", "seat", True), ("a(", "(", True)],
)
def test_a_word_inside_another_is_no_evidence(text, wanted, found):
    assert bool(find(text, wanted)) == found
