"""`lessons watch`, on scripts as tutorials write them."""

import json
import os
import textwrap
from types import SimpleNamespace

from agent_lessons.debugger.watch import reach
from agent_lessons.debugger.watch.watched_turn import NO_LINE
from agent_lessons.exercises.scripted import Reply
from agent_lessons.services import endpoint
from agent_lessons.services.models import local_model
from agent_lessons.settings import Endpoint, load_settings
from agent_lessons.storage.log import TurnLog
from harness import call, of_kind, roots, said
from in_process import lessons
import pytest

OPENAI = """
import openai
client = openai.OpenAI()
def user(line):
    return [{"role": "user", "content": line}]
def ask(messages, model="m", **more):
    return client.chat.completions.create(model=model, messages=messages, **more)
def tool_loop(line):
    messages = user(line)
    while (message := ask(messages).choices[0].message).tool_calls:
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "27"}
        messages += [message, result]
    return message.content
"""
AGNO = """
import asyncio
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.tools import tool
def get_fare(city: str) -> str:
    return "27"
agent = Agent(name="Clerk", model=OpenAIChat(id="m"), tools=[get_fare], db=InMemoryDb())
"""
OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
from openinference.instrumentation.agno import AgnoInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
"""


def watch(course, *parts, arguments=(), **options):
    (course.folder / "tutorial.py").write_text("\n".join(map(textwrap.dedent, parts)))
    return course.lessons("watch", "tutorial.py", *arguments, **options)


@pytest.fixture
def settings(course, monkeypatch):
    for name in ("LESSONS_HOME", "LESSONS_CACHE"):
        monkeypatch.setenv(name, course.env[name])
    return load_settings()


@pytest.fixture
def turns(settings):
    """The saved turns, oldest first."""
    log = TurnLog(settings)
    return lambda: [log.turn(entry) for entry in reversed(log.entries())]


def fares(request):
    if request["messages"][-1]["role"] == "tool":
        return f"{said(request)[-3]} costs 27."
    return call("get_fare", city=said(request)[-1])


def test_each_library_is_recorded_sync_and_async_streamed_or_not(course, server, turns):
    result = watch(
        course,
        OPENAI,
        """
        import asyncio, anthropic, litellm
        claude = dict(model="m", max_tokens=9)
        print(ask(user("1")).choices[0].message.content)
        pieces = ask(user("2"), stream=True)
        print("".join(p.choices[0].delta.content or "" for p in pieces if p.choices))
        print(anthropic.Anthropic().messages.create(messages=user("3"), **claude).content[0].text)
        with anthropic.Anthropic().messages.stream(messages=user("4"), **claude) as stream:
            print("".join(stream.text_stream))
        print(litellm.completion("gpt-4o", user("5")).choices[0].message.content)
        pieces = litellm.completion("anthropic/claude-haiku-4-5", user("6"), stream=True)
        print("".join(p.choices[0].delta.content or "" for p in pieces))
        async def main():
            create = openai.AsyncOpenAI().chat.completions.create
            print((await create(model="m", messages=user("7"))).choices[0].message.content)
            messages = anthropic.AsyncAnthropic().messages
            async with messages.stream(messages=user("8"), **claude) as stream:
                print(await stream.get_final_text())
            pieces = await litellm.acompletion("gpt-4o", user("9"), stream=True)
            print("".join([p.choices[0].delta.content or "" async for p in pieces]))
        asyncio.run(main())
        """,
    )
    assert result.out.splitlines() == [f"Reply {n}." for n in range(1, 10)]
    saved = turns()
    assert [(t.said, t.reply, t.error, t.notes, t.reply_call) for t in saved] == [
        (str(n), f"Reply {n}.", "", (NO_LINE,), 1) for n in range(1, 10)
    ]
    assert [turn.calls[0].request for turn in saved] == server.requests
    assert [span.trace_id for span in of_kind(server, "LLM")] == [t.trace_id for t in saved]
    assert {span.project for span in server.spans} == {"tutorial"}
    assert "Recorded 9 turns" in result.err
    assert "Reply 9." in lessons(course, "show", "last").out


def test_a_tool_loop_is_one_turn_also_among_threads(course, server, turns):
    server.respond = fares
    cities = ["Porto", "Porto", "Faro", "Braga"]
    late = "threading.Timer(0.2, tool_loop, [city]).start()"  # after the script's last line
    watch(course, OPENAI, f"import threading\nfor city in {cities}: {late}")
    saved = turns()
    assert sorted((t.said, t.reply) for t in saved) == sorted((c, f"{c} costs 27.") for c in cities)
    for turn in saved:
        assert [step.text for step in turn.steps] == [f'get_fare({{"city": "{turn.said}"}})', "27"]
        assert (len(turn.calls), turn.reply_call) == (2, 2)
    assert (len(roots(server)), len(of_kind(server, "LLM"))) == (4, 8)


def test_an_agno_run_is_one_turn_and_one_trace(course, server, turns):
    server.respond = fares
    watch(
        course,
        AGNO,
        """
        agent.run("Porto")
        list(agent.run("Faro", stream=True))
        async def streamed():
            async for _ in agent.arun("Lagos", stream=True):
                pass
        async def main():
            await asyncio.gather(agent.arun("Braga"), streamed())
        asyncio.run(main())
        """,
    )
    saved = turns()
    assert {t.said: t.reply for t in saved} == {
        city: f"{city} costs 27." for city in ("Porto", "Faro", "Braga", "Lagos")
    }
    for turn in saved:
        assert [made.agent for made in turn.calls] == ["Clerk", "Clerk"]
        kinds = sorted(span.kind for span in server.spans if span.trace_id == turn.trace_id)
        assert kinds == ["AGENT", "LLM", "LLM", "TOOL"]
    assert server.requests[0]["messages"] == [{"role": "user", "content": "Porto"}]


def test_a_workflow_a_memory_and_a_pause_do_not_split_a_turn(course, server, turns):
    server.script += ["Draft.", "Final."] * 4 + [
        "Led.",
        call("get_fare", city="Faro"),
        "Booked.",
        "Hi.",
        "Hi.",
    ]
    watch(
        course,
        AGNO,
        """
        from agno.workflow import Parallel, Step, Workflow
        nameless = Workflow(steps=[Parallel(Step(agent=agent)), Step("b", agent=agent)])
        nameless.run("Write")
        list(nameless.run("Write", stream=True))
        async def main():
            await nameless.arun("Write")
            [event async for event in nameless.arun("Write", stream=True)]
        asyncio.run(main())
        assert nameless.name is None
        from agno.team import Team
        Team(members=[agent], model=agent.model).run("Lead")
        agent.tools = [tool(requires_confirmation=True)(get_fare)]
        paused = agent.run("Book")
        paused.active_requirements[0].confirm()
        agent.continue_run(paused)
        Agent(model=agent.model, db=agent.db, update_memory_on_run=True).run("I am tall")
        """,
    )
    assert [(turn.said, turn.reply, len(turn.calls)) for turn in turns()] == [
        *[("Write", "Final.", 2)] * 4,
        ("Lead", "Led.", 1),
        ("Book", "Booked.", 2),
        ("I am tall", "Hi.", 2),
    ]


@pytest.mark.parametrize(
    "script",
    [
        OPENAI + "OpenAIInstrumentor().instrument()\ntool_loop('Porto'), tool_loop('Faro')",
        AGNO + "AgnoInstrumentor().instrument()\nagent.run('Porto'), agent.run('Faro')",
    ],
    ids=["openai", "agno"],
)
def test_a_script_that_traces_itself_gets_no_span_from_us(course, server, turns, script):
    server.respond = fares
    around = 'trace.get_tracer("mine").start_as_current_span("all").__enter__'
    result = watch(course, OWN_PROVIDER, f"held = {around}\nheld()", script)
    assert "Overriding" not in result.err
    assert len(of_kind(server, "LLM")) == 4
    assert {span.project for span in server.spans} == {"tutorial"}
    assert "turn" not in {span.name for span in server.spans}
    saved = turns()  # two turns in one trace
    assert [(turn.said, len(turn.calls)) for turn in saved] == [("Porto", 2), ("Faro", 2)]
    assert all(turn.link.endswith(server.spans[0].trace_id) for turn in saved)


def test_the_script_keeps_its_arguments_streams_siblings_and_exit_status(course):
    folder = course.folder / "a tutorial"
    folder.mkdir()
    (folder / "sibling.py").write_text("NAME = 'sibling'")
    (folder / "main.py").write_text(
        "import json, sys, sibling\n"
        "print(json.dumps([__name__, sibling.NAME, sys.argv, input()]))\n"
        "sys.exit(7)"
    )
    (folder / ".env").write_text("OPENAI_MODEL=a-name-that-a-lesson-would-refuse")
    command = [os.path.join("a tutorial", "main.py"), "--", "--help", "a b"]  # noqa: PTH118
    result = course.lessons("watch", *command, stdin="typed\n", LESSONS_ENV_FILE="")
    assert (json.loads(result.out), result.status) == (["__main__", "sibling", command, "typed"], 7)


def test_an_exception_keeps_its_traceback_and_the_unfinished_turn_is_saved(course, server, turns):
    server.respond = fares
    to_a_file = "import sys\nsys.stderr = open('err.txt', 'w', buffering=1)"
    result = watch(course, OPENAI, to_a_file, "ask(user('Porto'))\nopen('missing.txt')")
    first, frame, *rest = (course.folder / "err.txt").read_text().splitlines()
    assert (result.status, first) == (1, "Traceback (most recent call last):")
    assert "tutorial.py" in frame
    assert any(line.startswith("FileNotFoundError") for line in rest)
    [turn] = turns()
    assert (turn.reply, turn.error) == ('get_fare({"city": "Porto"})', "")


def test_nothing_is_mended_retries_are_one_turn_and_a_key_stays_out(course, server, turns):
    key = "sk-written-in-the-script-0123"
    busy, thinks = Reply("Busy", status=503, once=True), "<think>Hm.</think>Yes."
    server.script += [busy, thinks, Reply(f"Bad key {key}", status=401), Reply("One", finish=None)]
    result = watch(
        course,
        OPENAI,
        f"""
        client = openai.OpenAI(api_key="{key}")
        print(ask(user("a")).choices[0].message.content)
        try:
            ask(user("b"))
        except openai.AuthenticationError:
            left_open = ask(user("c"), stream=True)
            next(left_open)
        """,
    )
    assert (result.status, result.out) == (0, f"{thinks}\n")
    retried, refused, unread = turns()
    assert ([made.failed for made in retried.calls], retried.error) == ([True, False], "")
    assert "refused the key" in refused.error
    assert unread.notes == (NO_LINE, "The script did not read the reply to its end.")
    assert key not in f"{refused}{[span.source for span in server.spans]}"


def test_a_local_server_that_lacks_the_model_answers_with_its_own(course, server, turns):
    lacks = Reply("model 'gpt-4o' not found", status=404)
    server.respond = lambda request: "Hi." if request["model"] == "scripted" else lacks
    result = watch(course, OPENAI, "ask(user('a'), 'gpt-4o'), ask(user('b'), 'gpt-4o')")
    assert [request["model"] for request in server.requests] == ["gpt-4o", "scripted", "scripted"]
    assert result.err.count("has no gpt-4o, so scripted answers") == 1
    assert [(turn.reply, turn.calls[-1].model) for turn in turns()] == [("Hi.", "scripted")] * 2


@pytest.mark.parametrize("blank", [["OPENAI"], ["OPENAI", "ANTHROPIC"]], ids=["lazily", "at once"])
def test_the_courses_model_answers_whatever_model_and_key_are_named(course, server, turns, blank):
    launcher = course.folder / "with_a_local_model.py"
    launcher.write_text(
        f"import {local_model.__name__} as local\nfrom agent_lessons.cli.main import main\n"
        "def ensure_running(_):\n"
        f"    local.httpx2.get('{server.url}/health')\n"
        f"    return local.Endpoint('{server.url}/v1', 'ours', 'small')\n"
        "local.ensure_running = ensure_running\n"
        "main()"
    )
    script = OPENAI + "client = openai.OpenAI(api_key='sk-...')\nask(user('a'), 'gpt-4o')"
    script += "\nask(user('b'), 'small')"
    script += """
