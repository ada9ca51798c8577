"""A turn that is shown as complete is stored, or the learner is told."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
import random
import shutil
import sqlite3
import subprocess
import tempfile
import time

from agent_lessons.services.background import free_port
from harness import ROOT, facts, posix_only, said, system_of
import pytest

FIXTURES = ROOT / "tests" / "fixtures"
FORMAT_1 = FIXTURES / "format-1.sql"


def sql(course, script):
    course.home.mkdir(exist_ok=True)
    with closing(sqlite3.connect(course.home / "lessons.db")) as connection:
        connection.executescript(script)


def history(course, server, session="s", **settings):
    """The user's lines that a fresh start of lesson 10 replays."""
    assert course.run("10", "last", flags=["--session", session], **settings).status == 0
    return said(server.requests[-1])[:-1:2]


@pytest.mark.parametrize("number", [1, 2])
def test_a_database_of_each_format_opens_whole(course, server, number):
    sql(course, (FIXTURES / f"format-{number}.sql").read_text(encoding="utf-8"))
    assert "On Friday" in course.lessons("log", "--session", "trip").out
    assert len(list(course.home.glob("*.backup"))) == (number == 1)
    assert bool(course.turns()[-1].calls) == (number == 2)  # format 1 kept no requests
    opens_whole(course, server)
    assert list(course.home.glob("*.backup"))


@pytest.mark.slow
def test_format_1_on_postgres_opens_whole(course, server, postgres):
    url = course.env["LESSONS_DATABASE_URL"] = postgres.new_database()
    postgres.sql(url, (FIXTURES / "format-1-postgres.sql").read_text(encoding="utf-8"))
    opens_whole(course, server)
    assert "On Friday" in course.lessons("log", "--session", "trip").out


def opens_whole(course, server):
    assert history(course, server, "trip") == ["I am going to Porto 🚆", "On Friday"]
    course.run("15", "Seat?", flags=["--session", "trip"])
    assert "Seat 47." in system_of(server.requests[1])
    assert said(server.requests[1])[::2] == ["two", "three", "Seat?"]
    server.script += ["Faro.", facts()]
    course.run("11", "Where?")
    assert "- Lives in Faro\n- Is tall" in system_of(server.requests[-2])


def test_the_schema_of_an_older_agno_is_backed_up_and_migrated(course, server):
    sql(course, (FIXTURES / "agno-2.5.sql").read_text(encoding="utf-8"))
    assert history(course, server, "trip") == ["I am going to Porto 🚆", "On Friday"]
    assert len(history(course, server, "trip")) == 3
    [backup] = course.home.glob("*.backup")
    with closing(sqlite3.connect(backup)) as connection:
        assert "On Friday" in connection.execute("SELECT runs FROM lessons_sessions").fetchone()[0]


KILLED_IN_THE_BACKUP = """
    from functools import partial
    import os, sqlite3, sys
    from agent_lessons.cli.main import main

    class Dying(sqlite3.Connection):
        def backup(self, target):
            os.kill(os.getpid(), 9)

    sqlite3.connect = partial(sqlite3.connect, factory=Dying)
    sys.argv[1:] = ["log"]
    main()
"""


@posix_only
def test_a_killed_migration_leaves_no_false_backup(course, server):
    sql(course, FORMAT_1.read_text(encoding="utf-8"))
    assert course.script(course.write("killed.py", KILLED_IN_THE_BACKUP)).status in (137, -9)
    assert list(course.home.glob("*.backup")) == []
    opens_whole(course, server)
    [backup] = course.home.glob("*.backup")
    assert b"On Friday" in backup.read_bytes()
    assert list(course.home.glob("*.unfinished*")) == []


