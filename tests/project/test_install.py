"""The course works outside its checkout: from a wheel with pip, and from a git URL with uv."""

from pathlib import Path
import shutil
import subprocess
import sys

from agent_lessons.services.background import free_port
from harness import ROOT, phoenix_get, phoenix_url, said, until
import pytest

pytestmark = pytest.mark.slow


def shell(course, *command, stdin="", folder=None):
    environment = {
        k: v for k, v in course.env.items() if k not in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
    }
    done = subprocess.run(
        list(map(str, command)),
        input=stdin,
        text=True,
        capture_output=True,
        env=environment,
        cwd=folder or course.folder,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def every_lesson_answers(course, venv):
    """The provider tests, for one provider. There they find the installed package and lessons."""
    python, dev = venv / "bin" / "python", f"{ROOT / 'pyproject.toml'}:dev"
    shell(course, "uv", "pip", "install", "-p", venv, "--group", dev)
    where = "from agent_lessons import catalog; print(catalog.ORIGINALS)"
    assert venv.resolve() in Path(shell(course, python, "-c", where)).parents
    tests = [ROOT / "tests" / "dialects" / "test_every_lesson.py", "-m", "slow", "-k", "Anthropic"]
    apart = ["-n0", "-p", "no:cacheprovider", "--basetemp", course.folder / "runs"]
    shell(course, python, "-m", "pytest", "-q", *tests, *apart)


@pytest.mark.parametrize("how", ["pip and a wheel", "uv and a git URL"])
def test_an_install_with_no_lock_file_runs_the_lessons_and_starts_phoenix(course, server, how):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=str(free_port()))
    venv = course.folder / "venv"
    if how.startswith("pip"):
        shell(course, "uv", "build", "--wheel", "-o", "dist", ROOT)
        shell(course, sys.executable, "-m", "venv", venv)
        shell(
            course,
            venv / "bin" / "pip",
            "install",
            "--no-compile",
            *course.folder.glob("dist/*.whl"),
        )
    else:
        shell(course, "uv", "venv", "-p", sys.executable, venv)
        shell(course, "uv", "pip", "install", "-p", venv, f"git+{ROOT.as_uri()}")
    assert not list(venv.glob("lib/*/site-packages/tools"))

    assert shell(course, venv / "bin" / "lessons", "run", "10", stdin="a\nb\n").endswith(
        "Reply 2.\n"
    )
    assert said(server.requests[1]) == ["a", "Reply 1.", "b"]
    until(lambda: len(phoenix_get(phoenix_url(course), "projects/10-session-history/spans")) == 6)

    shell(course, venv / "bin" / "agent-lessons", "init", "copy")
    if how.startswith("uv"):
        copy = course.folder / "copy"
        lesson = ["uv", "run", "-p", sys.executable, "09-basic-agent.py"]
        assert shell(course, *lesson, stdin="c\n", folder=copy) == "Reply 3.\n"
    course.stop_everything()
    if how.startswith("uv"):
        every_lesson_answers(course, venv)
    shutil.rmtree(venv)
