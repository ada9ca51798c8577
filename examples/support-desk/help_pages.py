"""Keyword search over help/*.md. The files are read for each search, so an edit counts at once."""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

FOLDER = Path(__file__).resolve().parent / "help"


@dataclass(frozen=True)
class Section:
    title: str  # the page's heading and its own, as in "Returns: Time limit"
    anchor: str
    text: str


def sections() -> list[Section]:
    """Cut each page at its headings. A parser finds them, as a # in a code block is no heading."""
    found = []
    for file in sorted(FOLDER.glob("*.md")):
        source = file.read_text(encoding="utf-8-sig")
        lines, page = source.split("\n"), file.stem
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
                found.append(Section(title, re.sub(r"\W+", "-", title.lower()), text))
    return found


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