@pytest.mark.parametrize("row", ["lessons_format", "lessons_sessions"])
def test_a_newer_format_is_refused(course, server, row):
    sql(course, FORMAT_1.read_text(encoding="utf-8"))
    sql(course, f"UPDATE lessons_versions SET version = '99' WHERE table_name = '{row}'")
    result = course.run("10", "hi")
    assert "newer release" in result.err
    assert (result.status, server.requests) == (1, [])


@pytest.mark.parametrize("damage", ["header", "middle"])
def test_a_corrupt_file_is_named_and_left_untouched(course, server, damage):
    sql(course, FORMAT_1.read_text(encoding="utf-8"))
    file = course.home / "lessons.db"
    content = bytearray(file.read_bytes())
    start = 0 if damage == "header" else 3 * 4096
    content[start : start + 8192] = b"x" * 8192
    file.write_bytes(content)
    result = course.run("10", "hi")
    assert "lessons.db) cannot be used" in result.err
    assert (result.status, server.requests, file.read_bytes()) == (1, [], content)


def test_a_read_only_file_is_named_at_the_start(course, server):
    sql(course, FORMAT_1.read_text(encoding="utf-8"))
    with (course.home / "lessons.db").open("r+b") as file:
        file.seek(18)
        file.write(b"\x03")  # a write version that makes SQLite open it read-only, even for root
    result = course.run("10", "hi")
    assert "readonly" in result.err
    assert (result.status, server.requests) == (1, [])


@pytest.mark.slow
def test_a_locked_database_fails_that_turn_and_the_next_is_saved(course, server):
    with course.driven("10", "--session", "s") as lesson:
        lesson.say("one")
        with closing(sqlite3.connect(course.home / "lessons.db")) as other_program:
            other_program.execute("BEGIN EXCLUSIVE")
            error = lesson.say("two").error
        assert "not saved" in error
        assert "locked" in error
        assert not lesson.say("three").error
    assert history(course, server) == ["one", "three"]
    assert b"Traceback" not in (course.folder / "stderr.txt").read_bytes()


def test_a_deleted_file_is_named_before_a_turn_is_lost(course, server):
    with course.driven("10") as lesson:
        lesson.say("one")
        (course.home / "lessons.db").unlink()
        lesson.say("two")
    assert "lessons.db is gone" in (course.folder / "stderr.txt").read_text()
    assert len(server.requests) == 1


@pytest.mark.parametrize("lesson", ["09", "10"])
def test_after_a_clean_exit_a_copy_of_the_file_is_whole(course, lesson):
    course.run(lesson, "one", "two")
    copy = shutil.copy(course.home / "lessons.db", course.folder)
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT count(*) FROM lessons_turns").fetchone() == (2,)


def test_a_dead_postgres_is_named_without_its_password(course, server):
    url = f"postgres://me:hunter2@127.0.0.1:{free_port()}/course"
    result = course.run("10", "hi", LESSONS_DATABASE_URL=url)
    assert "Check that the server is running" in result.err
    assert "hunter2" not in result.err
    assert (result.status, server.requests) == (1, [])


def test_a_reset_in_mid_chat_forgets_and_saving_goes_on(stored, server):
    with stored.driven("10", "--session", "s") as lesson:
        lesson.say("before")
        assert stored.lessons("reset", "--yes").status == 0
        assert not lesson.say("after").error
    assert said(server.requests[1]) == ["after"]
    assert history(stored, server) == ["after"]


@pytest.mark.slow
def test_eight_lessons_on_an_empty_database_lose_nothing(stored, server):
    def chat(number):
        return stored.run("10", f"a{number}", f"b{number}", flags=["--session", "s"]).status

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(chat, range(8))) == [0] * 8
    assert sorted(history(stored, server)) == [f"{x}{n}" for x in "ab" for n in range(8)]


