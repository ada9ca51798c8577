"""`lessons keep` and `lessons test`."""

import json
import re
import socket

from agent_lessons.debugger.cases import run
from agent_lessons.debugger.cases.case import Case
from agent_lessons.debugger.cases.file import add_case, read_cases
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.record import Call, Message, ToolCall, Turn
from harness import call, facts, phoenix_get, phoenix_url, roots, said, system_of
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import lessons
import pytest

QUESTION = "What is my seat?"
GOOD = '# Mine\n[[case]]\nsay = ["Olá"]\nexpect = 47\n'


def seat(request):
    return "Seat 47." if "is 47" in json.dumps(request) else "I do not know."


def test_a_kept_conversation_passes_with_history_and_misses_without(course, server):
    server.script += ["OK.", Reply("Broken", status=400)]
    server.respond = seat
    course.run("10", "My seat is 47.", "A failed line.", QUESTION, "A later line.")
    kept = course.turns()[2].trace_id
    for words in ("Kept 2 lines as case 1", "already case 1"):
        assert words in lessons(course, "keep", kept, "--expect", "47", "--reject", "know").out
    [case] = read_cases(course.folder / "cases.toml")
    assert case.say == ("My seat is 47.", QUESTION)

    assert lessons(course, "test", "10").status == 0
    assert said(server.requests[-1])[::2] == list(case.say)
    result = lessons(course, "test", "09")
    assert result.status == 1
    for words in ('did not say "47"', 'said "know"', "Reply: I do not know."):
        assert words in result.out
    missed = re.search(r"Turn (\w+)", result.out)[1]
    assert json.loads(lessons(course, "show", missed, "--json").out)["lesson"] == "09-basic-agent"
    course.run("10", "Back again.", flags=["--continue"])
    assert said(server.requests[-1])[-3] == "A later line."


def test_a_failed_turn_is_kept_in_a_case_if_its_tool_ran(course, server):
    server.script += [call("get_fare", city="Porto"), Reply("Broken", status=400)]
    course.run("12", "The fare to Porto?", "And again?")
    lessons(course, "keep", "last")
    assert read_cases(course.folder / "cases.toml")[0].say == ("The fare to Porto?", "And again?")


def test_times_gives_a_pass_rate_and_no_run_has_anothers_memories(course, server):
    course.write("cases.toml", f'[[case]]\nsay = ["Hi.", "/new", "{QUESTION}"]\nexpect = "47"')
    server.script += ["OK.", facts(ticket="seat is 47")]
    server.respond = lambda request: facts() if "response_format" in request else seat(request)
    result = lessons(course, "test", "11", "--times", 2, "--json")
    [case] = json.loads(result.out)["cases"]
    assert [each["passed"] for each in case["runs"]] == [True, False]
    assert (case["pass_rate"], result.status) == (0.5, 1)


def test_a_tool_must_be_called_a_failed_turn_is_a_miss_and_no_phoenix_is_needed(course, server):
    cases = '[[case]]\nsay = "Porto?"\ntools = ["get_fare", "book"]\n[[case]]\nsay = ["A", "B"]'
    course.write("other.toml", cases)
    server.script += [call("get_fare", city="Porto"), "27.", Reply("No", status=400)]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        absent = {"PHOENIX_COLLECTOR_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        found = json.loads(
            lessons(course, "test", "06", "--json", "--cases", "other.toml", **absent).out
        )
    not_called, failed = (case["runs"][0]["misses"] for case in found["cases"])
    assert (not_called, found["experiment"]) == (["It did not call book, only get_fare."], None)
    assert "The turn failed" in failed[0]


