"""The book quotes the lessons' real code, and shows runs that really took place."""

import ast
import re

from agent_lessons import catalog
from agent_lessons.debugger.cases.file import read_cases
from book_runs import WHAT_IFS
from book_site.figures import with_questions
from copies import copy_of
from harness import ROOT
import pytest
from transcript_blocks import filled

BOOK = ROOT / "docs" / "course"
CHAPTERS = sorted(BOOK.glob("[0-9][0-9]-*.md"))
each_chapter = pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.stem)
each_lesson = pytest.mark.parametrize("lesson", catalog.originals(), ids=lambda one: one.number)


def text_of(file):
    return file.read_text(encoding="utf-8")


def statements_in(source):
    return {ast.dump(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)}


@each_lesson
def test_a_chapter_quotes_whole_statements_from_the_files_that_it_links_to(lesson):
    chapter = text_of(BOOK / f"{lesson.name}.md")
    files = [(BOOK / link).resolve() for link in re.findall(r"\]\((\S+\.py)\)", chapter)]
    source = "\n".join(map(text_of, files))
    quoted = "".join(re.findall(r"(?ms)^```python\n(.*?)^```$", chapter))
    assert lesson.path in files
    assert quoted
    assert statements_in(quoted) <= statements_in(source)
    lines = [line.strip() for line in source.splitlines()]  # comments are in no statement
    assert [line for line in quoted.splitlines() if line.strip() not in lines] == []


@each_lesson
def test_a_chapter_points_to_phoenix_and_to_its_exercise(lesson):
    chapter = text_of(BOOK / f"{lesson.name}.md")
    assert "Phoenix" in chapter
    assert f"lessons exercise {lesson.number}`" in chapter or lesson.number == "01"
    if project := catalog.PROJECTS.get(lesson.number):
        assert f"roject {project}](practice.md" in chapter


def test_the_contents_and_each_chapter_lead_on_by_the_chapters_titles():
    links = [f"[{text_of(one).splitlines()[0][2:]}]({one.name})" for one in CHAPTERS]
    assert [link for link in links if link not in text_of(BOOK / "README.md")] == []
    for chapter, link in zip(CHAPTERS, links[1:], strict=False):
        assert f"Next: {link}" in text_of(chapter)


@pytest.mark.parametrize(
    "chapter", [*CHAPTERS, BOOK.with_name("index.md")], ids=lambda page: page.stem
)
def test_every_transcript_is_what_the_saved_run_gives(chapter):
    text = text_of(chapter)
    blocks = re.findall(r"(?m)^<!-- run .* -->\n`+text\n(.+)", text)
    assert blocks
    assert len(blocks) == text.count("<!-- run") == text.count("```text")
    assert not any(first_line.startswith("```") for first_line in blocks)
    assert filled(text) == text


@each_chapter
def test_a_chapter_asks_for_a_prediction_whose_answer_is_among_its_choices(chapter):
    text = text_of(chapter)
    assert 0 < with_questions(text).count('data-right="True"') == text.count("<!-- predict")


def test_each_what_if_is_in_its_chapter():
    book = "".join(map(text_of, CHAPTERS))
    assert all(f"<!-- run {one.run}: what if" in book for one in WHAT_IFS.values())


def test_the_testing_chapters_code_passes_in_a_new_project(course):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```$", text_of(BOOK / "testing.md"))
    options = ["-q", "--disable-plugin-autoload", "my-copy/test_mine.py"]
    tests = copy_of(course, "28", then=f"import pytest; sys.exit(pytest.main({options}))")
    course.write("my-copy/test_mine.py", "\n\n".join(blocks))
    result = course.script(tests)
    assert f"{''.join(blocks).count('def test_')} passed" in result.out, result.out
    [cases] = re.findall(r"(?ms)^```toml\n(.*?)^```$", text_of(BOOK / "testing.md"))
    assert read_cases(course.write("cases.toml", cases))[0].results
