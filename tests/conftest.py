"""Runs the real lesson files against the scripted server, with none of this machine's settings."""

import os
from pathlib import Path
import shutil
import signal
import subprocess
import sys
import tempfile

from agent_lessons.exercises.scripted import Server, without_settings
from agent_lessons.services.background import free_port
from agent_lessons.settings import load_settings
from harness import SMALL, Course, Postgres
from hypothesis import settings
import pytest
import warm

_clean = without_settings(os.environ)
os.environ.clear()
os.environ.update(_clean)
for _name in ("NO_COLOR", "FORCE_COLOR", "COLUMNS", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(_name, None)

# Under nohup or `&` these are ignored, and the lessons that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """One worker gets all the tests of each real server, so that it is started only once."""
    for item in items:
        for server in ("real_phoenix", "postgres"):
            if server in item.fixturenames:
                item.add_marker(pytest.mark.xdist_group(server))
                break


pytest_collection_modifyitems = pytest.hookimpl(tryfirst=True)(pytest_collection_modifyitems)


@pytest.fixture
def server():
    with Server() as scripted:
        yield scripted


@pytest.fixture
def course(server, tmp_path):
    course = Course(tmp_path, server.settings())
    yield course
    course.stop_everything()


@pytest.fixture
def local(course):
    course.env.update(
        OPENAI_BASE_URL="", ANTHROPIC_BASE_URL="", OPENAI_MODEL_ID="", ANTHROPIC_MODEL_ID=""
    )
    (course.folder / "broken.gguf").write_bytes(b"GGUF and then nonsense")
    course.env["LESSONS_LOCAL_MODEL"] = "broken.gguf"
    return course


@pytest.fixture
def small(local):
    """The real small model, kept in the user's own cache from one run to the next."""
    local.env.update(LESSONS_LOCAL_MODEL=SMALL, LESSONS_CACHE=str(load_settings().cache))
    local.env["HF_ENDPOINT"] = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    return local


@pytest.fixture
def forking(monkeypatch):
    """The package's own child processes skip the SDKs' imports too."""
    monkeypatch.setattr(sys, "executable", warm.python())


@pytest.fixture(scope="session")
def real_phoenix(tmp_path_factory):
    """A Phoenix that the course started itself, and the settings that lead to it."""
    owner = Course(tmp_path_factory.mktemp("phoenix"), {"PHOENIX_PORT": str(free_port())})
    owner.env.update(OPENAI_BASE_URL="http://127.0.0.1:1/v1", OPENAI_MODEL_ID="never-called")
    try:
        assert owner.lessons("up").status == 0
        yield owner
    finally:
        owner.stop_everything()


@pytest.fixture(scope="session")
def postgres():
    folder = Path(tempfile.mkdtemp())
    database = Postgres(folder)
    try:
        database.create()
        yield database
    finally:
        subprocess.run(database.command("pg_ctl", "stop", "-m", "immediate"), capture_output=True)
        shutil.rmtree(folder)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def stored(request, course):
    """The course on each of its two databases."""
    if request.param == "postgres":
        course.env["LESSONS_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    return course