@pytest.mark.slow
def test_kill_9_at_twenty_random_moments_loses_no_completed_turn(stored, server):
    """Each moment is a part of the time that the step before it took, on whatever machine."""
    chance, completed, link = random.Random(1), [], b"/redirects/traces/"

    def seconds_until(process, words):
        began = time.monotonic()
        assert any(words in line for line in iter(process.stderr.readline, b""))
        return time.monotonic() - began

    elsewhere = stored.env | {"LESSONS_HOME": str(stored.folder / "x"), "LESSONS_DATABASE_URL": ""}
    stored.run("09", **elsewhere)  # so that the next launch is as quick as the later ones
    start_up = seconds_until(stored.launch("10", env=elsewhere), b"Session:")
    for round_ in range(20):
        lines = [f"{round_}-{n}" for n in range(4)]
        process = stored.launch("10", "--session", "s", stdout=subprocess.DEVNULL)
        process.stdin.write("".join(f"{line}\n" for line in lines).encode())
        process.stdin.flush()
        if round_ < 5:  # these are killed in start-up, while the tables are being made
            shown, pause = 0, start_up * (round_ + 1) / 6
        else:
            seconds_until(process, b"Session:")
            shown, pause = 1, seconds_until(process, link) * chance.random()
        time.sleep(pause)
        process.kill()
        completed += lines[: shown + process.stderr.read().count(link)]
    assert len(completed) >= 15
    assert set(completed) <= set(history(stored, server))


@pytest.mark.slow
def test_postgres_restarting_in_mid_chat(course, server, postgres):
    course.env["LESSONS_DATABASE_URL"] = postgres.new_database()
    with course.driven("10", "--session", "s") as lesson:
        lesson.say("one")
        postgres.stop()
        postgres.start()
        assert not lesson.say("two").error
        postgres.stop()
        try:
            error = lesson.say("lost").error
        finally:
            postgres.start()
        assert not lesson.say("three").error
    assert "not saved" in error
    assert postgres.password not in error + (course.folder / "stderr.txt").read_text()
    assert history(course, server) == ["one", "two", "three"]


@pytest.fixture
def small_disk(tmp_path_factory):
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("needs the right to mount a small disk")
        yield ROOT.joinpath(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@posix_only
@pytest.mark.slow
def test_a_full_disk_fails_the_turn_that_was_not_saved(small_disk, stored, server, request):
    if url := stored.env.get("LESSONS_DATABASE_URL"):
        postgres, space = request.getfixturevalue("postgres"), small_disk / "space"
        space.mkdir()
        shutil.chown(space, (postgres.folder / "data").owner())
        postgres.sql(url, f"CREATE TABLESPACE small LOCATION '{space}'")
        name = url.rpartition("/")[2]
        postgres.sql(url, f"ALTER DATABASE {name} SET default_tablespace = small")
        request.addfinalizer(
            lambda: postgres.sql(postgres.url("postgres"), f"DROP DATABASE {name} (FORCE)")
        )
    else:
        stored.env["LESSONS_DATABASE_URL"] = f"sqlite:///{small_disk}/lessons.db"
    with stored.driven("10", "--session", "s") as lesson:
        lesson.say("one")
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(b"x" * 13_000_000)
        error = lesson.say(random.Random(1).randbytes(100_000).hex()).error
        (small_disk / "filler").unlink()
        assert not lesson.say("two").error
    assert "not saved" in error
    assert "Free some disk space" in error
    assert history(stored, server) == ["one", "two"]


def test_format_3_opens_with_its_log_its_ledger_and_a_sessions_state(course, server):
    sql(course, (FIXTURES / "format-3.sql").read_text(encoding="utf-8"))
    assert [turn.reply for turn in course.turns()] == ["Booked.", "Noted.", "Good."]
    course.run("12", "Well?", flags=["--session", "trip"])
    assert said(server.requests[0])[0] == "Two to Porto"
    assert "already booked: 2 to Porto." in system_of(server.requests[0])
    course.run("29", "Well?", flags=["--session", "trip"])
    assert said(server.requests[1]) == ["Fine", "Good.", "Well?"]
    assert "The seat is 47." in system_of(server.requests[1])
