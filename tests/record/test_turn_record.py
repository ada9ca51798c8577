"""The record of a turn agrees with the request bodies that the server really received."""

import json

from agent_lessons.exercises.scripted import Reply, tokens_in
from agent_lessons.record.marks import Marks
from agent_lessons.record.record import Call, Message, Turn
from harness import booking, call, facts, of_kind, text_of
from hypothesis import given
from hypothesis import strategies as st
import pytest

SCRIPTS = {
    "02": [],
    "03": [],
    "04": [],
    "05": ["Action: lookup: Porto", "Answer: 27"],
    "06": [call("lookup", city="Porto")],
    "07": [booking()] * 3,
    "08": [call("lookup", city="Porto")],
    "09": [],
    "10": [],
    "11": ["Hi.", facts(height="tall")] * 3,
    "12": [call("get_fare", city="Porto")],
    "13": [call("departures", city="Porto")],
    "14": [call("delegate_task_to_member", member_id="food", task="Lunch?")],
    "15": [],
}
EVERY_SDK = """
    import asyncio

    from agent_lessons import start, turn
    from agno.models.openai import OpenAIChat
    from agno.agent import Agent
    import anthropic, litellm, openai

    def listed(reply, stream):
        return list(reply) if stream else reply

    async def awaited(pending, stream):
        reply = await pending
        return [piece async for piece in reply] if stream else reply

    with start(__file__), start(__file__, api="anthropic"):
        for stream in (False, True):
            asked = {"messages": [{"role": "user", "content": "twö 🚆"}], "stream": stream}
            claude = asked | {"model": "m", "max_tokens": 9, "system": "Be brief."}
            for ask in [
                lambda: listed(openai.OpenAI().chat.completions.create(model="m", **asked), stream),
                lambda: listed(anthropic.Anthropic().messages.create(**claude), stream),
                lambda: listed(litellm.completion(model="openai/m", **asked), stream),
                lambda: listed(litellm.completion(model="anthropic/m", **asked), stream),
                lambda: listed(Agent(model=OpenAIChat(id="m")).run("hi", stream=stream), stream),
                lambda: asyncio.run(awaited(
                    openai.AsyncOpenAI().chat.completions.create(model="m", **asked), stream)),
                lambda: asyncio.run(awaited(
                    anthropic.AsyncAnthropic().messages.create(**claude), stream)),
                lambda: asyncio.run(awaited(
                    litellm.acompletion(model="openai/m", **asked), stream)),
            ]:
                with turn("hi"):
                    ask()
"""


@pytest.mark.parametrize("lesson", SCRIPTS)
def test_every_lesson_saves_what_the_server_received(course, server, lesson):
    server.script += SCRIPTS[lesson]
    assert course.run(lesson, "one {x} <b>", "twö 🚆", "three").status == 0
    turns = course.turns()
    assert len(turns) == 3
    assert all(turn.reply_call for turn in turns)
    calls = {json.dumps(call.request): call for turn in turns for call in turn.calls}
    assert sorted(calls) == sorted(set(map(json.dumps, server.requests)))
    for request in server.requests:
        recorded = calls[json.dumps(request)]
        system = [("system", request["system"])] if "system" in request else []  # Anthropic's
        assert [(m.role, m.content) for m in recorded.messages] == system + [
            (message["role"], text_of(message)) for message in request["messages"]
        ]
        assert recorded.tokens_in == tokens_in(request)
    had_tools = [step.kind for step in turns[0].steps].count("tool")
    assert bool(had_tools) == (lesson in ("05", "06", "08", "12", "13", "14"))


def test_on_four_sdks_streamed_or_not_and_async_too(course, server):
    result = course.run(course.write("sdks.py", EVERY_SDK))
    turns = course.turns()
    assert [turn.reply for turn in turns] == [f"Reply {n}." for n in range(1, 17)], result.err
    assert [call.request for turn in turns for call in turn.calls] == server.requests
    assert [bool(request.get("stream")) for request in server.requests] == [False] * 8 + [True] * 8


def test_a_compressed_tool_result_is_recorded_and_traced_as_it_was_sent(course, server):
    source = """
        from agent_lessons import start
        from agno.models.openai import OpenAIChat
        from agno.agent import Agent
        from agno.compression.manager import CompressionManager
        from openinference.instrumentation.agno import AgnoInstrumentor

        def fare() -> str:
            return "The long result."

        with start(__file__) as lesson:
            AgnoInstrumentor().instrument()
            squeeze = CompressionManager(OpenAIChat(id="m"), compress_tool_results_limit=1)
            options = {"compression_manager": squeeze, "compress_tool_results": True}
            lesson.chat(Agent(model=OpenAIChat(id="m"), tools=[fare], **options))
    """
    server.script += [call("fare"), "Short.", "Done."]
    course.run(course.write("squeezed.py", source), "Fare?")
    [turn] = course.turns()
    assert turn.calls[turn.reply_call - 1].messages[-1].content == "Short."
    assert "The long result" not in str(of_kind(server, "LLM")[-1].attributes)


def test_sent_marks_what_a_stateless_lesson_dropped(course):
    lines = course.run("09", "/sent", "same", "same", "/sent").err.splitlines()
    assert "Nothing has been sent yet. Say something first." in lines
    assert lines[-3:] == [
        "    dropped  user      same",
        "    dropped  assistant Reply 1.",
        "  2 new      user      same",
    ]
    assert any(line.startswith("  1 replayed system") for line in lines)
    assert any("2 messages sent, 2 dropped" in line for line in lines)


@pytest.mark.parametrize("lesson", ["04", "06", "09"])
def test_missing_usage_is_unknown_and_not_zero(course, server, lesson):
    server.script.append(Reply("Hi.", usage=False))
    assert "tokens unknown" in course.run(lesson, "hi").err


@given(st.lists(st.sampled_from("ab"), min_size=1, max_size=8), st.integers(0, 4))
def test_every_earlier_message_is_either_replayed_or_dropped(lines, window):
    marks, history = Marks(), []
    for line in lines:
        sent = history[max(0, len(history) - 2 * window) :]
        question, answer = Message("user", line), Message("assistant", line)
        turn = Turn(line, line, (Call("", "m", (*sent, question), answer),))
        [marked] = marks.marked(turn).calls
        assert [message.mark for message in marked.messages] == ["replayed"] * len(sent) + ["new"]
        assert len(marked.dropped) == len(history) - len(sent)
        history += [question, answer]
