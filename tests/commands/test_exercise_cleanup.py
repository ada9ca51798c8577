"""`exercise` and `check` leave nothing behind when they are cut short."""

import signal
import subprocess
import sys

from harness import posix_only, until
import psutil
import pytest

MAIN = "from agent_lessons.cli.main import main; main()"
# A learner's file that makes a temporary file and a child, and says which processes they are.
UNTIDY = """
import os, pathlib, subprocess, sys, tempfile, time
tempfile.mkstemp()
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], **{options})
pathlib.Path(__file__).with_name("ids").write_text(f"{{os.getpid()}} {{child.pid}}")
time.sleep({seconds})
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix_only
@pytest.mark.parametrize("room", [0, 500])
def test_an_exercise_that_does_not_fit_on_the_disk_is_not_kept(course, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    result = course.python("-B", "-c", f"{limit}; {MAIN}", "exercise", "03")
    assert (result.status, "Cannot write exercises/03-" in result.err) == (1, True)
    assert not (course.folder / "exercises").exists()


def test_an_empty_file_is_not_taken_for_work(course):
    file = course.folder / "exercises" / "03-conversation-history.py"
    file.parent.mkdir()
    file.touch()
    course.lessons("exercise", "03")
    assert file.read_text(encoding="utf-8").startswith("# Exercise:")
    assert list(file.parent.iterdir()) == [file]


@posix_only
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "by itself"])
def test_however_a_check_ends_it_leaves_no_process_or_file(course, ending):
    signalled = ending.startswith("SIG")
    source = UNTIDY.format(options={"start_new_session": signalled}, seconds=60 * signalled)
    (course.folder / "mine.py").write_text(source)
    temporary, ids = course.folder / "tmp", course.folder / "ids"
    temporary.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", MAIN, "check", "03", "mine.py"],
        env=course.env | {"TMPDIR": str(temporary)},
        cwd=course.folder,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as check:
        pids = until(lambda: ids.exists() and [int(pid) for pid in ids.read_text().split()])
        if signalled:
            check.send_signal(getattr(signal, ending))
        assert b"Traceback" not in check.communicate(timeout=30)[1]
    until(lambda: not any(map(is_alive, pids)), seconds=10)
    assert list(temporary.iterdir()) == []
