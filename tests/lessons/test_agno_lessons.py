"""Lessons 09 to 15: what each sends, and every claim under `Observe`."""

import json
from pathlib import Path
import re
import shutil
import signal

from agent_lessons.exercises.scripted import Reply, tokens_in
from agent_lessons.kit import timetable_server
from harness import Terminal, call, facts, of_kind, posix_only, roles, roots, said, system_of, until
import psutil
import pytest


def test_09_sends_the_system_prompt_and_the_line_and_nothing_else(course, server):
    result = course.run("09", "Write a haiku", "", "What did I ask?", "bye", "never sent")
    assert [roles(request) for request in server.requests] == [["system", "user"]] * 2
    assert said(server.requests[1]) == ["What did I ask?"]
    assert system_of(server.requests[0]).startswith("You are a helpful assistant.")
    assert "markdown" in system_of(server.requests[0])
    assert (result.out, result.status) == ("Reply 1.\nReply 2.\n", 0)
    assert "Model: scripted at 127.0.0.1" in result.err
    assert not (course.folder / "cache").exists()  # with a URL set, nothing is downloaded

    spans = of_kind(server, "LLM")
    assert (
        [span.trace_id for span in spans] == result.trace_ids == [r.trace_id for r in roots(server)]
    )
    assert {span.project for span in server.spans} == {"09-basic-agent"}
    assert spans[1].attributes["llm.output_messages.0.message.content"] == "Reply 2."
    assert spans[1].end > spans[1].start
    assert len({span.attributes["session.id"] for span in of_kind(server, "AGENT")}) == 1
    counted = [span.attributes.get("llm.token_count.prompt", 0) for span in server.spans]
    assert sum(counted) == sum(map(tokens_in, server.requests))
    assert f"1 call · 2 messages · {tokens_in(server.requests[0])} tokens in, 2 out" in result.err


def test_turn_one_is_still_sent_at_turn_six_and_at_turn_sixty(stored, server):
    stored.run("10", *(f"line {n}" for n in range(1, 61)))
    whole = [text for n in range(1, 61) for text in (f"line {n}", f"Reply {n}.")]
    assert said(server.requests[5]) == whole[:11]
    assert said(server.requests[59]) == whole[:119]
    spans = of_kind(server, "LLM")
    assert spans[59].attributes["llm.input_messages.1.message.content"] == "line 1"
    assert spans[59].attributes["llm.input_messages.119.message.content"] == "line 60"
    tokens = [span.attributes["llm.token_count.prompt"] for span in spans]
    assert tokens == sorted(set(tokens))


def test_10_resumes_after_a_restart_and_keeps_users_apart(stored, server):
    name = "../trip: 'x' \"y\" 100% 🚆"
    stored.run("10", "from Ada", flags=["--session", name])
    stored.run("10", "from Bo", flags=["--session", name, "--user", "bo"])
    result = stored.run("10", "Ada again", "/sent", "/new", "afresh", flags=["--continue"])
    assert [said(request) for request in server.requests[1:]] == [
        ["from Bo"],
        ["from Ada", "Reply 1.", "Ada again"],
        ["afresh"],
    ]
    assert "replayed user      from Ada" in result.err
    first, other, again, new = (root.attributes["session.id"] for root in roots(server))
    assert first == again
    assert len({first, other, new}) == 3


def test_11_replaces_a_fact_on_the_same_topic_even_with_an_earlier_one(stored, server):
    for found in (facts(home="Faro", job="vet"), facts(home="Braga"), facts(home="Faro"), facts()):
        server.script += ["OK.", found]
    stored.run("11", "Faro, vet", "Now Braga", "Back in Faro", "Where?")
    homes = [re.findall("- home: (.*)", system_of(request)) for request in server.requests[::2]]
    assert homes == [[], ["Faro"], ["Braga"], ["Faro"]]
    assert "- job: vet" in system_of(server.requests[6])
    assert "home: Faro" in said(server.requests[3])[-1]  # so that the Extractor can end it


def together(*replies):
    listed = [fact for reply in replies for fact in json.loads(reply)["facts"]]
    return json.dumps({"kind": "statement", "facts": listed})


def memories_after(course, server, *extractions):
    for found in extractions:
        server.script += ["OK.", found]
    shown = course.run("11", *["A line"] * len(extractions), "/memories").err
    return sorted(re.findall(r"(?m)^\d+\. (.*)", shown))


def test_11_keeps_every_allergy_once_until_it_is_ended(course, server):
    assert memories_after(
        course,
        server,
        together(facts(allergy="nuts"), facts(allergy="eggs")),
        facts(allergy="milk"),
        facts(allergy="Nuts"),
        facts(allergy="eggs", status="ended"),
    ) == ["allergy: Nuts", "allergy: milk"]


