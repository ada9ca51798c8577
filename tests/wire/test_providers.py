"""A chat, a tool call, a schema and an overflow through each provider, from scratch and in Agno."""

import json
import re
from urllib.parse import urlsplit

from agent_lessons.exercises.scripted import Reply
from agent_lessons.settings import NAMES, addresses
from harness import ROOT, booking, call, facts, roles, roots, said, text_of
from providers import PROFILES, THOUGHT, calls, use
import pytest

LONG_LINES = [
    f"Part {n}. " + "The morning train leaves from platform two. " * 20 for n in range(10)
]


TOOLS_AND_HISTORY = """
    from agent_lessons import OpenAIChat, model_id, start
    from agno.agent import Agent

    def get_fare(city: str) -> str:
        return str({"Porto": 27, "Faro": 23, "Braga": 34}[city])

    with start(__file__, stores=True) as lesson:
        stored = {"db": lesson.db, "session_id": lesson.session_id, "user_id": lesson.user_id}
        history = {"add_history_to_context": True, "num_history_runs": 99}
        model = OpenAIChat(id=model_id())
        lesson.chat(Agent(model=model, description="Brief.", tools=[get_fare], **stored, **history))
"""


def each_provider(quick=()):
    """Each case starts a lesson, so the quick tests take only one or two of each kind of quirk."""
    marked = [pytest.param(n, marks=[] if n in quick else pytest.mark.slow) for n in PROFILES]
    return pytest.mark.parametrize("provider", marked)


def agent_with_tools_and_history(course):
    return course.write("travel.py", TOOLS_AND_HISTORY)


def converse(provider, course, server, lesson, tool):
    """One run: a chat, a refusal, two calls at once, a third after them, and then an overflow."""
    use(provider, course, server)
    at_once = Reply(calls=[(tool, json.dumps({"city": city})) for city in ("Porto", "Faro")])
    refusal = Reply("The moon is in the wrong phase", status=400)
    server.script += ["Hello there.", refusal, at_once, call(tool, city="Braga"), "Faro is least."]
    server.respond = lambda request: f"Noted {said(request)[-1].split('.')[0]}."
    result = course.run(lesson, "Hello", "Refuse this", "Which is cheapest?", *LONG_LINES)

    noted = [f"Noted Part {n}." for n in range(len(LONG_LINES))]
    assert result.out.splitlines() == ["Hello there.", "Faro is least.", *noted], result.err
    assert [root.failed for root in roots(server)] == [False, True] + [False] * (1 + len(noted))
    [explained] = [line for line in result.err.splitlines() if refusal.text in line]
    assert "{" not in explained

    *_, answered = (r for r in server.requests if r["messages"][-1]["role"] == "tool")
    results = [message for message in answered["messages"] if message["role"] == "tool"]
    assert [re.search(r"\d+", text_of(message))[0] for message in results] == ["27", "23", "34"]
    assert "|Hello|Hello there.|" in "|".join(["", *said(answered)])
    if provider == "DeepSeek":
        assert {m["reasoning_content"] for m in answered["messages"] if calls(m)} == {THOUGHT}
    for request in server.requests:  # however it was trimmed, each call still has its result
        messages = request["messages"]
        asked = [made["id"] for message in messages for made in calls(message)]
        assert asked == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
        assert roles(request)[:2] == ["system", "user"]

    truncates = provider == "Ollama"
    assert ("OLLAMA_CONTEXT_LENGTH" in result.err) == truncates
    if not truncates:
        assert "went unsent" in result.err
        assert LONG_LINES[0].strip() not in said(server.requests[-1])


@each_provider(quick=["OpenAI", "Groq", "Mistral", "Ollama"])
def test_a_chat_tools_and_an_overflow_from_scratch(provider, course, server):
    converse(provider, course, server, "06", "lookup")


@each_provider(quick=["Gemini", "DeepSeek", "OpenRouter"])
def test_a_chat_tools_and_an_overflow_in_agno(provider, course, server):
    converse(provider, course, server, agent_with_tools_and_history(course), "get_fare")


