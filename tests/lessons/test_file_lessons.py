"""Lessons 26 and 27, on projects that the tests make."""

import json

from agent_lessons.exercises.scripted import Reply
from harness import ROOT, Terminal, call, of_kind, posix_only, roles, roots, said, system_of
import pytest
from samples import written

REPEATS = b"0,\n" * 130_000
ASK, READ = call("ask_reader", question="The fee?"), call("read_file", path="refunds.py")


def project_of(course, files):
    return written(course.folder / "project", files)


def together(*calls):
    return Reply(calls=[made.calls[0] for made in calls])


def results(course, server, project, *calls, lesson="26"):
    server.script.append(together(*calls))
    assert course.run(lesson, "Go", flags=["--project", project]).status == 0
    return said(server.requests[-1])[-len(calls) :]


@pytest.fixture
def approving(course):
    """Lesson 26 with a user who always says yes."""
    return course.edited("26", "if not lesson.approve(", "if not (lambda *_: True)(")


def test_a_file_is_sent_only_once_it_is_read_and_then_in_every_request(course, server):
    server.script += [READ]
    course.run("26", "The fee?", "Two", "Three", "Four", "Five")
    sent = ["REFUND_FEE = 4" in json.dumps(request) for request in server.requests]
    assert sent == [False] + [True] * 5


def test_a_path_that_is_off_limits_is_a_failed_tool_and_the_turn_goes_on(course, server, approving):
    files = {"secrets.json": "pin 4821", "../outside.txt": "pin 4821", "$$ {user_id}.txt": ""}
    project = project_of(course, {"a.txt": ""} | files)
    paths = ["secrets.json", "../outside.txt"]
    asks = [call("read_file", path=path) for path in paths]
    asks += [call("replace", path=path, old="pin", new="pun") for path in paths]
    told = results(course, server, project, *asks, lesson=approving)
    assert all("off limits" in result for result in told)
    assert [span.failed for span in of_kind(server, "TOOL")] == [True] * 4
    assert {(project / path).read_text() for path in paths} == {"pin 4821"}
    assert "$$ {user_id}.txt" in system_of(server.requests[0])