@pytest.mark.parametrize("old", ["true", "ended"])
def test_11_a_move_replaces_the_old_city_even_if_the_model_lists_that_too(course, server, old):
    move = together(facts(home="Braga"), facts(home="Faro", status=old))
    assert memories_after(course, server, facts(home="Faro"), move) == ["home: Braga"]


def test_11_keeps_neither_other_peoples_facts_nor_imagined_ones(course, server):
    for found in (
        facts(job="vet"),
        facts("my dad", job="cook"),
        facts(kind="hypothetical", job="spy"),
    ):
        server.script += ["OK.", found]
    result = course.run("11", "I am a vet", "Dad cooks", "Were I a spy", "/memories")
    assert result.err.endswith("\n1. job: vet\n")


def test_11_recalls_facts_in_a_new_session_for_that_user_alone(stored, server):
    server.script += ["Hi.", facts(home="Faro", job="vet"), "Faro.", facts()]
    result = stored.run("11", "I live in Faro", "/sent", "/new", "Where?", "/memories")
    assert "- home: Faro\n- job: vet" in system_of(server.requests[2])
    assert said(server.requests[2]) == ["Where?"]
    assert [s.trace_id for s in of_kind(server, "LLM")] == [
        i for i in result.trace_ids for _ in "12"
    ]
    assert "2 calls · 4 messages" in result.err
    assert "Request 2 of 2 · Extractor" in result.err
    assert "response_format" in result.err
    assert result.err.endswith("1. home: Faro\n2. job: vet\n")

    server.script += ["Who?", facts()]
    stored.run("11", "Where?", "/forget all", flags=["--user", "bo"])
    assert "Faro" not in json.dumps(server.requests[4:])
    server.script += ["Hm.", facts()]
    stored.run("11", "/forget 9", "/forget 1", "Where?")
    assert "Faro" not in system_of(server.requests[6])
    assert "job: vet" in system_of(server.requests[6])


@pytest.mark.parametrize("extraction", ["not JSON", Reply("boom", status=500)])
def test_11_says_so_when_no_facts_could_be_extracted(course, server, extraction):
    server.script += ["Hi.", extraction]
    result = course.run("11", "I live in Faro")
    assert result.status == 1
    assert "Try again" in result.err
    assert roots(server)[0].failed


def test_agnos_own_memory_update_stays_inside_the_turns_trace(course, server):
    copy = course.edited("10", "markdown=True", "update_memory_on_run=True")
    result = course.run(copy, "I live in Faro")
    assert [span.trace_id for span in of_kind(server, "LLM")] == result.trace_ids * 2


def test_11_builtin_has_agnos_manager_keep_the_facts_and_shows_its_cost(course, server):
    def respond(request):
        if request.get("tools") and said(request)[-1] == "I live in Faro":
            return call("add_memory", memory="Lives in Faro")
        return "OK."

    server.script += ["OK.", facts()]
    course.run("11", "Hello")
    server.respond = respond
    result = course.run("11", "I live in Faro", "/sent", "/new", "Where?", flags=["--builtin"])
    extractor, *later = server.requests[1:]
    managing = [request for request in later if request.get("tools")]
    assert len(system_of(managing[0])) > 3 * len(system_of(extractor))
    assert "Lives in Faro" in system_of([r for r in later if not r.get("tools")][-1])
    assert "Extractor" not in result.err
    assert "add_memory" in result.err
    assert f"{sum(map(tokens_in, later[:3])):,} tokens in" in result.err
    assert {span.trace_id for span in of_kind(server, "LLM")[2:]} == set(result.trace_ids)


def test_10_keeps_its_turns_in_whichever_file_it_is_given(course, server):
    copy = course.edited("10", "db_file=str(lesson.db_file)", 'db_file="mine/chat.db"')
    course.run(copy, "one", flags=["--session", "s"])
    course.run(copy, "two", flags=["--session", "s"])
    assert said(server.requests[1]) == ["one", "Reply 1.", "two"]
    shutil.rmtree(course.folder / "mine")
    course.run(copy, "three", flags=["--session", "s"])
    assert said(server.requests[2]) == ["three"]


def test_10_fails_a_turn_that_agno_could_not_save(course, server):
    broken = "import sys; from agno.run.agent import RunOutput; RunOutput.to_dict = lambda _: 1 / 0"
    result = course.run(course.edited("10", "import sys", broken), "one")
    assert (result.status, "not saved" in result.err) == (1, True)


