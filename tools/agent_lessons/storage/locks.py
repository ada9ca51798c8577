"""A lock that every user of the database sees, and that ends with the process that holds it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

from agent_lessons.kit.errors import LessonError
from agent_lessons.settings import Settings
from agent_lessons.storage.connection import connect, named_errors, sqlite_file
from filelock import FileLock, Timeout


@contextmanager
def held(settings: Settings, name: str) -> Iterator[bool]:
    """It never waits. Yields whether the lock was free."""
    number, stack = int.from_bytes(blake2b(name.encode(), digest_size=7).digest()), ExitStack()
    if file := sqlite_file(settings):
        lock = FileLock(Path(f"{file}-locks", f"{number:x}"), timeout=0, thread_local=False)
        with named_errors(settings), suppress(Timeout):
            stack.enter_context(lock)
        is_ours = lock.is_locked
    else:
        connection = stack.enter_context(connect(settings))
        with named_errors(settings):
            [is_ours] = connection.execute(
                "SELECT pg_try_advisory_xact_lock(?)", [number]
            ).fetchone()
    try:
        yield is_ours
    finally:
        with suppress(LessonError):  # a server that has gone has let go of it too
            stack.close()