import contextlib
for line in "cd":
    with contextlib.suppress(openai.NotFoundError):  # the scripted server has no such API
        client.responses.create(model="small", input=line)
"""
    (course.folder / "tutorial.py").write_text(script)
    unset = {f"{api}_BASE_URL": "" for api in blank}
    result = course.script(launcher, "watch", "tutorial.py", timeout=60, **unset)
    assert "has no gpt-4o, so small answers" in result.err
    assert [request["model"] for request in server.requests] == ["small", "small"]
    assert result.err.count("only part of the Responses API") == 1
    assert server.headers[0]["authorization"] == "Bearer ours"
    assert turns()[0].calls[0].local


def test_the_settings_that_lessons_env_printed_get_no_false_note(course, monkeypatch):
    started = SimpleNamespace(last_started=lambda: SimpleNamespace(key="the-local-key"))
    monkeypatch.setattr(reach, "started_services", lambda _: [started])
    course.env["OPENAI_API_KEY"] = "the-local-key"
    settings = reach.with_ours_recognised(course.settings())
    local = Endpoint("", "the-local-key", "small")
    assert endpoint.describe(settings, "openai", local) == "small, running on this machine"


def test_a_missing_file_is_named_before_anything_starts(course):
    result = lessons(course, "watch", "nowhere.py")
    assert (result.status, "nowhere.py does not exist" in result.err) == (2, True)
    assert not course.home.exists()


def test_a_lesson_is_recorded_once_however_it_imports_the_course(course, server, turns):
    chat = """
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat
    with al.start(__file__) as lesson:
        lesson.chat(Agent(model=OpenAIChat(id="m")))
    """
    course.write("ours.py", "from agent_lessons import start")
    for module in ("agent_lessons", "ours"):
        watch(course, f"import {module} as al", chat, stdin=f"{module}\n")
    assert [turn.said for turn in turns()] == ["agent_lessons", "ours"]
    assert len({span.span_id for span in roots(server)}) == 2


def test_nothing_is_dropped_between_a_scripts_separate_conversations(course, server, turns):
    watch(
        course,
        OPENAI,
        """
        one, other = [], []
        for n, chat in enumerate([one, other, one, [], other, []]):
            chat += user(f"line {n}")
            chat.append({"role": "assistant", "content": ask(chat).choices[0].message.content})
        ask(one[2:] + user("short"))
        """,
    )
    *calls, windowed = (turn.calls[0] for turn in turns())
    assert [made.dropped for made in calls] == [()] * 6
    assert [message.mark for message in calls[4].messages] == ["replayed", "replayed", "new"]
    assert [message.content for message in windowed.dropped] == ["line 0", "Reply 1."]
