"""The engine runs any kind of runner, many at once, with no terminal."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
import gc
import os
import sys
import threading
from unittest.mock import patch

from agent_lessons import model_settings, start
from agent_lessons.chat.agno_events import follow
from agent_lessons.chat.failures import agno_logged
from agent_lessons.chat.guards import approved
from agent_lessons.chat.turns import Engine
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit import agno_log
from agent_lessons.kit.agents import report_errors, run_to_end
from agent_lessons.kit.history import UNKNOWN, take_back
from agent_lessons.record.events import Approval, Finished, Words, ignore
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.record.record import Step
from agent_lessons.record.session import Session
from agent_lessons.storage.database import open_database
from agent_lessons.storage.log import TurnLog
from agent_lessons.tracing.provider import Tracing
from agno.agent import Agent
from agno.exceptions import InputCheckError
from agno.models.openai.like import OpenAILike
from agno.team import Team
from agno.tools import tool
from agno.workflow import Step as WorkflowStep
from agno.workflow import Workflow
from agno.workflow.types import HumanReview, OnError
from anthropic.types import ToolUseBlock
from harness import call, roots, said
from opentelemetry import trace
import pytest

HEAD = """
    from agent_lessons import start, turn
    from agno.models.openai import OpenAIChat
    from agno.agent import Agent
