"""What start.py needs for Agno: its events on the screen, a database, users and sessions."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
import getpass
import os
from pathlib import Path
import secrets
import time
from typing import Any
from urllib.parse import unquote

from agent_lessons.kit import agno_log
from agent_lessons.kit.agents import REFUSAL, checked, is_inner, kind_of, run_to_end
from agent_lessons.kit.errors import LessonError, TurnFailed, UsageError
from agent_lessons.projects.template import settings
from agent_lessons.projects.template.start import Lesson as PlainLesson
from agent_lessons.projects.template.start import Turn, current, explain, note, show_step, turn
from agno.db.postgres import PostgresDb
from agno.db.sqlite import SqliteDb
from filelock import FileLock
from sqlalchemy.exc import SQLAlchemyError

SESSION_FLAGS = {
    "--user NAME": "whose data; a label, not a login",
    "--session NAME": "open or create this session",
    "--continue": "open your latest session",
}


class Lesson(PlainLesson):
    def __init__(self, arguments: dict[str, Any], stores: bool = False) -> None:
        super().__init__(arguments)
        agno_log.listen(on_logged_error, note)
        self.folder = Path(os.getenv("FILES_FOLDER") or settings.HERE / "files")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.user_id = self.options.get("--user", getpass.getuser())
        if stores:
            self.db_file = self.folder / "agent.db"
            self.db = open_database(self.db_file)
            self.postgres_db = self.db if isinstance(self.db, PostgresDb) else None
            latest = self.latest_session() if "--continue" in self.flags else ""
            self.open_session(self.options.get("--session") or latest)
            self.input.commands["/new"] = self.open_session

    def session_id_of(self, user: str, name: str) -> str:
        """It holds the user's name, so two users who choose one name do not share a session."""
        parts = (settings.PROJECT, user, name)
        if not all(part.strip() and part.isprintable() and len(part) <= 200 for part in parts):
            raise UsageError("A user's or a session's name takes 1 to 200 printable characters.")
        return ":".join(part.replace("%", "%25").replace(":", "%3A") for part in parts)

    def open_session(self, name: str = "") -> None:
        name = name or f"{time.strftime('%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        self.session_id = self.session_id_of(self.user_id, name)
        self.ids = {"user.id": self.user_id, "session.id": self.session_id}
        note(f"Session {name}, for {self.user_id}.")

    def latest_session(self) -> str:
        sessions: Any = self.db.get_sessions(user_id=self.user_id, include_runs=False)
        sessions.sort(key=lambda session: (session.updated_at or 0, session.session_id))
        return unquote(sessions[-1].session_id.rpartition(":")[2]) if sessions else ""

    def answer(self, agent: Any, this: Turn, max_tool_rounds: int) -> None:
        """Besides a function, this takes an agent, a team or a workflow."""
        if callable(agent):
            reply = agent(this.said)
        else:
            reply = run_to_end(agent, this.said, self.approve, **self.session())
        events: Any = checked([reply] if isinstance(reply, str) else reply, max_tool_rounds)
        event = None
        with closing(events):
            for event in events:
                show_event(event, this)
        if kind_of(event).endswith("Paused"):
            raise TurnFailed("The run paused for approval. Call its continue_run().")
        if not this.reply.strip():
            raise TurnFailed("The model's reply was empty. Try again, in other words.")

    def session(self) -> dict[str, Any]:
        return {"session_id": self.session_id} if self.ids else {}

    async def achat(
        self, agent: Any, *, max_tool_rounds: int = 5, read_ahead: bool = False
    ) -> None:
        """`chat`, for an agent whose tools need an event loop."""
        from contextlib import aclosing
        import signal

        from agent_lessons.kit.agents import Rounds, arun_to_end

        signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's waits for input()
        for line in self.lines():
            with turn(line, self.ids) as this:
                rounds = Rounds(max_tool_rounds)
                events: Any = arun_to_end(agent, line, self.approve, **self.session())
                async with aclosing(events):
                    async for event in events:
                        rounds.check(event)
                        show_event(event, this)

    def turn(self, said: str, *, user: str, session: str) -> AbstractContextManager[Turn]:
        """One turn of a server's caller. What the block raises becomes the turn's `error`."""
        ids = {"user.id": user, "session.id": self.session_id_of(user, session)}
        return turn(said, ids, is_shown=False)

    @property
    def server_key(self) -> str:
        """A random key, which is the same for each worker and after a restart."""
        file = self.folder / "server.key"
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                file.write_text(secrets.token_hex(16), encoding="ascii")
            return file.read_text(encoding="ascii")

    def embedder_settings(self) -> dict[str, str]:
        return settings.server_of("EMBEDDING")

    def reranker_settings(self) -> dict[str, str]:
        return settings.server_of("RERANK")

    def searched(self, passages: object) -> None:
        """The course keeps these for its /why. A project has no use for them."""

    @property
    def dataset_name(self) -> str:
        return f"{settings.PROJECT}:{self.user_id}"

    def phoenix(self) -> Any:
        from phoenix.client import Client

        if not settings.phoenix_answers():
            raise LessonError("An experiment needs Phoenix. Start it, and try again.")
        return Client(base_url=settings.phoenix_url(), api_key=os.getenv("PHOENIX_API_KEY"))


def start(
    file: str, *, stores: bool = False, flags: Mapping[str, str] | None = None
) -> AbstractContextManager[Lesson]:
    """With `stores`, there is a database, and flags that choose the user and the session."""
    flags = {**(flags or {}), **(SESSION_FLAGS if stores else {})}
    return Lesson.start(file, flags=flags, stores=stores)


def open_database(file: Path) -> SqliteDb | PostgresDb:
    url = os.getenv("DATABASE_URL", "").replace("postgres://", "postgresql://", 1)
    try:
        db = PostgresDb(db_url=url) if url else SqliteDb(db_file=str(file))
        db.db_engine.connect().close()
        # Agno makes each table at its first use, and two workers that did so at once would collide.
        with FileLock(file.with_suffix(".lock")):
            for table in ("sessions", "runs", "memories"):
                db._get_table(table, create_table_if_not_found=True)
    except SQLAlchemyError as error:
        cause = getattr(error, "orig", error)
        raise LessonError(f"Check {'DATABASE_URL' if url else file}, as: {cause}") from None
    return db


def on_logged_error(source: str, error: BaseException) -> None:
    """Agno has caught this, and would call the run completed."""
    if source == "database":
        cause = getattr(error, "orig", error)
        error = LessonError(f"This turn was not saved: {cause}. Check the database.")
    if (this := current.get()) and source != "run":
        this.failure = this.failure or error
    elif this:  # such as a summary's. The run's own comes as an event.
        this.notes.append(f"Agno logged an error: {explain(error)}")


def show_event(event: Any, this: Turn) -> None:
    match kind_of(event):
        case "" if isinstance(event, str):
            this.write(event)
        case "RunContent" | "WorkflowCompleted" if event.content and not is_inner(event):
            this.write(str(event.content))
        case "StepCompleted":
            show_step(event.step_name, str(event.content))
        case "ToolCallStarted":
            show_step("Tool", f"{event.tool.tool_name}({event.tool.tool_args})")
        case "ToolCallCompleted" if event.tool.tool_call_error:
            show_step("Tool failed", str(event.tool.result))
        case "ToolCallCompleted":
            show_step("Result", str(event.tool.result))
            if event.tool.result != REFUSAL:
                this.tools_run.append(f"{event.tool.tool_name}({event.tool.tool_args})")
    if this.failure:
        raise this.failure