@each_provider(quick=["Mistral"])
@pytest.mark.parametrize("tool", ["lookup", "get_fare"], ids=["from scratch", "in Agno"])
def test_a_chat_goes_on_after_a_turn_that_ended_at_a_tools_result(provider, course, server, tool):
    use(provider, course, server)
    server.script += [call(tool, city="Porto"), Reply("No credit", status=400), "27.", "Bye."]
    with course.driven("06" if tool == "lookup" else agent_with_tools_and_history(course)) as chat:
        failed, *later = (chat.say(line) for line in ("To Porto?", "Well?", "Thanks"))
    assert (bool(failed.error), [turn.reply for turn in later]) == (True, ["27.", "Bye."])
    is_strict = provider == "Mistral"
    for turn in later:
        sent = turn.calls[-1]
        assert roles(sent.request)[3:5] == ["tool", "assistant" if is_strict else "user"]
        assert any("after a tool's result" in mend for mend in sent.mends) == is_strict
    assert (len(later[-1].calls), later[-1].calls[0].dropped) == (1, ())


@each_provider(quick=["DeepSeek"])
def test_a_schema_from_scratch(provider, course, server):
    use(provider, course, server)
    server.script.append(booking("Porto"))
    result = course.run("07", "Two to Porto")
    assert result.status == 0, result.err
    assert json.loads(result.out)["city"] == "Porto"
    assert server.requests[0]["response_format"]["type"] == "json_schema"


@each_provider()
def test_a_schema_in_agno(provider, course, server):
    use(provider, course, server)
    server.script += ["Hello.", facts(job="nurse"), "A nurse.", facts()]
    result = course.run("11", "I am a nurse", "What is my job?")
    assert (result.status, result.out) == (0, "Hello.\nA nurse.\n"), result.err
    asked = next(request for request in server.requests if said(request) == ["What is my job?"])
    assert "job: nurse" in text_of(asked["messages"][0])


@pytest.mark.parametrize("lesson", ["03", pytest.param("04", marks=pytest.mark.slow)])
def test_a_chat_and_an_overflow_on_anthropics_own_api(course, server, lesson):
    use("Anthropic", course, server)
    if lesson == "04":
        lesson = course.edited("04", 'Final = "openai"', 'Final = "anthropic"')
    server.respond = lambda request: f"Noted {said(request)[-1].split('.')[0]}."
    result = course.run(lesson, *LONG_LINES[:4])
    assert re.findall(r"Noted Part (\d)", result.out) == list("0123"), result.err
    assert "went unsent" in result.err
    assert {headers["path"] for headers in server.headers} == {"/v1/messages", "/v1/traces"}


@pytest.mark.slow
def test_a_router_works_where_a_required_tool_is_refused(course, server):
    use("DeepSeek", course, server)
    server.script += [call("delegate_task_to_member", member_id="food", task="A dish?"), "Tripe."]
    result = course.run("14", "What should I eat?")
    assert (result.status, result.out) == (0, "Tripe.\n"), result.err


@pytest.mark.slow
def test_a_router_that_answers_by_itself_gets_a_note(course, server):
    use("Ollama", course, server)
    assert "tool_choice" in course.run("14", "What should I eat?").err


@pytest.mark.slow
def test_a_session_with_tool_calls_moves_from_one_provider_to_the_next(course, server):
    lesson = agent_with_tools_and_history(course)
    for provider in ("vLLM", "DeepSeek", "DeepSeek", "Groq", "Mistral"):
        use(provider, course, server)
        server.provider.context = 10_000
        server.script += [call("get_fare", city="Porto"), "27 euros."]
        result = course.run(lesson, "To Porto?", flags=["--session", "moving"])
        assert (result.status, result.out) == (0, "27 euros.\n"), f"{provider}: {result.err}"
    assert roles(server.requests[-1]).count("tool") == 5


@pytest.mark.parametrize("provider", PROFILES)
def test_the_documented_url_leads_to_the_profiles_path(provider):
    page = (ROOT / "docs" / "providers.md").read_text(encoding="utf-8")
    assert re.search(rf"^\| {provider} \| (run|simulated) \|", page, re.M)
    block = re.search(rf"^## {provider}\n.*?```\n(.*?)```", page, re.M | re.S)[1]
    lines = dict(line.split("=", 1) for line in block.splitlines())
    assert set(lines) <= set(NAMES)
    url = urlsplit(addresses.openai_url("URL", lines.get("OPENAI_BASE_URL", "api.openai.com")))
    assert url.path == PROFILES[provider].path
    assert addresses.openai_url("URL", url.netloc) == url.geturl()  # the host alone will do
