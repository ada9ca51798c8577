"""Lesson 16. Only the test of its traces needs a real Phoenix."""

import ast
from math import comb
import re

from agent_lessons.exercises.experiments import ExperimentServer
from agent_lessons.exercises.scripted import Reply
from harness import call, path_of, phoenix_get, phoenix_url, said, until
import httpx2
from providers import PROFILES
import pytest


@pytest.fixture
def server():
    with ExperimentServer() as scripted:
        yield scripted


@pytest.fixture
def traced(course, real_phoenix):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=real_phoenix.env["PHOENIX_PORT"])
    return course


def model(request):
    """It guesses Porto's fare, and spells out 46, which only its judge accepts."""
    *earlier, last = said(request)
    if last.startswith("Reply:"):
        return "No." if "Pardon?" in last else "**Yes.**"
    if request["messages"][-1]["role"] == "tool":
        return f"It is {last}."
    follow_ups = {
        "How much is the ticket?": call("get_fare", city="Braga"),
        "And for two people?": "Forty-six.",
        "What is my name?": "Ada.",
    }
    if last in follow_ups:
        return follow_ups[last] if earlier else "Pardon?\x1b[2J"
    return call("get_fare", city="Faro") if "Faro" in last else "27 euros."


def test_replies_and_tools_are_scored_and_judged_and_luck_is_named(course, server):
    server.respond = model
    result = course.run("16")
    assert result.status == 0
    stateless, stateful = result.out.split("\nstateless\n")[1].split("\nstateful\n")
    assert stateless.startswith("  reply: 1/4\n  tools: 2/4\n  judge: 1/4\n")
    assert stateful.startswith("  reply: 3/4\n  tools: 3/4\n  judge: 4/4\n")
    assert "(failed: reply, tools, judge)\n    said 'Pardon?\\x1b[2J', called []" in stateless
    assert "Porto?  (failed: tools)\n    said '27 euros.'" in stateful
    assert "people?  (failed: reply)\n    said 'Forty-six.'" in stateful
    assert "agree on 3 of 4 replies" in stateful
    assert "stateful 2, stateless 0" in stateful
    assert stateful.endswith("50% of the time.\nSo this may be chance.\n")
    assert {made.agent for turn in course.turns() for made in turn.calls} == {
        "Stateless",
        "Stateful",
        "Judge",
    }


def test_six_wins_and_no_loss_are_unlikely_to_be_chance(course, server):
    server.respond = model
    more = 'CASES = [*[(["I am Ada.", "What is my name?"], "Ada", [])] * 4,'
    result = course.run(course.edited("16", "CASES = [", more))
    assert result.out.endswith("3% of the time.\nSo this is unlikely to be chance.\n")


@pytest.mark.parametrize(
    ("wins", "losses", "chance"), [(0, 0, 1), (3, 3, 1), (5, 0, 2 / 32), (1, 9, 22 / 1024)]
)
def test_the_chance_is_the_two_sided_sign_tests(wins, losses, chance):
    module = ast.parse(path_of("16").read_text(encoding="utf-8"))
    module.body = [node for node in module.body if getattr(node, "name", "") == "chance_of"]
    exec(compile(module, "16", "exec"), names := {"comb": comb})
    assert names["chance_of"](wins, losses) == chance


def test_a_call_that_a_retry_or_a_mend_cured_is_scored(course, server):
    server.provider, server.respond = PROFILES["OpenAI"](), model
    server.script.append(Reply("Slow down", status=429, once=True))
    result = course.run("16")
    assert (result.status, "stateful 2, stateless 0" in result.out) == (0, True)
    # A mend is kept only once it has worked, so the SDK's retry is refused and mended again.
    assert [made.failed for made in course.turns()[0].calls] == [True, True, True, False]


@pytest.mark.slow
def test_each_result_and_each_judgement_links_to_its_trace(traced, server):
    server.respond = model
    result = traced.run("16", LESSONS_USER="scored")
    assert result.status == 0
    assert f"Traces: {phoenix_url(traced)}/datasets\n" in result.err

    url, dataset = phoenix_url(traced), re.search(r"/datasets/(.+)/experiments", result.out)[1]
    experiments, was_sent_braga = phoenix_get(url, f"datasets/{dataset}/experiments"), {}
    for experiment in experiments:
        runs = httpx2.get(f"{url}/v1/experiments/{experiment['id']}/json").json()
        assert [len(run["annotations"]) for run in runs] == [3] * 4
        [braga] = [run for run in runs if run["reference_output"]["answer"] == "34"]

        def asked(project=experiment["project_name"], trace=braga["trace_id"]):
            spans = phoenix_get(url, f"projects/{project}/spans", trace_id=trace, span_kind="LLM")
            inputs = [span["attributes"]["input.value"] for span in spans]
            return [text for text in inputs if "How much is the ticket?" in text]

        was_sent_braga[experiment["name"]] = "going to Braga" in until(asked)[0]
    assert was_sent_braga == {"stateless": False, "stateful": True}

    logged = traced.turns()
    assert len({turn.trace_id for turn in logged}) == len(logged) == 2 * (7 + 4)  # with the judge's
    judged = [note["trace_id"] for note in runs[0]["annotations"]]
    until(lambda: phoenix_get(url, "projects/evaluators/spans", trace_id=judged))

    removed = traced.lessons("reset", "--lesson", "16", "--yes", LESSONS_USER="scored")
    assert "data set 16-evals:scored" in removed.out
    assert not phoenix_get(url, f"datasets/{dataset}/experiments")
    assert not any(phoenix_get(url, f"projects/{e['project_name']}") for e in experiments)
    assert not phoenix_get(url, "projects/evaluators/spans", trace_id=judged)
