"""The book quotes the lessons' real code, and shows runs that really took place."""

import ast
import json
import re
import runpy

from agent_lessons import catalog
from harness import ROOT
import pytest

BOOK = ROOT / "docs" / "course"
CHAPTERS = sorted(BOOK.glob("[0-9][0-9]-*.md"))
RUNS = sorted((ROOT / "docs" / "transcripts").glob("*.json"))
filled = runpy.run_path(str(ROOT / "tools" / "transcript_blocks.py"))["filled"]
each_chapter = pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.stem)
each_lesson = pytest.mark.parametrize("lesson", catalog.originals(), ids=lambda one: one.number)


def text_of(file):
    return file.read_text(encoding="utf-8")


def statements_in(source):
    return {ast.dump(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)}


def prompts_in(source):
    """A pattern for each long string, with a gap wherever a value is filled in."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            parts = [part.value if isinstance(part, ast.Constant) else "" for part in node.values]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            parts = re.split(r"\{\w+\}", node.value)
        else:
            continue
        if len("".join(parts)) > 30:
            yield "(?s)" + ".*".join(map(re.escape, parts))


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


@each_chapter
def test_every_transcript_is_what_the_saved_run_gives(chapter):
    text = text_of(chapter)
    blocks = re.findall(r"(?m)^<!-- run .* -->\n`+text\n(.+)", text)
    assert blocks
    assert len(blocks) == text.count("<!-- run") == text.count("```text")
    assert not any(first_line.startswith("```") for first_line in blocks)
    assert filled(text) == text


@pytest.mark.parametrize("file", RUNS, ids=lambda file: file.stem)
def test_a_saved_run_is_of_the_local_model_and_of_todays_system_prompts(file):
    run = json.loads(text_of(file))
    prompts = list(prompts_in(text_of(ROOT / run["lesson"])))
    for call in (call for turn in run["turns"] for call in turn["calls"]):
        assert call["model"].startswith("SmolLM3-3B")
        role, text = call["messages"][0]
        if role == "system":
            is_todays = any(re.match(prompt, text) for prompt in prompts)
            assert is_todays, f"Run `uv run tools/make_transcripts.py {file.stem}`."
