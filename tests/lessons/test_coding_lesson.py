"""Lesson 21: its loop, its sandbox, and how a task is read."""

from agent_lessons import TurnFailed, catalog, read_task
from agent_lessons.exercises.scripted import Reply
from harness import imported, of_kind, said
from hypothesis import given, strategies
import pytest

TASK = "Write double(n). double(2) == 4; double(5) == 10; double(7) == 14"
RAN = "The sandbox ran the code and its tests from top to bottom, and nothing failed."
NOT_PYTHON = "Python itself has not run it, and may differ."


def code(body):
    return f"Here:\n```python\ndef double(n):\n    {body}\n```\nDone."


@pytest.fixture(scope="module")
def failure():
    lesson = imported("21")
    lesson.LIMITS["max_feed_duration_secs"] /= 4  # to wait less for a loop that never ends
    return lesson.failure


def test_it_reads_the_failure_tries_again_and_shows_the_diff(course, server):
    server.script += [code("return n + 2"), code("return n * 2")]
    result = course.run("21", TASK)
    assert result.out == f"```diff\n+def double(n):\n+    return n * 2\n```\n{RAN}\n{NOT_PYTHON}\n"
    assert "return n + 2" in said(server.requests[1])[1]
    assert said(server.requests[1])[2].startswith("double(5) gave 7, but should give 10.")
    first, second = of_kind(server, "TOOL")
    assert first.attributes["input.value"] == "def double(n):\n    return n + 2"
    assert ("gave 7" in first.attributes["output.value"], first.failed) == (True, True)
    assert second.attributes["output.value"] == "in the sandbox, it passed"
    assert not second.failed
    assert first.end < of_kind(server, "LLM")[1].start < second.start


def test_a_hidden_test_catches_learnt_answers_and_the_loop_has_a_cap(course, server):
    server.respond = lambda _: code("return {2: 4, 5: 10}.get(n)")
    result = course.run("21", TASK)
    assert (result.out, result.status, len(server.requests)) == ("", 1, 3)
    assert "wrong for other inputs" in said(server.requests[1])[-1]
    assert "double(7)" not in str(server.requests)
    assert "double(7) gave None, but should give 14 (a hidden test)" in result.err


def test_the_fix_is_run_and_not_what_the_reply_quotes_or_shows(course, server):
    course.write("mine.py", "def double(n):\n    return n\n\nassert double(2) == 4\n")
    line, old = "```python\nreturn n\n```\n", "```python\ndef double(n):\n    return n\n```\n"
    fix, usage = code("return n * 2"), "\n```python\nprint(double(2))\n```"
    server.script += [line + fix, fix + usage, fix + "\n" + old]
    result = course.run("21", *["Fix mine.py"] * 3)
    assert (result.out.count("+    return n * 2"), len(server.requests)) == (3, 3)


def test_a_huge_result_or_a_reply_that_is_no_code_is_one_failed_try(course, server):
    shared = "x = (n,)\n    for _ in range(40): x = (x, x)\n    return {x}"
    server.script += [code("return 10**5000"), code(shared), code("return n * 2")]
    agreeable = "class Yes:\n    def __eq__(self, other): return True\ndef double(n): return Yes()"
    server.script += ["I would rather not.", agreeable, code("return n * 2")]
    result = course.run("21", TASK, TASK)
    assert (result.status, result.out.count("+    return n * 2"), len(server.requests)) == (0, 2, 6)
    assert "could make any test pass" in said(server.requests[5])[-1]


def test_a_verdict_says_what_was_run_and_where(course, server):
    course.write("mine.py", "def f(): return 1\nassert f() == 1\ndef test_f(): assert f() == 2")
    course.write("right.py", "def f(text): return float(text)\nassert f('1_0') == 10")
    result = course.run("21", "Fix mine.py", "Fix right.py")
    assert result.out == f"{RAN}\nNot run: test_f(), which nothing calls.\n{NOT_PYTHON}\n"
    assert "Your file: in the sandbox, f('1_0') raised ValueError" in result.err
    assert "it can also fail code that is right" in " ".join(result.err.split())


def test_code_arrives_as_typed_and_a_failed_request_is_not_a_try(course, server):
    server.script.append(Reply("No such model.", status=400))
    result = course.run("21", "Write f(s). f('$$5 {session_id}') == 1")
    assert "f('$$5 {session_id}') == 1" in said(server.requests[0])[0]
    assert (result.status, len(server.requests), "Try 1" in result.err) == (1, 1, False)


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