"""


@pytest.fixture
def engine(course, capfd):
    settings = course.settings()
    with patch.dict(os.environ, course.env, OPENAI_API_KEY="none"), patch.object(sys, "stdin"):
        agno_log.listen(partial(agno_logged, settings, print))
        engine = Engine(Tracing("test", settings), TurnLog(settings))
        yield engine
        engine.tracing.shutdown()
        assert not sys.stdin.mock_calls
    assert capfd.readouterr() == ("", "")


def run(engine, runner, line, session, emit=ignore):
    with engine.turn(turn := OpenTurn(line, emit), session):
        approve = partial(approved, turn)
        follow(runner(line) if callable(runner) else run_to_end(runner, line, approve), turn, 5)
    return turn.record


def agent(**options):
    return Agent(model=OpenAILike(**model_settings()), **options)


def pieces(line):
    yield from ("Reply", " 1.")


RUNNERS = {
    "function": lambda: lambda line: agent().run(line).content,
    "generator": lambda: pieces,
    "agent": agent,
    "team": lambda: Team(model=agent().model, members=[agent(name="member")]),
    "workflow": lambda: Workflow(name="W", steps=[WorkflowStep(name="Draft", agent=agent())]),
}


@pytest.mark.parametrize("kind", RUNNERS)
def test_each_kind_of_runner_gives_events_and_one_saved_turn(engine, course, kind):
    events = []
    turn = run(engine, RUNNERS[kind](), "hi", Session("test", "bo", "s"), events.append)
    assert "".join(event.text for event in events if isinstance(event, Words)) == "Reply 1."
    assert events[-1] == Finished(turn)
    assert (turn.reply, turn.error, turn.user, turn.session) == ("Reply 1.", "", "bo", "s")
    [saved] = course.turns()
    assert (saved.trace_id, saved.calls, saved.steps) == (turn.trace_id, turn.calls, turn.steps)


def test_many_users_at_once_on_one_agent_see_only_their_own_turns(engine, course, server):
    together = threading.Barrier(8)
    server.respond = lambda request: str(together.wait(60))[:0] + f"to {said(request)[-1]}"
    shared = agent(db=open_database(course.settings()), add_history_to_context=True)

    def chat(user):
        session = Session("test", user, "same", stored=True)
        return [
            run(
                engine,
                lambda line: shared.run(line, stream=True, user_id=user, session_id=session.id),
                f"{user}{n}",
                session,
            )
            for n in range(2)
        ]

    with ThreadPoolExecutor(8) as pool:
        for user, (_, second) in zip("abcdefgh", pool.map(chat, "abcdefgh"), strict=True):
            [made] = second.calls
            assert said(made.request) == [f"{user}0", f"to {user}0", f"{user}1"]
    assert len({turn.trace_id for turn in course.turns()}) == 16


@pytest.mark.parametrize("allowed", [True, False, None])
def test_the_front_end_decides_an_approval(engine, server, allowed):
    booked = []

    @tool(requires_confirmation=True)
    def book(city: str) -> str:
        return booked.append(city) or "Booked."

    def front_end(event):
        if isinstance(event, Approval):
            event.allowed = allowed

    server.script.append(call("book", city="Faro"))
    turn = run(engine, agent(tools=[book]), "Book it", Session("test", "bo"), front_end)
    assert (booked, turn.error) == (["Faro"] * bool(allowed), "")


def test_retrievals_and_guards_are_steps(engine):
    def search(line):
        attributes = {"openinference.span.kind": "RETRIEVER"}
        attributes["retrieval.documents.0.document.content"] = "A passage."
        with trace.get_tracer("mine").start_as_current_span("search", attributes=attributes):
            return "Found."

    def guard(run_input):
        raise InputCheckError("Not that.")

    session = Session("test", "bo")
    assert run(engine, search, "hi", session).steps == (Step("retrieval", "search", "A passage."),)
    blocked = run(engine, agent(pre_hooks=[guard]), "hi", session)
    assert blocked.steps == (Step("guard", "Blocked", "Not that."),)


def test_a_failed_step_fails_the_workflow(engine, server):
    def broken(step_input):
        raise ValueError("No such city")

    strict = {"max_retries": 0, "human_review": HumanReview(on_error=OnError.fail)}
    steps = [WorkflowStep(name="Find", executor=broken, **strict), agent(name="Next")]
    turn = run(engine, Workflow(name="W", steps=steps), "hi", Session("test", "bo"))
    assert ("No such city" in turn.error, server.requests) == (True, [])


def test_a_workflow_that_pauses_for_a_review_has_not_succeeded(engine, server):
    review = HumanReview(requires_confirmation=True)
    steps = [WorkflowStep(name="Book", agent=agent(), human_review=review)]
    turn = run(engine, Workflow(name="W", steps=steps), "hi", Session("test", "bo"))
    assert ("paused for approval" in turn.error, server.requests) == (True, []), turn.error


def test_a_tools_exception_is_sent_as_an_error_with_its_kind(engine, server):
    def platform(city: str) -> int:
        return {"porto": 4}[city]

    server.script.append(call("platform", city="braga"))
    run(engine, agent(tools=[platform], tool_hooks=[report_errors]), "hi", Session("test", "bo"))
    assert said(server.requests[1])[-1] == "KeyError: 'braga'"


def test_a_hook_that_raises_fails_the_turn(engine):
    turn = run(engine, agent(post_hooks=[lambda: 1 / 0]), "hi", Session("test", "bo"))
    assert "ZeroDivisionError" in turn.error


def test_a_failed_turn_keeps_anthropics_tool_results_and_drops_a_lessons_own_entries():
    uses = [ToolUseBlock(type="tool_use", id=key, name="book", input={"to": key}) for key in "ab"]
    result = {"type": "tool_result", "tool_use_id": "a", "content": "Booked."}
    history = ["earlier", {"role": "assistant", "content": uses}]
    history += [{"role": "user", "content": [result]}, "half a thought"]
    assert take_back(history, 1) == {'book({"to": "a"})': True, 'book({"to": "b"})': False}
    assert [entry["content"][0]["content"] for entry in history[2:]] == ["Booked.", UNKNOWN]


def test_start_works_again_and_again_under_pytest(course, server):
    file, before = course.write("mine.py", ""), gc.get_threshold()
    with patch.dict(os.environ, course.env):
        for line in ("one", "two"):
            with start(str(file)) as lesson:
                [made] = lesson.ask(agent(), line).calls
            assert said(made.request) == [line]
    assert len(roots(server)) == 2
    assert gc.get_threshold() == before


def test_importing_the_package_leaves_the_garbage_collector_alone(course):
    source = """
        import gc
        state = lambda: (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count())
        before = state()
        from agent_lessons import calculate, start
        print(before == state())
    """
    assert course.python(course.write("plain.py", source)).out == "True\n"


def test_new_starts_a_session_under_lines_ask_and_show(course, server):
    source = """
    with start(__file__, stores=True) as lesson:
        stored = {"db": lesson.db, "session_id": lesson.session_id, "num_history_runs": 2}
        agent = Agent(model=OpenAIChat(id="m"), add_history_to_context=True, **stored)
        for line in lesson.lines():
            lesson.show(lesson.ask(agent, line))
        print(len(agent.get_chat_history()), "messages")
    """
    result = course.run(course.write("mine.py", HEAD + source), "old", "/new", *"abcde")
    assert said(server.requests[1]) == ["a"]
    assert said(server.requests[-1])[::2] == list("cde")
    assert result.out.endswith("10 messages\n")


def test_a_write_that_fails_outside_a_turn_is_named(course):
    source = """
    with start(__file__, stores=True) as lesson:
        with lesson.db.db_engine.begin() as connection:
            connection.exec_driver_sql(
                "CREATE TRIGGER no BEFORE INSERT ON agno_runs BEGIN SELECT RAISE(FAIL, 'x'); END"
            )
        Agent(model=OpenAIChat(id="m"), db=lesson.db).run("hi")
    """
    result = course.run(course.write("mine.py", HEAD + source))
    assert ("was not saved." in result.err, result.status) == (True, 1)


def test_debug_mode_prints_agnos_log(course):
    source = """
    with start(__file__) as lesson:
        lesson.chat(Agent(model=OpenAIChat(id="m"), debug_mode=True))
    """
    result = course.run(course.write("mine.py", HEAD + source), "hi")
    assert ("DEBUG" in result.err, result.out) == (True, "Reply 1.\n")


def test_each_error_and_span_is_taken_for_what_it_is(course, server):
    source = """
    import httpx2
    from opentelemetry import trace
    with start(__file__) as lesson:
        lesson.show(lesson.ask(lambda line: context_size, "hi"))
        with trace.get_tracer("my-mcp-notes").start_as_current_span("mine"):
            pass
        try:
            with start(__file__):
                httpx2.get("http://127.0.0.1:1")
        except httpx2.ConnectError:
            print("my own error")
    """
    result = course.run(course.write("mine.py", HEAD + source))
    assert "NameError at mine.py, line" in result.err
    assert result.out == "my own error\n"
    assert "mine" in [span.name for span in server.spans]


def test_calls_on_the_lessons_own_threads_are_in_its_turn_and_its_trace(course, server):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    import threading
    from openinference.instrumentation.agno import AgnoInstrumentor
    with start(__file__) as lesson, ThreadPoolExecutor(2) as pool:
        AgnoInstrumentor().instrument()
        def ask(line):
            return Agent(model=OpenAIChat(id="m")).run(line).content
        def reply(line):
            (thread := threading.Thread(target=ask, args=[line + "c"])).start()
            thread.join()
            return " ".join(pool.map(ask, [line + "a", line + "b"]))
        lesson.chat(reply)
    """
    course.run(course.write("mine.py", HEAD + source), "1", "2")
    turns = course.turns()
    sent = [sorted(said(made.request)[0] for made in turn.calls) for turn in turns]
    assert sent == [["1a", "1b", "1c"], ["2a", "2b", "2c"]]
    assert {span.trace_id for span in server.spans} == {turn.trace_id for turn in turns}


def test_a_reply_that_ends_in_sys_exit_has_failed(course):
    source = """
    import sys
    def reply(line):
        yield "Half a"
        sys.exit(3)
    with start(__file__) as lesson:
        lesson.chat(reply)
    """
    assert course.run(course.write("mine.py", HEAD + source), "hi").status == 3
    [turn] = course.turns()
    assert "not kept" in turn.error


def test_a_model_error_fails_a_turn_that_awaits_a_whole_reply(engine, server):
    server.script.append(Reply("Out of credit", status=400))
    turn = run(
        engine, lambda line: asyncio.run(agent().arun(line)).content, "hi", Session("t", "b")
    )
    assert "run out of credit" in turn.error
