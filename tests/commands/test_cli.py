"""The `lessons` command, and the doctor."""

from argparse import ArgumentParser
from inspect import signature
from pkgutil import resolve_name

from agent_lessons import catalog
from agent_lessons.cli import main
from agent_lessons.docstring import read_docstring
from agent_lessons.exercises.scripted import Reply
from agent_lessons.services.background import free_port
from harness import ROOT, call, said
from in_process import lessons
import pytest

KEY = "sk-test-0123456789abcdef"


def test_the_list_shows_each_idea_and_the_learners_progress(course):
    course.lessons("run", "1", stdin="hi\n")
    out = course.lessons(COLUMNS="200").out
    rows = {line[:2]: line for line in out.splitlines()}
    assert all(lesson.idea in rows[lesson.number] for lesson in catalog.originals())
    assert rows["01"].rstrip().endswith(" ran")
    assert "Next for ada: uv run lessons run 02" in out
    assert (
        out.index("From scratch") < out.index("\n01") < out.index("Real work") < out.index("\n17")
    )


def test_the_next_step_follows_the_furthest_lesson_and_a_part_ends_in_its_project(course):
    (course.home / "progress").mkdir(parents=True)
    for lesson in catalog.originals()[6:8]:
        (course.home / "progress" / f"{lesson.name}.ran").touch()
    out = lessons(course).out
    assert "run 09\nOr practise: uv run lessons exercise p1" in out
    assert out.index("\n08") < out.index("\np1") < out.index("\n09") < out.index("\nc5")
    for lesson in catalog.originals():
        (course.home / "progress" / f"{lesson.name}.ran").touch()
    assert "Next for ada: uv run lessons exercise c1" in lessons(course).out


def test_a_lessons_help_names_its_chapter(course):
    chapter = catalog.ORIGINALS / "docs" / "course" / "01-echo-loop.md"
    assert f"Its chapter: {chapter}" in course.run("01", flags=["--help"]).out


def test_progress_is_kept_for_each_user_and_older_ticks_stay(course):
    course.run("01", "hi", LESSONS_USER="../bo")
    assert "Next for ada: uv run lessons run 01" in lessons(course).out
    (course.home / "progress" / "02-llm-call.ran").touch()
    assert (
        "run 03\nOr practise: uv run lessons exercise 02"
        in lessons(course, LESSONS_USER="../bo").out
    )


def test_run_passes_flags_on_and_keeps_the_exit_status(course, server):
    assert course.lessons("run", "10", "--session", "s", stdin="one\n").status == 0
    server.script.append(Reply("no", status=500))
    assert course.lessons("run", "10", "--continue", stdin="two\n").status == 1
    assert said(server.requests[1]) == ["one", "Reply 1.", "two"]


@pytest.mark.parametrize("lesson", ["01", "10"])
def test_help_prints_the_docstring_and_starts_nothing(course, lesson):
    result = course.run(lesson, flags=["--help"], PHOENIX_COLLECTOR_ENDPOINT="", OPENAI_BASE_URL="")
    assert read_docstring(catalog.original(lesson).path) in result.out
    assert result.status == 0
    assert not course.home.exists()


def test_the_diff_from_09_to_10_is_the_new_idea_alone(course):
    lines = lessons(course, "diff", "09", "10").out.splitlines()[2:]
    added, removed = ([x for x in lines if x[:1] == sign and x[1:].strip()] for sign in "+-")
    assert (len(added) - len(removed), len(removed)) == (6, 2)
    assert "add_history_to_context=True" in "".join(added)


def test_version_and_no_color(course):
    assert lessons(course, "--version").out.startswith("lessons 0.")
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm"}
    assert "\x1b[32m" in course.lessons("diff", "09", "10", **terminal).out
    assert "\x1b[32m" not in course.lessons("diff", "09", "10", NO_COLOR="1", **terminal).out


