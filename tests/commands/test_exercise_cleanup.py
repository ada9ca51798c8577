"""`exercise` and `check` leave nothing behind when they are cut short."""

from pathlib import Path
import signal
import sys

from harness import posix_only, until
import psutil
import pytest

MAIN = "from agent_lessons.cli.main import main; main()"
# A learner's file that makes a temporary file and a child, and says which they are.
UNTIDY = """
import os, pathlib, subprocess, sys, tempfile, time
_, file = tempfile.mkstemp()
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], **{options})
pathlib.Path(__file__).with_name("note").write_text(f"{{os.getpid()}}\\n{{child.pid}}\\n{{file}}")
time.sleep({seconds})
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix_only
def test_an_exercise_that_does_not_fit_on_the_disk_is_not_kept(course):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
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
    course.write("mine.py", source)
    # The learner's file runs on the real Python, so that it is truly a child of the check.
    command = course.write("command.py", f"import sys; sys.executable = {sys.executable!r}; {MAIN}")
    check, note = course.launch(command, "check", "03", "mine.py"), course.folder / "note"
    *pids, temporary = until(lambda: note.exists() and note.read_text().splitlines())
    if signalled:
        check.send_signal(getattr(signal, ending))
    assert b"Traceback" not in check.communicate(timeout=30)[1]
    until(lambda: not any(is_alive(int(pid)) for pid in pids), seconds=10)
    assert not Path(temporary).parent.exists()
