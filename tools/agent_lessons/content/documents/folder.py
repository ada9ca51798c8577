"""A folder of documents, with a cache so that only what changed is read or embedded again."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
import hashlib
from pathlib import Path
import sqlite3

from agent_lessons import console
from agent_lessons.content.documents import files
from agent_lessons.errors import LessonError, UsageError
from agent_lessons.services.models.embedder import Embedder, Vectors
from agent_lessons.settings import Settings, make_folder
from agent_lessons.text import count
import numpy as np

NOTES = Path(__file__).parents[1] / "notes"
MOST_CHARACTERS = 20_000_000
_BATCH = 16  # saved together, so that Ctrl-C loses little
_TABLES = """
CREATE TABLE IF NOT EXISTS texts (name TEXT PRIMARY KEY, stamp TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB);
"""


class Folder:
    def __init__(self, path: str | None, settings: Settings) -> None:
        self._path = NOTES if path is None else Path(path).expanduser().resolve()
        if path == "" or not self._path.is_dir():
            raise UsageError(f'"{path}" is not a folder. Name a folder of documents.')
        name = hashlib.sha256(bytes(self._path)).hexdigest()[:16]
        self._cache = make_folder(settings.home / "files" / "indexes") / f"{name}.db"
        self._embedder = Embedder(settings)
        self._stamps: dict[str, str] = {}
        self._documents: tuple[tuple[str, str], ...] = ()

    def read(self) -> tuple[tuple[str, str], ...]:
        """Each document's name inside the folder, and its text, as they are now."""
        paths = files.documents_in(self._path)
        stamps = {name: files.stamp(path) for name, path in paths.items()}
        if stamps != self._stamps:
            self._documents, self._stamps = tuple(self._texts(paths, stamps)), stamps
        if not any(text.strip() for _, text in self._documents):
            kinds = ", ".join(files.SUFFIXES)
            raise UsageError(f"{self._path} has no text to search. Add files ({kinds}).")
        return self._documents

    def embed(self, text: str) -> Vectors:
        """One text's vector, of length 1."""
        vector: Vectors = self._embedder([text])[0]
        return vector

    def embed_all(self, passages: Sequence[str]) -> Vectors:
        """A row for each passage. They are kept for next time, in place of all earlier ones."""
        model = self._embedder.name
        digests = [hashlib.sha256(f"{model}\n{text}".encode()).digest() for text in passages]
        with self._opened() as cache:
            known = dict(cache.execute("SELECT digest, vector FROM vectors"))
            gone = ([digest] for digest in known.keys() - set(digests))
            cache.executemany("DELETE FROM vectors WHERE digest = ?", gone)
            new = {d: text for d, text in zip(digests, passages, strict=True) if d not in known}
            for batch in self._batches(list(new)):
                vectors = self._embedder([new[digest] for digest in batch])
                rows = {d: vector.tobytes() for d, vector in zip(batch, vectors, strict=True)}
                cache.executemany("REPLACE INTO vectors VALUES (?, ?)", rows.items())
                cache.commit()
                known |= rows
        joined = b"".join(known[digest] for digest in digests)
        return np.frombuffer(joined, np.float32).reshape(len(passages), -1)

    def _batches(self, digests: list[bytes]) -> Iterator[list[bytes]]:
        if not digests:
            return
        console.hide_spinner()
        self._embedder.connect()  # a download has a bar of its own
        with console.progress_bar() as bar:
            starts = range(0, len(digests), _BATCH)
            label = f"Embedding {count(len(digests), 'passage')}"
            yield from (digests[n : n + _BATCH] for n in bar.track(starts, description=label))

    def _texts(self, paths: dict[str, Path], stamps: dict[str, str]) -> list[tuple[str, str]]:
        texts, size = [], 0
        with self._opened() as cache:
            rows = cache.execute("SELECT name, stamp, text FROM texts").fetchall()
            known = {name: text for name, stamp, text in rows if stamps.get(name) == stamp}
            stale = ([name] for name, *_ in rows if name not in known)
            cache.executemany("DELETE FROM texts WHERE name = ?", stale)
            for name, path in paths.items():
                try:
                    text = known[name] if name in known else files.text_of(path)
                except files.UnreadableError as error:
                    if self._stamps.get(name) != stamps[name]:
                        console.warn(f"Skipped {name}: it {error}.")
                    continue
                if (size := size + len(text)) > MOST_CHARACTERS:
                    raise UsageError(
                        f"{self._path} has over {MOST_CHARACTERS:,} characters of text. "
                        "Name a smaller folder."
                    )
                if name not in known:
                    cache.execute("REPLACE INTO texts VALUES (?, ?, ?)", (name, stamps[name], text))
                texts.append((name, text))
        return texts

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            make_folder(self._cache.parent)  # a reset may have removed it
            with closing(sqlite3.connect(self._cache, timeout=60)) as cache, cache:
                cache.executescript(_TABLES)
                yield cache
        except sqlite3.Error as error:
            raise LessonError(
                f"The index cannot be used ({error}). Check the free disk space, or delete "
                f"{self._cache} to have it built again."
            ) from None