@pytest.mark.parametrize("command", ["run 99", "exercise 01", "check 03", "reset --lesson x"])
def test_wrong_usage_is_one_message(course, command):
    result = lessons(course, *command.split())
    assert (result.status, len(result.err.splitlines())) == (2, 1)


@pytest.mark.parametrize("command", main._COMMANDS)
def test_each_commands_function_takes_its_arguments(command):
    name, add_arguments = main._COMMANDS[command]
    parser = ArgumentParser(add_help=False)
    if add_arguments:
        add_arguments(parser)
    keywords = dict.fromkeys(action.dest for action in parser._actions)
    signature(resolve_name(f"agent_lessons.{name}")).bind(**keywords)  # or it raises TypeError


def test_init_never_overwrites(course):
    mine = course.folder / "copy" / "09-basic-agent.py"
    mine.parent.mkdir()
    mine.write_text("mine")
    assert "left 1 that" in course.lessons("init", "copy").out
    assert mine.read_text() == "mine"
    assert len(list(mine.parent.glob("[0-9]*.py"))) == 31
    assert (mine.parent / "tools" / "agent_lessons" / "lesson.py").exists()


def test_run_finds_a_files_siblings_as_python_does(course):
    course.write("mine/sibling.py", "WORD = 'found'")
    course.write("mine/agent.py", "import sibling; print(sibling.WORD)")
    assert course.lessons("run", "mine/agent.py").out == "found\n"


def test_doctor_says_which_lessons_will_work(course, server):
    server.script += ["OK", "OK", "I call no tools.", '{"city": "Porto"}']
    result = course.lessons("doctor")
    assert "A tool call and its result failed" in result.out
    assert "04 05 07 09 10 11 15 17 19 21 23 24 30. For 06 08 12 " in result.out
    assert " 13 14 16 18 20 22 25 26 27 28 29 31, choose" in result.out
    assert "will work: 02 03." in result.out
    assert result.status == 1


def test_doctor_says_where_each_setting_came_from(course, server):
    server.script += ["OK", "OK", call("get_fare", city="Porto"), "27", '{"city": "Porto"}']
    (course.folder / "mine.env").write_text(f"OPENAI_API_KEY={KEY}")
    result = course.script(
        ROOT / "tools" / "doctor.py", LESSONS_ENV_FILE="mine.env", ANTHROPIC_BASE_URL=""
    )
    assert "OPENAI_BASE_URL is set in the shell" in result.out
    assert "mine.env" in result.out
    assert KEY not in result.out
    assert (result.status, len(server.requests)) == (0, 7)
    assert said(server.requests[3])[-1] == "27"


def test_doctor_prints_a_fix_for_each_problem_and_no_secret(course, server):
    server.script.append(Reply(f"bad key {KEY}", status=401))
    result = course.lessons(
        "doctor",
        OPENAI_API_KEY=KEY,
        PHOENIX_COLLECTOR_ENDPOINT=f"127.0.0.1:{free_port()}",
        LESSONS_DATABASE_URL=f"postgres://me:hunter2@127.0.0.1:{free_port()}/x",
    )
    fixes = [line for line in result.out.splitlines() if line.startswith("FIX")]
    for fix, setting in zip(fixes, ["OPENAI_API_KEY", "PHOENIX_COLL", "DATABASE_URL"], strict=True):
        assert setting in fix
    assert KEY not in result.out + result.err
    assert "hunter2" not in result.out + result.err
    assert result.status == 1


def test_doctor_downloads_nothing(course):
    assert "not downloaded yet" in course.lessons("doctor", OPENAI_BASE_URL="").out
    assert not (course.folder / "cache").exists()


def test_a_lesson_imports_neither_phoenix_nor_a_provider_that_it_does_not_use(course):
    imports = course.python("-X", "importtime", catalog.original("09").path, stdin="hi\n").err
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "openai" in loaded
    assert not loaded & {"phoenix", "anthropic", "litellm", "sqlalchemy", "google.genai"}
