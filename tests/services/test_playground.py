"""Phoenix's Playground runs the local model, in a real browser."""

from functools import partial
import os

from agent_lessons.services.background import Service, free_port
from agent_lessons.settings import load_settings
from browsers import chromium
from harness import Course, phoenix_get, phoenix_url, until
import pytest

SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"
KEYS = {"GEMINI_API_KEY": "gemini-0123456789", "XAI_API_KEY": "xai-0123456789"}


@pytest.fixture
def own(tmp_path):
    """A course with a Phoenix and a small model of its own."""
    settings = {"PHOENIX_PORT": str(free_port()), "LESSONS_LOCAL_MODEL": SMALL}
    course = Course(tmp_path, settings | {"LESSONS_CACHE": str(load_settings().cache)})
    course.env["HF_ENDPOINT"] = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    yield course
    course.stop_everything()


@pytest.mark.slow
@pytest.mark.xdist_group("model")
def test_run_answers_from_the_local_model_on_both_apis_with_no_key(own):
    from playwright.sync_api import expect

    question, url = "What is the capital of France?", phoenix_url(own)
    assert own.run("04", question, **KEYS).status == 0  # this one starts Phoenix
    assert own.run("02", question).status == 0
    environment = Service(own.home, "phoenix").running().process().environ()
    assert not set(KEYS.values()) & set(environment.values())

    with chromium() as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        for project in ("04-agent-class", "02-llm-call"):
            [span] = until(partial(phoenix_get, url, f"projects/{project}/spans", span_kind="LLM"))
            page.goto(f"{url}/playground/spans/{span['id']}")
            run = page.get_by_role("button", name="Run").first
            if project == "04-agent-class":  # llama.cpp's Responses API streams in its own way
                page.get_by_role("button", name="Playground Settings").click()
                page.get_by_text("Streaming", exact=True).click()
                page.keyboard.press("Escape")
                page.get_by_text("Streaming", exact=True).wait_for(state="hidden")
            # The page opens with the span's own reply, so ask for another.
            page.get_by_text(question).click()
            page.keyboard.press("ControlOrMeta+a")
            page.keyboard.insert_text(question.replace("France", "Italy"))
            page.wait_for_timeout(1000)  # the editor hands on its text after a pause
            run.click()
            expect(page.get_by_text("Rome").first).to_be_visible(timeout=120_000)
    assert all(address.startswith(url) for address in asked if address.startswith("http"))