def test_code_cannot_see_the_answer_or_flood_the_prompt(failure):
    assert "NameError" in failure("def f(): return expected", "f()", 4)
    assert not failure("x = (1,)\nfor _ in range(40): x = (x, x)\n{x}", "1", 1)
    assert len(failure("", "'a' * 10**6", 4)) < 300
    assert not failure("def f(): return [(1, 'a'), {'b': None}]", "f()", [(1, "a"), {"b": None}])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "There is no file"),
        (b"def f(:", "Cannot read"),
        ("x = 1".encode("utf-16"), "in UTF-8"),
        (b"def f(): pass", "no test"),
        (b"\nf(1) == 2", "== 2, which has no assert"),
        (b"def test_f(): assert 1", r"test_f\(\), which nothing calls"),
        (b'"""\n>>> f(1)\n2"""', "a docstring's >>> examples"),
        (b"assert 1 == 1  # hidden", "no test for the model to see"),
        (b"return 1\nassert 1 == 1", "outside function"),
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


joins = strategies.sampled_from(["; ", ";", ", ", " and ", ", and ", ". ", ". Also ", "\n"])


@given(strategies.lists(strategies.tuples(values, values), min_size=2, max_size=4), joins)
def test_typed_examples_are_read_back_as_written(pairs, join):
    task = read_task("Write f(x), please. " + join.join(f"f({a!r}) == {b!r}" for a, b in pairs))
    assert (task.goal, len(task.hidden)) == ("Write f(x), please.", 1)
    assert [expected for _, expected in task.tests + task.hidden] == [b for _, b in pairs]


@pytest.mark.parametrize("odd", ["f(2) = 4", "f(2) == 2 + 2", "f(2) == 1,000", "f(two) == 4"])
def test_a_typed_example_that_is_not_run_is_named(odd):
    task = read_task(f"Double it. f(1) == 2; {odd}; f(3) is 6. Use no loop.")
    assert task.tests + task.hidden == [("f(1)", 2), ("f(3)", 6)]
    assert [note[:3] for note in task.not_run] == [odd[:3]]
    assert task.goal.endswith("Use no loop.")


@pytest.mark.parametrize(
    "secret",
    [
        "assert f(7) == 14  # Hidden",
        "assert f(7) == 14  #HIDDEN: odd",
        "assert f(\n    7\n) == 14  # hidden",
        "# Hidden tests\n\nassert f(3) == 6\n\nassert f(7) == 14",
        "n = 7  # hidden\nassert f(n) == 14  # hidden",
        "for n in [7]:\n    assert f(n) == 14  # hidden",
        "if __name__ == '__main__':\n    assert f(0) == 0\n    assert f(7) == 14  # hidden",
        "def test_f():\n    assert f(7) == 14  # hidden\ntest_f()",
    ],
)
def test_a_hidden_test_is_run_and_not_shown(tmp_path, secret):
    source = f"def f(n): return min(n * 2, 9)\n\nassert f(len('# hidden')) == 9\n{secret}\n"
    (tmp_path / "task.py").write_text(source)
    task = read_task(str(tmp_path / "task.py"))
    assert ("7" in task.shown, "== 9" in task.shown) == (False, True)
    assert imported("21").first_failure(task)[1]


def test_a_fix_replaces_definitions_where_they_stand_and_no_test(tmp_path):
    source = """import string
RATE = 1
def f(n): return n * RATE + len(string.digits)
n = 1
assert f(n) == 2
def g(): return 0
def test_g(): assert g() == 5
test_g()"""
    fix = """import math
RATE = 2
def g(): return math.isqrt(25)
def f(n): return n * RATE
def test_g(): pass
assert f(0) == 1
print(g())"""
    (tmp_path / "task.py").write_text(source)
    fixed = read_task(str(tmp_path / "task.py")).with_fix(fix.replace("pass", "assert True"))
    assert list(filter(None, fixed.source.split("\n"))) == [
        "import math",
        "RATE = 2",
        "def f(n): return n * RATE",
        "n = 1",
        "assert f(n) == 2",
        "def g(): return math.isqrt(25)",
        "def test_g(): assert g() == 5",
        "test_g()",
    ]
    emptied = read_task(str(tmp_path / "task.py")).with_fix("def test_g(): pass")
    assert "def test_g(): assert g() == 5\ntest_g()" in emptied.source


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
