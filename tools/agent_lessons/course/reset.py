"""Removes the course's conversations, memories and traces, and nothing else."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
import sys
from urllib.parse import quote

from agent_lessons import console
from agent_lessons.course import catalog
from agent_lessons.errors import LessonError, UsageError
from agent_lessons.services import phoenix
from agent_lessons.services.phoenix_api import PhoenixApi
from agent_lessons.settings import Settings, checked_name
from agent_lessons.storage import database
from agent_lessons.storage.session import id_parts, table
from agent_lessons.text import count, printable
from sqlalchemy import select


@dataclass(frozen=True)
class Removal:
    description: str
    carry_out: Callable[[], object]


@dataclass(frozen=True)
class Scope:
    lesson: str | None  # None for every lesson
    user: str | None  # None for every user

    def has(self, lesson: str, user: str) -> bool:
        return self.lesson in (None, lesson) and self.user in (None, user)

    @property
    def whose(self) -> str:
        return f"of {self.user}" if self.user else "of all users"


def reset(
    settings: Settings, lesson: str | None, user: str | None, everyone: bool, yes: bool
) -> int:
    name = catalog.original(lesson).name if lesson is not None else None
    user = None if user is None else checked_name("--user", user)

    def scope(shared: bool) -> Scope:
        """On a server that others may use, only one's own data goes unless told otherwise."""
        return Scope(name, user or (settings.user if shared and not everyone else None))

    removals: list[Removal] = []
    problems = []
    with ExitStack() as stack:
        for found in (
            _stored(settings, scope(settings.shares_database)),
            _files(settings, scope(shared=False)),
            _traces(settings, scope(not settings.starts_phoenix), stack),
        ):
            try:
                removals += found
            except LessonError as error:
                problems.append(str(error))
        for problem in problems:
            console.complain(f"Left as it is: {problem}")
        if not removals:
            print("There is nothing else to remove." if problems else "There is nothing to remove.")
        else:
            print("This will remove:", *(printable(r.description) for r in removals), sep="\n  ")
            if not yes and not _agreed():
                print("Nothing was removed.")
                return 1
            with database.named_errors(settings):
                for removal in removals:
                    removal.carry_out()
            print("Removed.")
    if (settings.shares_database or not settings.starts_phoenix) and not (everyone or user):
        console.note("On shared servers, other users' data stays. --everyone clears it too.")
    return int(bool(problems))


def _agreed() -> bool:
    print("Go ahead? [y/N] ", end="", flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise UsageError("There was no answer, so nothing was removed. Add --yes to go ahead.")
    return answer.strip().lower() in ("y", "yes")


def _stored(settings: Settings, scope: Scope) -> Iterator[Removal]:
    """Rows go and the file stays, so a lesson that is running forgets, and goes on saving."""
    file = database.sqlite_file(settings)
    if file and not file.exists():
        return
    db, place = database.open_database(settings), database.place(settings)
    with database.named_errors(settings), db.db_engine.connect() as connection:
        sessions, memories = table(db, "sessions").c, table(db, "memories").c
        session_rows = connection.execute(select(sessions.session_id, sessions.user_id)).all()
        memory_rows = connection.execute(select(memories.memory_id, memories.user_id)).all()
    if ids := [key for key, user in session_rows if scope.has(id_parts(key)[0], user)]:
        what = f"{count(len(ids), 'conversation')} {scope.whose}, in {place}"
        yield Removal(what, partial(db.delete_sessions, ids))
    if ids := [key for key, user in memory_rows if scope.has(catalog.original("11").name, user)]:
        what = f"{count(len(ids), 'memory', 'memories')} {scope.whose}, in {place}"
        yield Removal(what, partial(db.delete_user_memories, ids))


def _files(settings: Settings, scope: Scope) -> Iterator[Removal]:
    bookings = settings.home / "files" / "bookings.txt"
    if bookings.exists() and scope.has(catalog.original("12").name, settings.user):
        yield Removal(f"lesson 12's bookings, {bookings}", bookings.unlink)


def _traces(settings: Settings, scope: Scope, stack: ExitStack) -> Iterator[Removal]:
    api = PhoenixApi(settings)
    if settings.starts_phoenix and not api.answers() and not phoenix.is_ours_and_alive(settings):
        if not (settings.home / "phoenix" / "phoenix.db").exists():
            return
        # Only Phoenix can delete from its own database. It is left stopped, as it was found.
        stack.callback(phoenix.service_for(settings).stop)
    phoenix.ensure_ready(settings)

    names = [lesson.name for lesson in catalog.originals() if scope.lesson in (None, lesson.name)]
    for name in sorted({project["name"] for project in api.each("/v1/projects")} & set(names)):
        path = f"/v1/projects/{quote(name)}"
        if scope.user is None:
            yield Removal(f"the Phoenix project {name}", partial(api.delete, path))
            continue
        roots = api.each(f"{path}/spans", parent_id="null", limit="1000")
        mine = [root for root in roots if root["attributes"].get("user.id") == scope.user]
        if traces := [f"/v1/traces/{root['context']['trace_id']}" for root in mine]:
            what = f"{count(len(traces), 'trace')} {scope.whose}, in the Phoenix project {name}"
            yield Removal(what, partial(api.delete, *traces))
    for dataset in list(api.each("/v1/datasets")):
        name, colon, user = dataset["name"].partition(":")
        if colon and name in names and scope.has(name, user):
            what = f"the Phoenix data set {dataset['name']}, with its experiments"
            path = f"/v1/datasets/{dataset['id']}"
            # Each experiment has a project of its own, which would outlive the data set.
            projects = [
                f"/v1/projects/{e['project_name']}" for e in api.each(f"{path}/experiments")
            ]
            yield Removal(what, partial(api.delete, path, *projects))
