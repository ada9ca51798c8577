"""A page for a file of code. A lesson's has its new lines marked."""

from difflib import SequenceMatcher
from pathlib import Path

from agent_lessons import catalog
from agent_lessons.catalog import LessonFile

LANGUAGES = {".py": "python", ".toml": "toml", ".yml": "yaml"}


def lesson_named(file: Path) -> LessonFile | None:
    return next((lesson for lesson in catalog.originals() if lesson.name == file.stem), None)


def with_link_to_code(chapter: Path, text: str) -> str:
    if not (lesson := lesson_named(chapter)):
        return text
    title, _, rest = text.partition("\n")
    line = f"`uv run {lesson.path.name}` [Read the code](../../{lesson.path.name})\n{{ .run }}"
    return f"{title}\n\n{line}\n{rest}"


def page(file: Path, source: str) -> str:
    about, marked = "", ""
    if lesson := lesson_named(file):
        about = f"[Chapter {lesson.number}](../course/{lesson.name}.md) explains this file."
        if earlier := catalog.originals()[: catalog.originals().index(lesson)]:
            new = {one: new_lines(one.path.read_text("utf-8"), source) for one in earlier}
            nearest = min(reversed(earlier), key=lambda one: len(new[one]))
            link = f"[lesson {nearest.number}]({nearest.path.name}.md)"
            about += f" The marked lines are new since {link}, which is the most like it."
            marked = f' hl_lines="{" ".join(map(str, new[nearest]))}"'
    language = LANGUAGES.get(file.suffix, "text")
    fenced = f'`````{language} linenums="1"{marked}\n{source.rstrip()}\n`````'
    return (
        f"---\nhide: [toc]\nsearch: {{exclude: true}}\n---\n# {file.name}\n\n{about}\n\n{fenced}\n"
    )


def new_lines(old: str, new: str) -> list[int]:
    """From 1. An indent is no change, and the docstring, which always differs, is left out."""
    before, after = ([line.strip() for line in text.splitlines()] for text in (old, new))
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    changed = (
        n for kind, _, _, first, end in changes if kind != "equal" for n in range(first, end)
    )
    return [n + 1 for n in changed if after[n] and n > after.index('"""')]
