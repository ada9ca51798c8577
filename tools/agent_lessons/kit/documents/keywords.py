"""Keyword search, by SQLite's own full-text index."""

from itertools import pairwise
import re
import sqlite3
import unicodedata

UNSPACED = r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"  # Thai, Lao, Japanese and Chinese


class Keywords:
    def __init__(self, passages: list[str]) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE passages USING fts5(text, tokenize=porter)")
        rows = enumerate(map(_spaced, passages))
        self._db.executemany("INSERT INTO passages (rowid, text) VALUES (?, ?)", rows)

    def ranking(self, query: str) -> list[int]:
        """Passages' numbers by BM25: a rare word counts for more. So do two words side by side."""
        words = re.findall(r"\w+", _spaced(query))[:100]
        pairs = [f"{one} {other}" for one, other in pairwise(words)]
        any_of_them = " OR ".join(f'"{phrase}"' for phrase in words + pairs) or '""'
        sql = "SELECT rowid FROM passages WHERE text MATCH ? ORDER BY rank"
        return [n for (n,) in self._db.execute(sql, [any_of_them])]


def _spaced(text: str) -> str:
    """Keyword search needs spaces. In a script that has none, each character becomes a word."""
    text = unicodedata.normalize("NFKC", text)  # so that a ligature is two plain letters
    return re.sub(UNSPACED, r" \g<0> ", text)
