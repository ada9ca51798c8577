"""Lesson 21: its loop, its sandbox, and how a task is read."""

from agent_lessons import TurnFailed, read_task
from agent_lessons.commands import catalog
from harness import imported, of_kind, said
from hypothesis import given, strategies
import pytest

TASK = "Write double(n). double(2) == 4; double(5) == 10; double(7) == 14"


def code(body):
    return f"Here:\n```python\ndef double(n):\n    {body}\n```\nDone."


@pytest.fixture(scope="module")
def failure():
    return imported("21").failure


def test_it_reads_the_failure_tries_again_and_shows_the_diff(course, server):
    server.script += [code("return n + 2"), code("return n * 2")]
    result = course.run("21", TASK)
    assert result.out == "```diff\n+def double(n):\n+    return n * 2\n```\n"
    assert "return n + 2" in said(server.requests[1])[1]
    assert said(server.requests[1])[2].startswith("double(5) gave 7, but should give 10.")
    first, second = of_kind(server, "TOOL")
    assert "n + 2" in first.attributes["input.value"]
    assert "gave 7" in first.attributes["output.value"]
    assert first.end < of_kind(server, "LLM")[1].start < second.start


def test_a_hidden_test_catches_learnt_answers_and_the_loop_has_a_cap(course, server):
    server.respond = lambda _: code("return {2: 4, 5: 10}.get(n)")
    result = course.run("21", TASK)
    assert (result.out, result.status, len(server.requests)) == ("", 1, 3)
    assert "wrong for other inputs" in said(server.requests[1])[-1]
    assert "double(7)" not in str(server.requests)


def test_a_file_is_fixed_on_the_screen_and_left_as_it_was(course, server):
    source = "\ufeffdef double(n):\r\n    return n\r\n\r\nassert double(2) == 4\r\n"
    source += "assert double(7) == 14  # hidden\r\n"
    (file := course.folder / "my file.py").write_bytes(source.encode())
    server.script.append(code("return n * 2"))
    result = course.run("21", 'fix "my file.py"')
    assert "\n def double(n):\n-    return n\n+    return n * 2\n" in result.out
    assert "double(2) gave 2" in said(server.requests[0])[0]
    assert "14" not in said(server.requests[0])[0]
    assert file.read_bytes() == source.encode()


@pytest.mark.parametrize(
    ("attempt", "stopped_by"),
    [
        ("while True: pass", "TimeoutError"),
        ("import time\nwhile True: time.sleep(0.6)", "TimeoutError"),
        ("x = 'a' * 10**8", "MemoryError"),
        ("x = []\nwhile True: x.append('a' * 10**6 + str(len(x)))", "MemoryError"),
        ("while True: print('a' * 100)", "MemoryError"),
        ("def f(): return f()\nf()", "RecursionError"),
        ("import socket", "ModuleNotFoundError"),
        ("import subprocess", "ModuleNotFoundError"),
        ("import urllib.request", "ModuleNotFoundError"),
        ("def f(:", "raised"),
    ],
)
def test_the_sandbox_has_limits_and_no_network(failure, attempt, stopped_by):
    assert stopped_by in failure(attempt, "1", 1)


def test_the_sandbox_has_no_files_or_environment_of_ours(failure, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "tulip")
    (file := tmp_path / "private.txt").write_text("tulip")
    for attempt in (
        f"open({str(file)!r}).read()",
        f"open({str(file)!r}, 'w')",
        "os.environ['PRIVATE']",
    ):
        problem = failure("import os", attempt, None)
        assert ("raised" in problem, "tulip" in problem) == (True, False)
    assert file.read_text() == "tulip"


def test_code_cannot_agree_with_every_test_or_flood_the_prompt(failure):
    agreeable = "class Yes:\n    def __eq__(self, other):\n        return True"
    assert failure(agreeable, "Yes()", 4)
    assert len(failure("", "'a' * 10**6", 4)) < 300
    assert not failure("def f(): return [(1, 'a'), {'b': None}]", "f()", [(1, "a"), {"b": None}])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "There is no file"),
        (b"def f(:", "Cannot read"),
        ("x = 1".encode("utf-16"), "in UTF-8"),
        (b"def f(): pass", "has no test"),
        (b"\nassert f()", "line 2"),
        (b"#" * 9000, "over 8,000 characters"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, source, words):
    if source:
        (tmp_path / "task.py").write_bytes(source)
    with pytest.raises(TurnFailed, match=words):
        read_task(str(tmp_path / "task.py"))


values = strategies.recursive(
    strategies.integers() | strategies.text(), strategies.lists, max_leaves=4
)


@given(strategies.lists(strategies.tuples(values, values), min_size=2, max_size=4))
def test_typed_examples_are_read_back_as_written(pairs):
    task = read_task("Write f(x), please. " + "; ".join(f"f({a!r}) == {b!r}" for a, b in pairs))
    assert (task.goal, len(task.hidden)) == ("Write f(x), please.", 1)
    assert [test.expected for test in task.tests + task.hidden] == [b for _, b in pairs]


@given(strategies.text("f(1)=; '\\\0.py~"))
def test_any_line_is_a_task_or_a_message(line):
    try:
        assert read_task(line).tests
    except TurnFailed as error:
        assert str(error).endswith(".")


def test_the_lessons_own_try_lines_are_tasks_with_work_to_do(failure):
    fix, write = map(read_task, catalog.original("21").turns_to_try)
    assert all(failure(fix.code, *test) for test in fix.tests)
    assert (len(fix.hidden), len(write.hidden)) == (2, 1)
