"""A folder of documents, with a cache so that only what changed is read, cut or embedded again."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
import hashlib
import json
from pathlib import Path
import sqlite3
from typing import TypeVar

from agent_lessons import console
from agent_lessons.kit.documents import files, formats
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.services.models.embedder import Embedder, Vectors
from agent_lessons.settings import Settings, make_folder
from agent_lessons.text import count
import numpy as np

NOTES = Path(__file__).parents[2] / "data" / "notes"
MOST_CHARACTERS = 20_000_000
_BATCH = 16  # passages in one request to the embedder
_TABLES = """
PRAGMA synchronous = OFF;  -- it is only a cache
DROP TABLE IF EXISTS texts;  -- an earlier release's
CREATE TABLE IF NOT EXISTS readings (digest BLOB PRIMARY KEY, reading BLOB);
CREATE TABLE IF NOT EXISTS cuts (digest BLOB PRIMARY KEY, passages BLOB);
CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB);
"""

Documents = tuple[tuple[str, str], ...]
Job = TypeVar("Job")


class Folder:
    def __init__(self, path: str | None, settings: Settings) -> None:
        self._path = NOTES if path is None else Path(path).expanduser().resolve()
        if path == "" or not self._path.is_dir():
            raise UsageError(f'"{path}" is not a folder. Name a folder of documents.')
        name = hashlib.sha256(bytes(self._path)).hexdigest()[:16]
        self._cache = make_folder(settings.home / "files" / "indexes") / f"{name}.db"
        self._embedder = Embedder(settings)
        self._seen: object = None  # the folder, when it was last read
        self._told: Mapping[str, str] = {}
        self._documents: Documents = ()
        self._dimensions = 0

    def read(self) -> Documents:
        """Each document's name inside the folder, and its text as Markdown, as they are now."""
        paths, left_out = files.documents_in(self._path)
        stamps = {name: files.stamp(path) for name, path in paths.items()}
        if (stamps, left_out) != self._seen:
            self._documents, problems = self._read(paths, stamps)
            self._report(left_out | problems)
            self._seen = stamps, left_out
        if not self._documents:
            kinds = " ".join(sorted(formats.READERS))
            raise UsageError(f"{self._path} has no text to search. Add files ({kinds}).")
        return self._documents

    def count_tokens(self, text: str) -> int:
        """As the embedding model counts them."""
        return self._embedder.count_tokens(text)

    def cut_all(self, cut: Callable[[str, str], Iterable[str]]) -> list[str]:
        """All that `cut(name, text)` yields. Kept until the document or `cut`'s file changes."""
        documents = self.read()
        self._embedder.connect()  # before our bar, as a download has one of its own
        rule = _version(cut.__code__.co_filename), cut.__qualname__, self._embedder.name
        jobs = {_digest(*rule, *document): document for document in documents}

        def work(batch: list[tuple[str, str]]) -> list[bytes]:
            return [_packed(list(cut(name, text))) for name, text in batch]

        cuts = dict(self._kept("cuts", jobs, work, "Cutting", "file"))
        return [passage for digest in jobs for passage in json.loads(cuts[digest])]

    def embed(self, text: str) -> Vectors:
        """One text's vector, of length 1."""
        vector: Vectors = self._embedder([text])[0]
        if self._dimensions not in (0, len(vector)):
            raise LessonError("The embedding model has changed. Start the lesson again.")
        return vector

    def embed_all(self, passages: Sequence[str]) -> Vectors:
        """A row for each passage. They are kept for next time, in place of all earlier ones."""
        if not passages:
            raise UsageError(f"{self._path} has no text to search. Add some.")
        digests = [_digest(self._embedder.name, text) for text in passages]
        jobs = dict(zip(digests, passages, strict=True))
        self._embedder.connect()
        self._forget_another_models_vectors(jobs)

        def work(batch: list[str]) -> list[bytes]:
            return [vector.tobytes() for vector in self._embedder(batch)]

        known = dict(self._kept("vectors", jobs, work, "Embedding", "passage", _BATCH))
        joined = b"".join(known[digest] for digest in digests)
        vectors = np.frombuffer(joined, np.float32).reshape(len(passages), -1)
        self._dimensions = vectors.shape[1]
        return vectors

    def _forget_another_models_vectors(self, passages: Mapping[bytes, str]) -> None:
        """A server may have another model under the same name, so one passage is embedded again."""
        with self._opened() as cache:
            rows = cache.execute("SELECT * FROM vectors ORDER BY rowid")
            sample = next((row for row in rows if row[0] in passages), None)
            rows.close()
        if sample:
            then = np.frombuffer(sample[1], np.float32)
            [now] = self._embedder([passages[sample[0]]])
            if then.shape != now.shape or np.linalg.norm(then - now) > 0.2:
                console.note("The embedding model has changed, so the index is built again.")
                with self._opened() as cache:
                    cache.execute("DELETE FROM vectors")

    def _read(
        self, paths: Mapping[str, Path], stamps: Mapping[str, str]
    ) -> tuple[Documents, dict[str, str]]:
        jobs = {_digest(_version(formats.__file__), name, stamps[name]): name for name in paths}

        def work(batch: list[str]) -> list[bytes]:
            return [_packed(files.read(paths[name])) for name in batch]

        texts, problems, size = {}, {}, 0
        with closing(self._kept("readings", jobs, work, "Reading", "file")) as readings:
            for digest, reading in readings:
                text, problem = json.loads(reading)
                if text.strip():
                    texts[jobs[digest]] = text
                if problem:
                    problems[jobs[digest]] = problem
                if (size := size + len(text)) > MOST_CHARACTERS:
                    raise UsageError(
                        f"{self._path} has over {MOST_CHARACTERS:,} characters of text. "
                        "Name a smaller folder."
                    )
        return tuple(sorted(texts.items())), problems

    def _report(self, problems: Mapping[str, str]) -> None:
        """Name each file that was not read, once. Those with the same reason share a line."""
        lines, read = defaultdict(list), dict(self._documents)
        for name, problem in sorted(problems.items() - self._told.items()):
            lines["Skipped part of" if name in read else "Skipped", problem].append(name)
        for (verb, problem), names in lines.items():
            subject = "it" if len(names) == 1 else "each"
            console.warn(f"{verb} {', '.join(names)}: {subject} {problem}.")
        if self._seen is None:
            skipped = len(problems.keys() - read.keys())
            console.note(f"Read {count(len(read), 'file')}, and skipped {skipped or 'none'}.")
        self._told = problems

    def _kept(
        self,
        table: str,
        jobs: Mapping[bytes, Job],
        work: Callable[[list[Job]], list[bytes]],
        verb: str,
        noun: str,
        at_once: int = 1,
    ) -> Generator[tuple[bytes, bytes], None, None]:
        """Each job's result. A new one is saved as soon as it is made, so Ctrl-C loses little."""
        with self._opened() as cache:
            known = dict(cache.execute(f"SELECT * FROM {table}"))
            gone = ([digest] for digest in known if digest not in jobs)
            cache.executemany(f"DELETE FROM {table} WHERE digest = ?", gone)
            cache.commit()
            yield from ((digest, known[digest]) for digest in jobs if digest in known)
            if not (new := [digest for digest in jobs if digest not in known]):
                return
            console.hide_spinner()
            with console.progress_bar() as bar:
                label = f"{verb} {count(len(new), noun)}"
                for start in bar.track(range(0, len(new), at_once), description=label):
                    batch = new[start : start + at_once]
                    rows = list(zip(batch, work([jobs[digest] for digest in batch]), strict=True))
                    cache.executemany(f"REPLACE INTO {table} VALUES (?, ?)", rows)
                    cache.commit()
                    yield from rows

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


def _digest(*parts: str) -> bytes:
    return hashlib.sha256("\n".join(parts).encode()).digest()


def _packed(texts: Sequence[str]) -> bytes:
    return json.dumps(texts).encode()


@lru_cache
def _version(source_file: str) -> str:
    """What code has worked out is good only until that code is edited."""
    return hashlib.sha256(Path(source_file).read_bytes()).hexdigest()
