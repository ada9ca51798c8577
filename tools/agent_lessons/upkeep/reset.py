"""Removes the course's conversations, memories, log and traces, and nothing else."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
import sys
from typing import Any
from urllib.parse import quote

from agent_lessons import catalog, console
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.session import id_parts
from agent_lessons.services import phoenix
from agent_lessons.services.phoenix_api import PhoenixApi
from agent_lessons.settings import Settings, checked_name
from agent_lessons.settings.course import course_settings
from agent_lessons.storage import migration
from agent_lessons.storage.connection import compact, connect, named_errors, place, sqlite_file
from agent_lessons.storage.database import open_database
from agent_lessons.storage.log import TurnLog
from agent_lessons.text import count, printable


@dataclass(frozen=True)
class Removal:
    description: str
    carry_out: Callable[[], object]


@dataclass(frozen=True)
class Remnant:
    """It may hold conversations, and this reset cannot tell whose."""

    description: str
    advice: str = "A reset with no --lesson or --user removes it."


@dataclass(frozen=True)
class Scope:
    lessons: frozenset[str]
    user: str | None  # None for every user
    is_whole: bool  # every lesson and every user

    def has(self, lesson: str, user: str) -> bool:
        return lesson in self.lessons and self.user in (None, user)

    @property
    def whose(self) -> str:
        return f"of {self.user}" if self.user else "of all users"


def reset(lesson: str | None, user: str | None, everyone: bool, yes: bool) -> int:
    """A learner's own file is left alone, unless `lesson` names it."""
    settings = course_settings()
    ours = [original.name for original in catalog.originals()]
    names = frozenset(ours if lesson is None else [catalog.name_of(lesson)])
    user = None if user is None else checked_name("--user", user)

    def scope(shared: bool) -> Scope:
        """On a server that others may use, only one's own data goes unless told otherwise."""
        only = user or (settings.user if shared and not everyone else None)
        return Scope(names, only, is_whole=lesson is None and only is None)

    found: list[Removal | Remnant] = []
    has_failed = False
    files: list[Path] = []  # SQLite's, once they are known to be sound
    with ExitStack() as stack:
        for search in (
            _stored(settings, scope(settings.shares_database), files),
            _backups(settings, scope(shared=False)),
            _files(settings, scope(shared=False)),
            _traces(settings, scope(not settings.starts_phoenix), files, stack),
        ):
            try:
                found += search
            except LessonError as error:
                has_failed = True
                console.complain(f"Left as it is: {error}")
        if removals := [item for item in found if isinstance(item, Removal)]:
            print("This will remove:", *(printable(r.description) for r in removals), sep="\n  ")
            if not yes and not _agreed():
                print("Nothing was removed.")
                return 1
        # Even if no row goes now: an earlier reset may have been kept from compacting.
        erasures = [Removal(f"old text in {file}", partial(compact, file)) for file in files]
        for removal in removals + erasures:  # one that fails does not stop the others
            try:
                with named_errors(settings):
                    removal.carry_out()
            except LessonError as error:
                has_failed = True
                console.complain(f"Not all removed: {removal.description}. {error}")
    if removals:
        print("The rest is removed." if has_failed else "Removed.")
    else:
        print("There is nothing else to remove." if has_failed else "There is nothing to remove.")
    for remnant in (item for item in found if isinstance(item, Remnant)):
        console.note(f"This stays: {remnant.description}. {remnant.advice}")
    if (settings.shares_database or not settings.starts_phoenix) and not (everyone or user):
        console.note("On shared servers, other users' data stays. --everyone clears it too.")
    return int(has_failed)


