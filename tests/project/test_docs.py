"""The commands, settings, lessons and files that the docs name exist."""

import re
import shlex

import agent_lessons
from agent_lessons import catalog
from agent_lessons.cli import main
from agent_lessons.docstring import read_docstring
from agent_lessons.settings import NAMES
from harness import ROOT
import pytest

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHAPTERS = sorted((ROOT / "docs" / "course").glob("*.md"))
each_page = pytest.mark.parametrize("page", PAGES + CHAPTERS, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


@each_page
def test_every_lessons_command_parses(page):
    for command in re.findall(r"(?:`|^|uv run )lessons ([a-z]+[^`\n#>]*)", text_of(page), re.M):
        arguments = shlex.split(command)
        function, _ = main._COMMANDS[arguments[0]]
        assert main._parser().parse_args(arguments).function == function


@each_page
def test_every_setting_exists(page):
    named = re.findall(r"\b(?:OPENAI|ANTHROPIC|PHOENIX|LESSONS|OTEL)_[A-Z_]+", text_of(page))
    assert set(named) <= {*NAMES, "LESSONS_ENV_FILE"}


@each_page
def test_every_file_and_link_exists(page):
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text_of(page)):
        assert (page.parent / link).exists()
    for file in re.findall(
        r"(?<![\w/*-])((?:\d\d-|\w+/)[\w/-]+\.(?:py|toml|sql))\b", text_of(page)
    ):
        original = file.removeprefix("exercises/")  # where the learner's copy is
        assert any((at / original).exists() for at in (ROOT, ROOT / "practice", catalog.PACKAGE))


def test_the_docs_cover_every_lesson_setting_page_and_public_name():
    readme, docs = text_of(PAGES[0]), {page.stem: text_of(page) for page in PAGES}
    assert all(lesson.path.name in readme for lesson in catalog.originals())
    assert all(f"docs/{page.name}" in readme for page in PAGES[1:])
    assert all(f"`{name}`" in docs["settings"] for name in NAMES)
    members = [name for name in vars(agent_lessons.Lesson) if not name.startswith("_")]
    assert all(f"`{name}" in docs["interface"] for name in [*agent_lessons.__all__, *members])


@pytest.mark.parametrize("lesson", catalog.originals(), ids=lambda lesson: lesson.number)
def test_each_docstring_has_its_sections(lesson):
    docstring = read_docstring(lesson.path)
    assert re.findall(r"^(Run|Try|Observe in Phoenix|Reset)$", docstring, re.M) == [
        "Run",
        "Try",
        "Observe in Phoenix",
        "Reset",
    ]
    assert f"uv run {lesson.path.name}" in docstring
    assert lesson.turns_to_try or lesson.name in catalog.NO_CHAT
