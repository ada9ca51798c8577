"""Lessons 26 and 27, on projects that the tests make."""

import ast
import json
import os
import sys

from agent_lessons.catalog import PACKAGE
from agent_lessons.exercises.scripted import Reply
from harness import Terminal, call, of_kind, path_of, posix_only, roles, roots, said, system_of
import pytest

SAMPLE = PACKAGE / "data" / "ticket-shop"
ASK, READ = call("ask_reader", question="The fee?"), call("read_file", path="refunds.py")


def project_of(course, files):
    for name, data in files.items():
        (file := course.folder / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    return course.folder / "project"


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


def test_listing_and_searching(course, server):
    files = {"a.py": b"x\r\nREFUND_FEE = 4\r\n", "src/b.txt": b"fee (a+\n", "c.png": b"fee\0"}
    asks = [call("list_files"), call("list_files", folder="src")]
    asks += [call("search", words=words) for words in ("Refund fee", "the fee (a+", "zebra")]
    *found, nothing = results(course, server, project_of(course, files), *asks)
    assert found == [
        "a.py\nc.png\nsrc/b.txt\n",
        "src/b.txt\n",
        "a.py:2: REFUND_FEE = 4\nsrc/b.txt:1: fee (a+\n",
        "src/b.txt:1: fee (a+\na.py:2: REFUND_FEE = 4\n",  # more of the words rank higher
    ]
    assert nothing.startswith("No line")


@posix_only
def test_no_tool_reaches_outside_the_project_or_its_private_files(course, server, approving):
    private = [".env", ".ENV", ".env.local", "app/.Env", "prod.env", "Test.ENV", ".git/config"]
    private += ["app/.GIT/config"]
    project = project_of(course, dict.fromkeys(private, b"pin 4821") | {"app/a.txt": b"pin none"})
    outside = course.write("project-two/a.txt", "pin 4821")
    links = {"out.txt": outside, "out": outside.parent, "env.txt": ".env", "git": ".git"}
    for name, target in (links | {"loop": "loop"}).items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "pipe")
    paths = [*private, "../project-two/a.txt", "app/../../project-two/a.txt", "app/../.env"]
    paths += [str(outside), str(project / ".env"), "out.txt", "out/a.txt", "env.txt", "git/config"]
    paths += ["loop", "pipe", "a\0b", ""]
    refused = [call("read_file", path=path) for path in paths]
    refused += [call("replace", path=path, old="pin", new="pun") for path in paths]
    refused += [call("list_files", folder=f) for f in ("..", "out", ".git", str(outside.parent))]
    allowed = call("search", words="pin"), call("list_files")
    *_, found, listed = results(course, server, project, *refused, *allowed, lesson=approving)

    assert (found, listed) == ("app/a.txt:1: pin none\n", "pipe\napp/a.txt\n")
    assert "pin 4821" not in json.dumps(server.requests)
    assert sum(span.failed for span in of_kind(server, "TOOL")) == len(refused)
    assert {file.read_text() for file in [outside, *(project / n for n in private)]} == {"pin 4821"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_odd_file_names_reach_the_model_as_text(course, server):
    project = project_of(course, {os.fsdecode(b"caf\xe9.txt"): b"", "$$ {user_id}.txt": b""})
    assert course.run("26", "Hi", flags=["--project", project]).status == 0
    assert "$$ {user_id}.txt\ncaf?.txt" in system_of(server.requests[0])


def test_long_output_is_cut_and_says_so_and_the_rest_can_be_read(course, server):
    text = "".join(f"line {number:04}\n" for number in range(1, 301))
    files = {f"many/file-{number:03}.txt": b"" for number in range(200)}
    files |= {"long.txt": text.encode(), "wide.js": b"x" * 9000, "big.log": b"x" * 1_000_001}
    asks = [call("list_files"), call("search", words="line"), call("read_file", path="wide.js")]
    asks += [call("read_file", path="long.txt", first_line=line) for line in (1, 201)]
    asks += [call("read_file", path="big.log")]
    *long, rest, big = results(course, server, project_of(course, files), *asks)
    assert all(len(result) < 2100 and result.endswith("There is more.]") for result in long)
    assert long[-1].partition("\n[Cut after 200 whole lines")[0] + rest == text
    assert "too large" in big


def test_an_edit_changes_no_other_byte(course, server, approving):
    edits = {  # the file, the old text, the new, and the file afterwards
        "crlf": (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        "lf": (b"a\nb", "a", "x\r\ny", b"x\ny\nb"),
        "mixed": (b"a\r\nb\nc\r", "b", "x", b"a\r\nx\nc\r"),
        "bom": ("a é\n".encode("utf-8-sig"), "a é", "ü", "ü\n".encode("utf-8-sig")),
        "latin": ("café a=1\n".encode("cp1252"), "a=1", "a=2", "café a=2\n".encode("cp1252")),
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
        "latin": ("é a".encode("cp1252"), "a", "ü", "not saved as UTF-8"),
        "wide": ("a".encode("utf-16"), "a", "b", "UTF-16"),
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
    server.script += [edit, edit, edit, "Done."]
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
    terminal.say("/exit\r")
    assert (terminal.exit_status(), file.read_bytes()) == (0, b"fee = 5\x1b[2J\n")

    approvals, edits = of_kind(server, "GUARDRAIL"), of_kind(server, "TOOL")
    assert [span.parent_id for span in approvals] == [span.span_id for span in edits]
    answers = [span.attributes["output.value"] for span in approvals]
    assert answers == ["refused", "approved", "approved"]


def test_the_sample_is_edited_in_a_copy_which_a_reset_restores(course, server, approving):
    copy = course.home / "files" / "ticket-shop" / "refunds.py"
    server.script += [call("replace", path="refunds.py", old="FEE = 4", new="FEE = 5")]
    course.run(approving, "Change it")
    course.run("26")
    assert "FEE = 5" in copy.read_text()
    assert course.lessons("reset", "--lesson", "26", "--yes").status == 0
    assert not copy.exists()
    course.run("26")
    assert "FEE = 4" in copy.read_text()


@pytest.mark.parametrize("lesson", ["26", "27"])
def test_a_project_that_is_no_folder_is_named(course, server, lesson):
    result = course.run(lesson, "Hi", flags=["--project", "missing"])
    assert (result.status, "missing is not a folder" in result.err) == (2, True)


def test_lesson_27_has_the_very_reading_tools_of_lesson_26():
    def functions(lesson):
        source = path_of(lesson).read_text(encoding="utf-8")
        tree = ast.parse(source.replace("    last_read[checked(path)] = data\n", ""))
        return {n.name: ast.unparse(n) for n in tree.body if isinstance(n, ast.FunctionDef)}

    theirs, copies = functions("26"), functions("27")
    del copies["ask_reader"]
    assert {"checked", "list_files", "search", "read_file"} <= copies.keys()
    assert copies.items() <= theirs.items()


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


@pytest.mark.parametrize(
    ("reader", "told"),
    [
        ([Reply("Overloaded", status=500)], "The reader failed"),
        ([READ, Reply("")], "The reader failed"),
        ([READ] * 6, "stopped after 6 calls"),
        ([call("no_such_tool")] * 6, "stopped after 6 calls"),
    ],
)
def test_a_reader_that_fails_or_loops_is_a_result(course, server, reader, told):
    server.script += [ASK, *reader, "It did not work.", ASK, "It is 4.", "4 euros."]
    result = course.run("27", "Fee?", "Again?")
    assert told in said(server.requests[len(reader) + 1])[-1]
    assert (result.status, result.out) == (0, "It did not work.\n4 euros.\n")
    spans = {span.span_id: span for span in server.spans}
    readers = [span for span in of_kind(server, "AGENT") if span.name.startswith("Reader")]
    assert [spans[span.parent_id].name for span in readers] == ["ask_reader"] * 2
    replying = of_kind(server, "LLM")[len(reader) + 1]
    assert spans[replying.parent_id].name.startswith("Helpful")


def test_readers_that_wait_cost_nothing_once_the_turns_rounds_are_spent(course, server):
    lesson = course.edited("27", "max_tool_rounds=20", "max_tool_rounds=2")
    asks = [call("ask_reader", question=f"Fee {number}?") for number in range(5)]
    server.script += [together(*asks), READ, "It is 4.", READ, "The others failed."]
    result = course.run(lesson, "Fees?")
    assert (result.status, result.out, len(server.requests)) == (0, "The others failed.\n", 5)
    first, *others = said(server.requests[-1])[-5:]
    assert first == "It is 4.\n"
    assert all("no answer after 2 rounds" in told for told in others)


def test_a_parent_that_fails_still_fails_the_turn(course, server):
    server.script += [ASK, "It is 4.", Reply("No", status=400)]
    assert course.run("27", "Fee?").status == 1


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
