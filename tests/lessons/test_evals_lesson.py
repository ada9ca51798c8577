"""Lesson 16, against a real Phoenix."""

import re

from agent_lessons.testing import Reply
from harness import call, phoenix_get, phoenix_url, said, until
import httpx2
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def traced(course, real_phoenix):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=real_phoenix.env["PHOENIX_PORT"])
    return course


def model(request):
    """It guesses Porto's fare, looks up Braga's, and spells out 7, which only its judge accepts."""
    *earlier, last = said(request)
    if last.startswith("Reply:"):
        return "No." if "Where to?" in last else "Yes."
    if request["messages"][-1]["role"] == "tool":
        return f"It is {last}."
    if last == "How much is the ticket?":
        return call("get_fare", city="Braga") if earlier else "Where to?\x1b[2J"
    return "27 euros." if "Porto" in last else "Seven." if "week" in last else "Enjoy it."


def test_replies_and_tools_are_scored_judged_and_linked_to_their_traces(traced, server):
    server.respond = model
    result = traced.run("16", LESSONS_USER="scored")
    assert result.status == 0
    stateless, stateful = result.out.split("\nstateless: ")[1].split("\nstateful: ")
    assert stateless.startswith("reply 1/3, tools 1/3, judge 2/3\n")
    assert stateful.startswith("reply 2/3, tools 2/3, judge 3/3\n")
    assert "(failed: reply, tools, judge)\n    said 'Where to?\\x1b[2J', called []" in stateless
    assert "Porto?  (failed: tools)\n    said '27 euros.'" in stateful
    assert "week?  (failed: reply)\n    said 'Seven.'" in stateful
    assert "agree on 4 of 6 replies" in stateful

    url, dataset = phoenix_url(traced), re.search(r"/datasets/(.+)/experiments", result.out)[1]
    experiments, was_sent_braga = phoenix_get(url, f"datasets/{dataset}/experiments"), {}
    for experiment in experiments:
        runs = httpx2.get(f"{url}/v1/experiments/{experiment['id']}/json").json()
        assert [len(run["annotations"]) for run in runs] == [3, 3, 3]
        [braga] = [run for run in runs if run["reference_output"]["answer"] == "34"]

        def asked(project=experiment["project_name"], trace=braga["trace_id"]):
            spans = phoenix_get(url, f"projects/{project}/spans", trace_id=trace, span_kind="LLM")
            inputs = [span["attributes"]["input.value"] for span in spans]
            return [text for text in inputs if "How much is the ticket?" in text]

        was_sent_braga[experiment["name"]] = "going to Braga" in until(asked)[0]
    assert was_sent_braga == {"stateless": False, "stateful": True}

    logged = traced.turns()
    assert len({turn.trace_id for turn in logged}) == len(logged) == 2 * (4 + 3)  # with the judge's
    judged = [note["trace_id"] for note in runs[0]["annotations"]]
    until(lambda: phoenix_get(url, "projects/evaluators/spans", trace_id=judged))

    removed = traced.lessons("reset", "--lesson", "16", "--yes", LESSONS_USER="scored")
    assert "data set 16-evals:scored" in removed.out
    assert not phoenix_get(url, f"datasets/{dataset}/experiments")
    assert not any(phoenix_get(url, f"projects/{e['project_name']}") for e in experiments)
    assert not phoenix_get(url, "projects/evaluators/spans", trace_id=judged)


def test_a_refused_key_stops_the_lesson_and_is_not_scored_as_a_reply(traced, server):
    server.respond = lambda _: Reply("Key 27 is wrong", status=401)
    result = traced.run("16", LESSONS_USER="refused")
    assert (result.status, len(server.requests)) == (1, 1)
    assert "Key 27 is wrong" in result.err
    assert "stateless:" not in result.out
    traced.lessons("reset", "--lesson", "16", "--yes", LESSONS_USER="refused")