def test_a_rate_has_its_margin_and_is_compared_with_the_last(course, monkeypatch):
    replies = iter(["47"] * 4 + ["No"] * 4 + ["47"])
    monkeypatch.setattr(run, "_converse", lambda *_: [Turn("Olá", next(replies), ())])
    course.write("cases.toml", GOOD)
    first, second = (lessons(course, "test", "04", "--times", 4).out for _ in range(2))
    assert "4 of 4 runs (100%).\nThe true rate on these cases is 51% to 100%" in first
    assert "last test" not in first
    assert "0 of 4 runs (0%). That is unlikely to be chance" in second
    found = json.loads(lessons(course, "test", "04", "--json").out)["comparison"]
    assert (found["before"], found["now"], found["may_be_chance"]) == ([0, 4], [1, 1], True)


def test_a_check_with_no_evidence_does_not_pass():
    made = Call("", "m", (), Message("assistant", "Fine."))
    never, reject = Case("", ("a",), never=("refund",)), Case("", ("a",), reject=("secret",))
    assert not list(never.misses([Turn("a", "Fine.", (made,))]))
    assert "No call to a model was recorded" in next(never.misses([Turn("a", "Fine.", ())]))
    assert "showed no reply" in next(reject.misses([Turn("a", "", (made,))]))


def test_approve_runs_the_tool_away_from_the_learners_files(course, server):
    case = '[[case]]\nsay = "Book\\nFaro"\n'
    course.write("cases.toml", f"{case}approve = true\n{case}")
    server.script += [call("book_ticket", city="Faro"), "OK."] * 2
    assert lessons(course, "test", "12").status == 0
    approved, refused = (said(request) for request in server.requests[1::2])
    assert approved[0] == "Book\nFaro"
    assert ["did not allow" in sent[-1] for sent in (approved, refused)] == [False, True]
    assert system_of(server.requests[2]) == system_of(server.requests[0])  # nothing stays booked
    assert all(":ada:test-" in root.attributes["session.id"] for root in roots(server))


@pytest.mark.parametrize(
    ("calls", "passes"),
    [
        ('{tool = "find"}, {tool = "refund", arguments = {order = 1004}}', True),
        ('{tool = "refund", arguments = {how = {day = 2027-01-02}, items = [1.0]}}', True),
        ('{tool = "refund"}, {tool = "find"}', False),
        ('{tool = "find"}, {tool = "find"}', False),
        ('{tool = "refund", arguments = {order = 100}}', False),
        ('{tool = "refund", arguments = {items = [true]}}', False),
        ('{tool = "note", arguments = {text = "x"}}', False),
    ],
)
def test_calls_are_in_order_with_at_least_these_arguments(tmp_path, calls, passes):
    def turn(made):
        return Turn("", "OK", (Call("", "m", (), Message("assistant", "", (ToolCall(made),))),))

    refund = 'refund({"order": "1004", "how": {"day": "2027-01-02", "fast": true}, "items": [1]})'
    (path := tmp_path / "cases.toml").write_text(f'[[case]]\nsay = "a"\ncalls = [{calls}]')
    misses = read_cases(path)[0].misses([turn("find({})"), turn("note({broken)"), turn(refund)])
    assert (not list(misses)) == passes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_and_added_to_as_it_was_saved(tmp_path, encoding, newline):
    path, saved = tmp_path / "cases.toml", GOOD.strip().replace("\n", newline).encode(encoding)
    path.write_bytes(saved)
    new = Case("é", ("One", "Two"), tools=("f",))
    assert add_case(path, new, "Why", tmp_path) == (2, True)
    assert read_cases(path) == [Case("Olá", ("Olá",), ("47",)), new]
    assert path.read_bytes().startswith(saved)
    assert set(re.findall("\r?\n", path.read_bytes().decode(encoding))) == {newline}


