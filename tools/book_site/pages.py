"""Rewrites each Markdown file for the site, and adds a page for each file of code that it links."""

import os
from pathlib import Path
import re
import shutil

from agent_lessons.kit.errors import LessonError
from transcript_blocks import BLOCK

from book_site import code_pages, diagrams, figures

FENCED = re.compile(r"(?ms)(^````.*?^````$|^```.*?^```$)")
LINK = re.compile(r"(?<=\]\()(?!\w+:)([^)#\s]+)")
MERMAID = re.compile(r"(?ms)^```mermaid\n(.*?)^```$")
SLOT = re.compile(r'<div data-figure="(\d+)"></div>')


def title_of(file: Path) -> str:
    return file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


class Pages:
    def __init__(self, docs: Path, staged: Path) -> None:
        self._docs, self._staged = docs.resolve(), staged
        self._figures: list[str] = []  # they go in last, so that search does not index their data
        self._found = sorted(self._docs.rglob("*.md"))  # it grows as links are followed

    @staticmethod
    def place_of(file: Path, docs: Path) -> Path:
        """Where a file of the repository is, in the site."""
        if file.is_relative_to(docs := docs.resolve()):
            return file.relative_to(docs)
        inside = file.relative_to(docs.parent)
        return inside if file.suffix == ".md" else Path("code", f"{inside}.md")

    def write_all(self) -> None:
        for file in self._found:
            target = self._staged / self.place_of(file, self._docs)
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.suffix != ".md":
                shutil.copy(file, target)
                continue
            text = file.read_text(encoding="utf-8")
            text = self._page(file, text) if file.suffix == ".md" else code_pages.page(file, text)
            target.write_text(text, encoding="utf-8")

    def with_figures(self, html: str) -> str:
        return SLOT.sub(lambda slot: self._figures[int(slot[1])], html)

    def _page(self, file: Path, text: str) -> str:
        def transcript(block: re.Match[str]) -> str:
            _, name, marker, words, _ = block.groups()
            figure = figures.of_transcript(name, marker, words)
            return self._slot(figure) if figure else words

        text = BLOCK.sub(transcript, text)
        text = MERMAID.sub(lambda source: self._slot(diagrams.drawn(source[1])), text)
        text = figures.with_questions(text)
        text = re.sub(r"(?m)^Next: .*\n", "", text)  # the site has its own link
        pieces = FENCED.split(code_pages.with_link_to_code(file, text))
        pieces[::2] = [LINK.sub(lambda link: self._link(file, link[1]), p) for p in pieces[::2]]
        is_front = file == self._docs / "index.md"
        return ("---\nhide: [navigation, toc]\n---\n" if is_front else "") + "".join(pieces)

    def _slot(self, html: str) -> str:
        self._figures.append(html)
        return f'<div data-figure="{len(self._figures) - 1}"></div>'

    def _link(self, page: Path, link: str) -> str:
        file = (page.parent / link).resolve()
        if not file.is_file() or not file.is_relative_to(self._docs.parent):
            raise LessonError(f"{page} links to {link}, which is no file here. Mend the link.")
        if file not in self._found:
            self._found.append(file)
        here, there = (self.place_of(one, self._docs) for one in (page, file))
        return Path(os.path.relpath(there, here.parent)).as_posix()