def test_a_pause_that_nothing_continues_is_named(course, server):
    server.script.append(call("book_ticket", city="Faro"))
    copy = course.edited("12", "chat(reply,", "chat(lambda line: agent.run(line, stream=True),")
    result = course.run(copy, "Book Faro")
    assert (result.status, "Call its continue_run()" in result.err) == (1, True)


def test_12_runs_a_tool_between_two_calls_and_reports_its_exception(course, server):
    server.script += [call("get_fare", city="Porto"), "27.", call("get_fare", city="Mars"), "No."]
    result = course.run("12", "Porto?", "Mars?")
    assert said(server.requests[1])[-1] == '{"city": "Porto", "fare": 27, "currency": "EUR"}'
    assert said(server.requests[3])[-1] == "ValueError: No trains go to Mars."
    (ask, read, *_), (worked, raised) = of_kind(server, "LLM"), of_kind(server, "TOOL")
    assert ask.end <= worked.start <= worked.end <= read.start
    assert (worked.failed, raised.failed) == (False, True)
    assert 'Tool: get_fare(city="Porto")' in result.err
    assert "Tool failed: ValueError: No trains go to Mars." in result.err
    assert (result.out, result.status) == ("27.\nNo.\n", 0)


def test_12_piped_input_cannot_approve_and_the_model_is_told(course, server):
    server.script += [call("book_ticket", city="Faro"), "Not booked."]
    result = course.run("12", "Book Faro", "y")
    assert course.bookings() == {}
    assert "did not allow" in said(server.requests[1])[-1]
    assert said(server.requests[2])[-2:] == ["Not booked.", "y"]
    assert not of_kind(server, "TOOL")
    asked = of_kind(server, "GUARDRAIL")[0]
    assert (asked.name, asked.attributes["output.value"]) == ("approval", "refused")
    assert [span.trace_id for span in of_kind(server, "LLM")[:2]] == result.trace_ids[:1] * 2


@pytest.mark.parametrize("lesson", ["12", "13"])
def test_a_tool_lesson_replays_its_turns_with_their_tool_results(course, server, lesson):
    server.script += [call("get_fare", city="Braga"), "34."]
    course.run(lesson, "To Braga?", "And back?", "Thanks", "/new", "Hello")
    result = '{"city": "Braga", "fare": 34, "currency": "EUR"}'
    turns = ["To Braga?", "", result, "34.", "And back?", "Reply 3.", "Thanks"]
    assert said(server.requests[3]) == turns
    assert said(server.requests[4]) == ["Hello"]


def test_12_still_sends_the_earlier_turns_after_a_pause(course, server):
    server.script += ["34.", call("book_ticket", city="Braga"), "Not booked."]
    course.run("12", "To Braga?", "Book it", "Why not?")
    for request in server.requests[2:]:
        assert [said(request).count(line) for line in ("To Braga?", "Book it")] == [1, 1]


def test_12_books_nothing_that_makes_no_sense_even_when_allowed(course, server):
    wrong = [{"city": "Madrid"}, {"city": "Faro\n"}, {"city": "Faro", "tickets": -1}]
    server.script += [call("book_ticket", **arguments) for arguments in wrong]
    with course.driven("12", approve=True) as lesson:
        assert [s.label for s in lesson.say("Book it").steps if s.kind == "tool"] == [
            "Tool",
            "Tool failed",
        ] * 3
    assert course.bookings() == {}


@posix_only
def test_12_books_only_when_a_person_says_yes_after_being_asked(course, server):
    server.script += [
        call("book_ticket", city="Faro"),
        "No.",
        call("book_ticket", city="Braga"),
        "Ok.",
    ]
    terminal = Terminal(course, "12")
    terminal.say("Book Faro\ry\r")  # this y is typed before the question
    terminal.wait_for('Allow book_ticket(city="Faro")?')
    terminal.type("n\r")
    terminal.wait_for("2 calls")
    terminal.say("Book Braga\r")
    terminal.wait_for('Allow book_ticket(city="Braga")?')
    terminal.type("y\r")
    terminal.wait_for("2 calls", times=2)
    assert course.bookings() == {"Braga": 1}


@pytest.mark.parametrize(
    ("lesson", "forever"),
    [
        ("12", call("get_fare", city="Porto")),
        ("12", call("book_ticket", city="Porto")),
        ("12", call("teleport")),
        ("13", call("departures", city="Porto")),
    ],
)
def test_an_endless_tool_loop_stops_at_the_stated_cap(course, server, lesson, forever):
    server.respond = lambda _: forever
    result = course.run(lesson, "loop")
    assert "no answer after 5 rounds" in result.err
    assert (result.status, len(server.requests)) == (1, 6)


