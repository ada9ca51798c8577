"""`--html`: the request viewer, as one file."""

import json
import re

from browsers import browser, violations
from harness import call, facts
import pytest

HOSTILE = '</script><img src=x onerror="document.title=1"><!--<script> & ünï'


def data_in(file):
    return json.loads(re.search(r'application/json">(.*?)</script>', file.read_text("utf-8"))[1])


def origins(course, turn=-1, request=-1):
    assert course.lessons("show", "last", "--html", "page.html").status == 0
    data = data_in(course.folder / "page.html")
    parts = data["sides"][0]["turns"][turn]["calls"][request]["parts"]
    return [(data["pool"][n]["origin"], data["pool"][n]["text"]) for n in parts]


def test_the_page_has_the_whole_session_opens_on_the_turn_and_holds_no_key(course, server):
    key = course.env["OPENAI_API_KEY"] = "sk-a-long-secret-key"
    course.run("12", "Another session")
    server.script += ["Hi.", call("get_fare", city="Porto"), "27."]
    course.run("12", f"My key is {key}", "Fare?")
    assert [origin for origin, _ in origins(course)] == [
        *("instructions", "tools", "tools", "history", "history", "question", "calls", "results")
    ]
    page = course.folder / "page.html"
    assert data_in(page)["start"] == [1, 0]
    assert not re.search(f"{key}|Another session|{server.url}", page.read_text("utf-8"))


def test_memories_and_passages_are_parts_of_their_own_and_no_word_is_lost(course, server):
    server.script += ["Noted.", facts(home="Braga"), "Braga.", facts()]
    course.run("11", "I live in Braga.", "Where?")
    parts = origins(course, request=0)
    assert ["home: Braga" in text for origin, text in parts if origin == "memory"] == [True]
    sent = " ".join(message["content"] for message in server.requests[2]["messages"])
    assert " ".join(text for _, text in parts).split() == sent.split()

    course.run("17", "Does a dog need a muzzle?")
    _, (origin, passages), question = origins(course)
    assert (origin, passages[:9], passages[-10:]) == ("passages", "<passage>", "</passage>")
    assert question == ("question", "Does a dog need a muzzle?")


@pytest.mark.parametrize("target", ["notes.txt", "no/page.html", "."])
def test_a_file_that_is_not_ours_is_never_written_over(course, server, target):
    course.write("notes.txt", "Mine")
    result = course.lessons("compare", "--html", target)
    assert (result.status, (course.folder / "notes.txt").read_text()) == (2, "Mine")
    assert not server.requests


@pytest.mark.slow
def test_in_a_browser_text_stays_text_and_two_lessons_step_together(course, server):
    server.respond = lambda _: HOSTILE
    said = ["--say", HOSTILE, "--say", "Who am I?"]
    assert course.lessons("compare", "09", "10", *said, "--html", "both.html").status == 0
    with browser("file:") as context:
        page = context.new_page()
        page.goto((course.folder / "both.html").as_uri())
        left, right = page.locator(".rv-side").all()
        assert [side.locator(".rv-part").count() for side in (left, right)] == [2, 4]
        assert right.locator(".rv-history .rv-text").all_inner_texts() == [HOSTILE, HOSTILE]
        assert right.locator(".rv-badge").count() == 2
        assert "≈" in right.locator(".rv-key").inner_text()
        assert not violations(page)
        page.get_by_role("button", name="JSON").click()
        sent = [request for request in server.requests if len(request["messages"]) == 4]
        assert [json.loads(right.locator(".rv-code").inner_text())] == sent
        page.get_by_role("button", name="Previous turn").click()
        assert page.locator(".rv-said .rv-text").inner_text() == HOSTILE
        assert (page.locator("img").count(), page.title()[:2]) == (0, "09")
