"""The doctor's probes find what a provider's model cannot do."""

import json

from agent_lessons import catalog
from agent_lessons.exercises.scripted import Reply
from agent_lessons.upkeep.doctor.probes import probe
from harness import call
from providers import PROFILES, ResponsesOnly
import pytest


def obliging(request):
    asks = request.get("tools") and len(request["messages"]) == 1
    return call("get_fare", city="Porto") if asks else '{"city": "Porto"}'


@pytest.fixture
def problems(server, monkeypatch):
    def found(provider, respond=obliging):
        server.provider, server.respond = provider, respond
        for name, value in server.settings().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("OPENAI_MODEL_ID", type(provider).__name__)
        return probe("openai", may_think=True, is_local=False)

    return found


@pytest.mark.parametrize("provider", ["Groq", "Mistral"])
def test_a_model_that_takes_the_nearest_effort_has_no_problem(problems, provider):
    assert problems(PROFILES[provider]()) == {}


def test_a_model_that_cannot_think_is_not_said_to_work_for_24(problems):
    [(need, problem)] = problems(PROFILES["Ollama"]()).items()
    assert "cannot think" in problem
    assert [number for number, (_, needs) in catalog.needs().items() if need in needs] == ["24"]


def test_a_model_whose_tools_need_the_responses_api_is_named(problems):
    [(need, problem)] = problems(ResponsesOnly()).items()
    assert (need, "only on OpenAI's Responses API" in problem) == ("tools", True)


def test_the_schema_is_as_demanding_as_the_lessons(problems):
    def respond(request):
        has_limit = "minimum" in json.dumps(request.get("response_format"))
        return Reply("No limits here", status=400) if has_limit else obliging(request)

    assert list(problems(PROFILES["vLLM"](), respond)) == ["schema"]
