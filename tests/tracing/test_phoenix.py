"""Against a real Phoenix: starting it, reading traces back, and reset."""

from concurrent.futures import ThreadPoolExecutor
import re
import socket
import sqlite3
import time

from agent_lessons.exercises.scripted import Server
from agent_lessons.kit.errors import UsageError
from agent_lessons.services import phoenix
from agent_lessons.services.background import Service, free_port
from browsers import chromium
from harness import ROOT, facts, phoenix_get, phoenix_url, until
import psutil
import pytest


@pytest.fixture
def traced(course, real_phoenix):
    """A course whose port already has a Phoenix on it, which it is to reuse."""
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=real_phoenix.env["PHOENIX_PORT"])
    return course


def spans_of(course, project, expected, **filters):
    def all_there():
        spans = phoenix_get(phoenix_url(course), f"projects/{project}/spans", **filters)
        return len(spans) == expected and spans

    return until(all_there)


def projects(course):
    return {project["name"] for project in phoenix_get(phoenix_url(course), "projects")}


def reset(course, *arguments, **options):
    return course.script(ROOT / "tools" / "reset_data.py", *arguments, **options)


def test_a_trace_can_be_read_back_and_a_phoenix_that_answers_is_reused(traced):
    result = traced.run("09", "hello")
    [llm] = spans_of(traced, "09-basic-agent", 1, trace_id=result.trace_ids, span_kind="LLM")
    assert llm["attributes"]["llm.input_messages.1.message.content"] == "hello"
    assert llm["attributes"]["llm.token_count.completion"] == 2
    assert "not started by the course" in traced.lessons("status").out
    assert traced.lessons("down").out == "Nothing of ours is running.\n"
    assert "09-basic-agent" in projects(traced)


def test_the_sessions_view_groups_turns_across_a_restart(traced):
    ids = [traced.run("10", line, flags=["--session", "grouped"]).trace_ids[0] for line in "ab"]
    spans_of(traced, "10-session-history", 6, trace_id=ids)
    sessions = phoenix_get(phoenix_url(traced), "projects/10-session-history/sessions")
    [session] = [s for s in sessions if s["session_id"].endswith(":grouped")]
    assert {trace["trace_id"] for trace in session["traces"]} == set(ids)


def test_every_listener_of_phoenix_is_on_loopback(real_phoenix):
    process = Service(real_phoenix.home, "phoenix").running().process()
    listening = [
        connection.laddr.ip
        for member in [process, *process.children(recursive=True)]
        for connection in member.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(listening) == 2  # HTTP and gRPC
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


def test_reset_asks_and_removes_only_what_is_the_courses(traced, server):
    server.script += ["Hi.", facts(height="tall")]
    traced.run("11", "I am tall")
    traced.run("10", "hello", flags=["--session", "s"])
    mine = traced.edited("10", "very short", "terse")
    traced.run(mine, "a conversation of the learner's own")
    until(lambda: {"10-session-history", "11-long-term-memory", "my-copy"} <= projects(traced))
    connection = sqlite3.connect(traced.home / "lessons.db")
    connection.executescript("CREATE TABLE my_table (x); INSERT INTO my_table VALUES (1)")

    for answer, status in [("n\n", 1), ("", 2)]:
        refused = reset(traced, stdin=answer)
        assert "2 conversations" in refused.out
        assert "1 memory" in refused.out
        assert refused.status == status
    assert "memor" not in reset(traced, "--lesson", "10", stdin="y\n").out
    assert "10-session-history" not in projects(traced)
    assert "11-long-term-memory" in projects(traced)
    assert "1 memory" in reset(traced, "--yes").out
    assert not projects(traced) & {"09-basic-agent", "11-long-term-memory"}
    assert reset(traced).out == "There is nothing to remove.\n"
    assert [turn.lesson for turn in traced.turns()] == ["my-copy"]
    named = reset(traced, "--lesson", mine, "--yes").out
    assert all(what in named for what in ("1 conversation", "1 logged turn", "project my-copy"))
    assert "my-copy" not in projects(traced)
    assert connection.execute("SELECT * FROM my_table").fetchall() == [(1,)]
    connection.close()


def test_reset_with_nothing_there_creates_and_starts_nothing(course):
    result = reset(course, PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=str(free_port()))
    assert (result.status, result.out) == (0, "There is nothing to remove.\n")
    assert not course.home.exists()


def test_a_port_held_by_something_else_is_named_with_the_setting(course):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = str(other.getsockname()[1])
        result = course.run("09", "hi", PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=port)
    assert f"Port {port} is held" in result.err
    assert "PHOENIX_PORT" in result.err
    assert result.status == 2


@pytest.mark.slow
def test_two_lessons_start_one_phoenix_and_their_first_traces_arrive(course):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=str(free_port()))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda line: course.run("09", line), "ab"))
    assert sum("Phoenix is starting" in result.err for result in results) == 1
    for result in results:
        assert result.err.index("1 call") < result.err.index("Waiting for Phoenix")
    spans_of(course, "09-basic-agent", 6)
    assert course.lessons("down").out == "Stopped Phoenix.\n"
    assert "Phoenix  stopped" in course.lessons("status").out