@settings(max_examples=25)
@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('"\\\n\x7f\x1b[]#')))
def test_any_text_stays_text(tmp_path_factory, text):
    folder, text = tmp_path_factory.mktemp("cases"), f"<{text}>"
    case = Case(text, (text,), (text,))
    add_case(folder / "cases.toml", case, text, folder)
    assert read_cases(folder / "cases.toml") == [case]


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ('[[case]]\nsay = ["a"\nexpect = ["b"]', "not TOML.*line 7"),
        ("[[case]]\nsay = [“a”]", "line 6.*curly"),
        ('[[case]]\nsay = ["a"]\nexpct = ["b"]', "case 2: .*Did you mean expect"),
        ('[[case]]\nsay = ["a"]\nexpect = [""]', "case 2: .*none empty"),
        ('[[case]]\nexpect = ["a"]', "case 2: .*line for the model"),
        ('[[case]]\n\nsay = ["/sent", "a"]', "case 2: .*is a command"),
        ('[[case]]\nsay = "a"\napprove = "yes"', "case 2: .*true or false"),
        ('[[case]]\nsay = "a"\ncalls = [{tool = "f", args = {}}]', "case 2: .*write calls as"),
        ('[[case]]\nsay = "a"\ntools = "f"\nnever = "f"', "case 2: .*Remove one"),
        ('[[cases]]\nsay = ["a"]', "Start each case"),
    ],
)
def test_a_wrong_file_is_named_with_its_line_and_left_alone(tmp_path, added, words):
    (path := tmp_path / "cases.toml").write_text(GOOD + added, encoding="utf-8")
    with pytest.raises(UsageError, match=f"cases.toml.*{words}"):
        add_case(path, Case("a", ("a",)), "", tmp_path)
    assert path.read_text(encoding="utf-8") == GOOD + added


def test_another_encoding_and_a_missing_file_are_named(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        read_cases(path := tmp_path / "cases.toml")
    path.write_bytes(GOOD.encode("cp1252"))
    with pytest.raises(UsageError, match="is not UTF-8"):
        read_cases(path)


@pytest.mark.slow
def test_each_run_is_an_experiment_in_a_real_phoenix(course, server, real_phoenix):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=real_phoenix.env["PHOENIX_PORT"])
    course.write("cases.toml", GOOD)
    server.script += ["47", "47", "No"]
    assert "/compare?experimentId=" in lessons(course, "test", "04").out
    link = json.loads(lessons(course, "test", "04", "--times", 2, "--json").out)["experiment"]
    dataset, experiment = re.search(r"datasets/(.+)/compare\?experimentId=(.+)", link).groups()
    url = phoenix_url(course)
    assert len(phoenix_get(url, f"datasets/{dataset}/experiments")) == 2
    assert [e["id"] for e in phoenix_get(url, f"datasets/{dataset}/examples")["examples"]] == [
        "Olá"
    ]
    runs = {
        one["trace_id"]: one["output"] for one in phoenix_get(url, f"experiments/{experiment}/runs")
    }
    assert runs == {turn.trace_id: turn.reply for turn in course.turns()[1:]}
    assert "data set 04-agent-class:ada" in course.lessons("reset", "--lesson", "04", "--yes").out


def test_expect_takes_alternatives_and_results_are_the_last_turns_own(course, server):
    cases = """
        [[case]]
        say = ["Porto?", "Faro?"]
        expect = [23, ["dear", "costly"]]
        results = ["23", ["EUR", "USD"]]
        [[case]]
        say = ["Porto?", "Thanks."]
        expect = [["cheap", "free"]]
        results = ["27"]
    """
    course.write("cases.toml", cases)
    porto, faro = call("get_fare", city="Porto"), call("get_fare", city="Faro")
    server.script += [porto, "27.", faro, "A costly 23.", porto, "27.", "It was 27."]
    right, wrong = json.loads(lessons(course, "test", "12", "--json").out)["cases"]
    assert right["runs"][0]["misses"] == []
    assert wrong["runs"][0]["misses"] == [
        'It did not say "cheap" or "free".',
        'No tool\'s result said "27".',
    ]


@pytest.mark.parametrize("line", ["expect = [[]]", 'results = [[["a"]]]', 'reject = [["a", "b"]]'])
def test_an_empty_or_misplaced_choice_is_refused(course, line):
    with pytest.raises(UsageError, match="takes words in quotes"):
        read_cases(course.write("cases.toml", f'[[case]]\nsay = ["Hi"]\n{line}'))
