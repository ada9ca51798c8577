"""Agno's own model classes, and a plain loop, through each provider."""

import asyncio
import json
import re
import shutil
from urllib.parse import urlsplit

from agent_lessons.catalog import PACKAGE
from agent_lessons.dialects import exchange, replies
from agent_lessons.exercises.scripted import Reply
from agent_lessons.settings import NAMES, addresses
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.models.openai.like import OpenAILike
from agno.tools import tool
from harness import ROOT, call, roles, text_of
from openai import APIStatusError
from providers import PROFILES, THOUGHT, UNSIGNED, calls
import pytest

AT_ONCE = Reply(calls=[("fare", json.dumps({"city": city})) for city in ("Porto", "Faro")])
ALONE = """
    import asyncio, sys

    sys.modules["agent_lessons"] = None  # so that it cannot be imported
    import dialects, litellm, openai

    dialects.install()
    asked = {"messages": [{"role": "developer", "content": "Hi"}], "max_tokens": 9}
    create = openai.AsyncOpenAI(api_key="none").chat.completions.create
    print(asyncio.run(create(model="m", **asked)).choices[0].message.content)
    try:
        list(openai.OpenAI(api_key="none").chat.completions.create(model="m", stream=True, **asked))
    except dialects.BadReply as error:
        print(error)
    print(litellm.completion(model="openai/m", api_key="none", **asked).choices[0].message.content)
"""


def fare(city: str) -> str:
    return str({"Porto": 27, "Faro": 23, "Braga": 34}[city])


@tool(requires_confirmation=True)
def book(city: str) -> str:
    return "Booked."


def agent_on(provider, server, db=None, kind=OpenAILike):
    server.provider = PROFILES[provider]()
    model = kind(id="m", base_url=server.settings()["OPENAI_BASE_URL"], api_key="none")
    history = {"db": db or InMemoryDb(), "session_id": "trip", "add_history_to_context": True}
    options = {"num_history_runs": 9, "telemetry": False, **history}
    return Agent(model=model, description="Brief.", tools=[fare, book], **options)


def streamed(agent, line):
    return "".join(event.content or "" for event in agent.run(line, stream=True))


def awaited(agent, line):
    async def words():
        return "".join([event.content or "" async for event in agent.arun(line, stream=True)])

    return asyncio.run(words())


def whole(agent, line):
    return agent.run(line).content


def as_in_a_new_process():
    exchange._learnt.clear()
    replies.kept.clear()


def results(request):
    return [text_of(message) for message in request["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("provider", "say", "kind"),
    [(name, streamed, OpenAILike) for name in PROFILES]
    + [(name, whole, OpenAIChat) for name in ("Gemini", "DeepSeek", "Mistral", "OpenRouter")]
    + [("OpenAI", awaited, OpenAIChat)],
)
def test_agno_chats_and_calls_tools(server, turn, provider, say, kind):
    agent = agent_on(provider, server, kind=kind)
    server.script += ["Hello there.", AT_ONCE, call("fare", city="Braga"), "Faro.", "Bye."]
    said = [say(agent, line) for line in ("Hello", "Which is cheapest?", "Thanks")]
    assert said == ["Hello there.", "Faro.", "Bye."]
    last = server.requests[-1]
    assert (roles(last)[0], results(last)) == ("system", ["27", "23", "34"])
    assert not re.search(f"requires_confirmation|{UNSIGNED}", json.dumps(server.requests))
    if provider == "DeepSeek":
        assert {m["reasoning_content"] for m in last["messages"] if calls(m)} == {THOUGHT}
    assert [made.call.request for made in turn.calls] == server.requests


@pytest.mark.parametrize("provider", ["Gemini", "DeepSeek", "Mistral", "OpenRouter"])
def test_a_paused_run_goes_on_in_a_new_process(server, turn, provider):
    agent = agent_on(provider, server)
    server.script += [call("book", city="Porto"), "Done."]
    *_, paused = agent.run("Book Porto", stream=True, yield_run_output=True)
    as_in_a_new_process()
    paused.requirements[0].confirm()
    assert agent.continue_run(paused, stream=False).content == "Done."
    assert results(server.requests[-1]) == ["Booked."]


def test_a_session_with_tool_calls_moves_from_one_provider_to_the_next(server, turn):
    db = InMemoryDb()
    for provider in ("vLLM", "Gemini", "DeepSeek", "Groq", "Mistral"):
        exchange._learnt.clear()  # they share an address here
        server.script += [call("fare", city="Porto"), "27 euros."]
        assert whole(agent_on(provider, server, db), "To Porto?") == "27 euros.", provider
    assert results(server.requests[-1]) == ["27"] * 5


@pytest.mark.parametrize("provider", PROFILES)
def test_a_plain_loop_sends_replies_back_and_an_overflow_is_named(ask, server, turn, provider):
    server.provider = PROFILES[provider]()
    server.script += [AT_ONCE, "Faro."]
    tools = [{"type": "function", "function": {"name": "fare", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": "Which is cheapest?"}]
    messages.append(reply := ask(messages, tools=tools).choices[0].message)
    messages += [{"role": "tool", "tool_call_id": c.id, "content": "27"} for c in reply.tool_calls]
    assert ask(messages, tools=tools).choices[0].message.content == "Faro."

    too_much = [{"role": "user", "content": "word " * 300}] * 2
    if provider == "Ollama":
        ask(too_much)
        assert "OLLAMA_CONTEXT_LENGTH" in turn.notes[-1]
    else:
        with pytest.raises(APIStatusError):
            ask(too_much)
        assert "longer than the model's context" in turn.calls[-1].call.error


def test_a_copy_of_the_folder_works_with_none_of_the_course(course, server):
    shutil.copytree(PACKAGE / "dialects", course.folder / "dialects")
    server.provider = PROFILES["OpenAI"]()
    server.script += ["<think>Hm.</think>One.", Reply("Half", finish=None), "Three."]
    first, second, third = course.script(course.write("alone.py", ALONE)).out.splitlines()
    assert (first, "broke off" in second, third) == ("One.", True, "Three.")
    assert ["max_tokens" in request for request in server.requests] == [True, False, False, False]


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