def test_an_edit_changes_no_other_byte(course, server, approving):
    edits = {  # the file, the old text, the new, and the file afterwards
        "crlf": (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        "lf": (b"a\nb", "a", "x\r\ny", b"x\ny\nb"),
        "mixed": (b"a\r\nb\nc\r", "b", "x", b"a\r\nx\nc\r"),
        "bom": ("a é\n".encode("utf-8-sig"), "a é", "ü", "ü\n".encode("utf-8-sig")),
        "across": (b"a\r\nb\nc\nd\r\n", "b\nc", "x\ny", b"a\r\nx\ny\nd\r\n"),
        "blank": (b"a\r\nb a\n\nb", "a\n\nb", "x", b"a\r\nb x"),
        "values": (REPEATS + b"1,\n" + REPEATS, "0,\n1", "2", REPEATS[:-3] + b"2,\n" + REPEATS),
        "escapes": (b"a\n", "a", r"\1\n$a", b"\\1\\n$a\n"),
        "deleted": (b"a\nb\n", "a\n", "", b"b\n"),
    }
    project = project_of(course, {name: edit[0] for name, edit in edits.items()})
    (project / "lf").chmod(0o755)
    mode = (project / "lf").stat().st_mode
    asks = [call("replace", path=name, old=edit[1], new=edit[2]) for name, edit in edits.items()]
    results(course, server, project, *asks, lesson=approving)
    after = {file.name: file.read_bytes() for file in project.iterdir()}
    assert after == {name: edit[3] for name, edit in edits.items()}
    assert (project / "lf").stat().st_mode == mode


def test_an_edit_that_cannot_be_exact_is_refused_with_its_cause(course, server, approving):
    edits = {
        "absent": (b"a", "b", "c", "exactly once. The file has:\na"),
        "twice": (b"a a", "a", "c", "exactly once"),
        "empty": (b"", "", "c", "exactly once"),
        "same": (b"a", "a", "a", "would change nothing"),
        "latin": ("é a".encode("cp1252"), "a", "ü", "save it as UTF-8"),
        "wide": ("a".encode("utf-16"), "a", "b", "save it as UTF-8"),
    }
    project = project_of(course, {name: edit[0] for name, edit in edits.items()})
    asks = [call("replace", path=name, old=edit[1], new=edit[2]) for name, edit in edits.items()]
    told = results(course, server, project, *asks, lesson=approving)
    for (name, (data, _, _, cause)), result in zip(edits.items(), told, strict=True):
        assert ((project / name).read_bytes(), cause in result) == (data, True), name


def test_piped_input_never_edits(course, server):
    project = project_of(course, {"a.txt": b"one"})
    [told] = results(course, server, project, call("replace", path="a.txt", old="one", new="two"))
    assert ("did not allow" in told, (project / "a.txt").read_bytes()) == (True, b"one")


def test_a_file_that_changed_since_it_was_read_must_be_read_again(course, server, approving):
    file = project_of(course, {"a.txt": b"one"}) / "a.txt"
    read, edit = call("read_file", path="a.txt"), call("replace", path="./a.txt", old="o", new="O")
    server.script += [
        read,
        "Read.",
        edit,
        read,
        edit,
        call("replace", path="a.txt", old="e", new="E"),
    ]
    with course.driven(approving, "--project", str(file.parent)) as lesson:
        lesson.say("Read it")
        file.write_bytes(b"one!")
        lesson.say("Edit it")
    assert "has changed since you read it" in said(server.requests[3])[-1]
    assert file.read_bytes() == b"OnE!"


@posix_only
def test_an_edit_shows_its_diff_and_waits_and_is_refused_if_the_file_changes(course, server):
    file = project_of(course, {"a.py": b"if x:\n    fee = 4\n"}) / "a.py"
    edit = call("replace", path="a.py", old="4", new="5\x1b[2J")
    server.script += [edit, edit, edit, "Done.", call("replace", path="a.py", old="5", new="6")]
    terminal = Terminal(course, "26", "--project", file.parent)
    terminal.say("Change it\r")
    terminal.wait_for("[y/N]")
    assert " if x:\n-    fee = 4\n+    fee = 5\\x1b[2J\n" in terminal.text
    terminal.type("n\r")
    terminal.wait_for("[y/N]", times=2)
    assert file.read_bytes() == b"if x:\n    fee = 4\n"
    file.write_bytes(b"fee = 4\n")
    terminal.type("y\r")
    terminal.wait_for("[y/N]", times=3)
    assert "changed while the user was deciding" in said(server.requests[2])[-1]
    assert file.read_bytes() == b"fee = 4\n"
    terminal.type("y\r")
    terminal.say("Again\r")
    terminal.wait_for("[y/N]", times=4)
    terminal.type("\x03")
    terminal.say("/exit\r")
    assert (terminal.exit_status(), file.read_bytes()) == (0, b"fee = 5\x1b[2J\n")
    assert ("not run" in terminal.text, "may or may not" in terminal.text) == (True, False)

    approvals, edits = of_kind(server, "GUARDRAIL")[:3], of_kind(server, "TOOL")[:3]
    assert [span.parent_id for span in approvals] == [span.span_id for span in edits]
    answers = [span.attributes["output.value"] for span in approvals]
    assert answers == ["refused", "approved", "approved"]


def test_the_sample_is_edited_in_a_copy_which_a_reset_restores(course, server, approving):
    copy = course.home / "files" / "ticket-shop" / "refunds.py"
    server.script += [call("replace", path="refunds.py", old="FEE = 4", new="FEE = 5")]
    chapter = (ROOT / "docs" / "course" / "26-file-agent.md").read_text(encoding="utf-8")
    diff = chapter.split("```diff\n")[1].split("```")[0]
    assert diff.split() == course.run(approving, "Change it").out.split()[:-2]  # less the reply
    course.run("26")
    assert "FEE = 5" in copy.read_text()
    assert course.lessons("reset", "--lesson", "26", "--yes").status == 0
    assert not copy.exists()
    course.run("26")
    assert "FEE = 4" in copy.read_text()


def test_the_reader_starts_afresh_and_only_its_answer_comes_back(course, server):
    aloud = Reply("Let me look.", calls=READ.calls)
    server.script += [ASK, aloud, "It is 4.", "4 euros."] * 2
    result = course.run("27", "Fee?", "Again?", "/sent")
    assert result.out == "4 euros.\n" * 2
    for first in (server.requests[1], server.requests[5]):
        assert (roles(first), said(first)) == (["system", "user"], ["The fee?"])
        assert "replace" not in [tool["function"]["name"] for tool in first["tools"]]
    has_the_file = ["REFUND_FEE" in json.dumps(request) for request in server.requests]
    assert has_the_file == [False, False, True, False] * 2
    assert said(server.requests[3])[-1].strip() == "It is 4."

    agents = ["Helpful Assistant", "Reader", "Reader", "Helpful Assistant"]
    assert [made.agent for made in course.turns()[1].calls] == agents
    assert all(f"Request {n} of 4 · {name}" in result.err for n, name in enumerate(agents, 1))
    parent, reader, *_ = of_kind(server, "AGENT")
    asking, reading, *_ = of_kind(server, "TOOL")
    chain = [parent.parent_id, asking.parent_id, reader.parent_id, reading.parent_id]
    assert chain == [span.span_id for span in (roots(server)[0], parent, asking, reader)]


def test_a_reader_that_fails_loops_or_is_cut_off_is_a_result(course, server):
    readers = [
        ([Reply("No", status=400)], "The reader failed"),
        ([READ, Reply("")], "The reader failed"),
        ([READ] * 6, "no answer after 5 rounds"),
        ([call("no_such_tool")] * 6, "no answer after 5 rounds"),
        ([Reply("It is", finish="length")], "It is\n[The reader's answer was cut off."),
    ]
    for replies, _ in readers:
        server.script += [ASK, *replies, "It did not work."]
    server.script += [ASK, "It is 4.", "4 euros."]
    result = course.run("27", *["Fee?"] * 6)
    assert (result.status, result.out) == (0, "It did not work.\n" * 5 + "4 euros.\n")
    *told, whole = (m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool")
    assert [
        cause for (_, cause), text in zip(readers, told, strict=True) if cause not in text
    ] == []
    assert whole == "It is 4."
    assert "The reply was cut off" not in result.err  # the parent's reply was whole
    spans = {span.span_id: span for span in server.spans}
    runs = [span for span in of_kind(server, "AGENT") if span.name.startswith("Reader")]
    assert [spans[span.parent_id].name for span in runs] == ["ask_reader"] * 6


def test_compare_shows_a_smaller_request_and_a_larger_total(course, server):
    def respond(request):
        if request["messages"][-1]["role"] == "tool":
            return "It is 4."
        return ASK if "ask_reader" in json.dumps(request["tools"]) else READ

    server.respond = respond
    first, second = json.loads(course.lessons("compare", "27", "26", "--json").out)["turns"]
    delegating, reading = (turn["calls"][0] for turn in second["results"])
    assert ["REFUND_FEE" in str(made["messages"]) for made in (delegating, reading)] == [
        False,
        True,
    ]
    assert first["results"][0]["tokens_in"] > first["results"][1]["tokens_in"]
