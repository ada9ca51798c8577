"""Keyword search over help/. The files are read for each search, so an edit counts at once."""

import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

FOLDER = Path(__file__).resolve().parent / "help"
FRONT_MATTER = re.compile(r"\A---\n(.*?\n)??(---|\.\.\.)\n", re.DOTALL)


@dataclass(frozen=True)
class Section:
    title: str  # the page's heading and its own, as in "Returns: Time limit"
    anchor: str
    text: str


def anchor_of(title: str) -> str:
    return "-".join(re.findall(r"\w+", title.lower()))


def link_to(title: str) -> str:
    return f"/help#{anchor_of(title)}"


def sections() -> list[Section]:
    """Parts that have the same title are one section, so that a citation leads to them all."""
    found: dict[str, Section] = {}
    for file in sorted(FOLDER.rglob("*")):
        for title, text in parts_of(file):
            anchor = anchor_of(title)
            whole = f"{found[anchor].text}\n\n{text}" if anchor in found else text
            found[anchor] = Section(title, anchor, whole)
    return list(found.values())


def parts_of(file: Path) -> Iterator[tuple[str, str]]:
    """Cut a page at its headings. A parser finds them, as a # in a code block is no heading."""
    source, page = read_page(file), file.stem
    if front := FRONT_MATTER.match(source):
        source = source[front.end() :]
        if named := re.search(r"(?m)^title:(.+)", front[0]):
            page = named[1].strip(" '\"")
    lines, folders = source.split("\n"), file.relative_to(FOLDER).parent.parts
    cuts = [(0, 0, page)]  # where a heading starts, where its text starts, and the title
    for token, words in pairwise(MarkdownIt().parse(source)):
        if token.type == "heading_open" and token.map:
            if token.tag == "h1":
                title = page = words.content
            else:
                title = f"{page}: {words.content}"
            cuts.append((token.map[0], token.map[1], title))
    for (_, start, title), (end, _, _) in pairwise([*cuts, (len(lines), 0, "")]):
        if text := "\n".join(lines[start:end]).strip():
            yield ": ".join([*folders, title]), text


def read_page(file: Path) -> str:
    """One page that cannot be read must not take the others with it."""
    if file.is_dir() or any(part.startswith(".") for part in file.relative_to(FOLDER).parts):
        return ""
    if file.suffix.lower() in (".md", ".markdown", ".txt"):
        with suppress(OSError, UnicodeDecodeError):
            return file.read_text(encoding="utf-8-sig")
    say_left_out(file)
    return ""


@cache  # once, and not at each search
def say_left_out(file: Path) -> None:
    logging.warning("The help leaves out %s. Save it as a readable .md file, in UTF-8.", file)


def search(query: str, limit: int = 3) -> list[Section]:
    """The best sections by BM25. "porter" makes "returns" match "returned"."""
    words = re.findall(r"\w+", query)
    if not words:
        return []
    any_word = " OR ".join(f'"{word}"' for word in words)  # in quotes, no word is an operator
    every = sections()
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE help USING fts5(title, text, tokenize=porter)")
        rows = [(place, section.title, section.text) for place, section in enumerate(every)]
        index.executemany("INSERT INTO help(rowid, title, text) VALUES (?, ?, ?)", rows)
        best = "SELECT rowid FROM help WHERE help MATCH ? ORDER BY rank LIMIT ?"
        return [every[place] for (place,) in index.execute(best, (any_word, limit))]