def test_a_broken_tool_call_is_answered_and_not_replayed(course, server):
    calls = [("get_fare", '{"city": "Por'), ("no such!", "{}"), ("get_fare", '{"city": "Faro"}')]
    server.script += [Reply(calls=calls), "23."]
    result = course.run("12", "Fares?")
    asked, *results = server.requests[1]["messages"][-4:]
    assert [json.loads(c["function"]["arguments"]) for c in asked["tool_calls"]] == [
        {},
        {},
        {"city": "Faro"},
    ]
    assert [r["tool_call_id"] for r in results] == [c["id"] for c in asked["tool_calls"]]
    assert "Error while decoding" in results[0]["content"]
    assert "does not exist" in results[1]["content"]
    assert (result.out, result.status) == ("23.\n", 0)


def test_13_offers_and_calls_an_mcp_tool_beside_a_python_one(course, server):
    both = [("departures", '{"city": "Porto"}'), ("get_fare", '{"city": "Porto"}')]
    server.script += [Reply(calls=both), "Done."]
    result = course.run("13", "Porto?")
    mcp, python = (tool["function"] for tool in server.requests[0]["tools"])
    assert (mcp["name"], python["name"]) == ("departures", "get_fare")
    assert mcp.keys() == python.keys()
    assert "08:39" in said(server.requests[1])[-2]
    assert {span.name for span in of_kind(server, "TOOL")} == {"departures", "get_fare"}
    assert {span.trace_id for span in server.spans} == set(result.trace_ids)  # no stray trace
    assert result.status == 0


@pytest.mark.parametrize(
    ("program", "reason"),
    [("raise SystemExit('no licence')", "no licence"), ("import sys; sys.stdin.read()", "time")],
)
def test_13_stops_with_the_reason_when_its_server_does_not_start(course, server, program, reason):
    copy = course.edited(
        "13", "timetable_server.__file__", repr(str(course.write("s.py", program)))
    )
    copy.write_text(copy.read_text().replace("timeout_seconds=20", "timeout_seconds=2"))
    result = course.run(copy, "Porto?")
    assert "The MCP server did not start" in result.err
    assert reason in result.err.lower()
    assert (result.status, server.requests) == (1, [])


def test_13_renames_a_tool_whose_name_a_model_server_would_refuse(course, server):
    source = Path(timetable_server.__file__).read_text(encoding="utf-8")
    mine = course.write("dotted.py", source.replace(".tool(", '.tool("trains.departures", '))
    server.script += [call("trains_departures", city="Porto"), call("trains_departures")]
    result = course.run(course.edited("13", "timetable_server.__file__", repr(str(mine))), "Porto?")
    assert server.requests[0]["tools"][1]["function"]["name"] == "trains_departures"
    assert "08:39" in said(server.requests[1])[-1]
    assert "Tool failed: Error from MCP tool" in result.err


def with_its_servers_id(course):
    """Lesson 13, whose MCP server writes its process id to a file."""
    source = Path(timetable_server.__file__).read_text(encoding="utf-8")
    note = f"import os\nprint(os.getpid(), file=open({str(course.folder / 'pid')!r}, 'w'))\n"
    mine = course.write("noted.py", note + source)
    return course.edited("13", "timetable_server.__file__", repr(str(mine)))


def test_13_shows_a_failed_tool_when_its_server_has_died(course, server):
    server.script += ["Hi.", call("departures", city="Porto")]
    with course.driven(with_its_servers_id(course)) as lesson:
        lesson.say("Hello")
        psutil.Process(int((course.folder / "pid").read_text())).kill()
        assert [step.label for step in lesson.say("Porto?").steps] == ["Tool", "Tool failed"]


@posix_only
@pytest.mark.parametrize("how", ["end of input", "SIGINT", "SIGKILL"])
def test_13_stops_its_server_on_every_kind_of_exit(course, how):
    process = course.launch(with_its_servers_id(course))
    process.stdin.write(b"hello\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"Reply 1.\n"
    child = psutil.Process(int((course.folder / "pid").read_text()))
    if how == "end of input":
        process.stdin.close()
    else:
        process.send_signal(getattr(signal, how))
    process.wait(60)
    until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, seconds=30)
    assert b"Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("flags", "reply"), [([], "Sardines."), (["--coordinate"], "Eat sardines.")]
)
def test_14_routes_or_coordinates_inside_one_trace(course, server, flags, reply):
    delegate = call("delegate_task_to_member", member_id="food", task="Name a dish")
    server.script += [delegate, "Sardines.", "Eat sardines."]
    result = course.run("14", "I am hungry", flags=flags)
    assert (result.out, result.status) == (f"{reply}\n", 0)
    assert len(server.requests) == 2 + len(flags)
    assert f"{2 + len(flags)} calls" in result.err
    assert "Asks food: Name a dish" in result.err
    assert system_of(server.requests[1]).startswith("You are an expert on food")
    assert said(server.requests[1]) == ["Name a dish"]
    leader, member = of_kind(server, "AGENT")
    assert (leader.attributes["agent.name"], member.attributes["agent.name"]) == (
        "Leader",
        "Food Expert",
    )
    assert member.attributes["input.value"] == "Name a dish"
    assert {span.trace_id for span in server.spans} == set(result.trace_ids)