@pytest.mark.slow
def test_traces_arrive_though_phoenix_dies_while_the_lesson_waits_for_it(course):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=str(free_port()))
    with course.launch("09", encoding="utf-8") as lesson:
        lesson.stdin.write("hi\n")
        lesson.stdin.close()
        assert any("Waiting for Phoenix" in line for line in lesson.stderr)
        Service(course.home, "phoenix").running().process().kill()
        assert "not arriving" not in lesson.stderr.read()
    spans_of(course, "09-basic-agent", 3)


def test_a_lesson_that_ends_waits_for_a_phoenix_that_is_only_slow(course):
    class Slow(Server):
        def finish_request(self, *arguments):
            time.sleep(3.5)
            super().finish_request(*arguments)

    with Slow() as collector:
        result = course.run("09", "hi", PHOENIX_COLLECTOR_ENDPOINT=collector.url)
        assert len(collector.spans) == 3
    assert "not arriving" not in result.err


@pytest.mark.slow
def test_a_killed_phoenix_is_started_again_and_reset_works_when_it_is_stopped(course, server):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=str(free_port()))
    service = Service(course.home, "phoenix")
    with course.driven("09") as lesson:
        lesson.say("one")
        spans_of(course, "09-basic-agent", 3)
        server.respond = lambda _: service.running().process().kill() or "Killed in mid-turn."
        lesson.say("two")
    spans_of(course, "09-basic-agent", 6)
    course.lessons("down")
    assert "the Phoenix project 09-basic-agent" in reset(course, "--yes").out
    assert not service.running()


@pytest.mark.slow
def test_chromium_opens_a_printed_trace_link(traced):
    from playwright.sync_api import expect

    result = traced.run("09", "A line to find in the browser")
    spans_of(traced, "09-basic-agent", 3, trace_id=result.trace_ids)
    with chromium() as context:
        page = context.new_page()
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(re.search(r"http\S+/traces/\w+", result.err)[0])
        for words in ("A line to find in the browser", "OpenAILike.invoke_stream"):
            expect(page.get_by_text(words).first).to_be_visible(timeout=90_000)
    assert all(url.startswith(phoenix_url(traced)) for url in asked if url.startswith("http"))


def test_another_logins_phoenix_is_not_sent_this_ones_traces(course, monkeypatch):
    with Server() as theirs:  # it answers as a Phoenix does
        course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=theirs.url.rpartition(":")[2])
        assert not phoenix.ensure_started(course.settings())
        monkeypatch.setattr(psutil, "process_iter", lambda fields: [])  # no process of ours listens
        with pytest.raises(UsageError, match="another login's"):
            phoenix.ensure_started(course.settings())