def _agreed() -> bool:
    print("Go ahead? [y/N] ", end="", flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise UsageError("There was no answer, so nothing was removed. Add --yes to go ahead.")
    return answer.strip().lower() in ("y", "yes")


def _stored(settings: Settings, scope: Scope, files: list[Path]) -> Iterator[Removal]:
    """Rows go and the file stays, so a lesson that is running forgets, and goes on saving."""
    file = sqlite_file(settings)
    if file and not file.exists():
        return
    db, where = open_database(settings), place(settings)
    if file:
        files.append(file)
    with connect(settings) as connection:
        session_rows, memory_rows, bookings = (
            connection.execute(f"SELECT {columns}").fetchall()
            for columns in (
                "session_id, user_id FROM agno_sessions",
                "memory_id, user_id, topics FROM agno_memories",
                "DISTINCT shop, user_id FROM ticket_ledger",
            )
        )
    if ids := [key for key, user in session_rows if scope.has(id_parts(key)[0], user)]:
        what = f"{count(len(ids), 'conversation')} {scope.whose}, in {where}"
        yield Removal(what, partial(db.delete_sessions, ids))
    if ids := [key for key, user, topics in memory_rows if scope.has(_maker(topics), user)]:
        what = f"{count(len(ids), 'memory', 'memories')} {scope.whose}, in {where}"
        yield Removal(what, partial(db.delete_user_memories, ids))
    if owners := [owner for owner in bookings if scope.has(*owner)]:
        yield Removal(f"the bookings {scope.whose}, in {where}", partial(_unbook, settings, owners))
    log = TurnLog(settings)
    if logged := [(name, user, n) for name, user, n in log.counts() if scope.has(name, user)]:
        what = f"{count(sum(n for *_, n in logged), 'logged turn')} {scope.whose}, in {where}"
        yield Removal(what, partial(log.remove, [(name, user) for name, user, _ in logged]))


def _maker(topics: object) -> str:
    """Formats 1 and 2 named a memory's lesson among its topics."""
    named = (topic for topic in migration.parsed(topics) if topic.startswith("lesson:"))
    return next(named, catalog.KEEPS_MEMORIES).removeprefix("lesson:")


def _unbook(settings: Settings, owners: list[tuple[str, str]]) -> None:
    with connect(settings) as connection:
        for owner in owners:
            connection.execute("DELETE FROM ticket_ledger WHERE shop = ? AND user_id = ?", owner)


def _backups(settings: Settings, scope: Scope) -> Iterator[Removal | Remnant]:
    file = sqlite_file(settings)
    for copy in migration.copies_of(file) if file else ():
        what = f"{copy}, a copy of the whole database from before a migration"
        yield Removal(what, copy.unlink) if scope.is_whole else Remnant(what)


def _files(settings: Settings, scope: Scope) -> Iterator[Removal]:
    for pattern, lessons in catalog.FILES.items():
        for file in (settings.home / "files").glob(pattern):
            if any(scope.has(lesson, settings.user) for lesson in lessons):
                yield Removal(f"{file}, which {' or '.join(lessons)} wrote", file.unlink)


def _traces(
    settings: Settings, scope: Scope, files: list[Path], stack: ExitStack
) -> Iterator[Removal | Remnant]:
    api, file = PhoenixApi(settings), settings.home / "phoenix" / "phoenix.db"
    if settings.starts_phoenix and not api.answers() and not phoenix.is_ours_and_alive(settings):
        if not file.exists():
            return
        # Only Phoenix can delete from its own database. It is left stopped, as it was found.
        stack.callback(phoenix.service_for(settings).stop)
    phoenix.ensure_ready(settings)
    if is_ours := phoenix.is_ours_and_alive(settings):
        files.append(file)

    names = {project["name"] for project in api.each("/v1/projects")}
    for name in sorted(names & scope.lessons):
        yield from _project(api, name, scope)
    if "playground" in names:
        what = "the Phoenix project playground, with every prompt that was run there"
        if not is_ours:  # other programs may use this Phoenix too
            yield Remnant(what, "You can delete it in Phoenix.")
        elif not scope.is_whole:
            yield Remnant(what)
        else:
            yield Removal(what, partial(api.delete, "/v1/projects/playground"))
    for dataset in list(api.each("/v1/datasets")):
        name, colon, user = dataset["name"].partition(":")
        if colon and scope.has(name, user):
            what = f"the Phoenix data set {dataset['name']}, with its experiments"
            path = f"/v1/datasets/{dataset['id']}"
            # Each experiment has a project of its own, which would outlive the data set.
            experiments = list(api.each(f"{path}/experiments"))
            projects = [f"/v1/projects/{experiment['project_name']}" for experiment in experiments]
            judged = [trace for e in experiments for trace in _evaluators_traces(api, e["id"])]
            yield Removal(what, partial(api.delete, *judged, path, *projects))


def _project(api: PhoenixApi, name: str, scope: Scope) -> Iterator[Removal | Remnant]:
    path, where = f"/v1/projects/{quote(name, safe='')}", f"the Phoenix project {name}"
    if scope.user is None:
        yield Removal(where, partial(api.delete, path))
        return
    users: dict[str, Any] = {}
    for span in api.each(f"{path}/spans", limit="1000"):  # a killed turn has no root span
        trace = f"/v1/traces/{span['context']['trace_id']}"
        if not span["parent_id"] or not users.get(trace):
            users[trace] = span["attributes"].get("user.id") or users.get(trace)
    if mine := [trace for trace in users if users[trace] == scope.user]:
        what = f"{count(len(mine), 'trace')} {scope.whose}, in {where}"
        yield Removal(what, partial(api.delete, *mine))
    if nameless := [trace for trace in users if not users[trace]]:
        what = f"{count(len(nameless), 'trace')} with no user's name, in {where}"
        yield Remnant(what, "--everyone removes the whole project.")


def _evaluators_traces(api: PhoenixApi, experiment: str) -> Iterator[str]:
    """Phoenix keeps these in one project, for every experiment of every user."""
    for run in api.runs_of(experiment):
        ids = (annotation.get("trace_id") for annotation in run["annotations"])
        yield from (f"/v1/traces/{trace_id}" for trace_id in ids if trace_id)
