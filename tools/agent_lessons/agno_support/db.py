"""What the course adds to Agno's two databases: a failed turn is undone, back to its last tool."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from typing import Any
from uuid import uuid4

from agent_lessons.kit.errors import LessonError, TurnFailed
from agent_lessons.record.open_turn import OpenTurn, current_turn
from agno.db.base import SessionType
from agno.run import RunStatus
from agno.session import AgentSession
from sqlalchemy import Table, func, select

OWNER_TOPIC = "lesson:"  # among a memory's topics, so that a reset knows which lesson made it
_RUN_IDS = ("current_session_id", "current_user_id", "current_run_id")  # Agno stores none of them


def table(db: Any, kind: str) -> Table:
    found: Table = db._get_table(table_type=kind, create_table_if_not_found=True)
    return found


class Careful:
    lesson = ""
    named_errors: Callable[[], AbstractContextManager[None]]
    report: Callable[[str], None]  # for a write that fails outside any turn
    lock: Callable[[str], AbstractContextManager[bool]]  # True for one holder, in any process
    db_engine: Any

    def get_session(self: Any, session_id: str, *args: Any, **kwargs: Any) -> Any:
        """Agno loads every turn of a session, even to send only the last few."""
        turn = current_turn()
        if (
            turn and session_id not in turn.loaded
        ):  # the run's own read: a later one may want every turn
            turn.loaded[session_id] = self._state(session_id)
            kwargs["runs_limit"] = kwargs.get("runs_limit") or turn.runs_to_load
        return super().get_session(session_id, *args, **kwargs)  # type: ignore[misc]

    def get_user_memories(self, *args: Any, **kwargs: Any) -> Any:
        """Oldest first: a correction then comes last, and the prompt's start stays the same."""
        order = {"sort_by": "created_at", "sort_order": "asc"}
        return super().get_user_memories(*args, **order | kwargs)  # type: ignore[misc]

    def upsert_session(self: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
        def save() -> Any:
            turn, key = current_turn(), session.session_id
            loaded = turn.loaded.get(key) if turn else None
            if turn and loaded and getattr(session, "summary", None) and loaded != self._state(key):
                # This summary would lose another terminal's turn, or undo a reset.
                changed = "A reset or another terminal changed this session in mid-turn."
                turn.fail(TurnFailed(f"{changed} The turn is not kept. Say it again."))
                return None
            self._undoable("sessions", "session_id", key, keep_row=True)
            if turn:
                turn.loaded[key] = None  # from here on, the changes are this turn's own
            return super(Careful, self).upsert_session(session, *args, **kwargs)  # type: ignore[misc]

        return self._write(save)

    def upsert_run(self: Any, run: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs["run_index"] = None  # the database counts: this process may not hold every turn
        key = run["run_id"] if isinstance(run, dict) else run.run_id
        saved = self._change("runs", "run_id", [key], "upsert_run", run, *args, **kwargs)
        turn = current_turn()
        is_checkpoint = getattr(run, "last_checkpoint_at_message_index", None)
        if turn and is_checkpoint and run.status == "RUNNING" and not turn.failure:
            turn.undo.clear()  # its tools have had their effects, so a later failure leaves it
            turn.resumable = True
        return saved

    def keep(self: Any, turn: OpenTurn, run: Any, state: dict[str, Any] | None) -> None:
        """Save a run as it stands, and its session's state. No failure of the turn undoes that."""
        agnos: Any = super()
        with self.named_errors():
            session = agnos.get_session(run.session_id, SessionType.AGENT, runs_limit=1)
            session = session or AgentSession(
                run.session_id, run.agent_id, user_id=run.user_id, created_at=run.created_at
            )
            own = {name: value for name, value in (state or {}).items() if name not in _RUN_IDS}
            session.session_data = (session.session_data or {}) | {"session_state": own}
            agnos.upsert_session(session)
        self.put(run)
        turn.loaded[run.session_id] = None
        turn.undo.clear()

    def put(self: Any, run: Any) -> None:
        with self.named_errors():
            super().upsert_run(run, run.session_id, run.user_id)  # type: ignore[misc]

    def run_ids(self, session_id: str, statuses: Sequence[RunStatus]) -> list[str]:
        runs, wanted = table(self, "runs").c, [status.value for status in statuses]
        query = select(runs.run_id).where(runs.session_id == session_id, runs.status.in_(wanted))
        with self.named_errors(), self.db_engine.connect() as connection:
            return list(connection.scalars(query.where(runs.run_type == "agent")))

    def upsert_user_memory(self: Any, memory: Any, *args: Any, **kwargs: Any) -> Any:
        memory.memory_id = memory.memory_id or str(uuid4())
        memory = copy(memory)
        topics = [topic for topic in memory.topics or [] if not topic.startswith(OWNER_TOPIC)]
        memory.topics = [*topics, OWNER_TOPIC + self.lesson]
        keys = [memory.memory_id]
        return self._change(
            "memories", "memory_id", keys, "upsert_user_memory", memory, *args, **kwargs
        )

    def delete_user_memory(self: Any, memory_id: str, user_id: str | None = None) -> None:
        self._change("memories", "memory_id", [memory_id], "delete_user_memory", memory_id, user_id)

    def delete_user_memories(self: Any, memory_ids: list[str], user_id: str | None = None) -> None:
        self._change(
            "memories", "memory_id", memory_ids, "delete_user_memories", memory_ids, user_id
        )

    def _change(
        self, kind: str, column: str, keys: list[str], method: str, *args: Any, **kwargs: Any
    ) -> Any:
        def change() -> Any:
            for key in keys:
                self._undoable(kind, column, key)
            return getattr(super(Careful, self), method)(*args, **kwargs)

        return self._write(change)

    def _write(self, write: Callable[[], Any]) -> Any:
        """Agno would print a traceback, and call the run completed."""
        turn = current_turn()
        try:
            with self.named_errors():
                return None if turn and turn.failure else write()
        except LessonError as error:
            if not turn:
                self.report(f"That was not saved. {error}")
            return None  # in a turn, the error has already failed it

    def _undoable(self, kind: str, column: str, key: str, keep_row: bool = False) -> None:
        """If the turn fails after this write, the row is put back as it is now."""
        if not (turn := current_turn()):
            return
        rows = table(self, kind)
        this_row = rows.c[column] == key
        with self.db_engine.connect() as connection:
            old = connection.execute(rows.select().where(this_row)).mappings().first()

        def undo() -> None:
            with self.named_errors(), self.db_engine.begin() as connection:
                if keep_row:  # to delete a session would take another terminal's turns with it
                    values = dict(old) if old else {"summary": None}
                    connection.execute(rows.update().where(this_row).values(values))
                    return
                connection.execute(rows.delete().where(this_row))
                if old:
                    connection.execute(rows.insert().values(dict(old)))

        turn.undo.append(undo)

    def _state(self, session_id: str) -> object:
        """Changes whenever a turn is added to the session, or removed."""
        runs, sessions = table(self, "runs").c, table(self, "sessions").c
        turns = select(func.count()).where(runs.session_id == session_id)
        summary = select(sessions.summary).where(sessions.session_id == session_id)
        with self.db_engine.connect() as connection:
            return connection.scalar(turns), connection.scalar(summary)
