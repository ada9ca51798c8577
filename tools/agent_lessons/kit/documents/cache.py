"""Keeps the results of slow work in a SQLite file, which may be deleted at any time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from hashlib import sha256
from pathlib import Path
import sqlite3
import time
from typing import TypeVar

from ..errors import LessonError

Job = TypeVar("Job")
Report = Callable[[str, str], None]  # is given a label, and what is to be said


class Cache:
    def __init__(self, file: Path, report: Report) -> None:
        self.file, self._report = file, report

    def results(
        self,
        kind: str,
        jobs: Mapping[str, Job],
        work: Callable[[list[Job]], list[bytes]],
        at_once: int = 1,
    ) -> Iterator[tuple[Job, bytes]]:
        """Each job with its result. A job's key has all that its result depends on.

        Only these jobs of this kind are kept. New results are saved as they come, for Ctrl-C.
        """
        wanted = {sha256(key.encode()).digest(): job for key, job in jobs.items()}
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.file, timeout=60)) as db:
                db.execute("PRAGMA synchronous = OFF")
                db.execute(f"CREATE TABLE IF NOT EXISTS {kind} (digest BLOB PRIMARY KEY, result)")
                known = dict(db.execute(f"SELECT * FROM {kind}"))
                gone = ([digest] for digest in known if digest not in wanted)
                db.executemany(f"DELETE FROM {kind} WHERE digest = ?", gone)
                db.commit()
                yield from ((job, known[key]) for key, job in wanted.items() if key in known)
                new, told_at = [key for key in wanted if key not in known], time.monotonic()
                for start in range(0, len(new), at_once):
                    if time.monotonic() - told_at > 15:
                        self._report("Indexing", f"{start:,} of {len(new):,} {kind}")
                        told_at = time.monotonic()
                    keys = new[start : start + at_once]
                    made = list(zip(keys, work([wanted[key] for key in keys]), strict=True))
                    db.executemany(f"REPLACE INTO {kind} VALUES (?, ?)", made)
                    db.commit()
                    yield from ((wanted[key], result) for key, result in made)
        except (sqlite3.Error, OSError) as error:
            advice = f"Check the free disk space, or delete {self.file} to have it built again."
            raise LessonError(f"The index cannot be used ({error}). {advice}") from None
