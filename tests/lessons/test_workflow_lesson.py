"""Lesson 19: which steps run, and what each is sent."""

import json
import threading

from agent_lessons.exercises.scripted import Reply
from harness import call, of_kind, said, system_of

LONG = "Too long. " * 20


def model(*drafts, transport="Take bus 2."):
    drafts, both = iter(drafts), threading.Barrier(2, timeout=30)

    def respond(request):
        if "an expert on" not in system_of(request):
            return next(drafts)
        both.wait()  # neither is answered until the other has been asked
        return "Eat cod." if "food" in system_of(request) else transport

    return respond


def test_code_routes_in_one_call_where_the_team_takes_two(course, server):
    server.script.append(call("delegate_task_to_member", member_id="food", task="Dinner?"))
    asked = "What should I eat in Porto?"
    compared = json.loads(course.lessons("compare", "14", "19", "--say", asked, "--json").out)
    team, workflow = compared["turns"][0]["results"]
    assert [[made["agent"] for made in turn["calls"]] for turn in (team, workflow)] == [
        ["Leader", "Food Expert"],
        ["Food Expert"],
    ]
    assert (workflow["reply"], workflow["reply_call"]) == ("Reply 3.", 1)


def test_each_line_goes_to_the_step_that_its_words_name(course, server):
    routes = {
        "Hello!": ["Front Desk"],
        "My business is plants": ["Front Desk"],
        "Are the BUSES late?": ["Transport Expert"],
        "Any good dishes in Faro?": ["Food Expert"],
        "Lunch on the train?": ["Food Expert", "Transport Expert", "Writer"],
        "Plan a day, with lunch": ["Food Expert", "Transport Expert", "Writer"],
    }
    assert course.run("19", *routes).status == 0
    assert {turn.said: sorted(c.agent for c in turn.calls) for turn in course.turns()} == routes


def test_a_plan_asks_both_at_once_and_a_long_draft_goes_back(course, server):
    server.respond = model(LONG, "Cod, then bus 2.")
    result = course.run("19", "Plan a day in Braga.")
    assert (result.out, result.status) == ("Cod, then bus 2.\n", 0)
    assert said(server.requests[2])[0].endswith("a day in Braga.\n\nTips:\nEat cod.\nTake bus 2.")
    task, again = (said(request)[0] for request in server.requests[2:])
    assert again.startswith(f"{task}\n\nYour last draft had {len(LONG.strip())} characters.")
    first, second, *_ = spans = of_kind(server, "LLM")
    assert second.start < first.end
    assert {span.trace_id for span in server.spans} == set(result.trace_ids)
    assert len(spans) == 4
    assert result.err.index("food: Eat cod.") < result.err.index("Too long: ")


def path_to(server, span):
    """The names of the spans above it, from the workflow's first step down, less their methods."""
    by_id, names = {span.span_id: span for span in server.spans}, []
    while span := by_id.get(span.parent_id):
        names.insert(0, span.name.partition(".")[0])
    return " > ".join(names[2:])


def test_the_trace_has_the_route_and_each_call_inside_its_agent(course, server):
    server.respond = model(LONG, "Cod, then bus 2.")
    course.run("19", "Plan a day in Braga.")
    assert sorted(path_to(server, span) for span in of_kind(server, "LLM")) == [
        "experts > food > Food_Expert",
        "experts > transport > Transport_Expert",
        "write > Writer",
        "write > Writer",
    ]
    [route] = [span for span in server.spans if span.name == "route"]
    assert route.attributes["output.value"] == "plan"


def test_the_drafts_stop_at_their_cap(course, server):
    server.respond = model(*[LONG] * 9)
    result = course.run("19", "Plan a day in Braga.")
    assert (result.out, result.status, len(server.requests)) == ("", 1, 2 + 3)
    assert "No draft had 160 characters or fewer" in result.err


def test_a_failed_step_fails_the_turn_and_its_error_is_no_prompt(course, server):
    server.respond = model("Never written.", transport=Reply("The buses are down", status=400))
    result = course.run("19", "Plan a day in Braga.")
    assert (result.out, result.status, len(server.requests)) == ("", 1, 2)
    assert "The buses are down" in result.err
    assert {"OpenAILike", "turn"} <= {s.name.partition(".")[0] for s in server.spans if s.failed}


def test_a_step_of_code_that_raises_fails_the_turn(course, server):
    server.respond = model("Never written.")
    result = course.run(course.edited("19", "    tips = ", "    tips = 1 / 0, "), "Plan a day.")
    assert (result.status, len(server.requests), "division by zero" in result.err) == (1, 2, True)