def test_14_fails_the_turn_when_a_member_fails(course, server):
    delegate = call("delegate_task_to_member", member_id="food", task="Name a dish")
    server.script += [delegate, Reply("boom", status=500)]
    result = course.run("14", "I am hungry")
    assert (result.out, result.status) == ("", 1)
    assert "The model server failed (500" in result.err


def test_14_fails_the_turn_when_the_router_names_no_member(course, server):
    server.script.append(call("delegate_task_to_member", member_id="wine", task="A red?"))
    result = course.run("14", "I am thirsty")
    assert (result.out, result.status, "wine, who is no member" in result.err) == ("", 1, True)


def summarising(request):
    """A stand-in summariser that loses nothing, so that what it was given can be followed."""
    return said(request)[0] if not request.get("stream") else "OK."


def test_15_levels_off_and_keeps_an_early_fact_in_the_summary(stored, server):
    server.respond = summarising
    stored.run("15", "seat 47", "two", "three", "four", flags=["--session", "s"])
    result = stored.run("15", "five", "six", flags=["--session", "s"])
    main = [request for request in server.requests if request.get("stream")]
    assert [len(request["messages"]) for request in main] == [2, 4, 6, 6, 6, 6]
    assert said(main[-1]) == ["four", "OK.", "five", "OK.", "six"]
    assert all(
        f'The user: "{line}" The assistant: "OK."' in system_of(main[-1])
        for line in ("seat 47", "two", "three")
    )
    assert "four" not in system_of(main[-1])
    assert len(server.requests) == 6 + 4
    assert result.err.count("2 calls") == 2


def test_15_builtin_summarises_the_whole_conversation_after_every_turn(course, server):
    summary = json.dumps({"summary": "They have a seat.", "topics": []})
    server.respond = lambda request: "OK." if request.get("stream") else summary
    result = course.run("15", "seat 47", "two", "three", "four", "/sent", flags=["--builtin"])
    main, summaries = server.requests[::2], server.requests[1::2]
    assert all("seat 47" in system_of(request) for request in summaries)
    assert list(map(tokens_in, summaries)) == sorted(set(map(tokens_in, summaries)))
    assert said(main[3]) == ["two", "OK.", "three", "OK.", "four"]
    assert "They have a seat." in system_of(main[3])
    assert "Request 2 of 2" in result.err
    assert (result.status, result.out) == (0, "OK.\n" * 4)


def test_15_adds_notes_until_they_outgrow_the_budget_and_then_rewrites_them(course, server):
    def respond(request):
        return "OK." if request.get("stream") else f"Note {len(server.requests)}.".ljust(150, ".")

    server.respond = respond
    course.run("15", *(f"line {n}" for n in range(1, 12)))
    main = [system_of(request) for request in server.requests if request.get("stream")]
    assert [prompt.count("Note ") for prompt in main] == [0, 0, 0, 1, 2, 3, 1, 2, 3, 1, 2]
    rewrite = said([request for request in server.requests if not request.get("stream")][3])[0]
    assert all(note in rewrite for note in re.findall(r"Note \d+", main[5]))


def test_15_goes_on_after_a_line_that_fits_the_chat_but_not_the_summariser(course, server):
    def respond(request):
        if not request.get("stream") and len(json.dumps(request["messages"])) > 4000:
            return Reply("This model's maximum context length is 1000 tokens.", status=400)
        return "OK."

    server.respond = respond
    result = course.run("15", "word " * 1000, "two", "three", "four")
    assert (result.status, result.out) == (0, "OK.\n" * 4)


def test_15_loses_no_turn_when_the_summariser_fails(course, server):
    server.respond = summarising
    server.script += ["OK.", "OK.", "OK.", Reply("boom", status=500)]
    result = course.run("15", "seat 47", "two", "failed", "three", "four")
    assert result.status == 1
    last = server.requests[-2]
    assert said(last) == ["two", "OK.", "three", "OK.", "four"]
    assert "seat 47" in system_of(last)
    assert "boom" not in system_of(last)
