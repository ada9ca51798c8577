"""A folder of documents. Only what has changed is read, cut or embedded again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from hashlib import sha256
import json
from pathlib import Path

import numpy as np

from ..errors import LessonError, UsageError
from ..files import Entry, Folder
from . import embedder, formats, passages
from .cache import Cache, Report

MOST_FILES = 5_000
MOST_CHARACTERS = 20_000_000


class Documents:
    count_tokens = staticmethod(passages.count_tokens)

    def __init__(
        self, path: str | Path, server: embedder.Server, caches: Path, report: Report
    ) -> None:
        self._folder, self._server, self._report = Folder(path), server, report
        name = sha256(bytes(self._folder.path)).hexdigest()[:16]
        self._cache = Cache(caches / f"{name}.db", report)
        self._told: dict[str, str] | None = None
        self._dimensions = 0

    def read(self) -> list[tuple[str, str]]:
        """Each document's name inside the folder, and its text as Markdown, as they are now."""
        files, problems = {}, {}
        for entry in self._folder.walk():
            if entry.refusal:
                problems[entry.name] = entry.refusal
            elif not entry.is_folder and entry.path.suffix.lower() not in formats.READERS:
                problems[entry.name] = "is of a kind that is not read. Save any text as .txt"
            elif not entry.is_folder:
                files[f"{_version()} {entry.name} {_stamp(entry.path)}"] = entry
        self._check(len(files), MOST_FILES, "documents")

        def work(entries: list[Entry]) -> list[bytes]:
            return [json.dumps(formats.read(entry.path)).encode() for entry in entries]

        texts, size = {}, 0
        for entry, reading in self._cache.results("readings", files, work):
            text, problem = json.loads(reading)
            self._check(size := size + len(text), MOST_CHARACTERS, "characters of text")
            if text.strip():
                texts[entry.name] = text
            if problem:
                problems[entry.name] = problem
        self._tell(problems, texts)
        if not texts:
            kinds = " ".join(sorted(formats.READERS))
            raise UsageError(f"{self._folder.path} has no text to search. Add files ({kinds}).")
        return sorted(texts.items())

    def cut_all(self, cut: Callable[[str, str], Iterable[str]]) -> list[str]:
        """All that `cut(name, text)` yields. Kept until the document or `cut`'s file changes."""

        def work(documents: list[tuple[str, str]]) -> list[bytes]:
            return [json.dumps(list(cut(*document))).encode() for document in documents]

        rule = f"{_version(cut.__code__.co_filename)} {cut.__qualname__}"
        jobs = {f"{rule} {name}\n{text}": (name, text) for name, text in self.read()}
        cuts = sorted(self._cache.results("cuts", jobs, work))
        return [passage for _, pieces in cuts for passage in json.loads(pieces)]

    def embed(self, text: str) -> embedder.Vectors:
        """One text's vector, of length 1."""
        vector: embedder.Vectors = embedder.embed(self._server, [text])[0]
        if self._dimensions not in (0, len(vector)):
            raise LessonError("The embedding model has changed. Start the lesson again.")
        return vector

    def embed_all(self, texts: Sequence[str]) -> embedder.Vectors:
        """A row for each text. They are kept for next time, in place of all earlier ones."""

        def work(batch: list[str]) -> list[bytes]:
            return [vector.tobytes() for vector in embedder.embed(self._server, batch)]

        # Vectors are good only for the model that made them, which is known by a sample's vector.
        now = embedder.embed(self._server, [sample := "A sample of the model's work."])[0]
        [(_, kept)] = self._cache.results("samples", {sample: sample}, work)
        if len(kept) != now.nbytes or np.frombuffer(kept, np.float32) @ now < 0.98:
            self._report(
                "Indexing", "The embedding model has changed, so the index is built again."
            )
            self._cache.file.unlink()
            [(_, kept)] = self._cache.results("samples", {sample: sample}, work)
        known = dict(self._cache.results("vectors", {text: text for text in texts}, work, 16))
        self._dimensions = len(now)
        joined = b"".join(known[text] for text in texts)
        return np.frombuffer(joined, np.float32).reshape(len(texts), len(now))

    def _check(self, size: int, most: int, what: str) -> None:
        if size > most:
            raise UsageError(
                f"{self._folder.path} has over {most:,} {what}. Name a smaller folder."
            )

    def _tell(self, problems: dict[str, str], texts: dict[str, str]) -> None:
        """Name each file that was not read, once. Those with the same reason share a line."""
        lines = defaultdict(list)
        for name, problem in sorted(problems.items() - (self._told or {}).items()):
            lines["Partly read" if name in texts else "Skipped", problem].append(name)
        for (label, problem), names in lines.items():
            self._report(label, f"{', '.join(names)}: {'each' if names[1:] else 'it'} {problem}.")
        if self._told is None:
            self._report("Files", f"{len(texts):,} read, {len(problems.keys() - texts):,} skipped")
        self._told = problems


def _stamp(file: Path) -> str:
    """It changes when the file does, or when it can be opened again."""
    try:
        with file.open("rb"):  # on Windows, another program may hold it for a while
            status = file.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@cache
def _version(*other_code: str) -> str:
    """What code has worked out is good only until that code is edited."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), *map(Path, other_code)]
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
